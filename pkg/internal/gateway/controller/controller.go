// Package controller has the hub's controllers of GatewayClasses and Gateways, which package gateway starts.
//
// A Gateway is reconciled together with its routes: gather reads the inputs, package translate decides,
// and package dataplane applies the result as a proxy in the Gateway's namespace and a TunnelBinding or an AgentEndpoint
// for each published hostname. Errors show in Gateway API's conditions, and the reconcile skeleton retries them.
package controller

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Finalizer is on the Gateways that Warren serves, and on no others.
const Finalizer = "warren.dev/gateway"

// The CRDs of Gateway API that Warren uses.
const (
	ClassCRD     = "gatewayclasses." + gatewayv1.GroupName
	GatewayCRD   = "gateways." + gatewayv1.GroupName
	httpRouteCRD = "httproutes." + gatewayv1.GroupName
	grpcRouteCRD = "grpcroutes." + gatewayv1.GroupName
	grantCRD     = "referencegrants." + gatewayv1.GroupName

	// These are optional.
	listenerSetCRD = "listenersets." + gatewayv1.GroupName
	policyCRD      = "backendtlspolicies." + gatewayv1.GroupName
	importCRD      = "serviceimports.multicluster.x-k8s.io"
)

// CRDs returns the names of the CRDs that the controllers use. Warren does not install the Gateway API.
func CRDs() []string {
	return []string{ClassCRD, GatewayCRD, httpRouteCRD, grpcRouteCRD, grantCRD, listenerSetCRD, policyCRD, importCRD, dataplane.BindingCRD, dataplane.AgentEndpointCRD}
}

// reconciliation is the state of one reconcile of one Gateway.
type reconciliation struct {
	scope   *reconcile.Scope
	gateway *gatewayv1.Gateway
	proxy   *dataplane.Proxy
	// requeue is the key under which the Gateway is reconciled again.
	requeue client.ObjectKey
	// detached were left by an earlier Gateway of the same name. They are adopted only if Warren serves this one.
	detached []client.Object
	// noReadyPod says why the proxy has no ready pod, and is empty if it has one.
	noReadyPod string
	// parents are those whose entries in routes' statuses this reconcile writes or removes.
	parents sets.Set[translate.Reference]
	// backends are those that the routes name in the namespaces served.
	backends sets.Set[translate.Reference]
	// unwatchedPolicies is set if BackendTLSPolicies do not come from the cache, and so get no status.
	unwatchedPolicies bool
	// memories is nil for a SharedGateway.
	memories *memories
	memory   *memory
}

// Controller returns the controller of Gateways.
func Controller(env reconcile.Env, settings dataplane.Settings) fleet.Controller {
	remembered := &memories{}
	withChildren := func(step func(*reconciliation, context.Context) error) func(context.Context, *reconcile.Scope, *gatewayv1.Gateway) error {
		return func(ctx context.Context, scope *reconcile.Scope, gateway *gatewayv1.Gateway) error {
			r := &reconciliation{scope: scope, gateway: gateway, proxy: dataplane.New(scope, settings, ownerOf(gateway)), requeue: client.ObjectKeyFromObject(gateway)}
			r.memories = remembered
			if err := r.findChildren(ctx); err != nil {
				return err
			}
			return step(r, ctx)
		}
	}
	// Only a Gateway's class says whether the Gateway is Warren's, so the finalizer is not left to the skeleton.
	return reconcile.Controller(env, reconcile.Definition[*gatewayv1.Gateway]{
		Name:     "gateway",
		Kind:     &gatewayv1.Gateway{},
		CRD:      GatewayCRD,
		Apply:    withChildren((*reconciliation).apply),
		Finalize: withChildren((*reconciliation).finalize),
		Detach:   withChildren((*reconciliation).detach),
		Watches:  watches(remembered),
		Stopped:  remembered.forgetCluster,
	})
}

