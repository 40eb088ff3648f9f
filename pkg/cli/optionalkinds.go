package cli

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/internal/crds"
)

// prepareOptionalKind installs a CRD if the hub may, and reports whether its kind can be read. without is what the log says if not.
// A hub that still has an earlier release's CRDs or roles runs without them, since a watch that is refused would hold up everything.
func (c *hubConfig) prepareOptionalKind(ctx context.Context, hub manager.Manager, crd string, list client.ObjectList, without string) (readable bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	wanted := crds.Named(crd)
	err := hub.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(wanted), &crds.CRD{})
	if client.IgnoreNotFound(err) == nil && c.mayInstall(wanted, err == nil) {
		err = crds.Install(ctx, hub.GetClient(), hub.GetAPIReader(), wanted)
	}
	if err == nil {
		err = crds.AwaitServed(ctx, hub.GetAPIReader(), list, c.options.Namespace)
	}
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		log.FromContext(ctx).Info(without+"; apply this release's CRDs and roles to the hub, and restart it", "cause", err.Error())
		return false, nil
	case err != nil:
		return false, fmt.Errorf("on the hub: %w", err)
	}
	return true, nil
}
