package tunnel

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// A connector's pod is ready while it is connected, so the Deployment's status, which is
// watched, says when to ask Cloudflare. The one listing that answers serves all of an account's tunnels.
const (
	// listingAge is the oldest that this listing may be while a tunnel does not seem to serve.
	listingAge = 5 * time.Second
	// freshListingAge is the same once a pod is ready, when Cloudflare is expected to agree.
	freshListingAge = time.Second
	// disagreementRecheck is how often to ask again while Cloudflare and the pods disagree.
	disagreementRecheck = 10 * time.Second
	// propagationRecheck is how often to ask whether new rules have reached a connector, in their first seconds.
	propagationRecheck = time.Second
)

// reportConnectors passes the sync's results and the connectors' status to the bindings, and returns why the tunnel cannot
// serve its current rules. podsErr is why the Deployment is not as wanted. It changes nothing but the status.
func (r *reconciler) reportConnectors(ctx context.Context, t routing.Target, synced *routing.SyncResult, pods connectorPods, podsErr error) error {
	var state routing.ConnectorStatus
	switch {
	case pods.blocked:
		state.Err = podsErr
	case t.Tunnel.Local:
		state = r.localConnectors(ctx, pods, podsErr)
	default:
		state = r.remoteConnectors(ctx, t, synced.Config.Version, pods, podsErr)
	}
	if failure.IsInterrupted(state.Err) {
		return state.Err
	}
	if state = r.Router.Status.Report(r.scope, r.ref, synced, state); !state.Expected {
		return state.Err
	}
	r.scope.RequeueAfter(propagationRecheck)
	// Otherwise each change to a binding would make its tunnel unready for a moment.
	if ready := conditions.CurrentReady(r.object.Status.Conditions, r.object.Generation); ready != nil && ready.Status == metav1.ConditionTrue {
		return nil
	}
	return state.Err
}

// remoteConnectors asks Cloudflare. It lists a tunnel's connectors only until one of them has the given version of the rules.
func (r *reconciler) remoteConnectors(ctx context.Context, t routing.Target, version int64, pods connectorPods, podsErr error) routing.ConnectorStatus {
	status := &r.object.Status
	if !r.isConnected(ctx, t, pods.deployment) {
		status.AppliedConfigVersion = nil
		all, err := r.scope.Pods(ctx, pods.deployment)
		return routing.ConnectorStatus{Err: cmp.Or(podsErr, err, notConnected(r.object.Spec.Protocol, pods.deployment, all))}
	}
	if version == 0 || ptr.Equal(status.AppliedConfigVersion, &version) {
		return routing.ConnectorStatus{}
	}
	connectors, err := t.API.Fresh().Connectors(ctx, t.Tunnel)
	if slices.ContainsFunc(connectors, func(c cloudflareapi.Connector) bool { return c.Serves(version) }) {
		status.AppliedConfigVersion = &version
		return routing.ConnectorStatus{}
	}
	return routing.ConnectorStatus{Outdated: true, Expected: true, Err: cmp.Or(err, failure.Waiting("ConfigPending",
		"no connector has accepted the tunnel's latest rules; if this lasts, the log of Deployment %s says why", r.object.Name))}
}

// isConnected returns Cloudflare's last answer if Cloudflare cannot be asked.
func (r *reconciler) isConnected(ctx context.Context, t routing.Target, d *appsv1.Deployment) bool {
	podsReady, wantsPods := d.Status.ReadyReplicas > 0, ptr.Deref(d.Spec.Replicas, 1) > 0
	connected, api := t.Tunnel.Connected, t.API
	switch {
	case !connected && podsReady:
		api = api.Since(r.scope.Now().Add(-freshListingAge))
	case !podsReady:
		api = api.Since(r.scope.Now().Add(-listingAge))
	}
	if now, err := api.Tunnel(ctx, t.Tunnel.AccountID, t.Tunnel.ID); err == nil {
		connected = now.Connected
	}
	// An existing tunnel with no pods here has its connectors elsewhere.
	if (wantsPods || WantsNew(r.object.Spec)) && connected != podsReady {
		r.scope.RequeueAfter(disagreementRecheck)
	}
	return connected
}

// localConnectors looks at the pods, as Cloudflare does not know which file a connector has read.
func (r *reconciler) localConnectors(ctx context.Context, pods connectorPods, podsErr error) routing.ConnectorStatus {
	if rolledOut(pods.deployment, pods.config) {
		return routing.ConnectorStatus{}
	}
	all, err := r.scope.Pods(ctx, pods.deployment)
	current := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return !hasConfig(pod.ObjectMeta, pods.config) })
	switch {
	case slices.ContainsFunc(current, func(pod corev1.Pod) bool { return workload.IsReady(&pod) }):
		return routing.ConnectorStatus{}
	case pods.deployment.Status.ReadyReplicas == 0:
		return routing.ConnectorStatus{Err: cmp.Or(podsErr, err, notConnected(r.object.Spec.Protocol, pods.deployment, all))}
	}
	return routing.ConnectorStatus{Outdated: true, Err: cmp.Or(podsErr, err, workload.Diagnose(pods.deployment, current),
		failure.Waiting("ConfigPending", "no ready pod of Deployment %s has the tunnel's latest rules yet", r.object.Name))}
}

// rolledOut says whether a Deployment's status shows a ready pod with the given file: more pods are ready than are old.
func rolledOut(d *appsv1.Deployment, config string) bool {
	oldPods := d.Status.Replicas - d.Status.UpdatedReplicas
	return hasConfig(d.Spec.Template.ObjectMeta, config) && d.Status.ObservedGeneration >= d.Generation && d.Status.ReadyReplicas > max(oldPods, 0)
}

func hasConfig(pod metav1.ObjectMeta, config string) bool {
	return pod.Annotations[configAnnotation] == names.Digest(config)
}

// notConnected returns the nearest cause for a tunnel that has no connection.
func notConnected(protocol string, d *appsv1.Deployment, pods []corev1.Pod) error {
	if problem := workload.Diagnose(d, pods); problem != nil {
		return problem
	}
	if ptr.Deref(d.Spec.Replicas, 1) == 0 {
		return failure.Waiting("NotConnected", "the tunnel has no connector, and its Deployment has no replicas; raise spec.size")
	}
	remedy := "allow outbound UDP and TCP to it, or set spec.protocol: http2 if only TCP may pass"
	switch protocol {
	case "http2":
		remedy = "allow outbound TCP to it"
	case "quic":
		remedy = "allow outbound UDP to it, or set spec.protocol: http2"
	}
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }) {
		return failure.Waiting("NotConnected", "the connectors run, but none has connected to Cloudflare; if this lasts, port 7844 seems blocked: %s", remedy)
	}
	return failure.Waiting("NotConnected", "no connector has connected to Cloudflare yet; its pods have to start, and to reach port 7844: %s", remedy)
}
