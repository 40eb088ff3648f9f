package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	hubWriteTimeout  = 10 * time.Second
	maxHubWriteDelay = 2 * time.Second
)

// clusterWorker is the state machine of one cluster that this replica owns or is about to own. One goroutine holds all of
// its state. Each step reads what is known, lets clusterState say which phase follows from that, and starts or stops whatever
// differs. A step never waits for the spoke: each request to it is a job.
type clusterWorker struct {
	fleet *Fleet
	name  string
	wake  wake.Signal
	stop  context.CancelFunc
	// done is closed when the worker is stopped.
	done <-chan struct{}
	// finished carries the results of jobs to the loop.
	finished chan func()

	// term is nil while the replica only warms its caches for a handover.
	term       atomic.Pointer[gate.LeaseTerm]
	cacheState atomic.Pointer[shard.CacheState]
	// engagement is set in the phase serving.
	engagement atomic.Pointer[engagement]
	// tokenState is set while this replica is the one to renew the cluster's token.
	tokenState atomic.Pointer[tokenState]

	// Only the loop touches the fields below.
	nextStepIn time.Duration
	server     *apiServer
	// warmUpAt is when to connect, unless the replica comes to own the cluster sooner.
	warmUpAt time.Time
	// overwritten is the cache's copy of the MemberCluster that was last updated. It is compared by pointer, because a
	// restore of the hub can bring a resource version back.
	overwritten *v1alpha1.MemberCluster
	backup      savedBackup
	renewal     tokenRenewal
	// tracedTerm is the last lease term for which the start of the controllers was traced.
	tracedTerm *gate.LeaseTerm
	// epochStoredIn is the last lease term whose epoch this replica wrote, which the cache may have yet to show.
	epochStoredIn *gate.LeaseTerm
}

func startWorker(ctx context.Context, f *Fleet, name string, term *gate.LeaseTerm) *clusterWorker {
	w := &clusterWorker{fleet: f, name: name, wake: wake.NewSignal(), finished: make(chan func())}
	if w.term.Store(term); term == nil {
		w.warmUpAt = f.warmUps.next(f.clock.Now())
	}
	w.cacheState.Store(new(shard.Cold))
	ctx, w.stop = context.WithCancel(log.IntoContext(ctx, log.FromContext(ctx).WithValues("cluster", name)))
	w.done = ctx.Done()
	go w.run(ctx)
	return w
}

// run takes a step whenever something has changed, a job has finished or a deadline has passed.
func (w *clusterWorker) run(ctx context.Context) {
	defer w.disengage()
	for failures := 0; ctx.Err() == nil; {
		w.nextStepIn = wake.Forever
		if err := w.step(ctx); err == nil {
			failures = 0
		} else {
			failures++
			w.nextStepIn = min(w.nextStepIn, wake.Backoff(failures, firstRetryDelay, maxHubWriteDelay))
			if !isInterruption(err) && !isLostRace(err) {
				log.FromContext(ctx).Error(err, "Could not sync the cluster; will retry")
			}
		}
		timer := w.fleet.clock.NewTimer(w.nextStepIn)
		select {
		case finish := <-w.finished:
			finish()
		case <-w.wake:
		case <-timer.C():
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// step returns an error only for a write to the hub.
func (w *clusterWorker) step(ctx context.Context) error {
	entry, term := w.fleet.registry.get(w.name), w.activeTerm()
	w.configure(ctx, entry)
	w.tokenState.Store(w.renewToken(term, entry.secret))
	state := w.observe(entry, term)

	var err error
	switch state.phase() {
	case phaseInvalid:
		w.disengage()
	case phaseConnecting:
		w.disengage()
		if state.owned || w.isDue(w.warmUpAt) {
			w.dial(w.server)
		}
	case phaseStandby:
		w.disengage()
		w.maintain(state)
	case phaseServing:
		err = w.engage(ctx, term, state)
		w.maintain(state)
	}

	state = w.observe(entry, term)
	if cacheState := state.cacheState(); *w.cacheState.Swap(&cacheState) != cacheState {
		w.fleet.driver.Wake(w.name)
	}
	if term == nil || err != nil {
		return err
	}
	if state.engaged && state.hubLease.held && !slices.ContainsFunc(state.features, featureState.starting) {
		w.traceStart(ctx, term)
	}
	writeCtx, cancel := hubWriteContext(ctx, term)
	defer cancel()
	return errors.Join(w.saveBackup(writeCtx, term, entry), w.writeMemberCluster(writeCtx, term.Epoch, state))
}

// maintain keeps a connected cluster probed, its Leases written and its features in the state that they should have.
func (w *clusterWorker) maintain(state clusterState) {
	w.probe(w.server)
	w.writeHubLeases(state.conn)
	w.syncFeatures(state)
}

func (w *clusterWorker) observe(entry registryEntry, term *gate.LeaseTerm) clusterState {
	server := w.server
	state := clusterState{
		registryEntry: entry, owned: term != nil, engaged: w.engagement.Load() != nil,
		valid: server.restConfig != nil, conn: server.conn, failure: server.failure, namespaces: server.config.Namespaces,
		token: w.tokenState.Load(),
	}
	if conn := server.conn; conn != nil {
		state.hubLease = conn.hubLeases.observe()
		for _, f := range conn.features {
			state.features = append(state.features, f.state)
		}
	}
	return state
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

func hubWriteContext(ctx context.Context, term *gate.LeaseTerm) (context.Context, context.CancelFunc) {
	return context.WithTimeout(log.IntoContext(term.Context(), log.FromContext(ctx)), hubWriteTimeout)
}
