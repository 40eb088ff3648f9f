package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	hubWriteTimeout = 10 * time.Second
	maxWorkerDelay  = 2 * time.Second
	// recreateAfter is the time that a user has to replace a deleted MemberCluster, or to delete its Secret too.
	recreateAfter = 3 * time.Second
)

// clusterWorker is the control loop for one cluster that this replica owns or is about to own. It starts and stops the
// controllers, and writes the MemberCluster. It never waits for the spoke: its reconnector does.
type clusterWorker struct {
	fleet *Fleet
	name  string
	wake  wake.Signal
	stop  context.CancelFunc

	// term is nil while the replica only warms its caches for a handover.
	term       atomic.Pointer[gate.LeaseTerm]
	cacheState atomic.Pointer[shard.CacheState]
	engagement atomic.Pointer[engagement]

	// Only the loop touches the fields below.
	reconnector *reconnector
	// overwritten is the cache's copy of the MemberCluster that was last updated. It is compared by pointer, because a
	// restore of the hub can bring a resource version back.
	overwritten *v1alpha1.MemberCluster
	backup      savedBackup
	// tracedTerm is the last lease term for which the start of the controllers was traced.
	tracedTerm *gate.LeaseTerm
	// epochStoredIn is the last lease term whose epoch this replica wrote, which the cache may have yet to show.
	epochStoredIn *gate.LeaseTerm
}

func startWorker(ctx context.Context, f *Fleet, name string) *clusterWorker {
	w := &clusterWorker{fleet: f, name: name, wake: wake.NewSignal()}
	w.cacheState.Store(new(shard.Cold))
	ctx, w.stop = context.WithCancel(log.IntoContext(ctx, log.FromContext(ctx).WithValues("cluster", name)))
	go func() {
		defer w.disengage()
		syncLoop(ctx, f.clock, w.wake, maxWorkerDelay, func() bool {
			err := w.sync(ctx)
			if err != nil && !isInterruption(err) && !isLostRace(err) {
				log.FromContext(ctx).Error(err, "Could not sync the cluster; will retry")
			}
			return err != nil
		})
	}()
	return w
}

// activeTerm returns the lease term, or nil unless this replica owns the cluster. The worker may be nil.
func (w *clusterWorker) activeTerm() *gate.LeaseTerm {
	if w != nil {
		if term := w.term.Load(); term != nil && !term.Over() {
			return term
		}
	}
	return nil
}

func (w *clusterWorker) sync(ctx context.Context) error {
	entry := w.fleet.registry.get(w.name)
	w.connect(ctx, connectionConfigOf(entry, w.fleet.options.TargetNamespaces))
	state := clusterState{registryEntry: entry, connectionState: w.reconnector.state(), engaged: w.engagement.Load() != nil}
	if cacheState := state.cacheState(); *w.cacheState.Swap(&cacheState) != cacheState {
		w.fleet.driver.Wake(w.name)
	}

	term := w.activeTerm()
	if term == nil {
		w.disengage()
		return nil
	}
	writeCtx, cancel := context.WithTimeout(log.IntoContext(term.Context(), log.FromContext(ctx)), hubWriteTimeout)
	defer cancel()
	var engageErr error
	if state.mayEngage() {
		if err := w.storeEpoch(writeCtx, term, entry.memberCluster); err != nil {
			return err
		}
		engageErr = w.engage(ctx, term, state)
	} else {
		w.disengage()
	}
	state.engaged = w.engagement.Load() != nil
	return errors.Join(engageErr, w.saveBackup(writeCtx, term, entry), w.writeMemberCluster(writeCtx, term.Epoch, state))
}

// storeEpoch writes a new owner's epoch to the MemberCluster before any controller runs in that epoch. If the cluster's
// Lease is deleted, the next owner counts on from the MemberCluster, and so uses no epoch twice.
func (w *clusterWorker) storeEpoch(ctx context.Context, term *gate.LeaseTerm, cached *v1alpha1.MemberCluster) error {
	if w.epochStoredIn == term || cached.Status.Epoch >= term.Epoch {
		return nil
	}
	desired := cached.DeepCopy()
	desired.Status.Owner, desired.Status.Epoch = w.fleet.options.ReplicaName, term.Epoch
	err := w.fleet.hub.Status().Update(ctx, desired)
	if err == nil {
		w.epochStoredIn, w.overwritten = term, cached
	}
	return wrap("storing the epoch in the MemberCluster", err)
}

