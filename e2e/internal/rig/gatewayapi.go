package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	mcscrd "sigs.k8s.io/mcs-api/config/crd"
)

// ServiceImportCRD is the one that multi-cluster Services publishes.
var ServiceImportCRD = mcscrd.ServiceImportCRD

// InstallGatewayAPI applies the five CRDs that Warren needs, from the standard or
// the experimental channel of the release in go.mod, and waits until they are served.
func (c *Cluster) InstallGatewayAPI(ctx context.Context, channel string) error {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	if err != nil {
		return fmt.Errorf("finding Gateway API's module; run this inside the checkout: %w", err)
	}
	for _, resource := range []string{"gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants"} {
		crd, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(module)), "config", "crd", channel, "gateway.networking.k8s.io_"+resource+".yaml"))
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
