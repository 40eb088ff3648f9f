// Package endpoint has the controllers of AgentEndpoints, CloudEndpoints and traffic policies,
// and runs the agents that AgentEndpoints need. The ngrok feature runs the controllers.
//
// Both kinds of endpoint first claim their URL on the hub (endpoint.go). An AgentEndpoint then gets an
// admission in its status, which an agent serves, and a CloudEndpoint gets an endpoint at ngrok. If that
// fails, plan.go decides whether the earlier version is still served. The error shows in the object's
// conditions, and the reconcile skeleton retries it.
package endpoint

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// The conditions that are true while an endpoint is online, whatever else is wrong with it.
const (
	ConditionAgentOnline = "EndpointCreated"
	ConditionCloudOnline = "CloudEndpointCreated"
)

const (
	conditionPolicy = "TrafficPolicyApplied"
	conditionDomain = "DomainReady"
)

// request is one reconcile of an endpoint of either kind.
type request struct {
	manager *ngrokaccount.Manager
	domains ngrokdomain.Generator
	scope   *reconcile.Scope
	want    desiredEndpoint
	// conditions and domainRef point into the object's status.
	conditions *[]metav1.Condition
	domainRef  **ngrokv1alpha1.DomainRef
	reported   reportedPolicy

	// account is nil until claimNames has found it.
	account *ngrokaccount.Client
	// claimed has the keys of the spec's claims, once all of them have been taken.
	claimed []claim.Key
	// protection is for the URL that is served, and protected is the spec's policy with its rules. claimNames sets both.
	protection ngrokaccount.Protection
	protected  trafficpolicy.Policy
	// These errors keep the endpoint from being ready, but not from being online.
	domainErr, upstreamErr, deploymentErr error
}

// readSpec returns what the specs of both kinds have in common.
func readSpec(ctx context.Context, scope *reconcile.Scope, url string, bindings []string, source policySource) desiredEndpoint {
	want := desiredEndpoint{private: contract.IsPrivate(url, bindings...), unprotected: scope.Annotations.Unprotected()}
	want.pooled = ngrokaccount.WantsPooling(scope.Object())
	want.url, want.urlErr = ngrokaccount.ParseEndpointURL(url, bindings...)
	want.policy, want.policyErr = source.load(ctx, scope)
	return want
}

// checkOwner returns an error for a Service's endpoint that was restored without its owner reference. Its spec
// is as old as the backup and nothing would ever delete it, so it is not served until the Service adopts it.
func checkOwner(e client.Object) error {
	if service := ngrokaccount.FormerService(e); service != "" {
		return failure.Waiting("OwnerMissing", "it was made for Service %s, which has not taken it up; see that Service, restore it, or delete this endpoint", service)
	}
	return nil
}

// claimNames finds the endpoint's account, and claims its URL and the hosts that its policy forwards to. The claim records its AccessPolicy.
func (r *request) claimNames(ctx context.Context) (err error) {
	want := r.want
	if err := r.scope.Annotations.Err(); err != nil {
		return err
	}
	if want.urlErr != nil {
		return ngrokaccount.Deny(failure.Stalled("ConfigurationError", "spec.url: %w", want.urlErr))
	}
	if r.account, err = r.manager.Open(ctx, r.scope, r.conditions, want.url.Domain()); err != nil {
		return err
	}
	if err := r.account.CheckGrant(want.url); err != nil {
		return err
	}
	if err := r.ensureDomain(ctx); err != nil {
		return err
	}
	err = r.account.ClaimURL(ctx, want.url)
	if failure.Is(err, ngrokaccount.DomainNotReserved) {
		err = cmp.Or(r.domainErr, err) // The Domain's own error says why.
	}
	if err != nil {
		return err
	}
	r.protection = r.protect(ctx, want.url)
	if r.protected, err = r.protection.Apply(want.policy); err != nil || want.policyErr != nil {
		return cmp.Or(err, want.policyErr)
	}
	targets, err := r.account.ClaimPolicyTargets(ctx, want.policy)
	if err == nil {
		r.claimed = append([]claim.Key{r.account.URLKey(want.url)}, targets...)
	}
	return err
}

func (r *request) ensureDomain(ctx context.Context) error {
	*r.domainRef = nil
	if r.want.url.NeedsDomain() {
		domain, err := r.domains.Ensure(ctx, r.scope, r.want.url.Host)
		if err != nil {
			return err
		}
		r.account.API = r.account.API.Expecting(domain.Status.WildcardID) // A wildcard that was reserved by hand has no claim to hold its ID.
		*r.domainRef = &ngrokv1alpha1.DomainRef{Name: domain.Name, Namespace: domain.Namespace}
		r.domainErr = reconcile.ErrorFromConditions("Domain "+domain.Name, domain.Generation, domain.Status.Conditions)
	}
	r.scope.SetOutcome(r.conditions, conditionDomain, "DomainReady", r.domainErr)
	return nil
}

// setPolicyCondition says whether the policy is in force. note is the message while it is.
func (r *request) setPolicyCondition(note string, failed error) {
	switch failed = cmp.Or(r.want.policyErr, failed); {
	case r.want.policyErr == nil && len(r.want.policy)+len(r.protection.Rules) == 0:
		meta.RemoveStatusCondition(r.conditions, conditionPolicy)
	case failed == nil:
		r.scope.SetCondition(r.conditions, conditionPolicy, true, "TrafficPolicyApplied", strings.Trim(note+"; "+r.protection.Describe(), "; "))
	default:
		r.scope.SetOutcome(r.conditions, conditionPolicy, "", failed)
	}
}

// unneededClaims returns the endpoint's claims that neither its spec nor what it serves needs, and those whose grace period is over.
func (r *request) unneededClaims(served []string) []*claim.Spec {
	wanted := ngrokaccount.ClaimNames(r.want.url.String(), r.want.policy)
	return slices.DeleteFunc(r.manager.HeldClaims(r.scope, v1alpha1.ClaimURL), func(spec *claim.Spec) bool {
		return !ngrokaccount.IsExpired(spec, r.scope) && isNeeded(claim.KeyOf(spec), wanted, served, r.claimed)
	})
}
