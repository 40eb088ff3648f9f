// Package tunnelroute is the one writer of a tunnel's rules and DNS records.
//
// Both follow from a Tunnel and all of its TunnelBindings together, so the
// controllers of both kinds come here. Whichever arrives first applies every
// change that is pending, and the rest find nothing to do.
package tunnelroute

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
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
	in := inputs{tunnel: t.Object, zone: t.Zone.Name, address: t.Tunnel.Address(), marksOf: r.marksIn(scope, t.Object.Namespace)}
	unlock, err := r.locks.Lock(ctx, in.marksOf(t.Object.Name).current())
	if err != nil {
		return Result{}, err
	}
	defer unlock()

	if in.config, err = t.API.Config(ctx, t.Tunnel); err != nil {
		return Result{}, err
	}
	if in.records, err = t.API.Records(ctx, t.Zone.ID); err != nil {
		return Result{}, err
	}
	if err := in.readBindings(ctx, scope.Client, scope, current); err != nil {
		return Result{}, err
	}
	poolErr := in.readCAFiles(ctx, scope)

	p := decide(in)
	if !p.changesNothing(in) {
		if p, err = confirm(ctx, scope, t, &in); err != nil {
			return Result{}, err
		}
		err = p.apply(ctx, t, in)
	}
	p.TunnelErr = errors.Join(p.TunnelErr, poolErr)
	return p.Result, err
}

// confirm decides again from the sources. Caches are good enough to find that
// nothing needs doing, but not to act on.
func confirm(ctx context.Context, scope *reconcile.Scope, t Target, in *inputs) (p plan, err error) {
	if err := in.reread(ctx, scope); err != nil {
		return p, err
	}
	if p = decide(*in); p.altersRecords() {
		// Someone may have made a record their own since the last listing.
		if in.records, err = t.API.Fresh().Records(ctx, t.Zone.ID); err != nil {
			return p, err
		}
		p = decide(*in)
	}
	if p.takesAway(*in) {
		err = scope.ConfirmDeletion(ctx, BindingCRD)
	}
	return p, err
}

// ErrZoneOutOfReach says that a zone is gone, or hidden from the credential.
var ErrZoneOutOfReach = errors.New("the zone is out of reach")

// Withdraw removes all of a Tunnel's records from a zone.
func (r *Router) Withdraw(ctx context.Context, scope *reconcile.Scope, api *cloudflare.Client, tunnel *v1alpha2.Tunnel, zoneID string) error {
	marks := r.marksIn(scope, tunnel.Namespace)(tunnel.Name)
	unlock, err := r.locks.Lock(ctx, marks.current())
	if err != nil {
		return err
	}
	defer unlock()
	records, err := api.Fresh().Records(ctx, zoneID)
	if provider.HasStatus(err, http.StatusNotFound) || provider.HasStatus(err, http.StatusForbidden) {
		return fmt.Errorf("%w: %w", ErrZoneOutOfReach, err)
	} else if err != nil {
		return err
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	return removeRecords(ctx, api, zoneID, marks, slices.DeleteFunc(slices.Clone(records), func(r cloudflare.Record) bool { return !marks.own(r) }))
}

func (r *Router) marksIn(scope *reconcile.Scope, namespace string) func(tunnel string) marks {
	return func(tunnel string) marks {
		return marksOf(r.hub, scope.Member.ID, client.ObjectKey{Namespace: namespace, Name: tunnel})
	}
}

// IsFor says whether a binding names a Tunnel of its namespace.
func IsFor(binding *v1alpha1.TunnelBinding, tunnel string) bool {
	return binding.TunnelRef.Kind == TunnelKind && binding.TunnelRef.Name == tunnel
}

func (p *plan) apply(ctx context.Context, t Target, in inputs) error {
	ours := in.marksOf(t.Object.Name)
	if err := removeRecords(ctx, t.API, t.Zone.ID, ours, p.remove); err != nil {
		return err
	}
	if !p.config.Equal(in.config) {
		if err := t.API.PutConfig(ctx, t.Tunnel, p.config); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Wrote a tunnel's rules", "tunnel", t.Tunnel.Name, "rules", len(p.config.Ingress))
	}
	for batch := range slices.Chunk(p.write, cloudflare.MaxBatch) {
		err := t.API.ChangeRecords(ctx, t.Zone.ID, cloudflare.Batch{Owner: ours.current(), Write: batch})
		p.Unwritten = p.Unwritten || err != nil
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

func removeRecords(ctx context.Context, api *cloudflare.Client, zoneID string, ours marks, records []cloudflare.Record) error {
	for chunk := range slices.Chunk(records, cloudflare.MaxBatch) {
		batch := cloudflare.Batch{Owner: ours.current()}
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
