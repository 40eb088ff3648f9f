// Package tunnel gives each Tunnel a tunnel at Cloudflare, a Secret with its
// token and a Deployment of connectors.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type controller struct {
	router *tunnelroute.Router
	image  string
}

// Controller returns the controller. Connectors run image unless a Tunnel names another.
func Controller(env reconcile.Env, router *tunnelroute.Router, image string) fleet.Controller {
	c := controller{router: router, image: image}
	kind := v1alpha2.GroupVersion.WithKind(tunnelroute.TunnelKind).GroupKind()
	return reconcile.Controller(env, reconcile.Definition[*v1alpha2.Tunnel]{
		Name:       "tunnel",
		Kind:       &v1alpha2.Tunnel{},
		CRD:        tunnelroute.TunnelCRD,
		Finalizer:  tunnelroute.Finalizer,
		Conditions: func(t *v1alpha2.Tunnel) *[]metav1.Condition { return &t.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Detach:     detach,
		Watches: []fleet.Watch{
			reconcile.Children(&corev1.Secret{}, kind),
			reconcile.Children(&appsv1.Deployment{}, kind),
			// A binding that moves to another Tunnel leaves routes that only this one can remove.
			{Object: &v1alpha1.TunnelBinding{}, Changed: reconcile.BeyondStatus, Map: tunnelOfBinding},
		},
	})
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) (err error) {
	if err := validate(object.Spec); err != nil {
		return err
	}
	target := tunnelroute.Target{Object: object}
	if target.API, err = c.router.Client(ctx, scope, object); err != nil {
		return err
	}
	// The zone comes first, so that a mistyped domain creates nothing.
	if target.Zone, err = tunnelroute.Zone(ctx, target.API, object.Spec.Cloudflare); err != nil {
		return err
	}
	if was := object.Status.AccountID; was != "" && was != target.Zone.AccountID {
		return reconcile.Stalled("AccountChanged", "the tunnel is in account %s and cannot move; change the account back, or use another Tunnel", was)
	}
	if target.Tunnel, err = provision(ctx, scope, target.API, object, target.Zone.AccountID); err != nil {
		return err
	}
	object.Status.AccountID, object.Status.TunnelID, object.Status.TunnelName = target.Tunnel.AccountID, target.Tunnel.ID, target.Tunnel.Name

	if was := object.Status.ZoneID; was != "" && was != target.Zone.ID {
		if err := c.router.Withdraw(ctx, scope, target.API, object, was); err != nil {
			return err
		}
	}
	object.Status.ZoneID = target.Zone.ID

	routed, routeErr := c.router.Sync(ctx, scope, target, nil)
	if routeErr == nil {
		object.Status.DetachedHostnames = routed.Detached
	}
	return errors.Join(routeErr, c.runConnectors(ctx, scope, target))
}

func validate(spec v1alpha2.TunnelSpec) error {
	if spec.ExistingTunnel != nil && *spec.ExistingTunnel != (v1alpha2.ExistingTunnel{}) {
		return reconcile.Stalled("Unsupported", "Warren runs only tunnels that it creates; use newTunnel instead of existingTunnel")
	}
	if spec.NewTunnel == nil || strings.TrimSpace(spec.NewTunnel.Name) == "" {
		return reconcile.Stalled("InvalidSpec", "the tunnel has no name; set spec.newTunnel.name")
	}
	return nil
}

func (c controller) runConnectors(ctx context.Context, scope *reconcile.Scope, t tunnelroute.Target) error {
	token, err := t.API.Token(ctx, t.Tunnel)
	if err != nil {
		return err
	}
	if err := scope.Ensure(ctx, proof{token: token}.secret(t.Object)); err != nil {
		return err
	}
	deployment, err := connectors(t.Object, token, c.image)
	if err != nil {
		return err
	}
	return scope.Ensure(ctx, deployment)
}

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
			return err
		}
	}
	return scope.Remove(ctx, &corev1.Secret{ObjectMeta: childMeta(object)})
}

func (c controller) deprovision(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel, accountID string, stored proof) error {
	api, err := c.router.Client(ctx, scope, object)
	if err != nil {
		return reconcile.Waiting("CannotCleanUp", "%w; or remove the finalizer to leave the tunnel and its records at Cloudflare", err)
	}
	tunnel, _, err := find(ctx, api, object, accountID, stored)
	if err != nil {
		return err
	}
	zone := cloudflare.Zone{ID: object.Status.ZoneID}
	if zone.ID == "" && tunnel.ID != "" {
		if zone, err = tunnelroute.Zone(ctx, api, object.Spec.Cloudflare); err != nil {
			return err
		}
	}
	if zone.ID != "" {
		if err := c.router.Withdraw(ctx, scope, api, object, zone.ID); err != nil {
			return err
		}
	}
	if err := scope.Remove(ctx, &appsv1.Deployment{ObjectMeta: childMeta(object)}); err != nil || tunnel.ID == "" {
		return err
	}
	log.FromContext(ctx).Info("Deleting a tunnel", "tunnel", tunnel.Name)
	return api.DeleteTunnel(ctx, tunnel)
}

// detach keeps the connectors and their token from the garbage collector. A new
// Tunnel of the same name takes them over.
func detach(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) error {
	return errors.Join(
		scope.Orphan(ctx, &corev1.Secret{ObjectMeta: childMeta(object)}),
		scope.Orphan(ctx, &appsv1.Deployment{ObjectMeta: childMeta(object)}),
	)
}

func tunnelOfBinding(_ context.Context, _ client.Reader, obj client.Object) []types.NamespacedName {
	if ref := obj.(*v1alpha1.TunnelBinding).TunnelRef; ref.Kind == tunnelroute.TunnelKind {
		return []types.NamespacedName{{Namespace: obj.GetNamespace(), Name: ref.Name}}
	}
	return nil
}
