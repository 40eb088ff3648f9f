package routing

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// A hostname under an AccessPolicy answers 503 until the policy's status lists an application for it, and from then
// on each of its rules checks that application's AUD. The tunnel's claim records the policy before either is written.
// Package access makes the applications from those claims, so no sync ever waits for a call to Access.

// hostSignIn is how one hostname may be served. In the zero value it is public.
type hostSignIn struct {
	accesspolicy.Decision

	// check is what each of the hostname's rules must have. It is nil if closed is set, which is why they must answer 503.
	check  *v1alpha2.OriginAccess
	closed error
	// warning is a problem that does not keep the hostname from being served.
	warning string
}

// enforce returns a rule as the hostname may have it.
func (s hostSignIn) enforce(rule cloudflareapi.Rule) cloudflareapi.Rule {
	switch {
	case s.IsPublic(), rule.Service == unavailable:
		return rule
	case s.closed != nil:
		return closedRule(rule)
	}
	origin := rule.Origin.Edit()
	origin.Access = s.check
	return withOrigin(rule, origin)
}

func (s hostSignIn) isCheckedBy(rule cloudflareapi.Rule) bool {
	return s.check != nil && reflect.DeepEqual(rule.Origin.Access, s.check)
}

func accessCheck(teamName, aud string) *v1alpha2.OriginAccess {
	return &v1alpha2.OriginAccess{Required: new(true), TeamName: teamName, AudTag: []string{aud}}
}

// signInPlanner decides, for one plan, which AccessPolicy each of a tunnel's hostnames is under.
type signInPlanner struct {
	in    *inputs
	rules *rulePlanner

	// last has the policy that the claims record for each of the tunnel's hostnames, and peers what they record for the tunnels that share one.
	last  map[string]v1alpha1.PolicyInForce
	peers map[string][]v1alpha1.PolicyInForce

	decided map[string]hostSignIn
	// applications has each policy's status in the tunnel's account, by the policy's name.
	applications map[string]applications
}

func newSignInPlanner(rules *rulePlanner) *signInPlanner {
	in := rules.in
	s := &signInPlanner{
		in: in, rules: rules, last: map[string]v1alpha1.PolicyInForce{}, peers: map[string][]v1alpha1.PolicyInForce{},
		decided: map[string]hostSignIn{}, applications: map[string]applications{},
	}
	stored := in.claimOn(TunnelKey(in.tunnel))
	for _, derived := range stored.DerivedRules {
		// A name that opted in is forgotten with its last binding, which only a plan that has read the bindings can tell.
		if derived.AccessPolicy.Pattern != "" || (derived.AccessPolicy.Name != "" && s.isHubOnly()) {
			s.last[derived.Hostname] = derived.AccessPolicy
		}
	}
	for _, entry := range stored.Rules {
		if entry.AccessPolicy.Name != "" {
			s.last[entry.Hostname] = entry.AccessPolicy
		}
	}
	s.inheritRecords()
	s.recoverRecords()
	for _, held := range in.held {
		s.addCandidates(held)
	}
	for _, route := range in.desired.routes {
		if route.isShareable() {
			s.addCandidates(in.claimOn(hostnameKey(route.zone.ID, route.rule.Hostname)))
		}
	}
	return s
}

// recoverRecords keeps names closed on a hub that has lost both its claims and its policies. A rule that still has a check stays
// under the policy that its binding's status names. A spoke can forge that, so it counts for no more than an annotation that has gone.
func (s *signInPlanner) recoverRecords() {
	if s.in.config == nil || len(s.in.desired.shownPolicies) == 0 {
		return
	}
	for _, rule := range s.in.config.Ingress {
		if policy := s.in.desired.shownPolicies[rule.Hostname]; policy != "" && s.last[rule.Hostname].Name == "" && rule.Origin.ChecksAccess() {
			s.last[rule.Hostname] = v1alpha1.PolicyInForce{Name: policy, Retained: true}
		}
	}
}

// isHubOnly reports whether the plan is made without the spoke, so that the records stand in for the bindings' annotations.
func (s *signInPlanner) isHubOnly() bool { return s.in.desired.kept.all }

func (s *signInPlanner) addCandidates(spec *claim.Spec) {
	for _, holder := range spec.Holders {
		if c := holder.Candidate; c != nil && c.AccessPolicy.Name != "" && !claim.Is(s.in.self)(holder) {
			s.peers[spec.Name] = append(s.peers[spec.Name], c.AccessPolicy)
		}
	}
}

