package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/crds"
)

// prepareFleetGateways installs the CRD of FleetGateways if the hub may, and reports whether they can be read.
// A hub that still has an earlier release's CRDs or roles runs without them, since a watch that is refused would hold up everything.
func (c *hubConfig) prepareFleetGateways(ctx context.Context, hub manager.Manager) (readable bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	wanted := crds.Named(crds.FleetGateways)
	err := hub.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(wanted), &crds.CRD{})
	if client.IgnoreNotFound(err) == nil && c.mayInstall(wanted, err == nil) {
		err = crds.Install(ctx, hub.GetClient(), hub.GetAPIReader(), wanted)
	}
	if err == nil {
		err = crds.AwaitServed(ctx, hub.GetAPIReader(), &v1alpha1.FleetGatewayList{}, c.options.Namespace)
	}
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		log.FromContext(ctx).Info("Serving no Ingress; apply this release's CRDs and roles to the hub, and restart it", "cause", err.Error())
		return false, nil
	case err != nil:
		return false, fmt.Errorf("on the hub: %w", err)
	}
	return true, nil
}
