package endpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type agentEndpoint = ngrokv1alpha1.AgentEndpoint

type agentController struct {
	manager *ngrokaccount.Manager
	domains ngrokdomain.Generator
	agents  *agents
}

// AgentController returns the controller of AgentEndpoints.
func AgentController(manager *ngrokaccount.Manager, domains ngrokdomain.Generator, settings AgentSettings) fleet.Controller {
	c := agentController{manager, domains, &agents{settings: settings, manager: manager, diagnoses: cache.NewExpiring(), budgets: cache.NewExpiring()}}
	list := &ngrokv1alpha1.AgentEndpointList{}
	return ngrokaccount.Controller(manager, ngrokv1alpha1.GroupVersion.WithKind(ngrokaccount.AgentEndpointKind).GroupKind(), list, reconcile.Definition[*agentEndpoint]{
		Name:        "agentendpoint",
		Kind:        &agentEndpoint{},
		CRD:         "agentendpoints." + ngrokv1alpha1.GroupVersion.Group,
		Conditions:  func(e *agentEndpoint) *[]metav1.Condition { return &e.Status.Conditions },
		Apply:       c.apply,
		WhilePaused: c.protectWhilePaused,
		Finalize:    c.finalize,
		Detach:      c.detach,
		Gone:        c.gone,
		Exports:     &reconcile.Exports[*agentEndpoint]{Spec: func(e *agentEndpoint) *v1alpha1.OperatorSpec { return e.Spec.OperatorSpec }},
		Watches: slices.Concat(agentWatches(), []fleet.Watch{watchUpstreams(), ngrokdomain.Watch(list)}, watchProtection(manager.Policies, list),
			WatchPolicies(list, func(e *agentEndpoint) string { return agentPolicy(e).String() })),
	})
}

func (c agentController) apply(ctx context.Context, scope *reconcile.Scope, e *agentEndpoint) error {
	source, status := agentPolicy(e), &e.Status
	want := readSpec(ctx, scope, e.Spec.URL, e.Spec.Bindings, source)
	if e.Annotations[v1alpha1.FleetGatewayAnnotation] != "" {
		want = want.forSharedProxy()
	}
	// A Gateway's policy guards the routes of many teams, so no earlier version of it stays in force.
	want.policyReplaced = status.TrafficPolicy != source.String() || belongsToGateway(e)
	status.ObservedGeneration, status.TrafficPolicy = e.Generation, source.String()
	if status.Admitted != nil && status.Admitted.UID != e.UID {
		status.Admitted = nil // The status was restored from a backup.
	}
	r := &request{manager: c.manager, domains: c.domains, scope: scope, want: want, conditions: &status.Conditions, domainRef: &status.DomainRef, reported: reportedBy(e)}

	before := status.Admitted
	admission, admitErr := c.admit(ctx, r, e)
	if admitErr != nil && !failure.IsInterrupted(admitErr) {
		admission, admitErr = r.fallBack(ctx, e.Spec, before, admitErr)
	}
	if failure.IsInterrupted(admitErr) {
		return admitErr
	}
	status.Admitted = admission
	summary, err := c.agents.summarize(ctx, scope, e)
	if err != nil {
		return errors.Join(admitErr, err)
	}
	if err := r.checkFormerURLs(ctx, admission, summary); err != nil {
		admission, status.Admitted, admitErr = nil, nil, cmp.Or(admitErr, err)
	}
	status.AccessPolicy = r.policyInForce(admission, summary)
	failed, graceWarning := admitErr, error(nil)
	if admitErr == nil {
		failed, graceWarning = r.account.ExplainURLInUse(ctx, want.url, c.agents.explain(ctx, scope, admission.Agent, summary.Problem)), r.account.GraceWarning
	}
	offline := failed
	if status.AssignedURL = ""; admission != nil && slices.Contains(summary.URLs, admission.URL) {
		status.AssignedURL, offline = admission.URL, nil
	}
	scope.SetOutcome(r.conditions, ConditionAgentOnline, "EndpointCreated", offline)
	r.setPolicyCondition("", failed)

	var cleanUpErr error
	if contract.Revision(before) != contract.Revision(admission) {
		scope.RequeueAfter(time.Millisecond) // Nothing is given up until the new admission is stored, where the agent can see it.
	} else {
		isStillBound := func(spec *claim.Spec) bool {
			return slices.Contains(summary.URLs, spec.Name) && !ngrokaccount.IsExpired(spec, scope)
		}
		unneeded := slices.DeleteFunc(r.unneededClaims(claimNamesOf(admission)), isStillBound)
		cleanUpErr = cmp.Or(c.manager.ReleaseURLs(ctx, scope, unneeded, ""), c.agents.deleteIdle(ctx, scope, e))
	}
	return cmp.Or(graceWarning, admitErr, r.deploymentErr, failed, r.domainErr, r.upstreamErr, cleanUpErr, c.agents.ensureAvailability(ctx, scope))
}

