// Package tunnel gives each Tunnel a tunnel at Cloudflare, a Secret with its
// token and a Deployment of connectors.
package tunnel

import (
	"context"
	"errors"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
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
			{Object: &v1alpha1.TunnelBinding{}, Changed: movedOrEdited, Map: tunnelsOfBinding},
		},
	})
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel) error {
	stored, err := readProof(ctx, scope, object)
	if err != nil {
		return err
	}
	target, err := c.connect(ctx, scope, object, stored)
	if err != nil {
		// Connectors need only the token that the spoke has, so they are looked after regardless.
		return errors.Join(err, c.runConnectors(ctx, scope, object, stored.token))
	}
	token, err := target.API.Token(ctx, target.Tunnel)
	if err == nil {
		err = scope.Ensure(ctx, proof{token: token}.secret(object))
	}
	if err != nil {
		token = stored.token
	}
	return errors.Join(err, c.route(ctx, scope, target), c.runConnectors(ctx, scope, object, token))
}

// connect finds or makes the object's counterparts at Cloudflare.
func (c controller) connect(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel, stored proof) (target tunnelroute.Target, err error) {
	if err := validate(object.Spec); err != nil {
		return target, err
	}
	target.Object = object
	if target.API, err = c.router.Client(ctx, scope, object); err != nil {
		return target, err
	}
	// The zone comes first, so that a mistyped domain creates nothing.
	if target.Zone, err = tunnelroute.Zone(ctx, target.API, object.Spec.Cloudflare); err != nil {
		return target, err
	}
	if was := object.Status.AccountID; was != "" && was != target.Zone.AccountID {
		return target, reconcile.Stalled("AccountChanged", "the tunnel is in account %s and cannot move; change the account back, or use another Tunnel", was)
	}
	if target.Tunnel, err = provision(ctx, scope, target.API, object, target.Zone.AccountID, stored); err != nil {
		return target, err
	}
	object.Status.AccountID, object.Status.TunnelID, object.Status.TunnelName = target.Tunnel.AccountID, target.Tunnel.ID, target.Tunnel.Name
	return target, nil
}

func (c controller) route(ctx context.Context, scope *reconcile.Scope, t tunnelroute.Target) error {
	status := &t.Object.Status
	if status.ZoneID != "" && status.ZoneID != t.Zone.ID {
		// The credential has just shown the new zone, so it is the old one that has gone or is not its to see.
		if err := c.router.Withdraw(ctx, scope, t.API, t.Object, status.ZoneID); errors.Is(err, tunnelroute.ErrZoneOutOfReach) {
			log.FromContext(ctx).Info("Leaving any records in a former zone that is out of reach", "zoneID", status.ZoneID)
		} else if err != nil {
			return err
		}
	}
	status.ZoneID = t.Zone.ID
	routed, err := c.router.Sync(ctx, scope, t, nil)
	if err != nil {
		return err
	}
	status.DetachedHostnames = routed.Detached
	return routed.TunnelErr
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

func (c controller) runConnectors(ctx context.Context, scope *reconcile.Scope, object *v1alpha2.Tunnel, token cloudflare.Token) error {
	if token == "" {
		return nil
	}
	running := &appsv1.Deployment{ObjectMeta: childMeta(object)}
	if _, err := scope.Child(ctx, running); err != nil {
		return err
	}
	deployment, err := connectors(object, token, c.image, ptr.Deref(running.Spec.Replicas, 0))
	if err != nil {
		return err
	}
	deployment.ResourceVersion = running.ResourceVersion
	return scope.Ensure(ctx, deployment)
}

func movedOrEdited(before, after client.Object) bool {
	left := before.(*v1alpha1.TunnelBinding).Status.Tunnel
	return reconcile.BeyondStatus(before, after) || (left != "" && left != after.(*v1alpha1.TunnelBinding).Status.Tunnel)
}

func tunnelsOfBinding(_ context.Context, _ client.Reader, obj client.Object) (keys []types.NamespacedName) {
	binding := obj.(*v1alpha1.TunnelBinding)
	for _, name := range []string{binding.TunnelRef.Name, binding.Status.Tunnel} {
		if name != "" {
			keys = append(keys, types.NamespacedName{Namespace: binding.Namespace, Name: name})
		}
	}
	return keys
}
