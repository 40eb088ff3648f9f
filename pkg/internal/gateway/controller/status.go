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
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

const (
	// statusBatch is how many routes' statuses one reconcile writes, so that the next snapshot never waits long.
	statusBatch = 64
	// statusWriters is how many statuses are written at once.
	statusWriters = 4
	// maxParents is how many entries a route's status can hold.
	maxParents = 32
)

// optionalConditions are those of Warren's conditions that are removed when they do not apply.
var optionalConditions = []string{
	translate.ConditionPublished, translate.ConditionAnnotations, translate.ConditionAccessPolicy,
	string(gatewayv1.ListenerConditionConflicted), string(gatewayv1.RouteConditionPartiallyInvalid),
}

// reportGateway writes the Gateway's status. proxyErr is the error from applying the proxy or its snapshot.
func (r *reconciliation) reportGateway(ctx context.Context, result *translate.Result, proxyErr error) error {
	now := r.scope.Now()
	before, status := r.gateway.DeepCopy(), &r.gateway.Status
	state := proxyState{r.proxy.Pods(result.Snapshot), r.proxy.ProxyName(), r.noReadyPod}

	status.Addresses = addressesOf(r.service())
	serving := programmed(result, state, len(status.Addresses) > 0, proxyErr)
	serving.Type, serving.ObservedGeneration = string(gatewayv1.GatewayConditionProgrammed), r.gateway.Generation
	status.Conditions = mergeConditions(status.Conditions, append(slices.Clone(result.Conditions), serving), now)

	if serving.Status == metav1.ConditionFalse {
		serving.Reason = string(gatewayv1.ListenerReasonPending)
	}
	status.Listeners = slices.Clone(result.Listeners)
	for i := range status.Listeners {
		l := &status.Listeners[i]
		if meta.FindStatusCondition(l.Conditions, serving.Type) == nil {
			l.Conditions = append(l.Conditions, serving)
		}
		var earlier []metav1.Condition
		if j := slices.IndexFunc(before.Status.Listeners, func(old gatewayv1.ListenerStatus) bool { return old.Name == l.Name }); j >= 0 {
			earlier = before.Status.Listeners[j].Conditions
		}
		l.Conditions = mergeConditions(earlier, l.Conditions, now)
	}
	return errors.Join(storeStatus(ctx, r.scope.Client, before, r.gateway), r.proxy.DropReports(ctx, state.Pods))
}

func (r *reconciliation) reportRoutes(ctx context.Context, statuses []translate.RouteStatus) error {
	gateway := client.ObjectKeyFromObject(r.gateway)
	again, err := storeRoutes(ctx, r.scope.Client, gateway, statuses, r.scope.Now())
	if again {
		fairqueue.EnqueueFuncFrom(ctx)(r.requeue)
	}
	return err
}

// storeRoutes writes one batch of routes' statuses. It asks for another batch at once only if a write succeeded, so that failures back off.
func storeRoutes(ctx context.Context, c client.Client, gateway client.ObjectKey, statuses []translate.RouteStatus, now time.Time) (again bool, err error) {
	var (
		writes errgroup.Group
		wrote  atomic.Bool
		due    int
	)
	writes.SetLimit(statusWriters)
	// The newest routes come first, because someone may be waiting for their statuses.
	for _, status := range slices.Backward(statuses) {
		parents := mergedParents(status, gateway, now)
		if len(parents)+len(status.Route.Status.Parents) == 0 || reflect.DeepEqual(parents, status.Route.Status.Parents) {
			continue
		}
		if due++; due > statusBatch {
			break
		}
		after := status.Route.DeepCopyObject().(client.Object)
		(&gatewayv1.RouteStatus{Parents: parents}).DeepCopyInto(translate.NewRoute(after).Status)
		writes.Go(func() error {
			err := storeStatus(ctx, c, status.Route.Object, after)
			if err == nil {
				wrote.Store(true)
			}
			return err
		})
	}
	err = writes.Wait()
	return due > statusBatch && wrote.Load(), err
}

// mergedParents returns a route's parent statuses with Warren's entries for one Gateway updated in place.
func mergedParents(status translate.RouteStatus, gateway client.ObjectKey, now time.Time) []gatewayv1.RouteParentStatus {
	parents, wanted := []gatewayv1.RouteParentStatus{}, slices.Clone(status.Parents)
	for _, entry := range status.Route.Status.Parents {
		parent, isGateway := status.Route.Parent(entry.ParentRef)
		if isGateway && parent == gateway && entry.ControllerName == translate.ControllerName {
			i := slices.IndexFunc(wanted, func(w gatewayv1.RouteParentStatus) bool { return reflect.DeepEqual(w.ParentRef, entry.ParentRef) })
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
