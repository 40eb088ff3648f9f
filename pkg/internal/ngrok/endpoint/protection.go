package endpoint

import (
	"context"
	"errors"
	"slices"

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
	status.AccessPolicy = r.policyInForce(admission, summary)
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

// watchProtection wakes the endpoints of a list's kind when an AccessPolicy changes, and a wildcard when an endpoint below it asks for one.
func watchProtection(policies accesspolicy.Policies, list client.ObjectList) []fleet.Watch {
	toAll := func(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
		return reconcile.Matching(ctx, cache, list, metav1.NamespaceAll, func(client.Object) bool { return true })
	}
	toWildcards := func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
		if accesspolicy.Asked(changed.GetAnnotations()) == "" {
			return nil
		}
		host := hostOf(changed)
		return reconcile.Matching(ctx, cache, list, metav1.NamespaceAll, func(other client.Object) bool {
			return hostOf(other) != host && hostname.Covers(hostOf(other), host)
		})
	}
	return slices.Concat(policies.Watches(toAll), []fleet.Watch{{Object: &agentEndpoint{}, Map: toWildcards}, {Object: &cloudEndpoint{}, Map: toWildcards}})
}

// hostOf returns the host in the spec of an endpoint of either kind, or "" if its URL is invalid.
func hostOf(e client.Object) string {
	var url contract.URL
	switch typed := e.(type) {
	case *agentEndpoint:
		url, _ = contract.ParseURL(typed.Spec.URL)
	case *cloudEndpoint:
		url, _ = contract.ParseURL(typed.Spec.URL)
	}
	return url.Host
}
