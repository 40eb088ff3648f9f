package routing

import (
	"context"
	"maps"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// After a change, a tunnel is reconciled again for its own writes to claims, and then each second until a connector
// has the rules. Those syncs read everything as usual. If it is all as the last plan saw it, they repeat that plan's result.

// settledFor is how long a result may be repeated. It is short because a restore of etcd can give a resource version a second use.
const settledFor = 10 * time.Second

// outcome is what a sync that has converged tells its caller.
type outcome struct {
	result *SyncResult
	// detached and settingsErr are as in the desiredState.
	detached    []string
	settingsErr error
}

// settledSync is a sync whose last plan changed nothing, and would change nothing again on the same basis.
type settledSync struct {
	outcome

	basis basis
	at    time.Time
}

// basis is all that a settled plan follows from. Objects of the spoke stand in it by their versions.
type basis struct {
	bindings, services map[types.NamespacedName]objectVersion
	// records has each zone's listing, by zone ID.
	records     map[string][]cloudflareapi.Record
	tunnelClaim *claim.Spec
	// view and inputs are whole but for what basisOf clears, so that a field which is added to them is compared too.
	view   spokeView
	inputs inputs
}

type objectVersion struct {
	uid             types.UID
	resourceVersion string
	generation      int64
}

func versionOf(object *metav1.ObjectMeta) objectVersion {
	return objectVersion{object.UID, object.ResourceVersion, object.Generation}
}

func versionsOf(bindings []*v1alpha1.TunnelBinding) map[types.NamespacedName]objectVersion {
	versions := make(map[types.NamespacedName]objectVersion, len(bindings))
	for _, b := range bindings {
		versions[types.NamespacedName{Namespace: b.Namespace, Name: b.Name}] = versionOf(&b.ObjectMeta)
	}
	return versions
}

// isSettled reports whether a plan changes nothing, and rests on nothing that a basis
// lacks: the time, a tunnel's health, another holder's claim or a takeover in progress.
func isSettled(p *plan, in *inputs) bool {
	return p.changesNothing() && p.recheck.IsZero() && in.health.PollInterval == 0 && !p.readsUnheldClaim && in.takeOverFrom == ""
}

func basisOf(view spokeView, in inputs, tunnelClaim *claim.Spec) basis {
	b := basis{
		bindings: versionsOf(view.bindings), services: make(map[types.NamespacedName]objectVersion, len(view.tenancy.services)),
		records: map[string][]cloudflareapi.Record{}, tunnelClaim: tunnelClaim,
	}
	for key, service := range view.tenancy.services {
		b.services[key] = versionOf(&service.ObjectMeta)
	}
	for id, zone := range in.zones {
		b.records[id] = zone.listing
	}
	// Each reconcile writes the rest of the tunnel's status, and no plan reads it.
	tunnel := view.tunnel.DeepCopy()
	tunnel.ResourceVersion, tunnel.ManagedFields, tunnel.Status = "", nil, v1alpha2.TunnelStatus{DetachedHostnames: tunnel.Status.DetachedHostnames}
	// What is cleared here is covered above, follows from the rest, or is ruled out by isSettled.
	view.tunnel, view.bindings, view.tenancy.services, view.targets = tunnel, nil, nil, nil
	in.desired, in.zones, in.claimOn, in.now, in.health = desiredState{}, nil, nil, time.Time{}, election.Health{}
	in.tunnelClaimsOf = nil
	b.view, b.inputs = view, in
	return b
}

func (b basis) equal(other basis) bool {
	sameObjects := maps.Equal(b.bindings, other.bindings) && maps.Equal(b.services, other.services)
	b.bindings, b.services, other.bindings, other.services = nil, nil, nil, nil
	return sameObjects && reflect.DeepEqual(b, other)
}

// isUnchangedSince reads what a settled sync read, with the same subscriptions, and reports whether it is all
// the same. A read that fails counts as a change, so that the sync goes on to plan and meets the failure itself.
func (s *syncer) isUnchangedSince(ctx context.Context, last *settledSync, view *spokeView, cached []*v1alpha1.TunnelBinding) bool {
	if last == nil || s.started.Sub(last.at) > settledFor || s.rulesUnstored || !maps.Equal(last.basis.bindings, versionsOf(cached)) {
		return false
	}
	if view.read(ctx, s.scope, cached, s.in.config.Ingress) != nil {
		return false
	}
	s.readClaims()
	in := *s.in
	in.zones = map[string]*zoneState{}
	for id := range last.basis.records {
		records, err := s.target.API.Records(ctx, id)
		if err != nil {
			return false
		}
		in.zones[id] = &zoneState{listing: records}
	}
	return last.basis.equal(basisOf(*view, in, s.tunnelClaim))
}
