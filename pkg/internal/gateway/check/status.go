// Package check is the gateway feature's part in `warren status`. It only reads.
package check

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/feature"
	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// Summarize counts Warren's Gateways, and lists the Gateways, ListenerSets and routes that fail by Gateway API's conditions.
func Summarize(ctx context.Context, target feature.Target, into *feature.Summary) error {
	objects, err := target.Spoke.Objects(ctx, &gatewayv1.GatewayList{}, &gatewayv1.HTTPRouteList{}, &gatewayv1.GRPCRouteList{})
	served := sets.New[types.NamespacedName]()
	for _, object := range objects {
		var why metav1.Condition
		var failing bool
		if gateway, isGateway := object.(*gatewayv1.Gateway); !isGateway {
			why, failing = routeFailure(translate.NewRoute(object))
		} else if slices.Contains(gateway.Finalizers, gatewaycontroller.Finalizer) {
			into.Objects++
			served.Insert(client.ObjectKeyFromObject(gateway))
			why, failing = gatewayFailure(gateway)
		}
		if failing {
			into.Fail(object, why)
		}
	}
	if err != nil || len(served) == 0 {
		return err
	}
	return summarizeListenerSets(ctx, target, served, into)
}

// summarizeListenerSets lists those of the Gateways that fail. If the hub may not read them, their Gateway says so.
func summarizeListenerSets(ctx context.Context, target feature.Target, gateways sets.Set[types.NamespacedName], into *feature.Summary) error {
	objects, err := target.Spoke.PermittedObjects(ctx, &gatewayv1.ListenerSetList{})
	for _, object := range objects {
		set := object.(*gatewayv1.ListenerSet)
		// The two kinds have the same conditions.
		like := &gatewayv1.Gateway{Status: gatewayv1.GatewayStatus{Conditions: set.Status.Conditions}}
		for _, listener := range set.Status.Listeners {
			like.Status.Listeners = append(like.Status.Listeners, gatewayv1.ListenerStatus(listener))
		}
		gateway, named := translate.GatewayOf(set)
		if why, failing := gatewayFailure(like); failing && named && gateways.Has(gateway) {
			into.Fail(set, why)
		}
	}
	return err
}

// failingStatuses has each condition that Warren sets on a Gateway, listener or
// route, with the status in which it reports a failure. The first that fails gives the reason.
var failingStatuses = []metav1.Condition{
	{Type: string(gatewayv1.GatewayConditionProgrammed), Status: metav1.ConditionFalse},
	{Type: string(gatewayv1.GatewayConditionAccepted), Status: metav1.ConditionFalse},
	{Type: string(gatewayv1.RouteConditionResolvedRefs), Status: metav1.ConditionFalse},
	{Type: string(gatewayv1.ListenerConditionConflicted), Status: metav1.ConditionTrue},
	{Type: string(gatewayv1.RouteConditionPartiallyInvalid), Status: metav1.ConditionTrue},
	{Type: translate.ConditionKindsWatched, Status: metav1.ConditionFalse},
	{Type: translate.ConditionPublished, Status: metav1.ConditionFalse},
}

// gatewayFailure reads the listeners too, since a Gateway is Programmed as long as one of them works.
func gatewayFailure(gateway *gatewayv1.Gateway) (_ metav1.Condition, failing bool) {
	failed := failedConditions("", gateway.Status.Conditions)
	own := slices.Clone(failed)
	for _, listener := range gateway.Status.Listeners {
		subject := "listener " + string(listener.Name) + ": "
		// Each listener repeats a failure of the whole Gateway.
		failed = append(failed, slices.DeleteFunc(failedConditions(subject, listener.Conditions), func(c metav1.Condition) bool {
			return slices.ContainsFunc(own, func(whole metav1.Condition) bool { return subject+whole.Message == c.Message })
		})...)
	}
	return merge(failed)
}

// routeFailure returns why a route fails, ignoring the parents of other controllers.
func routeFailure(route *translate.Route) (_ metav1.Condition, failing bool) {
	var failed []metav1.Condition
	for _, parent := range route.Status.Parents {
		if to := route.ParentOf(parent.ParentRef); parent.ControllerName == translate.ControllerName {
			failed = append(failed, failedConditions(to.Kind.Kind+" "+to.Key.String()+": ", parent.Conditions)...)
		}
	}
	return merge(failed)
}

// failedConditions puts the subject before each message.
func failedConditions(subject string, conditions []metav1.Condition) (failed []metav1.Condition) {
	for _, bad := range failingStatuses {
		if found := meta.FindStatusCondition(conditions, bad.Type); found != nil && found.Status == bad.Status {
			failed = append(failed, metav1.Condition{Reason: found.Reason, Message: subject + cmp.Or(found.Message, found.Reason)})
		}
	}
	return failed
}

// merge returns the first reason, with each message once.
func merge(failed []metav1.Condition) (_ metav1.Condition, failing bool) {
	if len(failed) == 0 {
		return metav1.Condition{}, false
	}
	var messages []string
	for _, condition := range failed {
		if !slices.Contains(messages, condition.Message) {
			messages = append(messages, condition.Message)
		}
	}
	return metav1.Condition{Reason: failed[0].Reason, Message: strings.Join(messages, "; ")}, true
}
