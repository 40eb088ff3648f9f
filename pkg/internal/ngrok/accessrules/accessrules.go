// Package accessrules turns AccessPolicies into rules of an ngrok traffic policy. Its functions are pure.
// Package account calls it, and the endpoints' controllers put the rules ahead of the user's own.
// An error means that the endpoint must serve nothing, and is worded for its status.
package accessrules

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

type rule = trafficpolicy.Rule

// Part is a hostname or a wildcard below an endpoint's own wildcard, with the policy that it is under.
type Part struct {
	accesspolicy.Decision

	Pattern string
}

// Result is what protects an endpoint.
type Result struct {
	Rules trafficpolicy.Policy
	// Closed says why some parts of a wildcard answer 503, while the rest is served.
	Closed []error
}

// Build returns the rules for an endpoint. whole is the decision for its URL, and parts have all that are under a policy below it.
func Build(url contract.URL, whole accesspolicy.Decision, parts []Part) (result Result, _ error) {
	if whole.Err != nil {
		return result, whole.Err
	}
	// A part needs rules of its own only if what is around it has another policy.
	all := append([]Part{{whole, url.Host}}, parts...)
	parts = slices.DeleteFunc(slices.Clone(parts), func(part Part) bool {
		return part.Err == nil && part.Policy != nil && nearestAbove(all, part.Pattern).Policy == part.Policy
	})
	if !url.IsHTTP() {
		return forConnections(url, whole.Policy, parts)
	}
	var rules []rule
	if whole.Policy != nil {
		ofWhole, err := forRequests(whole.Policy, hostIsNot(parts))
		if err != nil {
			return result, notEnforceable(url.Host, whole.Policy.Name, err)
		}
		rules = ofWhole
	}
	for _, part := range parts {
		below := slices.DeleteFunc(slices.Clone(parts), func(other Part) bool { return !isAbove(part, other.Pattern) })
		ofPart, err := forPart(part, append([]string{hostIs(part)}, hostIsNot(below)...))
		if rules = append(rules, ofPart...); err != nil {
			result.Closed = append(result.Closed, err)
		}
	}
	result.Rules = trafficpolicy.AccessRules(true, rules...)
	return result, nil
}

// Closed returns rules that turn every visitor away.
func Closed(url contract.URL, policy string) trafficpolicy.Policy {
	if url.IsHTTP() {
		return trafficpolicy.AccessRules(true, deny(policy, http.StatusServiceUnavailable, nil))
	}
	return trafficpolicy.AccessRules(false, rule{Name: policy, Action: "deny"})
}

func isAbove(part Part, pattern string) bool {
	return part.Pattern != pattern && hostname.Covers(part.Pattern, pattern)
}

func nearestAbove(parts []Part, pattern string) (nearest Part) {
	for _, part := range parts {
		if isAbove(part, pattern) && len(part.Pattern) > len(nearest.Pattern) {
			nearest = part
		}
	}
	return nearest
}

// forPart returns rules that answer 503, and the cause, if the part's policy cannot be enforced.
func forPart(part Part, isFor []string) ([]rule, error) {
	closed := []rule{deny(part.InForce.Name, http.StatusServiceUnavailable, isFor)}
	if part.Err != nil {
		return closed, part.Err
	}
	rules, err := forRequests(part.Policy, isFor)
	if err != nil {
		return closed, notEnforceable(part.Pattern, part.Policy.Name, err)
	}
	return rules, nil
}

// forConnections is Build for a TCP or TLS endpoint, where only a visitor's address is known.
func forConnections(url contract.URL, policy *accesspolicy.Policy, parts []Part) (result Result, _ error) {
	if len(parts) > 0 {
		return result, notEnforceable(url.String(), parts[0].InForce.Name, fmt.Errorf("it would take the connections for %s too; name one host", parts[0].Pattern))
	}
	if policy == nil {
		return result, nil
	}
	allow, err := policy.Rules(), checkExpressible(policy)
	if allow.AdmitsPeople() {
		err = errors.New("nobody can sign in on a TCP or TLS endpoint; use https://, or a policy that allows only ipRanges")
	}
	switch {
	case err != nil:
		return result, notEnforceable(url.String(), policy.Name, err)
	case len(allow.IPRanges) == 0:
		result.Rules = Closed(url, policy.Name)
	default:
		result.Rules = trafficpolicy.AccessRules(false, restrictIPs(policy.Name, allow.IPRanges, nil))
	}
	return result, nil
}

