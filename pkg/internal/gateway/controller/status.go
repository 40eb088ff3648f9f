package controller

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

const (
	// statusBatch is how many statuses of a kind one reconcile writes, so that the next snapshot never waits long.
	statusBatch = 64
	// statusWriters is how many statuses are written at once.
	statusWriters = 4
	// maxParents is how many entries a route's status can hold.
	maxParents = 32
)

// optionalConditions are those of Warren's conditions that are removed when they do not apply.
var optionalConditions = []string{
	translate.ConditionPublished, translate.ConditionAnnotations, translate.ConditionAccessPolicy, translate.ConditionKindsWatched,
	string(gatewayv1.GatewayConditionResolvedRefs), string(gatewayv1.GatewayConditionInsecureFrontendValidationMode),
	string(gatewayv1.ListenerConditionConflicted), string(gatewayv1.RouteConditionPartiallyInvalid),
}

// report writes every status. proxyErr is the error from applying the proxy.
func (r *reconciliation) report(ctx context.Context, result *translate.Result, proxyErr error) error {
	// A new route changes its own status and the Gateway's. They are written side by side, since the next snapshot waits for both.
	var routes errgroup.Group
	routes.Go(func() error { return r.reportRoutes(ctx, result.Routes) })
	return errors.Join(r.reportGateway(ctx, result, proxyErr, attachedListenerSets(result.ListenerSets)),
		r.reportListenerSets(ctx, result.ListenerSets), r.reportPolicies(ctx, result.BackendTLSPolicies), routes.Wait())
}

// reportGateway writes the Gateway's status. proxyErr is the error from applying the proxy or its snapshot.
func (r *reconciliation) reportGateway(ctx context.Context, result *translate.Result, proxyErr error, listenerSets *int32) error {
	now := r.scope.Now()
	before, status := r.gateway.DeepCopy(), &r.gateway.Status
	state := proxyState{r.proxy.Pods(result.Snapshot), r.proxy.ProxyName(), r.noReadyPod}

	status.Addresses = addressesOf(r.service())
	serving := programmed(result, state, len(status.Addresses) > 0, proxyErr)
	serving.Type, serving.ObservedGeneration = string(gatewayv1.GatewayConditionProgrammed), r.gateway.Generation
	status.Conditions = mergeConditions(status.Conditions, append(slices.Clone(result.Conditions), serving), now)
	status.Listeners, status.AttachedListenerSets = mergeListeners(status.Listeners, result.Listeners, serving, now), listenerSets
	return errors.Join(storeStatus(ctx, r.scope.Client, before, r.gateway), r.proxy.DropReports(ctx, state.Pods))
}

// mergeListeners returns the wanted statuses. Those with no condition Programmed follow serving, which is their parent's.
func mergeListeners(have, want []gatewayv1.ListenerStatus, serving metav1.Condition, now time.Time) []gatewayv1.ListenerStatus {
	if serving.Status == metav1.ConditionFalse {
		serving.Reason = string(gatewayv1.ListenerReasonPending)
	}
	merged := slices.Clone(want)
	for i, l := range merged {
		var earlier []metav1.Condition
		if j := slices.IndexFunc(have, func(old gatewayv1.ListenerStatus) bool { return old.Name == l.Name }); j >= 0 {
			earlier = have[j].Conditions
		}
		merged[i].Conditions = mergeConditions(earlier, withDefault(l.Conditions, serving), now)
	}
	return merged
}

// withDefault adds a condition, unless there is one of its type.
func withDefault(conditions []metav1.Condition, fallback metav1.Condition) []metav1.Condition {
	if meta.FindStatusCondition(conditions, fallback.Type) != nil {
		return conditions
	}
	return append(slices.Clip(conditions), fallback)
}

func (r *reconciliation) reportRoutes(ctx context.Context, statuses []translate.RouteStatus) error {
	return r.storeBatch(ctx, routeChanges(statuses, r.parents, r.scope.Now()))
}

// statusChange is a cached object, and a copy with the status that it is to have.
type statusChange struct{ before, after client.Object }

