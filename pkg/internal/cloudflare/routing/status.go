package routing

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// propagationTime is how long Cloudflare may take to pass rules on to a connector before the delay is reported.
const propagationTime = 5 * time.Second

// BindingResult is what a tunnel's last sync did about one version of a binding.
type BindingResult struct {
	uid        types.UID
	generation int64

	// Routes has one entry for each subject, unless the binding is being deleted.
	Routes []Route
	// Kept are hostnames that keep their last good rule, because their subject has a mistake.
	Kept []string
	// Err is why a binding that is being deleted is still served.
	Err        error
	Connectors ConnectorStatus
}

// withConnectors adds the connectors' status to a result. Connectors that lack only other bindings'
// latest rules still serve this one's, so its result stays as it was, and the binding is not reconciled.
func (r BindingResult) withConnectors(connectors ConnectorStatus, last BindingResult) BindingResult {
	r.Connectors = ConnectorStatus{}
	if alreadyServed := connectors.Outdated && r.equal(last); !alreadyServed {
		r.Connectors = connectors
	}
	return r
}

func (r BindingResult) equal(other BindingResult) bool {
	return r.uid == other.uid && r.generation == other.generation && sameError(r.Err, other.Err) && r.Connectors.equal(other.Connectors) &&
		slices.Equal(r.Kept, other.Kept) && slices.EqualFunc(r.Routes, other.Routes, Route.equal)
}

func (r Route) equal(other Route) bool {
	sameErrors := sameError(r.Err, other.Err) && sameError(r.ZoneErr, other.ZoneErr)
	r.Err, r.ZoneErr, other.Err, other.ZoneErr = nil, nil, nil, nil
	return sameErrors && r == other
}

func (c ConnectorStatus) equal(other ConnectorStatus) bool {
	return c.Outdated == other.Outdated && c.Expected == other.Expected && sameError(c.Err, other.Err)
}

// sameError compares errors as text, because each sync makes its errors anew.
func sameError(a, b error) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.Error() == b.Error()
}

// ConnectorStatus says whether a tunnel's connectors serve its current rules. In the zero value they do.
type ConnectorStatus struct {
	// Err is why no connector is known to serve them.
	Err error
	// Outdated says that a connector serves, with earlier rules.
	Outdated bool
	// Expected says that the current rules should reach a connector within seconds, so that Err is not worth showing yet.
	Expected bool
}

// StatusStore keeps the result of each tunnel's last sync in memory. The tunnel controller writes to it, and the binding
// controller copies from it into each binding's status. After a restart or a handover, the tunnels' first syncs fill it again.
type StatusStore struct {
	tunnels        byTunnel[tunnelStatus]
	tunnelChanges  reconcile.Tracker[tunnelKey]
	bindingChanges reconcile.Tracker[bindingKey]
}

type bindingKey struct {
	cluster string
	binding types.NamespacedName
}

type tunnelStatus struct {
	// memberSince tells this replica's current work on the cluster from earlier work, whose results are void.
	memberSince time.Time
	bindings    map[types.NamespacedName]BindingResult
	// err is why the last sync failed as a whole.
	err error
	// outdatedSince is when the connectors were first seen to be behind, if they still are.
	outdatedSince time.Time
}

// Report stores a sync's results together with the connectors' status, so that no binding is Ready ahead
// of its rule. It returns the connectors' status, with Expected cleared once the wait has lasted too long.
func (s *StatusStore) Report(scope *reconcile.Scope, tunnel Ref, synced *SyncResult, connectors ConnectorStatus) ConnectorStatus {
	last, next := s.get(scope, tunnel), tunnelStatus{bindings: make(map[types.NamespacedName]BindingResult, len(synced.bindings))}
	if connectors.Expected {
		next.outdatedSince = cmp.Or(last.outdatedSince, scope.Now())
		connectors.Expected = scope.Now().Sub(next.outdatedSince) < propagationTime
	}
	for key, result := range synced.bindings {
		next.bindings[key] = result.withConnectors(connectors, last.bindings[key])
	}
	s.set(scope, tunnel, next)
	return connectors
}

// Fail stores why a tunnel cannot sync. Bindings keep their earlier results, but
// stop counting on the tunnel's connectors if only the user can end the failure.
func (s *StatusStore) Fail(scope *reconcile.Scope, tunnel Ref, err error) {
	if failure.IsInterrupted(err) {
		return
	}
	next := s.get(scope, tunnel)
	next.err, next.bindings = err, maps.Clone(next.bindings)
	if errors.Is(err, ErrOwnedElsewhere) {
		next.bindings = nil
	}
	for key, result := range next.bindings {
		if result.Connectors.Expected = false; failure.NeedsUser(err) {
			result.Connectors = ConnectorStatus{Err: failure.Waiting("TunnelNotReady", "%s is not ready: %s", tunnel, err.Error())}
		}
		next.bindings[key] = result
	}
	s.set(scope, tunnel, next)
}

// ResultOf returns a tunnel's result for the current version of a binding, and has the binding
// reconciled when that changes. If there is none yet, syncErr is why the last sync failed, if it did.
func (s *StatusStore) ResultOf(scope *reconcile.Scope, tunnel Ref, binding *v1alpha1.TunnelBinding) (_ BindingResult, found bool, syncErr error) {
	key := client.ObjectKeyFromObject(binding)
	s.bindingChanges.Subscribe(scope, bindingKey{scope.Member.Name, key})
	s.tunnelChanges.Subscribe(scope, tunnelKey{scope.Member.Name, tunnel})
	last := s.get(scope, tunnel)
	if result := last.bindings[key]; result.uid == binding.UID && result.generation == binding.Generation {
		return result, true, nil
	}
	return BindingResult{}, false, last.err
}

func (s *StatusStore) get(scope *reconcile.Scope, tunnel Ref) tunnelStatus {
	if last := s.tunnels.get(tunnelKey{scope.Member.Name, tunnel}); last.memberSince.Equal(scope.Member.Since) {
		return last
	}
	return tunnelStatus{}
}

// set wakes the bindings whose result has changed.
func (s *StatusStore) set(scope *reconcile.Scope, tunnel Ref, next tunnelStatus) {
	key, last := tunnelKey{scope.Member.Name, tunnel}, s.get(scope, tunnel)
	next.memberSince = scope.Member.Since
	s.tunnels.set(key, next)
	for name, result := range next.bindings {
		was, binding := last.bindings[name], bindingKey{scope.Member.Name, name}
		if result.uid != was.uid || result.generation != was.generation {
			s.bindingChanges.LinkSpan(scope, binding)
		}
		if !result.equal(was) {
			s.bindingChanges.Notify(binding)
		}
	}
	if last.memberSince.IsZero() || !sameError(next.err, last.err) {
		s.tunnelChanges.Notify(key)
	}
}
