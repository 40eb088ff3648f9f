package trafficpolicy

import (
	"fmt"
	"slices"
	"strings"
)

// accessPrefix begins the names of the rules that enforce AccessPolicies.
const accessPrefix = ownPrefix + "access policy "

// AuthIDPrefix begins the auth_id of an AccessPolicy's sign-in. ngrok names a session by its auth_id,
// so a user's action with the same one, and an identity provider of the user's, might pass for that sign-in.
const AuthIDPrefix = "warren-policy-"

// Rule is one rule with one action, which runs if all of the expressions are true.
type Rule struct {
	Name        string
	Expressions []string
	Action      string
	Config      map[string]any
}

// AccessRules returns a policy whose rules enforce AccessPolicies: on each request if isHTTP, and otherwise on each connection.
func AccessRules(isHTTP bool, rules ...Rule) Policy {
	phase, policy := onTCPConnect, Policy{}
	if isHTTP {
		phase = onHTTPRequest
	}
	for _, rule := range rules {
		act := object{"type": rule.Action}
		if len(rule.Config) > 0 {
			act["config"] = rule.Config
		}
		written := object{"name": accessPrefix + rule.Name, "actions": []any{act}}
		if len(rule.Expressions) > 0 {
			written["expressions"] = rule.Expressions
		}
		policy[phase] = append(policy[phase], written)
	}
	return policy
}

func isAccessRule(rule object) bool {
	name, _ := rule["name"].(string)
	return strings.HasPrefix(name, accessPrefix)
}

// splitAccess returns the rules from AccessRules, and the others.
func (p Policy) splitAccess() (access, others Policy) {
	access, others = Policy{}, Policy{}
	for phase, rules := range p {
		for _, rule := range rules {
			if isAccessRule(rule) {
				access[phase] = append(access[phase], rule)
			} else {
				others[phase] = append(others[phase], rule)
			}
		}
	}
	return access, others
}

// HasAccessRules reports whether any rule is from AccessRules, or is named as if it were.
func (p Policy) HasAccessRules() bool {
	access, _ := p.splitAccess()
	return len(access) > 0
}

// LacksAccess reports whether there are rules from AccessRules that the policy should have, and it has none or others.
func (p Policy) LacksAccess(wanted Policy) bool {
	have, _ := p.splitAccess()
	want, _ := wanted.splitAccess()
	return len(want) > 0 && have.String() != want.String()
}

// WithAccess puts rules from AccessRules ahead of all others, in place of any that the policy
// has. It returns an error, which is the user's to fix, if a visitor could get past them.
func (p Policy) WithAccess(access Policy) (Policy, error) {
	_, protected := p.splitAccess()
	if len(access[onHTTPRequest]) > 0 {
		for _, rule := range protected[onTCPConnect] {
			if kind := connectionTaker(rule); kind != "" {
				return nil, fmt.Errorf("the action %.40q under %s would run before the visitor is checked; move it to %s", kind, onTCPConnect, onHTTPRequest)
			}
		}
	}
	for phase, rules := range access {
		protected[phase] = slices.Concat(rules, protected[phase])
	}
	if len(protected.String()) > maxSize {
		return nil, fmt.Errorf("with the rules for sign-in the traffic policy is larger than %d KiB", maxSize>>10)
	}
	return protected, nil
}

// harmlessOnConnect are the actions that cannot hand a connection to a backend.
var harmlessOnConnect = []string{"close-connection", "deny", "log", "rate-limit", "restrict-ips", "set-vars", "terminate-tls"}

// connectionTaker returns the type of an action of the rule that is not known to be harmless. As in References, the case of keys is ignored.
func connectionTaker(rule object) string {
	for _, act := range objects(rule, "actions") {
		for _, kind := range texts(act, "type") {
			if !slices.Contains(harmlessOnConnect, kind) {
				return kind
			}
		}
	}
	return ""
}
