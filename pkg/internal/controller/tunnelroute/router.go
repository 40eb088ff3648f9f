// Package tunnelroute is the one writer of a tunnel's rules and DNS records.
//
// Both follow from a Tunnel and all of its TunnelBindings together, so the
// controllers of both kinds come here. Whichever arrives first applies every
// change that is pending, and the rest find nothing to do.
package tunnelroute

import (
	"context"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/keylock"
	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

// Names that the Tunnel and TunnelBinding controllers share.
const (
	// Finalizer is cloudflare-operator's.
	Finalizer  = "cfargotunnel.com/finalizer"
	TunnelKind = "Tunnel"
	TunnelCRD  = "tunnels.networking.cfargotunnel.com"
	BindingCRD = "tunnelbindings.networking.cfargotunnel.com"
)

// Router writes routes for all tunnels of a replica.
type Router struct {
	hub stamp.Identity
	api *cloudflare.API
	// locks has one lock for each Tunnel, by its mark.
	locks keylock.Locks[string]
}

// New returns a Router. The hub's ID goes into the mark on each record.
func New(hub stamp.Identity, api *cloudflare.API) *Router { return &Router{hub: hub, api: api} }

// Target is a Tunnel and its counterparts at Cloudflare.
type Target struct {
	Object *v1alpha2.Tunnel
	API    *cloudflare.Client
	Zone   cloudflare.Zone
	Tunnel cloudflare.Tunnel
}

// Sync makes a tunnel's rules and records match its bindings. If a binding is
// being reconciled, current is that one, of which the cache may have an older version.
func (r *Router) Sync(ctx context.Context, scope *reconcile.Scope, t Target, current *v1alpha1.TunnelBinding) (Result, error) {
	in := inputs{spec: t.Object.Spec, detached: t.Object.Status.DetachedHostnames, zone: t.Zone.Name, address: t.Tunnel.Address()}
	in.marks = r.marksOf(scope, t.Object)
	unlock, err := r.locks.Lock(ctx, in.marks.current())
	if err != nil {
		return Result{}, err
	}
	defer unlock()

	if err := in.readOutside(ctx, scope, t); err != nil {
		return Result{}, err
	}
	if err := in.readBindings(ctx, scope.Client, scope, t.Object, current); err != nil {
		return Result{}, err
	}
	p, err := decide(in)
	if err != nil || p.changesNothing(in) {
		return p.Result, err
	}

	// The cache is good enough to find that nothing needs doing, but not to act on.
	if err := in.reread(ctx, scope, t.Object); err != nil {
		return Result{}, err
	}
	if p, err = decide(in); err != nil {
		return Result{}, err
	}
	if p.takesAway(in) {
		if err := scope.ConfirmDeletion(ctx, BindingCRD); err != nil {
			return Result{}, err
		}
	}
	return p.Result, apply(ctx, t, in, p)
}

// Withdraw removes all of a Tunnel's records from a zone.
func (r *Router) Withdraw(ctx context.Context, scope *reconcile.Scope, api *cloudflare.Client, tunnel *v1alpha2.Tunnel, zoneID string) error {
	marks := r.marksOf(scope, tunnel)
	unlock, err := r.locks.Lock(ctx, marks.current())
	if err != nil {
		return err
	}
	defer unlock()
	records, err := api.Records(ctx, zoneID)
	if provider.HasStatus(err, http.StatusNotFound) {
		return nil // The zone has gone, and its records with it.
	} else if err != nil {
		return err
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	return removeRecords(ctx, api, zoneID, slices.DeleteFunc(slices.Clone(records), func(r cloudflare.Record) bool { return !marks.own(r) }))
}

func (r *Router) marksOf(scope *reconcile.Scope, tunnel *v1alpha2.Tunnel) marks {
	return marksOf(r.hub, scope.Member.ID, client.ObjectKeyFromObject(tunnel))
}

// IsFor says whether a binding names a Tunnel of its namespace.
func IsFor(binding *v1alpha1.TunnelBinding, tunnel string) bool {
	return binding.TunnelRef.Kind == TunnelKind && binding.TunnelRef.Name == tunnel
}

func (in *inputs) readOutside(ctx context.Context, scope *reconcile.Scope, t Target) (err error) {
	if name := t.Object.Spec.OriginCAPool; name != "" {
		pool, err := readSecret(ctx, scope, t.Object, "originCaPool", name)
		if err != nil {
			return err
		}
		in.caFiles = slices.Collect(maps.Keys(pool.Data))
	}
	if in.config, err = t.API.Config(ctx, t.Tunnel); err != nil {
		return err
	}
	in.records, err = t.API.Records(ctx, t.Zone.ID)
	return err
}

func (in *inputs) readBindings(ctx context.Context, from client.Reader, scope *reconcile.Scope, tunnel *v1alpha2.Tunnel, current *v1alpha1.TunnelBinding) error {
	bindings, services := &v1alpha1.TunnelBindingList{}, &corev1.ServiceList{}
	options := []client.ListOption{client.InNamespace(tunnel.Namespace), client.UnsafeDisableDeepCopy}
	if err := from.List(ctx, bindings, options...); err != nil {
		return err
	}
	if err := scope.Client.List(ctx, services, options...); err != nil {
		return err
	}
	byName := map[string]*v1alpha1.TunnelBinding{}
	for i := range bindings.Items {
		byName[bindings.Items[i].Name] = &bindings.Items[i]
	}
	if current != nil {
		byName[current.Name] = current
	}
	in.bindings = slices.DeleteFunc(slices.Collect(maps.Values(byName)), func(b *v1alpha1.TunnelBinding) bool {
		return !IsFor(b, tunnel.Name) || b.DeletionTimestamp != nil || !mayBeRouted(b)
	})
	in.services = map[string]*corev1.Service{}
	for i := range services.Items {
		in.services[services.Items[i].Name] = &services.Items[i]
	}
	return nil
}

// mayBeRouted keeps a new binding out until its finalizer is stored, and one
// that has been routed in while a replaced manifest has wiped its finalizer.
func mayBeRouted(binding *v1alpha1.TunnelBinding) bool {
	return controllerutil.ContainsFinalizer(binding, Finalizer) || binding.Status.Hostnames != ""
}

// reread takes the bindings and then the Tunnel from the API server. In that
// order, a binding that was detached meanwhile shows in one or the other.
func (in *inputs) reread(ctx context.Context, scope *reconcile.Scope, seen *v1alpha2.Tunnel) error {
	if err := in.readBindings(ctx, scope.Live, scope, seen, nil); err != nil {
		return err
	}
	live := &v1alpha2.Tunnel{}
	if err := scope.Live.Get(ctx, client.ObjectKeyFromObject(seen), live); client.IgnoreNotFound(err) != nil {
		return err
	}
	if live.ResourceVersion != seen.ResourceVersion {
		return reconcile.ErrStale
	}
	return nil
}

func apply(ctx context.Context, t Target, in inputs, p plan) error {
	if err := removeRecords(ctx, t.API, t.Zone.ID, p.remove); err != nil {
		return err
	}
	if !p.config.Equal(in.config) {
		if err := t.API.PutConfig(ctx, t.Tunnel, p.config); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Wrote a tunnel's rules", "tunnel", t.Tunnel.Name, "rules", len(p.config.Ingress))
	}
	for batch := range slices.Chunk(p.write, cloudflare.MaxBatch) {
		err := t.API.ChangeRecords(ctx, t.Zone.ID, cloudflare.Batch{Write: batch})
		for _, record := range batch {
			if err != nil {
				p.fail(record.Name, err)
			} else {
				log.FromContext(ctx).Info("Wrote a DNS record", "hostname", record.Name)
			}
		}
	}
	return nil
}

func removeRecords(ctx context.Context, api *cloudflare.Client, zoneID string, records []cloudflare.Record) error {
	for chunk := range slices.Chunk(records, cloudflare.MaxBatch) {
		var batch cloudflare.Batch
		for _, record := range chunk {
			log.FromContext(ctx).Info("Deleting a DNS record", "hostname", record.Name)
			batch.Delete = append(batch.Delete, record.ID)
		}
		if err := api.ChangeRecords(ctx, zoneID, batch); err != nil {
			return err
		}
	}
	return nil
}
