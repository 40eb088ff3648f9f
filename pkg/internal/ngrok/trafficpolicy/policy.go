// Package trafficpolicy reads and extends ngrok's traffic policies, for the ngrok controllers. It keeps every
// field of a rule, known or not. An error from Parse is the user's to fix: report it with the field that has the policy.
package trafficpolicy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
)

const (
	onTCPConnect  = "on_tcp_connect"
	onHTTPRequest = "on_http_request"
	// ownPrefix begins the names of the rules that Warren adds.
	ownPrefix = "warren: "
	// sourceRanges names the rule for the source ranges.
	sourceRanges = "source ranges"
	maxSize      = 256 << 10
)

var phases = []string{onTCPConnect, onHTTPRequest, "on_http_response"}

// The errors of a policy in a form that ngrok has retired.
var (
	ErrLegacyPhase = errors.New("inbound and outbound are retired; use on_tcp_connect, on_http_request and on_http_response")
	ErrEnabled     = errors.New("the field enabled is retired; remove it")
)

// object is a JSON object.
type object = map[string]any

// Policy has the rules of each phase that has any. Its methods return changed copies.
type Policy map[string][]object

// Parse reads a policy from JSON, which may be empty.
func Parse(text []byte) (Policy, error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("it is larger than %d KiB", maxSize>>10)
	}
	var fields map[string]json.RawMessage
	if len(bytes.TrimSpace(text)) > 0 && json.Unmarshal(text, &fields) != nil {
		return nil, errors.New("it must be a map of phases, such as on_tcp_connect")
	}
	policy := Policy{}
	for _, phase := range slices.Sorted(maps.Keys(fields)) {
		rules, err := parsePhase(phase, fields[phase])
		if err != nil {
			return nil, err
		}
		if len(rules) > 0 {
			policy[phase] = rules
		}
	}
	return policy, nil
}

func parsePhase(phase string, text []byte) (rules []object, err error) {
	switch {
	case phase == "inbound" || phase == "outbound":
		return nil, ErrLegacyPhase
	case phase == "enabled":
		return nil, ErrEnabled
	case !slices.Contains(phases, phase):
		return nil, fmt.Errorf("%.40q is not one of the phases %s", phase, strings.Join(phases, ", "))
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&rules) != nil {
		return nil, fmt.Errorf("%s must be a list of rules", phase)
	}
	for i, rule := range rules {
		if actions := actionsOf(rule); len(actions) == 0 || slices.ContainsFunc(actions, func(a action) bool { return a.kind == "" }) {
			return nil, fmt.Errorf("%s[%d] needs a list of actions, each with a type", phase, i)
		}
	}
	return rules, nil
}

// action is one of a rule's actions. A field that is missing or of the wrong type is empty.
type action struct {
	kind   string
	config object
}

func actionsOf(rule object) (actions []action) {
	items, _ := rule["actions"].([]any)
	for _, item := range items {
		fields, _ := item.(object)
		kind, _ := fields["type"].(string)
		config, _ := fields["config"].(object)
		actions = append(actions, action{kind, config})
	}
	return actions
}

// String returns compact JSON with sorted keys.
func (p Policy) String() string {
	if len(p) == 0 {
		return "{}"
	}
	return string(ngrokapi.Encode(p))
}

// WithSourceRanges turns away sources outside the ranges before any other rule runs. With no ranges all may connect.
func (p Policy) WithSourceRanges(ranges []netip.Prefix) Policy {
	if len(ranges) == 0 {
		return p
	}
	var allow []any
	for _, prefix := range ranges {
		allow = append(allow, prefix.Masked().String())
	}
	return p.withConnectRules(ownRule(sourceRanges, "restrict-ips", object{"enforce": true, "allow": allow}), p[onTCPConnect])
}

