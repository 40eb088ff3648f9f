package claim

import (
	"slices"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// HasProtectedRule reports whether a tunnel's claim has a hostname under an AccessPolicy.
func HasProtectedRule(spec *Spec) bool {
	return slices.ContainsFunc(spec.Rules, func(rule v1alpha1.ClaimedRule) bool { return rule.AccessPolicy.Name != "" })
}

// RecordsAccessPolicy is HasProtectedRule, and also counts the protected names that are only kept out of the tunnel's wildcards.
func RecordsAccessPolicy(spec *Spec) bool {
	return len(spec.DerivedRules) > 0 || HasProtectedRule(spec)
}

// holdersPolicies returns the AccessPolicies of those holders that have one. The claim may be nil.
func holdersPolicies(claim *v1alpha1.FleetClaim) (policies []v1alpha1.PolicyInForce) {
	if claim == nil {
		return nil
	}
	for _, h := range claim.Spec.Holders {
		if h.AccessPolicy.Name != "" {
			policies = append(policies, h.AccessPolicy)
		}
	}
	return policies
}
