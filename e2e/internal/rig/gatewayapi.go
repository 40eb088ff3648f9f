package rig

import (
	"context"
	"errors"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	mcscrd "sigs.k8s.io/mcs-api/config/crd"

	"github.com/warren-operator/warren/e2e/internal/programs"
)

// ServiceImportCRD is the one that multi-cluster Services publishes.
var ServiceImportCRD = mcscrd.ServiceImportCRD

// InstallGatewayAPI applies the five CRDs that Warren needs, from the standard channel of the
// release in go.mod, and waits until they are served. It also applies those of any further resources.
func (c *Cluster) InstallGatewayAPI(ctx context.Context, further ...string) error {
	for _, resource := range append([]string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants"}, further...) {
		crd, err := programs.ReadFromModule(ctx, "sigs.k8s.io/gateway-api", "config/crd/standard/gateway.networking.k8s.io_"+resource+".yaml")
		if err != nil {
			return err
		}
		if err := c.ApplyYAML(ctx, "", crd); err != nil {
			return err
		}
	}
	return Await(ctx, func(ctx context.Context) error {
		return errors.Join(c.List(ctx, &gatewayv1.GatewayClassList{}), c.List(ctx, &gatewayv1.GatewayList{}),
			c.List(ctx, &gatewayv1.HTTPRouteList{}), c.List(ctx, &gatewayv1.GRPCRouteList{}), c.List(ctx, &gatewayv1.ReferenceGrantList{}))
	})
}
