package controller

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// errListenerSetsUnwatched is for a cluster that has their CRD.
var errListenerSetsUnwatched = failure.Stalled("Forbidden", "ListenerSets are not served, because Warren may not watch them; %s", grantRemedy)

const grantRemedy = "run `warren cluster add` again, or upgrade the spoke's chart"

func listenerSets() fleet.Watch {
	gateways := func(set client.Object) []types.NamespacedName {
		if gateway, ok := translate.GatewayOf(set.(*gatewayv1.ListenerSet)); ok {
			return []types.NamespacedName{gateway}
		}
		return nil
	}
	return fleet.Watch{
		Object: &gatewayv1.ListenerSet{}, Requires: listenerSetCRD, Optional: true, Changed: reconcile.BeyondStatus,
		Indexes: map[string]client.IndexerFunc{parentIndex: func(set client.Object) []string { return indexKeys(gateways(set)) }},
		Map: func(_ context.Context, _ client.Reader, set client.Object) []types.NamespacedName {
			return gateways(set)
		},
	}
}

func listenerSetsOf(ctx context.Context, cache client.Reader, gateway types.NamespacedName) ([]*gatewayv1.ListenerSet, error) {
	return listOf[*gatewayv1.ListenerSet](ctx, cache, &gatewayv1.ListenerSetList{}, client.MatchingFields{parentIndex: gateway.String()})
}

// gatewayBehind returns the Gateway that a route's parent is or belongs to, as far as the cache knows.
func gatewayBehind(ctx context.Context, cache client.Reader, parent translate.Reference) (types.NamespacedName, bool) {
	if parent.Kind != translate.ListenerSetKind {
		return parent.Key, parent.Kind == translate.GatewayKind
	}
	// A ListenerSet that cannot be read yet causes a reconcile when it can.
	if set, _ := cached[gatewayv1.ListenerSet](ctx, cache, parent.Key); set != nil {
		return translate.GatewayOf(set)
	}
	return types.NamespacedName{}, false
}

// gatherListenerSets adds the Gateway's to the input and to r.parents.
func (r *reconciliation) gatherListenerSets(ctx context.Context, in *translate.Input) (err error) {
	if in.ListenerSets, err = listenerSetsOf(ctx, r.scope.Client, client.ObjectKeyFromObject(r.gateway)); reconcile.IsUnwatched(err) {
		if !fleet.LacksCRD(ctx, listenerSetCRD) && translate.TakesListenerSets(r.gateway) {
			in.Unwatched = errListenerSetsUnwatched
		}
		return nil
	} else if err != nil {
		return err
	}
	for _, set := range in.ListenerSets {
		r.parents.Insert(translate.Reference{Kind: translate.ListenerSetKind, Key: client.ObjectKeyFromObject(set)})
	}
	return r.adoptOrphanedEntries(ctx)
}

// adoptOrphanedEntries adds to r.parents each ListenerSet that has entries of Warren's in routes' statuses, but
// has been deleted or has left Warren's Gateways. Nothing says whose it was, so any Gateway's reconcile removes them.
func (r *reconciliation) adoptOrphanedEntries(ctx context.Context) error {
	routes, err := routesBy(ctx, r.scope.Client, reportedKindIndex, translate.ListenerSetKind.Kind)
	reported := sets.New[translate.Reference]()
	for _, route := range routes {
		reported.Insert(route.ReportedParents()...)
	}
	for parent := range reported {
		if parent.Kind != translate.ListenerSetKind || r.parents.Has(parent) {
			continue
		}
		var gateway *gatewayv1.Gateway
		if key, ok := gatewayBehind(ctx, r.scope.Client, parent); ok && serves(r.scope.Member, key.Namespace) {
			if gateway, err = cached[gatewayv1.Gateway](ctx, r.scope.Client, key); err != nil {
				return err
			}
		}
		// Another registration of the API server may serve a namespace that this one does not.
		isServed := gateway != nil && (isShared(gateway) || controllerutil.ContainsFinalizer(gateway, Finalizer))
		if !isServed && serves(r.scope.Member, parent.Key.Namespace) {
			r.parents.Insert(parent)
		}
	}
	return err
}

// checkListenerSetsStay keeps a lost permission from removing the listeners and hostnames of ListenerSets.
func (r *reconciliation) checkListenerSetsStay(in *translate.Input) error {
	if errors.Is(in.Unwatched, errListenerSetsUnwatched) && ptr.Deref(r.gateway.Status.AttachedListenerSets, 0) > 0 {
		return failure.Stalled(string(gatewayv1.GatewayReasonPending), "the proxy stays as it is until Warren may watch ListenerSets again; %s", grantRemedy)
	}
	return nil
}

// attachedListenerSets returns nil for none, since an older Gateway CRD lacks the field.
func attachedListenerSets(statuses []translate.ListenerSetStatus) *int32 {
	var count int32
	for _, status := range statuses {
		if meta.IsStatusConditionTrue(status.Conditions, string(gatewayv1.ListenerSetConditionAccepted)) {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	return &count
}

// reportListenerSets takes Programmed from the Gateway's status, wherever the translation has not found it false.
func (r *reconciliation) reportListenerSets(ctx context.Context, statuses []translate.ListenerSetStatus) error {
	now := r.scope.Now()
	var changes []statusChange
	for _, status := range statuses {
		serving := ptr.Deref(meta.FindStatusCondition(r.gateway.Status.Conditions, string(gatewayv1.GatewayConditionProgrammed)), metav1.Condition{})
		if serving.ObservedGeneration = status.ListenerSet.Generation; serving.Status != metav1.ConditionTrue {
			serving = metav1.Condition{
				Type: string(gatewayv1.ListenerSetConditionProgrammed), Status: metav1.ConditionFalse, ObservedGeneration: serving.ObservedGeneration,
				Reason: "ParentNotProgrammed", Message: "see the Gateway's condition Programmed",
			}
		}
		after := status.ListenerSet.DeepCopy()
		after.Status.Conditions = mergeConditions(after.Status.Conditions, withDefault(status.Conditions, serving), now)
		var have []gatewayv1.ListenerStatus
		for _, l := range after.Status.Listeners {
			have = append(have, gatewayv1.ListenerStatus(l))
		}
		after.Status.Listeners = nil
		for _, l := range mergeListeners(have, status.Listeners, serving, now) {
			after.Status.Listeners = append(after.Status.Listeners, gatewayv1.ListenerEntryStatus(l))
		}
		if !equality.Semantic.DeepEqual(status.ListenerSet.Status, after.Status) {
			changes = append(changes, statusChange{status.ListenerSet, after})
		}
	}
	return r.storeBatch(ctx, changes)
}
