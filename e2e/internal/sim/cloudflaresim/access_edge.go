package cloudflaresim

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// Why Access keeps a request from its origin.
var (
	ErrDeniedAtEdge      = errors.New("the hostname's Access application does not admit the visitor")
	ErrDeniedAtConnector = errors.New("the tunnel's rule requires a token that the request lacks")
)

// Visitor is whoever sends a request. The zero value is a stranger who has not signed in.
type Visitor struct {
	// Email is set for someone who has signed in, with the IdentityProvider of that ID.
	Email, IdentityProvider string
	IP                      netip.Addr
	// ClientID and ClientSecret are those of a service token.
	ClientID, ClientSecret string
}

// State is the simulator at one moment. It can be used only during the call that it is passed to, which must not call the Server.
type State struct{ server *Server }

// Observe has see called with the present state, and then with the state after each
// write to the API and each change to Access in the dashboard. No such state is skipped.
func (s *Server) Observe(see func(State)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, &see)
	see(State{s})
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.observers = slices.DeleteFunc(s.observers, func(other *func(State)) bool { return other == &see })
	}
}

func (s *Server) notifyObservers() {
	for _, see := range s.observers {
		(*see)(State{s})
	}
}

// Visit is State.Visit for the present state.
func (s *Server) Visit(host, path string, visitor Visitor) (service string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return State{s}.Visit(host, path, visitor)
}

// Rule returns the rule that a request would match, by way of DNS and whatever Access says.
func (s State) Rule(host, path string) (Rule, error) { return s.server.ruleFor(hostName(host), path) }

// RuleByTunnel returns the rule that a request would match in each of an account's remotely configured tunnels, by the tunnel's ID.
func (s State) RuleByTunnel(account *Account, host, path string) map[string]Rule {
	rules := map[string]Rule{}
	for _, t := range account.tunnels {
		if live, err := account.liveTunnel(t.id); err == nil && live.source == RemoteConfig {
			rules[t.id] = t.ruleFor(hostName(host), path)
		}
	}
	return rules
}

// Application returns the application that a request would meet at the edge.
func (s State) Application(host, path string) (_ Application, found bool) {
	if zone := s.server.zoneCovering(hostName(host)); zone != nil {
		if app := zone.account.applicationFor(hostName(host), path); app != nil {
			return *app, true
		}
	}
	return Application{}, false
}

// Visit returns the service that a visitor's request reaches, through Access at the edge and the connector's own check.
func (s State) Visit(host, path string, visitor Visitor) (service string, _ error) {
	rule, err := s.Rule(host, path)
	if err != nil {
		return "", err
	}
	account, audience := s.server.zoneCovering(hostName(host)).account, ""
	if app := account.applicationFor(hostName(host), path); app != nil {
		switch account.decide(app, visitor) {
		case Deny:
			return "", ErrDeniedAtEdge
		case Allow, NonIdentity:
			audience = app.AUD // A request that bypasses Access gets no token.
		}
	}
	if check := rule.OriginRequest.Access; rule.ChecksAccess() && (audience == "" || check.TeamName != account.access.teamName || !slices.Contains(check.AudTag, audience)) {
		return "", ErrDeniedAtConnector
	}
	return rule.Service, nil
}

// ChecksAccess reports whether a connector refuses the rule's requests unless they have a token.
func (r Rule) ChecksAccess() bool {
	return r.OriginRequest.Access != nil && r.OriginRequest.Access.Required
}

// IsOpen reports whether the rule leads to an origin, and would let a request with no token through.
func (r Rule) IsOpen() bool {
	return !r.ChecksAccess() && !strings.HasPrefix(r.Service, "http_status:")
}

// applicationFor returns the application with the most specific destination for a request, or nil.
// The documentation says that a longer path wins. That an exact hostname comes before that is the simulator's choice.
func (a *Account) applicationFor(host, path string) (best *Application) {
	var bestRank []int
	for _, app := range a.access.applications {
		for _, uri := range app.SelfHostedDomains {
			hostPattern, pathPattern, _ := strings.Cut(uri, "/")
			rank := []int{-strings.Count(hostPattern, "*"), len(strings.TrimSuffix(pathPattern, "*"))}
			if coversHost(hostPattern, host) && coversPath(pathPattern, path) && (best == nil || slices.Compare(rank, bestRank) > 0) {
				best, bestRank = app, rank
			}
		}
	}
	return best
}

// coversHost lets a wildcard stand for a part of one label, and never for several.
func coversHost(pattern, host string) bool {
	return pattern == host || (strings.Contains(pattern, "*") && regexp.MustCompile("^"+withWildcards(pattern, `[^.]*`)+"$").MatchString(host))
}

// coversPath lets a pattern cover what is below it too.
func coversPath(pattern, path string) bool {
	return pattern == "" || regexp.MustCompile("^/"+withWildcards(pattern, ".*")+"(/.*)?$").MatchString(path)
}

func withWildcards(pattern, wildcard string) string {
	return strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, wildcard)
}

// decide runs the policies that need no sign-in first, and then the others in their order. With no match, Access denies.
func (a *Account) decide(app *Application, visitor Visitor) string {
	for _, needsSignIn := range []bool{false, true} {
		signedIn := visitor.Email != "" && (len(app.IdentityProviders) == 0 || slices.Contains(app.IdentityProviders, visitor.IdentityProvider))
		if needsSignIn && !signedIn {
			break
		}
		for _, id := range app.Policies {
			if policy := a.policy(id); (policy.Decision == Allow || policy.Decision == Deny) == needsSignIn && a.applies(policy, visitor) {
				return policy.Decision
			}
		}
	}
	return Deny
}

func (a *Account) applies(policy *AccessPolicy, visitor Visitor) bool {
	matches := func(rule AccessRule) bool { return a.matches(rule, visitor) }
	lacks := func(rule AccessRule) bool { return !matches(rule) }
	return slices.ContainsFunc(policy.Include, matches) && !slices.ContainsFunc(policy.Require, lacks) && !slices.ContainsFunc(policy.Exclude, matches)
}

func (a *Account) matches(rule AccessRule, visitor Visitor) bool {
	switch {
	case rule.Email != nil:
		return strings.EqualFold(rule.Email.Email, visitor.Email)
	case rule.EmailDomain != nil:
		_, domain, _ := strings.Cut(visitor.Email, "@")
		return strings.EqualFold(rule.EmailDomain.Domain, domain)
	case rule.Group != nil:
		return slices.ContainsFunc(a.access.groups, func(g group) bool {
			return g.ID == rule.Group.ID && a.applies(&AccessPolicy{Include: g.Include}, visitor)
		})
	case rule.IP != nil:
		return netip.MustParsePrefix(rule.IP.IP).Contains(visitor.IP)
	case rule.ServiceToken != nil:
		return a.serviceToken(rule.ServiceToken.TokenID).accepts(visitor.ClientID, visitor.ClientSecret, a.server.now())
	}
	return rule.Everyone != nil
}
