package endpoint

import (
	"slices"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

// The causes for which an endpoint leaves a pool that other clusters serve.
var (
	drained        = &failure.Cause{Reason: "Drained"}
	noReadyBackend = &failure.Cause{Reason: string(contract.NoReadyEndpoints)}
)

// desiredEndpoint is what the spec of an endpoint of either kind asks for.
type desiredEndpoint struct {
	url    ngrokaccount.EndpointURL
	urlErr error
	pooled bool
	// private is set if the spec asks for a private URL, even an invalid one.
	private bool
	// unprotected is set if an annotation asks for a protection that Warren does not serve.
	unprotected bool

	policy trafficpolicy.Policy
	// policyErr says why the policy that is asked for cannot be used.
	policyErr error
	// policyReplaced is set if the policy in force may not be an earlier version of the one that is asked for.
	policyReplaced bool
}

// forSharedProxy keeps a tenant's policy from changing the Host, by which a FleetGateway's proxy
// routes. The proxy would take the request for one that has passed the other hostname's sign-in.
func (want desiredEndpoint) forSharedProxy() desiredEndpoint {
	var err error
	if want.policy, err = want.policy.KeepingHost(want.url.Host); err != nil {
		want.policyErr = failure.Stalled("TrafficPolicyError", "the traffic policy is for a shared proxy, so %w; give the Ingress the annotation upstream-vhost", err)
	}
	return want
}

// isStricterThan reports whether an earlier policy lacks a restriction that is asked for, or may be.
func (want desiredEndpoint) isStricterThan(earlier trafficpolicy.Policy) bool {
	hasNoGoodVersion := want.policyErr != nil && (want.policyReplaced || len(earlier.UserRules()) == 0)
	return hasNoGoodVersion || earlier.Lacks(want.policy)
}

// fallbackAdmission returns what an agent is to serve while an AgentEndpoint's spec cannot be admitted: the
// last admission, as far as that lets in nobody whom the spec keeps out. It returns nil to take the endpoint offline.
func fallbackAdmission(want desiredEndpoint, spec ngrokv1alpha1.AgentEndpointSpec, last *ngrokv1alpha1.Admission) *ngrokv1alpha1.Admission {
	lacksCertificateCheck := contract.LacksRestriction(last, &ngrokv1alpha1.Admission{TLSTermination: spec.TLSTermination, Upstream: spec.Upstream})
	isTooPublic := want.private && !contract.IsPrivate(last.URL, last.Binding)
	needsNoClaim := want.policyErr == nil && want.policy.HasRulesBesidesForward() && want.policy.References().IsZero()
	// A policy that was written for another URL or upstream may be too lax for those of the last admission.
	upstream, err := contract.ParseUpstream(spec.Upstream.URL, want.url.Scheme)
	isSameRoute := err == nil && want.urlErr == nil && want.url == urlOf(last) && upstream.String() == last.Upstream.URL
	switch {
	case want.unprotected, lacksCertificateCheck, isTooPublic:
		return nil
	case needsNoClaim && isSameRoute:
		// Such a policy takes effect even while nothing else can.
		last = last.DeepCopy()
		last.TrafficPolicy = want.policy.String()
	case want.isStricterThan(parsePolicy(last.TrafficPolicy)):
		return nil
	}
	return last
}

// mayStayOnline reports whether a cloud endpoint goes on serving as it is, after applying the spec has failed.
// Only a failure that the user must fix takes it offline for being laxer than the spec, as any other is retried soon.
func mayStayOnline(want desiredEndpoint, have ngrokapi.Endpoint, failed error) bool {
	isTooPublic := want.private && slices.Contains(have.Bindings, ngrokaccount.Public)
	isTooLax := isTooPublic || want.isStricterThan(parsePolicy(have.TrafficPolicy))
	mustGo := want.unprotected || failure.Is(failed, drained, noReadyBackend) || failure.NeedsUser(failed) && isTooLax
	return !mustGo
}

// chooseEndpoint picks the endpoint to keep among an object's endpoints at its URL, and reports whether it has the
// wanted settings. It returns nil if none has the wanted pooling, which ngrok cannot change on an existing endpoint.
func chooseEndpoint(existing []ngrokapi.Endpoint, pooled bool, want ngrokapi.EndpointSettings) (_ *ngrokapi.Endpoint, upToDate bool) {
	for _, have := range existing {
		if have.Pooled == pooled {
			return &have, have.Notes == want.Notes && parsePolicy(have.TrafficPolicy).String() == want.TrafficPolicy
		}
	}
	return nil, false
}

// isNeeded reports whether an endpoint still needs a claim, given the names that it wants and those that it
// serves. claimed has the keys for the wanted names, if all were claimed: under another credential a private name has another key.
func isNeeded(key claim.Key, wanted, served []string, claimed []claim.Key) bool {
	if slices.Contains(wanted, key.Name) {
		return claimed == nil || slices.Contains(claimed, key)
	}
	return slices.Contains(served, key.Name)
}

// checkNotDrained returns an error if a cluster is to stay out of a pool that others serve.
func checkNotDrained(member fleet.Member, pool ngrokaccount.Pool, url ngrokaccount.EndpointURL) error {
	if member.Spec.Drain && pool.ServedElsewhere {
		return drained.Waiting("cluster %s is drained, so other clusters serve %s", member.Name, url)
	}
	return nil
}

func parsePolicy(text string) trafficpolicy.Policy {
	policy, _ := trafficpolicy.Parse([]byte(text)) // A policy that Warren did not write counts as none.
	return policy
}

func urlOf(admission *ngrokv1alpha1.Admission) ngrokaccount.EndpointURL {
	url, _ := ngrokaccount.ParseEndpointURL(admission.URL, admission.Binding) // An admission that Warren did not write has the zero URL.
	return url
}