// admit returns the admission for the spec, once the names are claimed and the agent has all that it needs to serve them.
func (c agentController) admit(ctx context.Context, r *request, e *agentEndpoint) (*ngrokv1alpha1.Admission, error) {
	// An endpoint that has no owner but is already admitted was orphaned on purpose.
	if err := checkOwner(e); err != nil && e.Status.Admitted == nil {
		return nil, err
	}
	admission, err := contract.Admit(e, "", r.want.policy.String())
	if err != nil {
		return nil, ngrokaccount.Deny(failure.Stalled("ConfigurationError", "%w", err))
	}
	if err := r.claimNames(ctx); err != nil {
		return nil, err
	}
	contract.SetPolicy(admission, r.protected.String())
	pool, err := r.account.Pool(ctx, r.want.url)
	if err != nil {
		return nil, err
	}
	if err := r.resolveUpstream(ctx, e, admission); err != nil {
		return nil, err
	}
	admission.Agent = r.account.AgentName()
	if admission.Shared = r.want.pooled && pool.Shared; admission.Shared {
		admission.WhileReady = ngrokaccount.ServiceOf(e)
		if belongsToGateway(e) {
			admission.WhileReady, _ = upstreamService(e, r.scope.Member.Spec.ClusterDomain)
		}
	}
	if err := c.agents.ensure(ctx, r, admission); err != nil {
		return nil, err
	}
	if err := checkNotDrained(r.scope.Member, pool, r.want.url); err != nil {
		return nil, err
	}
	// A Gateway's agent cannot tell this by itself, as its upstream is the proxy, which outlives the application.
	if admission.Shared && e.Annotations[v1alpha1.NoReadyBackendAnnotation] == "true" {
		return nil, noReadyBackend.Waiting("no route has a ready backend, so this cluster has left the pool at %s", admission.URL)
	}
	return admission, nil
}

// fallBack returns what is served of the last admission, which may be nil, while the spec cannot be admitted. It also returns the error to report.
func (r *request) fallBack(ctx context.Context, spec ngrokv1alpha1.AgentEndpointSpec, last *ngrokv1alpha1.Admission, admitErr error) (*ngrokv1alpha1.Admission, error) {
	if last == nil || r.mustGoOffline(last, admitErr) {
		return nil, admitErr
	}
	if last = fallbackAdmission(r.want, spec, last); last == nil {
		return nil, admitErr
	}
	protected, err := r.protectAdmission(ctx, last)
	if failure.IsInterrupted(err) {
		return nil, err
	}
	return protected, admitErr
}

// mustGoOffline reports whether the endpoint has left its pool, or has lost a name of its last admission.
func (r *request) mustGoOffline(last *ngrokv1alpha1.Admission, admitErr error) bool {
	lostToOtherHub := failure.Is(admitErr, ngrokaccount.OwnedElsewhere) && urlOf(last) == r.want.url && r.manager.HoldsClaims(r.scope)
	return failure.Is(admitErr, drained, noReadyBackend) || r.manager.MustStopServing(r.scope, claimNamesOf(last), admitErr) || lostToOtherHub
}

// belongsToGateway reports whether the endpoint leads to the proxy of a Gateway or a FleetGateway.
func belongsToGateway(e *agentEndpoint) bool {
	owner := metav1.GetControllerOfNoCopy(e)
	return (owner != nil && owner.Kind == "Gateway") || e.Annotations[v1alpha1.FleetGatewayAnnotation] != ""
}

// finalize waits for live agents to unbind the endpoint. It does not wait for a missing credential, as gone tries again.
func (c agentController) finalize(ctx context.Context, scope *reconcile.Scope, e *agentEndpoint) error {
	summary, err := c.agents.summarize(ctx, scope, e)
	if err != nil {
		return err
	}
	if len(summary.URLs) > 0 {
		return failure.Waiting("Terminating", "an agent has yet to let go of %s", summary.URLs[0])
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	if err := c.manager.ReleaseURLs(ctx, scope, c.manager.HeldClaims(scope, v1alpha1.ClaimURL), ""); err != nil && !failure.NeedsUser(err) {
		return err
	}
	return c.agents.deleteIdle(ctx, scope, e)
}

// detach keeps the domain. It can leave nothing running, as agents serve only endpoints that exist.
func (c agentController) detach(ctx context.Context, scope *reconcile.Scope, _ *agentEndpoint) error {
	// A credential that the object names is unknown once the object has gone. If this fails, gone tries again.
	_ = c.manager.ReleaseURLs(ctx, scope, c.manager.HeldClaims(scope, v1alpha1.ClaimURL), "")
	return ngrokdomain.Retain(ctx, scope)
}

func (c agentController) gone(ctx context.Context, scope *reconcile.Scope, e *agentEndpoint) error {
	return cmp.Or(c.manager.ReleaseURLs(ctx, scope, c.manager.HeldClaims(scope, v1alpha1.ClaimURL), ""), c.agents.deleteIdle(ctx, scope, e))
}

func claimNamesOf(admission *ngrokv1alpha1.Admission) []string {
	if admission == nil {
		return nil
	}
	return ngrokaccount.ClaimNames(admission.URL, parsePolicy(admission.TrafficPolicy))
}
