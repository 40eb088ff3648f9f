package endpoint

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// reportedPolicy is the AccessPolicy that an endpoint's status names, and the URL that it then had.
type reportedPolicy struct{ name, url string }

// protect returns what AccessPolicies ask of a URL that the endpoint serves, or is to.
func (r *request) protect(ctx context.Context, url ngrokaccount.EndpointURL) ngrokaccount.Protection {
	reported := ""
	if r.reported.url == url.String() {
		reported = r.reported.name
	}
	return r.manager.Protect(ctx, r.scope, url, reported)
}

// protectAdmission returns an earlier admission with the rules that its URL needs now, or nil and the cause if it cannot have them.
func (r *request) protectAdmission(ctx context.Context, last *ngrokv1alpha1.Admission) (*ngrokv1alpha1.Admission, error) {
	r.protection = r.protect(ctx, urlOf(last))
	earlier := parsePolicy(last.TrafficPolicy)
	switch policy, err := r.protection.Apply(earlier); {
	case err != nil:
		return nil, err
	case policy.String() != earlier.String():
		last = last.DeepCopy()
		contract.SetPolicy(last, policy.String())
	}
	return last, nil
}

// checkFormerURLs returns an error while an agent that cannot serve an admission has fallen back on a URL that needs other
// rules for sign-in. An agent judges its fallback by the admission alone, and forgets it only when that is taken away.
func (r *request) checkFormerURLs(ctx context.Context, admission *ngrokv1alpha1.Admission, summary contract.Summary) error {
	for _, former := range summary.FormerURLs {
		url, _ := contract.ParseURL(former) // One that Warren did not write has no claim, and no host for a policy to cover.
		bound := ngrokaccount.EndpointURL{URL: url, Binding: ngrokaccount.Public}
		if p := r.protect(ctx, bound); failure.NeedsUser(p.Err) || parsePolicy(admission.TrafficPolicy).LacksAccess(p.Rules) {
			return failure.Waiting("Pending", "the agent cannot serve %s, and has yet to let go of %s, which is under an AccessPolicy", admission.URL, former)
		}
	}
	return nil
}

// protectWhilePaused keeps a reconcile policy from being a way around an AccessPolicy.
func (c agentController) protectWhilePaused(ctx context.Context, scope *reconcile.Scope, e *agentEndpoint) error {
	status := &e.Status
	if status.Admitted == nil {
		return nil
	}
	r := &request{manager: c.manager, scope: scope, reported: reportedBy(e)}
	admission, err := r.protectAdmission(ctx, status.Admitted)
	if failure.IsInterrupted(err) {
		return err
	}
	status.Admitted = admission
	summary, summaryErr := c.agents.summarize(ctx, scope, e)
	if formerErr := r.checkFormerURLs(ctx, admission, summary); formerErr != nil {
		status.Admitted, err = nil, formerErr
	}
	status.AccessPolicy = r.policyInForce(status.Admitted, summary)
	return errors.Join(err, summaryErr)
}

func reportedBy(e *agentEndpoint) reportedPolicy {
	if e.Status.Admitted == nil {
		return reportedPolicy{}
	}
	return reportedPolicy{e.Status.AccessPolicy, e.Status.Admitted.URL}
}

// policyInForce names an admission's AccessPolicy from when no replica serves the endpoint without it.
func (r *request) policyInForce(admission *ngrokv1alpha1.Admission, summary contract.Summary) string {
	name := r.protection.InForce.Name
	if admission != nil && (r.reported.name == name || (summary.Problem == nil && !summary.ServesEarlier)) {
		return name
	}
	return ""
}

// isProtected reports whether a cloud endpoint that could not be updated has the rules that its URL needs. An earlier
// version of the same AccessPolicy will do after a failure that is retried soon, but a name that was public closes at once.
func (r *request) isProtected(ctx context.Context, have ngrokapi.Endpoint, failed error) bool {
	url, policy := ngrokaccount.URLOf(have), parsePolicy(have.TrafficPolicy)
	protection := r.protect(ctx, url)
	hasEarlierVersion := r.reported.name != "" && r.reported == reportedPolicy{protection.InForce.Name, url.String()} && !hostname.IsWildcard(url.Host)
	if failure.NeedsUser(protection.Err) {
		return false
	}
	return !policy.LacksAccess(protection.Rules) || (hasEarlierVersion && !failure.NeedsUser(failed))
}

// watchProtection wakes the endpoints of a list's kind when an AccessPolicy changes.
func watchProtection(policies accesspolicy.Policies, list client.ObjectList) []fleet.Watch {
	toAll := func(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
		return reconcile.Matching(ctx, cache, list, metav1.NamespaceAll, func(client.Object) bool { return true })
	}
	return policies.Watches(toAll)
}