// forRequests returns a policy's rules for the requests that meet all of the expressions in isFor.
func forRequests(policy *accesspolicy.Policy, isFor []string) ([]rule, error) {
	if err := checkExpressible(policy); err != nil {
		return nil, err
	}
	allow := policy.Rules()
	guarded := slices.Concat(isFor, isNotExempt(allow.ExemptPaths))
	switch {
	case allow.AdmitsPeople():
	case len(allow.IPRanges) > 0:
		return []rule{restrictIPs(policy.Name, allow.IPRanges, guarded)}, nil
	default:
		return []rule{deny(policy.Name, http.StatusForbidden, guarded)}, nil
	}
	if len(allow.IPRanges) > 0 {
		guarded = append(guarded, fmt.Sprintf("!inCidrRanges(conn.client_ip, %s)", quoteList(textsOf(allow.IPRanges))))
	}
	signIn, email, err := signInRule(policy, allow.Session)
	if signIn.Expressions = guarded; err != nil || allow.Everyone {
		return []rule{signIn}, err
	}
	return []rule{signIn, deny(policy.Name, http.StatusForbidden, append(slices.Clone(guarded), isNotAllowed(email, allow)))}, nil
}

// checkExpressible refuses a policy that admits visitors whom ngrok cannot recognise. Leaving those out would lock them out in silence.
func checkExpressible(policy *accesspolicy.Policy) error {
	switch spec := policy.Spec; {
	case len(spec.Allow.Groups) > 0:
		return errors.New("ngrok cannot check allow.groups; use a policy that lists emails or emailDomains")
	case len(spec.Allow.ServiceTokens) > 0:
		return errors.New("ngrok cannot check allow.serviceTokens; use a policy with ipRanges or exemptPaths for machines")
	}
	return nil
}

func notEnforceable(name, policy string, why error) error {
	return accesspolicy.NotEnforceable.Stalled("%s is not served, as it is under AccessPolicy %s: %w", name, policy, why)
}

func deny(policy string, status int, expressions []string) rule {
	return rule{Name: policy, Expressions: expressions, Action: "deny", Config: map[string]any{"status_code": status}}
}

func restrictIPs(policy string, ranges []netip.Prefix, expressions []string) rule {
	return rule{Name: policy, Expressions: expressions, Action: "restrict-ips", Config: map[string]any{"enforce": true, "allow": textsOf(ranges)}}
}

func textsOf(ranges []netip.Prefix) (texts []string) {
	for _, r := range ranges {
		texts = append(texts, r.String())
	}
	return texts
}

// The functions below write CEL. A user's text enters it only through quote.

// quote returns a CEL string. CEL reads every escape that Go writes as Go does.
func quote(text string) string { return strconv.QuoteToASCII(text) }

func quoteList(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// hostIs allows for every spelling of the Host header that leads to the same endpoint.
func hostIs(parts ...Part) string {
	var alternatives []string
	for _, part := range parts {
		alternatives = append(alternatives, strings.Replace(regexp.QuoteMeta(part.Pattern), `\*`, `.*`, 1))
	}
	return "req.host.matches(" + quote(`(?i)^(`+strings.Join(alternatives, "|")+`)\.*(:.*)?$`) + ")"
}

func hostIsNot(parts []Part) []string {
	if len(parts) == 0 {
		return nil
	}
	return []string{"!" + hostIs(parts...)}
}

// isNotExempt goes by the path as it was sent, since a backend may resolve it otherwise than ngrok does.
func isNotExempt(paths []accesspolicy.ExemptPath) []string {
	if len(paths) == 0 {
		return nil
	}
	var alternatives []string
	for _, path := range paths {
		alternatives = append(alternatives, path.Regexp())
	}
	return []string{"!req.url.raw_path.matches(" + quote(strings.Join(alternatives, "|")) + ")"}
}

// isNotAllowed takes the variable that has the visitor's address.
func isNotAllowed(email string, allow accesspolicy.Rules) string {
	var terms []string
	if len(allow.Emails) > 0 {
		terms = append(terms, email+".lower() in "+quoteList(allow.Emails))
	}
	for _, domain := range allow.EmailDomains {
		terms = append(terms, email+".lower().endsWith("+quote("@"+domain)+")")
	}
	return "!(" + strings.Join(terms, " || ") + ")"
}