// inheritRecords keeps hostnames under their policies when they come to this tunnel from
// another: from one that the object had before, or from one that their binding is leaving.
func (s *signInPlanner) inheritRecords() {
	if s.isHubOnly() {
		return
	}
	for _, spec := range s.in.tunnelClaimsOf(s.in.self) {
		if spec.Name != s.in.tunnel.ID {
			s.inherit(spec, func(string) bool { return true })
		}
	}
	for from, arriving := range s.in.desired.arriving {
		former := s.in.self
		former.Kind, former.Namespace, former.Name = from.Kind(), from.Namespace, from.Name
		for _, spec := range s.in.tunnelClaimsOf(former) {
			// A wildcard brings along the protected names that were kept out of it.
			s.inherit(spec, func(name string) bool {
				return slices.ContainsFunc(arriving, func(moved string) bool { return hostname.Covers(moved, name) })
			})
		}
	}
}

// inherit takes another tunnel's records for the selected names, unless this tunnel has decided them for itself.
func (s *signInPlanner) inherit(from *claim.Spec, selects func(name string) bool) {
	add := func(name string, inForce v1alpha1.PolicyInForce) {
		if inForce.Name != "" && s.last[name].Name == "" && len(s.rules.claimedByHostname[name]) == 0 && selects(name) {
			s.last[name] = inForce
		}
	}
	for _, entry := range from.Rules {
		add(entry.Hostname, entry.AccessPolicy)
	}
	for _, derived := range from.DerivedRules {
		add(derived.Hostname, derived.AccessPolicy)
	}
}

func isAskedFor(inForce v1alpha1.PolicyInForce) bool {
	return inForce.Name != "" && inForce.Pattern == "" && !inForce.Retained
}

// isUnused reports whether every hostname is public, as on a hub that has never had a policy.
func (s *signInPlanner) isUnused() bool {
	return s.in.policies.IsEmpty() && len(s.in.desired.askedPolicies)+len(s.last)+len(s.peers) == 0
}

// of returns how a hostname may be served.
func (s *signInPlanner) of(name string) hostSignIn {
	if s.isUnused() || name == "" || name == "*" {
		return hostSignIn{}
	}
	result, known := s.decided[name]
	if !known {
		result = hostSignIn{Decision: s.decide(name)}
		if result.closed = result.Err; result.Policy != nil {
			s.findApplication(name, &result)
		}
		s.decided[name] = result
	}
	return result
}

func (s *signInPlanner) decide(name string) accesspolicy.Decision {
	var ownAsks []string
	for _, asked := range s.in.desired.askedPolicies[name] {
		// Naming a neighbour's hostname in a binding must neither close nor open it.
		hasRule := slices.ContainsFunc(s.rules.claimedByHostname[name], func(entry v1alpha1.ClaimedRule) bool { return entry.Namespace == asked.namespace })
		opensOthersRule := asked.name == v1alpha1.NoAccessPolicy && len(s.rules.claimedByHostname[name]) > 0
		if hasRule || (asked.mayPublish && !opensOthersRule) {
			ownAsks = append(ownAsks, asked.name)
		}
	}
	if s.isHubOnly() && isAskedFor(s.last[name]) {
		ownAsks = []string{s.last[name].Name}
	}
	req := accesspolicy.Request{Hostname: name, Asked: slices.Clone(ownAsks), Last: s.lastOf(name), OwnCredential: s.in.grants.Account == ""}
	for _, peer := range s.peers[name] {
		if isAskedFor(peer) {
			req.Asked = append(req.Asked, peer.Name)
		}
		mayHaveOptedOut := s.isHubOnly() && peer.Pattern == "" && peer.Retained
		if req.Last.Name == "" && !mayHaveOptedOut {
			req.Last = peer
		}
	}
	decision := s.in.policies.Decide(req)
	// Two clusters must not take each other's records for annotations, or neither could ever be unprotected.
	if isAskedFor(decision.InForce) && !slices.Contains(ownAsks, decision.InForce.Name) {
		decision.InForce.Retained = true
	}
	return decision
}

// lastOf returns a hostname's record. A name that is new to the tunnel takes that of the nearest
// wildcard which a policy's pattern has protected it under so far, in case the policy has gone since.
func (s *signInPlanner) lastOf(name string) v1alpha1.PolicyInForce {
	if last, known := s.last[name]; known || len(s.rules.claimedByHostname[name]) > 0 {
		return last
	}
	for pattern := range accesspolicy.PatternsCovering(name) {
		if s.last[pattern].Pattern != "" {
			return s.last[pattern]
		}
	}
	return v1alpha1.PolicyInForce{}
}

// applications is what a policy's status says of one account.
type applications struct {
	teamName string
	// auds and problems are by hostname. A problem of the whole account has an empty one.
	auds     map[string]string
	problems map[string]error
}

func applicationsOf(policy *accesspolicy.Policy, accountID string) applications {
	found := applications{auds: map[string]string{}, problems: map[string]error{}}
	for _, account := range policy.Status.Cloudflare {
		if account.AccountID != accountID {
			continue
		}
		found.teamName = account.TeamName
		for _, app := range account.Applications {
			for _, name := range app.Hostnames {
				found.auds[name] = app.AUD
			}
		}
		for _, problem := range account.Problems {
			err := accesspolicy.ErrorOf(problem)
			if len(problem.Hostnames) == 0 {
				found.problems[""] = err
			}
			for _, name := range problem.Hostnames {
				found.problems[name] = err
			}
		}
	}
	return found
}