// connect replaces the reconnector if its configuration has changed.
func (w *clusterWorker) connect(ctx context.Context, config connectionConfig) {
	if w.reconnector != nil {
		if equality.Semantic.DeepEqual(w.reconnector.config, config) {
			return
		}
		w.disengage()
		w.reconnector.stop()
	}
	w.reconnector = startReconnector(ctx, w.fleet, config, w.wake)
}

// engage makes sure that the controllers of each feature whose caches have synced are running.
func (w *clusterWorker) engage(ctx context.Context, term *gate.LeaseTerm, state clusterState) error {
	member := Member{
		Name: w.name, ID: state.conn.id, Primary: state.precedence.primary,
		Labels: labelsOf(state.memberCluster, state.secret), Spec: state.memberCluster.Spec, Since: w.fleet.clock.Now(),
	}
	member.Spec.Namespaces = state.namespaces
	e := w.engagement.Load()
	if e == nil || !e.matches(term, state.conn, member) {
		w.disengage()
		e = newEngagement(log.FromContext(ctx), term, state.conn, member)
		w.engagement.Store(e)
		if err := e.start(w.fleet.manager); err != nil {
			w.disengage()
			return err
		}
	}
	if !state.hubLease.held {
		return nil
	}
	err := e.startFeatures(state.features, w.fleet.manager.GetLocalManager().GetCache())
	if err == nil && !slices.ContainsFunc(state.features, featureState.starting) {
		w.traceStart(ctx, term)
	}
	return err
}

func (w *clusterWorker) disengage() {
	if e := w.engagement.Swap(nil); e != nil {
		e.end()
	}
}

// writeMemberCluster makes the next write that the MemberCluster needs, if any. The watch event for that write wakes the
// worker for the one after it.
func (w *clusterWorker) writeMemberCluster(ctx context.Context, epoch int32, state clusterState) error {
	cached := state.memberCluster
	switch {
	case cached == nil && state.secret == nil:
		return nil
	case cached == nil:
		return wrap("creating the MemberCluster", w.createMemberCluster(ctx, state.registryEntry))
	case cached == w.overwritten:
		return nil // The cache has yet to show the last write.
	}

	desired := cached.DeepCopy()
	desired.Status = state.status(w.fleet.options.ReplicaName, epoch, w.fleet.clock.Now())
	var err error
	switch {
	case state.secret != nil && syncLabels(desired, state.secret):
		err = w.fleet.hub.Update(ctx, desired)
	case !equality.Semantic.DeepEqual(desired.Status, cached.Status):
		if err = w.fleet.hub.Status().Update(ctx, desired); err == nil {
			logReadiness(ctx, readyCondition(cached), readyCondition(desired))
		}
	}
	if err == nil && desired.ResourceVersion != cached.ResourceVersion {
		w.overwritten = cached
	}
	return wrap("updating the MemberCluster", err)
}

// createMemberCluster brings a deleted MemberCluster back with the spec and labels that it had. Otherwise, deleting it
// would open every namespace to Warren and change which grants select the cluster.
func (w *clusterWorker) createMemberCluster(ctx context.Context, entry registryEntry) (err error) {
	last := entry.deleted
	if last == nil {
		// This replica saw no deletion, but there may have been one before it started.
		if last, err = w.readBackup(ctx); err != nil {
			return err
		}
	} else if wait := recreateAfter - w.fleet.clock.Since(entry.deletedAt); wait > 0 {
		w.fleet.clock.AfterFunc(wait, w.wake.Send)
		return nil
	}
	if last == nil {
		return w.fleet.hub.Create(ctx, newMemberCluster(w.fleet.options.Namespace, w.name, entry.secret))
	}
	return w.fleet.hub.Create(ctx, restoredMemberCluster(last, entry.secret))
}

func logReadiness(ctx context.Context, before, after *metav1.Condition) {
	if after != nil && after.Reason != v1alpha1.ReasonConnecting && (before == nil || before.Message != after.Message) {
		log.FromContext(ctx).Info("Cluster readiness changed", "ready", after.Status, "reason", after.Reason, "message", after.Message)
	}
}