func (r *reconciliation) apply(ctx context.Context) error {
	if isShared(r.gateway) && !controllerutil.ContainsFinalizer(r.gateway, Finalizer) {
		return nil
	}
	class, err := cached[gatewayv1.GatewayClass](ctx, r.scope.Client, client.ObjectKey{Name: string(r.gateway.Spec.GatewayClassName)})
	if err != nil {
		return err
	}
	if !r.isWarrens(class) {
		return r.handOver(ctx)
	}
	if err := r.scope.EditMetadata(ctx, func(o client.Object) { controllerutil.AddFinalizer(o, Finalizer) }); err != nil {
		return err
	}
	r.proxy.Adopt(r.detached...)
	r.memory = r.memories.recall(r.scope.Member, r.gateway)
	r.proxy.Applied = &r.memory.applied
	r.memory.applied.ForgetGone(r.proxy)
	input, err := r.gather(ctx, class)
	if err != nil {
		return err
	}
	input.Cache = &r.memory.translations
	return r.serve(ctx, input)
}

// isWarrens reports whether Warren is to serve the Gateway. While its class is missing, the finalizer
// shows that Warren has served it, and so do children after `cluster remove` took the finalizer off.
func (r *reconciliation) isWarrens(class *gatewayv1.GatewayClass) bool {
	if class != nil {
		return class.Spec.ControllerName == translate.ControllerName
	}
	return controllerutil.ContainsFinalizer(r.gateway, Finalizer) || len(r.proxy.Children())+len(r.detached) > 0
}

// serve translates the input, applies the result and writes the statuses.
func (r *reconciliation) serve(ctx context.Context, input *translate.Input) error {
	r.noReadyPod = r.proxy.Diagnose(ctx)
	input.ProxyFault = r.proxyFault()
	result, stored, err := translate.Fit(input)
	if errors.Is(err, snapshot.ErrTooLarge) {
		err = failure.Stalled("Invalid", "%w even with no routes; the last one that fitted stays in use", err)
	}
	if err == nil {
		err = r.checkListenerSetsStay(input)
	}
	var unreadable, unpublished dataplane.Failures
	if err == nil {
		// Access comes first, so that the proxy can read a backend's endpoints as soon as it learns of the backend.
		unreadable = r.proxy.GrantEndpoints(ctx, result.Snapshot)
		err = r.storeSnapshot(ctx, result.Snapshot, stored)
	}
	if err != nil {
		// Routes, ListenerSets and policies keep the statuses that go with the snapshot in use.
		return errors.Join(err, r.reportGateway(ctx, result, err, r.gateway.Status.AttachedListenerSets))
	}
	var proxyErr, peersErr error
	if isAccepted(result) {
		proxyErr, peersErr = r.applyProxy(ctx, result), r.proxy.ApplyPeers(ctx)
		unpublished = r.publish(ctx, result, input, proxyErr)
	} else {
		unpublished = r.amendPublications(ctx, result)
	}
	pruneErr := r.proxy.Prune(ctx, func(child client.Object) bool {
		// Access and publications that are not wanted go even if the proxy could not be applied.
		return r.proxy.IsCrossNamespaceAccess(child) || (isAccepted(result) && (proxyErr == nil || dataplane.IsPublication(child)))
	}, parentCRDs...)

	proxyErr = errors.Join(proxyErr, r.scope.ChildProblem())
	// An unreadable namespace of backends fails only their routes, but one of connectors or agents fails the Gateway.
	for _, peers := range input.Tunnel.Peers {
		proxyErr = errors.Join(proxyErr, unreadable[peers.Namespace])
	}
	// Translating again puts the failures in the statuses.
	if input.Unreadable = unreadable.Stalled(); len(input.Unreadable)+len(unpublished.Stalled()) > 0 {
		for hostname, err := range unpublished.Stalled() {
			input.Publications[hostname] = metav1.Condition{Status: metav1.ConditionFalse, Reason: failure.Classify(err).Reason, Message: err.Error()}
		}
		result, _, _ = translate.Fit(input) // Only statuses differ, so the snapshot fits as before.
	}
	return errors.Join(unreadable.Joined(), proxyErr, peersErr, unpublished.Joined(), pruneErr, r.report(ctx, result, proxyErr))
}

