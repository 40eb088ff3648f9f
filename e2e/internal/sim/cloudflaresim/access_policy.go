package cloudflaresim

import (
	"net/http"
	"net/netip"
	"slices"
)

// The decisions of a policy.
const (
	Allow       = "allow"
	Deny        = "deny"
	NonIdentity = "non_identity"
	Bypass      = "bypass"
)

// AccessPolicy is a reusable policy. It applies to whoever matches any of Include, all of Require and none of Exclude.
type AccessPolicy struct {
	// ID is the server's, and is ignored in a request.
	ID       string       `json:"id,omitempty"`
	Name     string       `json:"name"`
	Decision string       `json:"decision"`
	Include  []AccessRule `json:"include"`
	Require  []AccessRule `json:"require"`
	Exclude  []AccessRule `json:"exclude"`
}

// AccessRule has exactly one field set.
type AccessRule struct {
	Email        *EmailRule        `json:"email,omitempty"`
	EmailDomain  *EmailDomainRule  `json:"email_domain,omitempty"`
	Group        *GroupRule        `json:"group,omitempty"`
	IP           *IPRangeRule      `json:"ip,omitempty"`
	ServiceToken *ServiceTokenRule `json:"service_token,omitempty"`
	Everyone     *struct{}         `json:"everyone,omitempty"`
}

// The contents of an AccessRule's fields.
type (
	// EmailRule matches one address.
	EmailRule struct {
		Email string `json:"email"`
	}
	// EmailDomainRule matches the addresses at one domain.
	EmailDomainRule struct {
		Domain string `json:"domain"`
	}
	// GroupRule matches an Access group's members.
	GroupRule struct {
		ID string `json:"id"`
	}
	// IPRangeRule matches a range of visitors' addresses.
	IPRangeRule struct {
		IP string `json:"ip"`
	}
	// ServiceTokenRule matches one token.
	ServiceTokenRule struct {
		TokenID string `json:"token_id"`
	}
)

func (p AccessPolicy) rules() []AccessRule { return slices.Concat(p.Include, p.Require, p.Exclude) }

func (a *Account) policy(id string) *AccessPolicy {
	return findFirst(a.access.policies, func(p *AccessPolicy) bool { return p.ID == id })
}

func listPolicies(a *Account, r *http.Request) (any, error) { return listAccess(a.access.policies, r) }

func getPolicy(a *Account, r *http.Request) (any, error) {
	if policy := a.policy(r.PathValue("id")); policy != nil {
		return policy, nil
	}
	return nil, errNoSuchPolicy
}

func writePolicy(a *Account, r *http.Request) (any, error) {
	body, err := readBody[AccessPolicy](r)
	if err != nil {
		return nil, err
	}
	body.ID = r.PathValue("id")
	return a.storePolicy(body)
}

// storePolicy creates a policy that has no ID, and replaces one that has. Names need not differ.
func (a *Account) storePolicy(policy AccessPolicy) (AccessPolicy, error) {
	stored := a.policy(policy.ID)
	switch {
	case policy.ID != "" && stored == nil:
		return AccessPolicy{}, errNoSuchPolicy
	case policy.Name == "", len(policy.Include) == 0, !slices.Contains([]string{Allow, Deny, NonIdentity, Bypass}, policy.Decision):
		return AccessPolicy{}, invalidAccessRequest("a policy needs a name, a decision and a rule to include")
	case slices.ContainsFunc(policy.rules(), func(rule AccessRule) bool { return !a.isValidRule(rule, policy.Decision) }):
		return AccessPolicy{}, invalidAccessRequest("a rule is malformed, names something that does not exist, or does not suit the decision")
	case stored == nil && len(a.access.policies) >= a.access.limits.Policies:
		return AccessPolicy{}, invalidAccessRequest("the account has reached its limit of policies")
	case stored == nil:
		stored = &AccessPolicy{ID: newAccessID()}
		a.access.policies = append(a.access.policies, stored)
	}
	policy.ID = stored.ID
	*stored = policy
	return policy, nil
}

func (a *Account) isValidRule(rule AccessRule, decision string) bool {
	set := []bool{rule.Email != nil, rule.EmailDomain != nil, rule.Group != nil, rule.IP != nil, rule.ServiceToken != nil, rule.Everyone != nil}
	switch {
	case len(slices.DeleteFunc(set, func(isSet bool) bool { return !isSet })) != 1:
		return false
	case rule.Email != nil, rule.EmailDomain != nil:
		return decision == Allow || decision == Deny // The others run before anyone has signed in.
	case rule.Group != nil:
		return slices.ContainsFunc(a.access.groups, func(g group) bool { return g.ID == rule.Group.ID })
	case rule.IP != nil:
		_, err := netip.ParsePrefix(rule.IP.IP)
		return err == nil
	case rule.ServiceToken != nil:
		return a.serviceToken(rule.ServiceToken.TokenID) != nil
	}
	return true
}

func deletePolicy(a *Account, r *http.Request) (any, error) {
	id := r.PathValue("id")
	if a.policy(id) == nil {
		return nil, errNoSuchPolicy
	}
	if findFirst(a.access.applications, func(app *Application) bool { return slices.Contains(app.Policies, id) }) != nil {
		return nil, refuse(http.StatusConflict, codeUnspecified, "an application uses the policy")
	}
	a.access.policies = slices.DeleteFunc(a.access.policies, func(p *AccessPolicy) bool { return p.ID == id })
	return deletedBody{id}, nil
}

// AccessPolicies returns the account's reusable policies, oldest first.
func (a *Account) AccessPolicies() (all []AccessPolicy) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	for _, policy := range a.access.policies {
		all = append(all, *policy)
	}
	return all
}

// SaveAccessPolicy replaces a reusable policy, or creates one that has no ID.
func (a *Account) SaveAccessPolicy(policy AccessPolicy) (AccessPolicy, error) {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	defer a.server.notifyObservers()
	return a.storePolicy(policy)
}