func (s *signInPlanner) findApplication(name string, into *hostSignIn) {
	policy := into.Policy.Name
	found, known := s.applications[policy]
	if !known {
		found = applicationsOf(into.Policy, s.in.tunnel.AccountID)
		s.applications[policy] = found
	}
	if found.teamName == "" {
		into.check = s.lastCheck(name, policy) // The policy has lost its status, as after a restore.
	} else if aud := found.auds[name]; aud != "" {
		into.check = accessCheck(found.teamName, aud)
	}
	switch problem := cmp.Or(found.problems[name], found.problems[""]); {
	case into.check != nil && found.problems[name] != nil:
		into.warning = problem.Error()
	case into.check != nil:
	case problem != nil:
		into.closed = fmt.Errorf("%s is not served until AccessPolicy %s is in force: %w", name, policy, problem)
	default:
		into.closed = failure.Waiting("AccessPending", "%s is not served until AccessPolicy %s has an application for it at Cloudflare", name, policy)
	}
}

// lastCheck returns the check that Warren gave a hostname's rules for a policy, if they still have it.
func (s *signInPlanner) lastCheck(name, policy string) *v1alpha2.OriginAccess {
	for _, entry := range s.rules.claimedByHostname[name] {
		has := s.rules.current.get(match{name, entry.PathDigest}).Origin.Access
		if entry.AccessPolicy.Name == policy && entry.AUD != "" && has != nil && has.TeamName != "" && slices.Equal(has.AudTag, []string{entry.AUD}) {
			return accessCheck(has.TeamName, entry.AUD)
		}
	}
	return nil
}

// protectRoutes gives each route's rule its hostname's check, or closes it. A closed route still claims its hostname.
func (s *signInPlanner) protectRoutes(routes []desiredRoute) []desiredRoute {
	for i := range routes {
		route := &routes[i]
		needed := s.of(route.rule.Hostname)
		if needed.IsPublic() || !route.hasRule() {
			continue
		}
		if route.hadOwnCheck = route.rule.Origin.ChecksAccess(); route.hadOwnCheck && !needed.isCheckedBy(route.rule) {
			route.warn("AccessPolicy " + needed.InForce.Name + " takes the place of originRequest.access")
		}
		route.rule, route.inheritsAccess = needed.enforce(route.rule), false
		if needed.closed != nil {
			route.err = needed.closed
			continue
		}
		if route.accessPolicy = needed.InForce.Name; needed.warning != "" {
			route.warn(needed.warning)
		}
	}
	return routes
}

// protectKept returns a rule that no route asks for, with its hostname's check or closed.
func (s *signInPlanner) protectKept(rule cloudflareapi.Rule) cloudflareapi.Rule {
	needed := s.of(rule.Hostname)
	if needed.IsPublic() {
		return rule
	}
	if protected := needed.enforce(rule); s.in.refused[refusalKey(protected)] == nil {
		return protected
	}
	return closedRule(rule)
}

// isEnforced reports whether a hostname is public, or has its check on every rule that the tunnel has for it now.
func (s *signInPlanner) isEnforced(name string) bool {
	needed := s.of(name)
	return needed.IsPublic() || (needed.closed == nil && !slices.ContainsFunc(s.rules.claimedByHostname[name], func(entry v1alpha1.ClaimedRule) bool {
		rule, exists := s.rules.current[match{name, entry.PathDigest}]
		return exists && !needed.isCheckedBy(*rule)
	}))
}

// awaitsPods reports whether a locally configured tunnel's pods may still serve a hostname without its check. A
// candidate that has had the check is not affected, or every restart of its pods would move the hostname.
func (s *signInPlanner) awaitsPods(held *claim.Spec) bool {
	needed := s.of(held.Name)
	if !s.in.podsOutdated || needed.IsPublic() {
		return false
	}
	self := claim.Find(held, s.in.self)
	return self == nil || self.Candidate == nil || !self.Candidate.Routed || self.Candidate.AccessPolicy.Name != needed.InForce.Name
}

// noteRecords stores each hostname's policy with its rules. own has the rules that the tunnel is to have.
func (s *signInPlanner) noteRecords(claimed map[match]v1alpha1.ClaimedRule, own ruleSet) {
	for m, entry := range claimed {
		needed, noted := s.of(m.hostname), entry
		if noted.AccessPolicy = needed.InForce; own != nil || noted.AccessPolicy.Name != entry.AccessPolicy.Name {
			noted.AUD = ""
		}
		if needed.check != nil && needed.isCheckedBy(own.get(m)) {
			noted.AUD = needed.check.AudTag[0]
		}
		if noted != entry {
			claimed[m] = noted
		}
	}
}
