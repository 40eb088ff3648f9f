package ngroksim

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/google/cel-go/cel"
	"sigs.k8s.io/yaml"
)

const (
	restrictIPs     = "restrict-ips"
	forwardInternal = "forward-internal"
	terminateTLS    = "terminate-tls"
	deny            = "deny"
	customResponse  = "custom-response"
)

var (
	terminalActions = []string{forwardInternal, deny, customResponse, "redirect", "close-connection", "forward-external"}
	// knownActions that the edge does not apply are accepted and skipped.
	knownActions = slices.Concat(terminalActions, []string{
		restrictIPs, terminateTLS, "add-headers", "remove-headers", "basic-auth", "circuit-breaker", "compress-response", "http-request",
		"jwt-validation", "log", oauth, openIDConnect, "rate-limit", "set-vars", "url-rewrite", "verify-webhook",
	})
)

type policy struct {
	OnTCPConnect   []rule `json:"on_tcp_connect"`
	OnHTTPRequest  []rule `json:"on_http_request"`
	OnHTTPResponse []rule `json:"on_http_response"`
}

type rule struct {
	Name        json.RawMessage `json:"name"`
	Expressions []string        `json:"expressions"`
	Actions     []action        `json:"actions"`

	conditions []cel.Program
}

type action struct {
	Type   string `json:"type"`
	Config struct {
		signInConfig

		// Of restrict-ips.
		Enforce    *bool          `json:"enforce"`
		Allow      []netip.Prefix `json:"allow"`
		Deny       []netip.Prefix `json:"deny"`
		IPPolicies []string       `json:"ip_policies"`
		// Of forward-internal.
		URL     string `json:"url"`
		OnError string `json:"on_error"`
		// Of deny and custom-response.
		StatusCode int    `json:"status_code"`
		Content    string `json:"content"`
		Body       string `json:"body"`
	} `json:"config"`
}

func (a *Account) parsePolicy(text string, at place) (p policy, err error) {
	var phases map[string]json.RawMessage
	if err := errors.Join(yaml.Unmarshal([]byte(text), &phases), yaml.Unmarshal([]byte(text), &p)); err != nil {
		return p, err
	}
	for phase := range phases {
		if phase != "on_tcp_connect" && phase != "on_http_request" && phase != "on_http_response" {
			return p, fmt.Errorf("there is no phase %q", phase)
		}
	}
	if !at.isHTTP() && len(p.OnHTTPRequest)+len(p.OnHTTPResponse) > 0 {
		return p, fmt.Errorf("a %s endpoint has no HTTP phases", at.scheme)
	}
	for _, r := range slices.Concat(p.OnTCPConnect, p.OnHTTPResponse) {
		if slices.ContainsFunc(r.Actions, func(act action) bool { return act.Type == oauth || act.Type == openIDConnect }) {
			return p, errors.New("signing in is only for on_http_request")
		}
	}
	for _, rules := range [][]rule{p.OnTCPConnect, p.OnHTTPRequest, p.OnHTTPResponse} {
		for i := range rules {
			if err := a.compile(&rules[i]); err != nil {
				return p, err
			}
		}
	}
	return p, nil
}

func (a *Account) compile(r *rule) error {
	for _, expression := range r.Expressions {
		_, condition, err := parseCEL(expression)
		if err != nil {
			return err
		}
		r.conditions = append(r.conditions, condition)
	}
	for _, act := range r.Actions {
		if !slices.Contains(knownActions, act.Type) {
			return fmt.Errorf("there is no action %q", act.Type)
		}
		if err := act.Config.check(act.Type); err != nil {
			return err
		}
		if target, err := parsePlace(act.Config.URL, nil); act.Type == forwardInternal && (err != nil || target.binding != internal) {
			return fmt.Errorf("%q is not the URL of an internal endpoint", act.Config.URL)
		}
		for _, id := range act.Config.IPPolicies {
			if _, err := a.ipPolicies.get(ipPolicyKind, id); err != nil {
				return fmt.Errorf("there is no IP policy %q", id)
			}
		}
	}
	return nil
}

// terminates says whether some rule ends every connection or request.
func (p policy) terminates() bool {
	return slices.ContainsFunc(slices.Concat(p.OnTCPConnect, p.OnHTTPRequest), func(r rule) bool {
		return len(r.Expressions) == 0 && slices.ContainsFunc(r.Actions, func(a action) bool { return slices.Contains(terminalActions, a.Type) })
	})
}

// actions yields those of the rules that apply. A rule's expressions see the variables as earlier
// actions have left them. An expression on a variable that the simulator lacks is false.
func (p policy) actions(variables document) iter.Seq[action] {
	return func(yield func(action) bool) {
		for _, r := range slices.Concat(p.OnTCPConnect, p.OnHTTPRequest) {
			unmet := slices.ContainsFunc(r.conditions, func(condition cel.Program) bool {
				result, _, err := condition.Eval(variables)
				return err != nil || result.Value() != true
			})
			if !unmet && slices.ContainsFunc(r.Actions, func(act action) bool { return !yield(act) }) {
				return
			}
		}
	}
}

// admits applies restrict-ips: a source must match an allow and no deny.
func (a *Account) admits(restriction action, source netip.Addr) bool {
	config := restriction.Config
	ranges := map[string][]netip.Prefix{"allow": slices.Clone(config.Allow), "deny": slices.Clone(config.Deny)}
	for _, r := range a.ipRules {
		if slices.Contains(config.IPPolicies, r.IPPolicy.ID) {
			ranges[r.Action] = append(ranges[r.Action], netip.MustParsePrefix(r.CIDR))
		}
	}
	contains := func(prefix netip.Prefix) bool { return prefix.Contains(source) }
	return !valueOr(config.Enforce, true) || slices.ContainsFunc(ranges["allow"], contains) && !slices.ContainsFunc(ranges["deny"], contains)
}
