package controller

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// SharedGateway is a Gateway whose routes share a FleetGateway's proxy with Ingresses. The FleetGateway's
// controller serves it, and reads and reports on its routes as the Gateway controller would.
type SharedGateway struct{ r reconciliation }

// isShared reports whether a Gateway is a FleetGateway's.
func isShared(gateway *gatewayv1.Gateway) bool {
	return gateway.Annotations[v1alpha1.FleetGatewayAnnotation] != "" && gateway.Labels[reconcile.ManagedByLabel] == reconcile.Manager
}

// NewSharedGateway takes a Gateway that it may change.
func NewSharedGateway(scope *reconcile.Scope, proxy *dataplane.Proxy, gateway *gatewayv1.Gateway) *SharedGateway {
	return &SharedGateway{reconciliation{scope: scope, proxy: proxy, gateway: gateway, requeue: client.ObjectKeyFromObject(scope.Object())}}
}

// Gather reads the routes, their backends and the backends' policies.
func (s *SharedGateway) Gather(ctx context.Context) (*translate.Input, error) {
	return s.r.gatherRoutes(ctx, &gatewayv1.GatewayClass{})
}

// Report writes the statuses of the Gateway and its routes. served is the proxy's whole snapshot.
func (s *SharedGateway) Report(ctx context.Context, result translate.Result, served *snapshot.Snapshot, noReadyPod string) error {
	s.r.noReadyPod, result.Snapshot = noReadyPod, served
	return s.r.report(ctx, &result, nil)
}

// Release removes Warren's entries from the statuses of the routes and policies.
func (s *SharedGateway) Release(ctx context.Context) error { return s.r.releaseStatuses(ctx) }