// routeChanges stops when it has more than a batch. The newest routes come first, because someone may be waiting for their statuses.
func routeChanges(statuses []translate.RouteStatus, own sets.Set[translate.Reference], now time.Time) (changes []statusChange) {
	for _, status := range slices.Backward(statuses) {
		if isCurrent(status) {
			continue
		}
		parents := mergedParents(status, own, now)
		if reflect.DeepEqual(parents, status.Route.Status.Parents) {
			continue
		}
		after := status.Route.DeepCopyObject().(client.Object)
		(&gatewayv1.RouteStatus{Parents: parents}).DeepCopyInto(translate.NewRoute(after).Status)
		if changes = append(changes, statusChange{status.Route.Object, after}); len(changes) > statusBatch {
			break
		}
	}
	return changes
}

// isCurrent reports whether a route has just the wanted entries. Nearly all have, and this is far cheaper than merging.
func isCurrent(status translate.RouteStatus) bool {
	return slices.EqualFunc(status.Route.Status.Parents, status.Parents, func(have, want gatewayv1.RouteParentStatus) bool {
		return have.ControllerName == want.ControllerName && sameParentRef(have.ParentRef, want.ParentRef) &&
			slices.EqualFunc(have.Conditions, want.Conditions, func(have, want metav1.Condition) bool {
				have.LastTransitionTime = want.LastTransitionTime
				return have == want
			})
	})
}

func sameParentRef(a, b gatewayv1.ParentReference) bool {
	return a.Name == b.Name && ptr.Equal(a.Group, b.Group) && ptr.Equal(a.Kind, b.Kind) &&
		ptr.Equal(a.Namespace, b.Namespace) && ptr.Equal(a.SectionName, b.SectionName) && ptr.Equal(a.Port, b.Port)
}

// storeBatch writes one batch of the changes, and has the Gateway reconciled again for the rest.
func (r *reconciliation) storeBatch(ctx context.Context, changes []statusChange) error {
	again, err := storeStatuses(ctx, r.scope.Client, changes)
	if again {
		fairqueue.EnqueueFuncFrom(ctx)(r.requeue)
	}
	return err
}

// storeStatuses writes one batch. It asks for another at once only if a write succeeded, so that failures back off.
func storeStatuses(ctx context.Context, c client.Client, changes []statusChange) (again bool, err error) {
	var (
		writes errgroup.Group
		wrote  atomic.Bool
	)
	writes.SetLimit(statusWriters)
	for _, change := range changes[:min(len(changes), statusBatch)] {
		writes.Go(func() error {
			err := storeStatus(ctx, c, change.before, change.after)
			if err == nil {
				wrote.Store(true)
			}
			return err
		})
	}
	err = writes.Wait()
	return len(changes) > statusBatch && wrote.Load(), err
}

// mergedParents returns a route's parent statuses with Warren's entries for some parents updated in place.
func mergedParents(status translate.RouteStatus, own sets.Set[translate.Reference], now time.Time) []gatewayv1.RouteParentStatus {
	parents, wanted := []gatewayv1.RouteParentStatus{}, slices.Clone(status.Parents)
	for _, entry := range status.Route.Status.Parents {
		if own.Has(status.Route.ParentOf(entry.ParentRef)) && entry.ControllerName == translate.ControllerName {
			i := slices.IndexFunc(wanted, func(w gatewayv1.RouteParentStatus) bool { return sameParentRef(w.ParentRef, entry.ParentRef) })
			if i < 0 {
				continue
			}
			entry.Conditions = mergeConditions(entry.Conditions, wanted[i].Conditions, now)
			wanted = slices.Delete(wanted, i, i+1)
		}
		parents = append(parents, entry)
	}
	for _, entry := range wanted[:min(len(wanted), max(0, maxParents-len(parents)))] {
		entry.Conditions = mergeConditions(nil, entry.Conditions, now)
		parents = append(parents, entry)
	}
	return parents
}

// mergeConditions sets the wanted conditions. It keeps transition times, and conditions that others have added.
func mergeConditions(have, want []metav1.Condition, now time.Time) []metav1.Condition {
	all := slices.DeleteFunc(slices.Clone(have), func(c metav1.Condition) bool {
		return slices.Contains(optionalConditions, c.Type) && meta.FindStatusCondition(want, c.Type) == nil
	})
	for _, condition := range want {
		condition.LastTransitionTime = metav1.NewTime(now)
		meta.SetStatusCondition(&all, condition)
	}
	return all
}

func storeStatus(ctx context.Context, c client.Client, before, after client.Object) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	err := c.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the status of %s: %w", client.ObjectKeyFromObject(after), err)
	}
	return nil
}
