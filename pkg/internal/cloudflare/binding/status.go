package binding

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// routeStatuses returns the status of each route, and each distinct cause for one that is not ready.
func routeStatuses(before []v1alpha1.RouteStatus, result routing.BindingResult) (routes []v1alpha1.RouteStatus, causes []error) {
	applied, seen := sets.New[string](), sets.New[string]()
	for _, was := range before {
		applied.Insert(was.AppliedRule)
	}
	for _, route := range result.Routes {
		status, connectorErr := route.RouteStatus, result.Connectors.Err
		if connectorErr == nil || (result.Connectors.Outdated && applied.Has(route.RuleDigest)) {
			status.AppliedRule, connectorErr = route.RuleDigest, nil
		}
		if connectorErr != nil {
			status.AccessPolicy = "" // A connector may still have the rule without the check.
		}
		cause := cmp.Or(route.Err, route.ZoneErr, connectorErr)
		// For a shared hostname, the reason for its role says more: whether another cluster serves instead.
		if cause != nil && (route.Role == "" || !errors.Is(cause, connectorErr)) {
			status.Reason, status.Message = failure.Classify(cause).Reason, conditions.Shorten(cause.Error())
		}
		if status.Ready = cause == nil; cause != nil && !seen.Has(cause.Error()) {
			seen.Insert(cause.Error())
			causes = append(causes, cause)
		}
		routes = append(routes, status)
	}
	return routes, causes
}

// addEndpoints notes whether each route's Service has a ready endpoint, and wakes the binding when that changes. It returns the count as READY/ALL.
func addEndpoints(ctx context.Context, scope *reconcile.Scope, namespace string, statuses []v1alpha1.RouteStatus, routes []routing.Route) (string, error) {
	var ready, all int
	for i, route := range routes {
		if route.Service == "" {
			continue
		}
		hasEndpoint, err := scope.HasReadyEndpoint(ctx, client.ObjectKey{Namespace: namespace, Name: route.Service})
		if err != nil {
			return "", fmt.Errorf("reading the endpoints of Service %s: %w", route.Service, err)
		}
		statuses[i].EndpointReady = new(hasEndpoint && !route.NoReadyBackend)
		if all++; *statuses[i].EndpointReady {
			ready++
		}
	}
	if all == 0 {
		return "", nil
	}
	return fmt.Sprintf("%d/%d", ready, all), nil
}

// setServedStatus lists what the tunnel has rules for, which includes the last good rules of subjects with a mistake.
func setServedStatus(b *binding, tunnel routing.Ref, result routing.BindingResult) {
	var served []v1alpha1.ServiceInfo
	for _, route := range result.Routes {
		if route.OriginURL != "" {
			served = append(served, v1alpha1.ServiceInfo{Hostname: route.Hostname, Target: route.OriginURL})
		}
	}
	for _, was := range b.Status.Services {
		if slices.Contains(result.Kept, was.Hostname) && !slices.ContainsFunc(served, func(is v1alpha1.ServiceInfo) bool { return is.Hostname == was.Hostname }) {
			served = append(served, was)
		}
	}
	b.Status.Tunnel, b.Status.TunnelKind, b.Status.Services = tunnel.Name, tunnel.Kind(), served
	b.Status.Hostnames = strings.Join(routing.ServedHostnames(b), ",")
}

// moveIsComplete says whether a binding's new tunnel serves each hostname that the old one did and that is still wanted.
func moveIsComplete(b *binding, result routing.BindingResult) bool {
	return !slices.ContainsFunc(result.Routes, func(route routing.Route) bool {
		failed := route.Err != nil && !failure.Is(route.Err, routing.ServiceNotFound)
		return (failed || route.UnreachableStandby) && (route.Hostname == "" || slices.Contains(routing.ServedHostnames(b), route.Hostname))
	})
}

// recordRouteEvents records an event for the first hostname that has moved, and the first with a new warning.
func recordRouteEvents(ctx context.Context, scope *reconcile.Scope, before []v1alpha1.RouteStatus, routes []routing.Route) {
	if i := slices.IndexFunc(routes, func(route routing.Route) bool {
		return route.Role != "" && slices.ContainsFunc(before, func(was v1alpha1.RouteStatus) bool {
			return was.Hostname == route.Hostname && was.Role != "" && was.Role != route.Role
		})
	}); i >= 0 {
		scope.RecordEvent(ctx, false, "HostnameMoved", routes[i].Hostname+": "+routes[i].Message)
	}
	if i := slices.IndexFunc(routes, func(route routing.Route) bool {
		return route.Warning != "" && !slices.ContainsFunc(before, func(was v1alpha1.RouteStatus) bool { return was.Warning == route.Warning })
	}); i >= 0 {
		scope.RecordEvent(ctx, true, "RouteWarning", routes[i].Warning)
	}
}
