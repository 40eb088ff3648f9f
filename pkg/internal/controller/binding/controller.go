// Package binding routes the subjects of each TunnelBinding through its Tunnel.
package binding

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type binding = v1alpha1.TunnelBinding

// errNoTunnel says that a binding has nowhere to have routes.
var errNoTunnel = errors.New("does not exist at Cloudflare")

type controller struct{ router *tunnelroute.Router }

// Controller returns the controller.
func Controller(env reconcile.Env, router *tunnelroute.Router) fleet.Controller {
	c := controller{router}
	return reconcile.Controller(env, reconcile.Definition[*binding]{
		Name:       "binding",
		Kind:       &binding{},
		CRD:        tunnelroute.BindingCRD,
		Finalizer:  tunnelroute.Finalizer,
		Conditions: func(b *binding) *[]metav1.Condition { return &b.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Detach:     detach,
		Watches: []fleet.Watch{
			{Object: &v1alpha2.Tunnel{}, Map: bindingsOfTunnel},
			{Object: &corev1.Service{}, Changed: reconcile.BeyondStatus, Map: bindingsOfService},
		},
	})
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, b *binding) error {
	if b.TunnelRef.Kind != tunnelroute.TunnelKind {
		b.Status.Hostnames, b.Status.Services = "", nil
		return reconcile.Stalled("Unsupported", "Warren does not serve %ss; bind to a Tunnel in this namespace", b.TunnelRef.Kind)
	}
	result, err := c.sync(ctx, scope, b)
	if errors.Is(err, errNoTunnel) {
		b.Status.Hostnames, b.Status.Services = "", nil
	}
	if err != nil {
		return err
	}
	routes, ok := result.Routes[b.Name]
	if !ok {
		return reconcile.ErrStale
	}

	var hostnames []string
	var errs []error
	b.Status.Services = nil
	for _, route := range routes {
		if !slices.Contains(errs, route.Err) {
			errs = append(errs, route.Err)
		}
		if route.Hostname != "" {
			hostnames = append(hostnames, route.Hostname)
			b.Status.Services = append(b.Status.Services, v1alpha1.ServiceInfo{Hostname: route.Hostname, Target: route.Target})
		}
	}
	b.Status.Hostnames = strings.Join(hostnames, ",")
	return errors.Join(errs...)
}

func (c controller) finalize(ctx context.Context, scope *reconcile.Scope, b *binding) error {
	if b.TunnelRef.Kind != tunnelroute.TunnelKind {
		return nil
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	// A Tunnel that goes takes all of its routes along.
	if _, err := c.sync(ctx, scope, b); !errors.Is(err, errNoTunnel) {
		return err
	}
	return nil
}

// detach has the Tunnel keep a binding's routes, which it would otherwise remove as unwanted.
func detach(ctx context.Context, scope *reconcile.Scope, b *binding) error {
	tunnel := &v1alpha2.Tunnel{}
	if err := scope.Live.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: b.TunnelRef.Name}, tunnel); err != nil {
		return client.IgnoreNotFound(err)
	}
	detached := tunnel.Status.DetachedHostnames
	for _, service := range b.Status.Services {
		detached = append(detached, service.Hostname)
	}
	slices.Sort(detached)
	tunnel.Status.DetachedHostnames = slices.Compact(detached)
	return scope.Client.Status().Update(ctx, tunnel)
}

func (c controller) sync(ctx context.Context, scope *reconcile.Scope, b *binding) (result tunnelroute.Result, err error) {
	name, object := b.TunnelRef.Name, &v1alpha2.Tunnel{}
	switch err := scope.Client.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: name}, object); {
	case apierrors.IsNotFound(err), object.DeletionTimestamp != nil:
		return result, reconcile.Waiting("TunnelNotFound", "Tunnel %s %w; create it in this namespace, or correct tunnelRef", name, errNoTunnel)
	case err != nil:
		return result, err
	}
	notReady := reconcile.Waiting("TunnelNotReady", "Tunnel %s %w yet; see its Ready condition", name, errNoTunnel)
	if object.Status.TunnelID == "" {
		return result, notReady
	}

	target := tunnelroute.Target{Object: object}
	if target.API, err = c.router.Client(ctx, scope, object); err != nil {
		return result, err
	}
	if target.Zone, err = tunnelroute.Zone(ctx, target.API, object.Spec.Cloudflare); err != nil {
		return result, err
	}
	tunnels, err := target.API.Tunnels(ctx, object.Status.AccountID)
	if err != nil {
		return result, err
	}
	found := slices.IndexFunc(tunnels, func(t cloudflare.Tunnel) bool { return t.ID == object.Status.TunnelID })
	if found < 0 || target.Zone.ID != object.Status.ZoneID {
		return result, notReady
	}
	target.Tunnel = tunnels[found]
	return c.router.Sync(ctx, scope, target, b)
}

func bindingsOfTunnel(ctx context.Context, cache client.Reader, tunnel client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &v1alpha1.TunnelBindingList{}, tunnel.GetNamespace(),
		func(b *binding) bool { return tunnelroute.IsFor(b, tunnel.GetName()) })
}

func bindingsOfService(ctx context.Context, cache client.Reader, service client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &v1alpha1.TunnelBindingList{}, service.GetNamespace(), func(b *binding) bool {
		return slices.ContainsFunc(b.Subjects, func(s v1alpha1.Subject) bool { return s.Name == service.GetName() })
	})
}
