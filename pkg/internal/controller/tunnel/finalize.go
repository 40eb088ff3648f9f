package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// finalize goes from the outside in: DNS, connectors, the tunnel, and last the proof of owning it.
func (c controller) finalize(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) error {
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	stored, err := readProof(ctx, scope, object)
	if err != nil {
		return err
	}
	if accountID := cmp.Or(object.Status.AccountID, stored.accountID()); accountID != "" {
		if err := c.deprovision(ctx, scope, object, accountID, stored); err != nil {
			return fmt.Errorf("%w; to leave what is at Cloudflare instead, remove the finalizer", err)
		}
	}
	return scope.Remove(ctx, &corev1.Secret{ObjectMeta: childMeta(object)})
}

func (c controller) deprovision(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel, accountID string, stored proof) error {
	api, err := c.router.Client(ctx, scope, object)
	if err != nil {
		return err
	}
	tunnel, _, err := find(ctx, api, object, accountID, stored)
	if err != nil {
		return err
	}
	if object.Status.ZoneID != "" || tunnel.ID != "" {
		if err := c.withdraw(ctx, scope, api, object); err != nil {
			return err
		}
	}
	if err := scope.Remove(ctx, &appsv1.Deployment{ObjectMeta: childMeta(object)}); err != nil || tunnel.ID == "" {
		return err
	}
	log.FromContext(ctx).Info("Deleting a tunnel", "tunnel", tunnel.Name)
	return api.DeleteTunnel(ctx, tunnel)
}

// withdraw looks the zone up anew if the one in the status is unknown or has been replaced.
func (c controller) withdraw(ctx context.Context, scope *reconcile.Scope, api *cloudflare.Client, object *v1alpha2.Tunnel) error {
	if object.Status.ZoneID != "" {
		if err := c.router.Withdraw(ctx, scope, api, object, object.Status.ZoneID); !errors.Is(err, tunnelroute.ErrZoneOutOfReach) {
			return err
		}
	}
	zone, err := tunnelroute.Zone(ctx, api.Fresh(), object.Spec.Cloudflare)
	if err != nil {
		return err
	}
	return c.router.Withdraw(ctx, scope, api, object, zone.ID)
}

// detach keeps the connectors and their token from the garbage collector. A new
// Tunnel of the same name takes them over.
func detach(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) error {
	return errors.Join(
		scope.Orphan(ctx, &corev1.Secret{ObjectMeta: childMeta(object)}),
		scope.Orphan(ctx, &appsv1.Deployment{ObjectMeta: childMeta(object)}),
	)
}
