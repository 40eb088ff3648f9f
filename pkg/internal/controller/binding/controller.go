// Package binding routes the subjects of each TunnelBinding through its Tunnel.
package binding

import (
	"cmp"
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
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type binding = v1alpha1.TunnelBinding

// While a binding's Tunnel is gone or has yet to be made at Cloudflare, the binding has no routes to undo.
var (
	errTunnelGone    = errors.New("does not exist")
	errTunnelPending = errors.New("is not set up at Cloudflare")
)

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
		return reconcile.Stalled("Unsupported", "Warren does not serve %ss; bind to a Tunnel in this namespace", b.TunnelRef.Kind)
	}
	// While it moves, its status is what keeps the old Tunnel serving it.
	moving := b.Status.Tunnel != "" && b.Status.Tunnel != b.TunnelRef.Name
	result, err := c.sync(ctx, scope, b)
	if errors.Is(err, errTunnelGone) && !moving {
		show(b, "", nil)
	}
	if err != nil {
		return err
	}
	routes, ok := result.Routes[b.Name]
	if !ok {
		return reconcile.ErrStale
	}
	if !moving || !result.Unwritten {
		show(b, b.TunnelRef.Name, routes)
	}
	var errs []error
	for _, route := range routes {
		if !slices.Contains(errs, route.Err) {
			errs = append(errs, route.Err)
		}
	}
	return errors.Join(errs...)
}

func show(b *binding, tunnel string, routes []tunnelroute.Route) {
	var hostnames []string
	b.Status.Tunnel, b.Status.Services = tunnel, nil
	for _, route := range routes {
		service := v1alpha1.ServiceInfo{Hostname: route.Hostname, Target: route.Target}
		if route.Hostname != "" && !slices.Contains(b.Status.Services, service) {
			hostnames, b.Status.Services = append(hostnames, route.Hostname), append(b.Status.Services, service)
		}
	}
	b.Status.Hostnames = strings.Join(hostnames, ",")
}

func (c controller) finalize(ctx context.Context, scope *reconcile.Scope, b *binding) error {
	if err := scope.ConfirmDeletion(ctx); err != nil || b.TunnelRef.Kind != tunnelroute.TunnelKind {
		return err
	}
	// A Tunnel that goes takes all of its routes along.
	if _, err := c.sync(ctx, scope, b); !errors.Is(err, errTunnelGone) && !errors.Is(err, errTunnelPending) {
		return err
	}
	return nil
}

// detach has the Tunnel keep a binding's routes, which it would otherwise remove as unwanted.
func detach(ctx context.Context, scope *reconcile.Scope, b *binding) error {
	tunnel := &v1alpha2.Tunnel{}
	if err := scope.Live.Get(ctx, client.ObjectKey{Namespace: b.Namespace, Name: cmp.Or(b.Status.Tunnel, b.TunnelRef.Name)}, tunnel); err != nil {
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
		return result, reconcile.Waiting("TunnelNotFound", "Tunnel %s %w; create it in this namespace, or correct tunnelRef", name, errTunnelGone)
	case err != nil:
		return result, err
	}
	notReady := reconcile.Waiting("TunnelNotReady", "Tunnel %s %w yet; see its Ready condition", name, errTunnelPending)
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
	if target.Tunnel, err = target.API.Tunnel(ctx, object.Status.AccountID, object.Status.TunnelID); err != nil {
		return result, err
	}
	if target.Tunnel.ID == "" || target.Zone.ID != object.Status.ZoneID {
		return result, notReady
	}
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
