package binding

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

func showRoutes(b *binding, outcome tunnelroute.Outcome) {
	b.Status.Routes = nil
	for _, route := range outcome.Routes {
		if route.Err != nil {
			route.Reason, route.Message = reconcile.Explain(route.Err).Reason, conditions.Shorten(route.Err.Error())
		}
		b.Status.Routes = append(b.Status.Routes, route.RouteStatus)
	}
}

// showServed lists what the tunnel has rules for, which includes what a mistake has frozen.
func showServed(b *binding, tunnel tunnelroute.Ref, outcome tunnelroute.Outcome) {
	var served []v1alpha1.ServiceInfo
	for _, route := range outcome.Routes {
		if route.Target != "" {
			served = append(served, v1alpha1.ServiceInfo{Hostname: route.Hostname, Target: route.Target})
		}
	}
	for _, was := range b.Status.Services {
		if slices.Contains(outcome.Kept, was.Hostname) && !slices.ContainsFunc(served, func(is v1alpha1.ServiceInfo) bool { return is.Hostname == was.Hostname }) {
			served = append(served, was)
		}
	}
	b.Status.Tunnel, b.Status.TunnelKind, b.Status.Services = tunnel.Name, tunnel.Kind(), served
	b.Status.Hostnames = strings.Join(tunnelroute.Served(b), ",")
}

// arrived says whether a binding's new tunnel serves each hostname that the old one did and that is still wanted.
func arrived(b *binding, outcome tunnelroute.Outcome) bool {
	return !slices.ContainsFunc(outcome.Routes, func(route tunnelroute.Route) bool {
		failed := route.Err != nil && reconcile.Explain(route.Err).Reason != "ServiceNotFound"
		return (failed || route.CannotTakeOver()) && (route.Hostname == "" || slices.Contains(tunnelroute.Served(b), route.Hostname))
	})
}

// failures says each cause once.
func failures(routes []tunnelroute.Route) error {
	var errs []error
	for _, route := range routes {
		if route.Err != nil && !slices.ContainsFunc(errs, func(err error) bool { return err.Error() == route.Err.Error() }) {
			errs = append(errs, route.Err)
		}
	}
	return errors.Join(errs...)
}

// tell records an event for the first hostname that has moved, and the first with a new warning.
func tell(ctx context.Context, scope *reconcile.Scope, before []v1alpha1.RouteStatus, routes []tunnelroute.Route) {
	if i := slices.IndexFunc(routes, func(route tunnelroute.Route) bool {
		return route.Role != "" && slices.ContainsFunc(before, func(was v1alpha1.RouteStatus) bool {
			return was.Hostname == route.Hostname && was.Role != "" && was.Role != route.Role
		})
	}); i >= 0 {
		scope.Tell(ctx, false, "HostnameMoved", routes[i].Hostname+": "+routes[i].Message)
	}
	if i := slices.IndexFunc(routes, func(route tunnelroute.Route) bool {
		return route.Warning != "" && !slices.ContainsFunc(before, func(was v1alpha1.RouteStatus) bool { return was.Warning == route.Warning })
	}); i >= 0 {
		scope.Tell(ctx, true, "RouteWarning", routes[i].Warning)
	}
}
