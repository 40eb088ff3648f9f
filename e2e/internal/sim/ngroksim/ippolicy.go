package ngroksim

import (
	"net/netip"
	"slices"
)

// IPPolicy is a named set of IPRules.
type IPPolicy struct{ Record }

// IPRule allows or denies one range.
type IPRule struct {
	Record
	CIDR     string `json:"cidr"`
	Action   string `json:"action"`
	IPPolicy Ref    `json:"ip_policy"`
}

type ipRulePatch struct {
	notes
	CIDR *string `json:"cidr"`
}

type newIPRule struct {
	ipRulePatch
	IPPolicyID string `json:"ip_policy_id"`
	Action     string `json:"action"`
}

var (
	ipPolicyKind = &kind{path: "ip_policies", idPrefix: "ipp_", descriptionTooLong: codeBadValue, metadataTooLong: codeBadValue, notFound: 1402}
	ipRuleKind   = &kind{
		path: "ip_policy_rules", idPrefix: "ipr_", filterable: []string{"ip_policy", "cidr", "action"},
		descriptionTooLong: codeBadValue, metadataTooLong: codeBadValue, notFound: 1404,
	}
)

var ipPolicyAPI = collection[IPPolicy, notes, notes]{
	kind:   ipPolicyKind,
	of:     func(a *Account) table[IPPolicy] { return a.ipPolicies },
	create: (*Account).createIPPolicy,
	update: func(_ *Account, policy IPPolicy, patch notes) (IPPolicy, error) {
		record, err := ipPolicyKind.annotate(policy.Record, patch)
		return IPPolicy{record}, err
	},
	remove: func(a *Account, id string) error {
		a.ipRules = slices.DeleteFunc(a.ipRules, func(rule IPRule) bool { return rule.IPPolicy.ID == id })
		return a.ipPolicies.remove(ipPolicyKind, id)
	},
}

var ipRuleAPI = collection[IPRule, newIPRule, ipRulePatch]{
	kind:   ipRuleKind,
	of:     func(a *Account) table[IPRule] { return a.ipRules },
	create: (*Account).createIPRule,
	update: (*Account).patchIPRule,
	remove: func(a *Account, id string) error { return a.ipRules.remove(ipRuleKind, id) },
}

// IPPolicies returns the IP policies, oldest first.
func (a *Account) IPPolicies() []IPPolicy { return snapshot(a, &a.ipPolicies) }

// IPRules returns the rules of all IP policies, oldest first.
func (a *Account) IPRules() []IPRule { return snapshot(a, &a.ipRules) }

// DeleteIPPolicy deletes a policy and its rules.
func (a *Account) DeleteIPPolicy(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return ipPolicyAPI.remove(a, id)
}

// DeleteIPRule deletes one rule.
func (a *Account) DeleteIPRule(id string) error {
	a.server.mu.Lock()
	defer a.server.mu.Unlock()
	return ipRuleAPI.remove(a, id)
}

func (a *Account) createIPPolicy(want notes) (IPPolicy, error) {
	if len(a.ipPolicies) >= a.plan.IPPolicies {
		return IPPolicy{}, badRequest(codeIPPolicyQuota, "the account is limited to %d IP policies", a.plan.IPPolicies)
	}
	record, err := a.server.newRecord(ipPolicyKind, want)
	if err == nil {
		a.ipPolicies = append(a.ipPolicies, IPPolicy{record})
	}
	return IPPolicy{record}, err
}

func (a *Account) createIPRule(want newIPRule) (IPRule, error) {
	switch _, err := a.ipPolicies.get(ipPolicyKind, want.IPPolicyID); {
	case err != nil:
		return IPRule{}, err
	case want.Action != "allow" && want.Action != "deny":
		return IPRule{}, badRequest(codeBadValue, "the action must be allow or deny, not %q", want.Action)
	case len(a.ipRules) >= a.plan.IPRules:
		return IPRule{}, badRequest(codeIPRuleQuota, "the account is limited to %d IP policy rules", a.plan.IPRules)
	}
	record, err := a.server.newRecord(ipRuleKind, notes{})
	if err != nil {
		return IPRule{}, err
	}
	rule, err := a.patchIPRule(IPRule{Record: record, Action: want.Action, IPPolicy: Ref{want.IPPolicyID}}, want.ipRulePatch)
	if err == nil {
		a.ipRules = append(a.ipRules, rule)
	}
	return rule, err
}

func (a *Account) patchIPRule(rule IPRule, patch ipRulePatch) (IPRule, error) {
	text := valueOr(patch.CIDR, rule.CIDR)
	if _, err := netip.ParseAddr(text); err == nil {
		return rule, badRequest(codeNoMask, "%s has no prefix length", text)
	}
	prefix, err := netip.ParsePrefix(text)
	rule.CIDR = prefix.String()
	switch {
	case err != nil:
		return rule, badRequest(codeBadCIDR, "%q is not a CIDR", text)
	case prefix != prefix.Masked():
		return rule, badRequest(codeHostBits, "%s has host bits set; write %s", text, prefix.Masked())
	case a.ipRules.find(func(r IPRule) bool { return r.IPPolicy == rule.IPPolicy && r.CIDR == rule.CIDR && r.ID != rule.ID }) != nil:
		return rule, badRequest(codeDuplicateCIDR, "the policy has a rule for %s already", text)
	}
	rule.Record, err = ipRuleKind.annotate(rule.Record, patch.notes)
	return rule, err
}