// handOver cleans up after a Gateway that still exists, but is not Warren's to serve.
func (r *reconciliation) handOver(ctx context.Context) error {
	leave := r.finalize
	if r.scope.Policy == reconcile.DetachOnDelete {
		leave = r.detach
	}
	if err := leave(ctx); err != nil {
		return err
	}
	// The next controller overwrites the standard conditions, but does not know Warren's own.
	before := r.gateway.DeepCopy()
	meta.RemoveStatusCondition(&r.gateway.Status.Conditions, translate.ConditionPublished)
	meta.RemoveStatusCondition(&r.gateway.Status.Conditions, translate.ConditionAnnotations)
	meta.RemoveStatusCondition(&r.gateway.Status.Conditions, translate.ConditionAccessPolicy)
	meta.RemoveStatusCondition(&r.gateway.Status.Conditions, translate.ConditionKindsWatched)
	return storeStatus(ctx, r.scope.Client, before, r.gateway)
}

// finalize deletes the children. It also runs for Gateways that never were Warren's or never existed, and then finds nothing to do.
func (r *reconciliation) finalize(ctx context.Context) error {
	switch orphaning, err := r.isOrphaning(ctx); {
	case err != nil:
		return err
	case orphaning:
		return r.detach(ctx)
	}
	if err := r.proxy.Prune(ctx, func(client.Object) bool { return true }, parentCRDs...); err != nil {
		return err
	}
	return r.release(ctx)
}

// detach leaves the children running, for the next Gateway of the same name to adopt.
func (r *reconciliation) detach(ctx context.Context) error {
	for _, child := range r.proxy.Children() {
		orphaned := child.DeepCopyObject().(client.Object)
		MarkDetached(orphaned, client.ObjectKeyFromObject(r.gateway))
		reconcile.RemoveController(orphaned)
		if err := r.scope.Client.Update(ctx, orphaned); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return r.release(ctx)
}

// release removes Warren's entries from the statuses of other objects, and then the finalizer.
func (r *reconciliation) release(ctx context.Context) error {
	r.memories.forget(r.scope.Member, r.gateway)
	if err := r.releaseStatuses(ctx); err != nil {
		return err
	}
	return client.IgnoreNotFound(r.scope.EditMetadata(ctx, func(o client.Object) { controllerutil.RemoveFinalizer(o, Finalizer) }))
}

func (r *reconciliation) releaseStatuses(ctx context.Context) error {
	in := &translate.Input{Gateway: r.gateway}
	if err := r.gatherAttached(ctx, in); err != nil {
		return err
	}
	policies, err := policiesBy(ctx, r.scope.Client, client.MatchingFields{ancestorIndex: client.ObjectKeyFromObject(r.gateway).String()})
	if err != nil && !reconcile.IsUnwatched(err) {
		return err
	}
	result := &translate.Result{}
	for _, route := range in.Routes {
		result.Routes = append(result.Routes, translate.RouteStatus{Route: route})
	}
	for _, policy := range policies {
		result.BackendTLSPolicies = append(result.BackendTLSPolicies, translate.PolicyStatus{Policy: policy})
	}
	// If the Gateway stays, its next controller writes the statuses of its ListenerSets.
	if r.gateway.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(r.gateway, Finalizer) {
		for _, set := range in.ListenerSets {
			result.ListenerSets = append(result.ListenerSets, translate.AbandonedListenerSet(set))
		}
	}
	return errors.Join(r.reportRoutes(ctx, result.Routes), r.reportPolicies(ctx, result.BackendTLSPolicies), r.reportListenerSets(ctx, result.ListenerSets))
}