// WithForwardTo forwards whatever the other rules let through to an internal endpoint.
func (p Policy) WithForwardTo(url string) Policy {
	return p.withConnectRules(p[onTCPConnect], ownRule("forward", forwardInternal, object{"url": url}))
}

func (p Policy) withConnectRules(rules ...[]object) Policy {
	changed := Policy{}
	maps.Copy(changed, p)
	changed[onTCPConnect] = slices.Concat(rules...)
	return changed
}

func ownRule(name, kind string, config object) []object {
	return []object{{"name": ownPrefix + name, "actions": []any{object{"type": kind, "config": config}}}}
}

// UserRules returns the policy without the rules that Warren added.
func (p Policy) UserRules() Policy {
	_, p = p.splitAccess()
	users := p.withConnectRules(slices.DeleteFunc(p[onTCPConnect], func(rule object) bool {
		name, _ := rule["name"].(string)
		return strings.HasPrefix(name, ownPrefix)
	}))
	if len(users[onTCPConnect]) == 0 {
		delete(users, onTCPConnect)
	}
	return users
}

// HasRulesBesidesForward reports whether the policy has any rule but the one from WithForwardTo.
func (p Policy) HasRulesBesidesForward() bool {
	return len(p.UserRules()) > 0 || slices.ContainsFunc(p[onTCPConnect], func(rule object) bool { return rule["name"] != ownPrefix+"forward" })
}

// WithoutFinalForward returns the policy without a last rule that forwards every connection, whoever added that rule.
func (p Policy) WithoutFinalForward() Policy {
	if rules, last := p[onTCPConnect], len(p[onTCPConnect])-1; last >= 0 {
		expressions, _ := rules[last]["expressions"].([]any)
		if actions := actionsOf(rules[last]); len(expressions) == 0 && len(actions) == 1 && actions[0].kind == forwardInternal {
			return p.withConnectRules(rules[:last])
		}
	}
	return p
}

// restrictingActions are the types of action that turn visitors away.
var restrictingActions = []string{
	"basic-auth", "close-connection", "deny", "jwt-validation", "oauth", "openid-connect",
	"owasp-crs-request", "rate-limit", "restrict-ips", "verify-webhook",
}

// Lacks reports whether the policy is without a restriction that the wanted one has: any users' rules, a type of action
// that turns visitors away, source ranges as narrow, or the very rules of an AccessPolicy. Two actions of one type count as equal.
func (p Policy) Lacks(wanted Policy) bool {
	have, want := p.UserRules(), wanted.UserRules()
	return len(want) > 0 && len(have) == 0 ||
		slices.ContainsFunc(restrictingActions, func(kind string) bool { return want.uses(kind) && !have.uses(kind) }) ||
		isWider(p.ranges(), wanted.ranges()) || p.LacksAccess(wanted)
}

func (p Policy) uses(kind string) bool {
	hasAction := func(rule object) bool {
		return slices.ContainsFunc(actionsOf(rule), func(a action) bool { return a.kind == kind })
	}
	return slices.ContainsFunc(phases, func(phase string) bool { return slices.ContainsFunc(p[phase], hasAction) })
}

// ranges returns the source ranges that Warren added.
func (p Policy) ranges() (ranges []netip.Prefix) {
	for _, rule := range p[onTCPConnect] {
		actions := actionsOf(rule)
		if rule["name"] != ownPrefix+sourceRanges || len(actions) == 0 {
			continue
		}
		for _, text := range texts(actions[0].config, "allow") {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	return ranges
}

// isWider reports whether have lets in a source that want keeps out. No ranges let in all.
func isWider(have, want []netip.Prefix) bool {
	if len(want) == 0 {
		return false
	}
	return len(have) == 0 || slices.ContainsFunc(have, func(earlier netip.Prefix) bool {
		return !slices.ContainsFunc(want, func(allowed netip.Prefix) bool {
			return allowed.Bits() <= earlier.Bits() && allowed.Contains(earlier.Addr())
		})
	})
}
