package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/sharding/usage"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

// stuckAfter is how long the loop may go without a step before the liveness probe fails.
const stuckAfter = time.Minute

// Runtime is the rest of the replica. Its methods must not block. Assign and Unassign are called only on a change.
type Runtime interface {
	// Cluster returns what the replica knows of a cluster. Call Driver.Wake whenever the result may have changed.
	Cluster(name string) (c Cluster, registered bool)
	// Assign asks for a connection to a cluster. The replica owns the cluster for the lease term, or only warms its caches if
	// the term is nil.
	Assign(name string, term *gate.LeaseTerm)
	// Unassign says that the replica needs no connection to a cluster any more.
	Unassign(name string)
}

// Driver runs a Machine against the hub.
type Driver struct {
	config  Config
	leases  coordinationclient.LeaseInterface
	clock   clock.WithTickerAndDelayedExecution
	runtime Runtime

	inputs   chan input
	wake     wake.Signal
	joined   atomic.Bool
	replicas atomic.Int64
	budgets  usage.Tracker
	// steppedAt is when the loop last ran.
	steppedAt atomic.Pointer[time.Time]

	mu sync.Mutex
	// woken has the clusters to ask the Runtime about before the next step.
	woken   sets.Set[string]
	unowned sets.Set[string]

	// Only Run's goroutine touches these.
	machine *Machine
	fence   *gate.Fence
	// terms has each cluster that the Runtime was assigned, with the term that it was given.
	terms     map[string]*gate.LeaseTerm
	handovers handoverTracker
	identity  string
	listed    bool
}

// NewDriver returns a Driver. Give it a client that nothing else shares, or
// renewals would queue behind other requests.
func NewDriver(config Config, leases coordinationclient.LeaseInterface, clock clock.WithTickerAndDelayedExecution, runtime Runtime) *Driver {
	return &Driver{
		config: config, leases: leases, clock: clock, runtime: runtime,
		inputs: make(chan input, 1024), wake: wake.NewSignal(), woken: sets.New[string](), unowned: sets.New[string](),
		machine: NewMachine(config), fence: gate.NewFence(clock), terms: map[string]*gate.LeaseTerm{}, handovers: newHandoverTracker(),
	}
}

// Wake tells the Driver that the result of Runtime.Cluster may have changed. It never blocks. Call it for every registered
// cluster before Run, or the Driver would take the missing ones for removed.
func (d *Driver) Wake(cluster string) {
	d.mu.Lock()
	d.woken.Insert(cluster)
	d.mu.Unlock()
	d.wake.Send()
}

// Joined fails until the replica's first heartbeat has shown on the hub.
func (d *Driver) Joined() error {
	if !d.joined.Load() {
		return errors.New("this replica has no heartbeat on the hub yet")
	}
	return nil
}

// Running fails if the loop is stuck. A hub outage does not fail it.
func (d *Driver) Running() error {
	if last := d.steppedAt.Load(); last != nil && d.clock.Since(*last) > stuckAfter {
		return errors.New("the ownership loop has not run for a minute")
	}
	return nil
}

// Run takes part in the protocol. When leave is closed it hands every cluster
// over and returns; when ctx ends it returns at once, as if it had crashed.
func (d *Driver) Run(ctx context.Context, leave <-chan struct{}) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer telemetry.ClusterUnowned.Observe(d.reportUnowned)()
	defer d.handovers.endAll(ctx)
	stopWatch := d.startWatch(ctx)
	timer := d.clock.NewTimer(wake.Forever)
	defer timer.Stop()

	for {
		select {
		case <-ctx.Done():
			return
		case <-leave:
			log.FromContext(ctx).Info("Handing clusters over", "clusters", len(d.machine.held))
			d.machine.Leave(d.clock.Now())
			leave = nil
		case in := <-d.inputs:
			in(d.machine, d.clock.Now())
		case <-d.wake:
		case <-timer.C():
		}
		for range len(d.inputs) {
			(<-d.inputs)(d.machine, d.clock.Now())
		}
		if !d.listed && !d.machine.leaving() {
			continue
		}
		decision := d.step(ctx)
		if decision.Done {
			return
		}
		if decision.Relist {
			stopWatch()
			stopWatch = d.startWatch(ctx)
		}
		timer.Reset(min(decision.WakeAt.Sub(d.clock.Now()), stuckAfter/2))
	}
}

func (d *Driver) startWatch(ctx context.Context) context.CancelFunc {
	ctx, stop := context.WithCancel(ctx)
	go d.watch(ctx)
	return stop
}

func (d *Driver) step(ctx context.Context) Decision {
	d.readWokenClusters()
	now := d.clock.Now()
	decision := d.machine.Step(now)

	if decision.Identity != d.identity {
		log.FromContext(ctx).Info("Joining the fleet", "identity", decision.Identity, "replaces", d.identity)
		d.identity = decision.Identity
	}
	for cluster, assignment := range decision.Assignments {
		d.assign(ctx, cluster, assignment)
		d.handovers.assign(ctx, now, cluster, assignment, d.machine.leaseOf(cluster))
	}
	d.fence.Extend(decision.FreshUntil)
	d.exchangeBudgets(now, decision)
	for _, w := range decision.Writes {
		go d.write(ctx, w, d.handovers.traceWrite(ctx, w, decision.Identity))
	}
	d.publish(now, decision)
	return decision
}

// readWokenClusters tells the Machine the present state of each cluster that Wake has named.
func (d *Driver) readWokenClusters() {
	d.mu.Lock()
	woken := d.woken
	d.woken = sets.New[string]()
	d.mu.Unlock()
	for name := range woken {
		cluster, registered := d.runtime.Cluster(name)
		d.machine.SetCluster(d.clock.Now(), name, cluster, registered)
		term := d.terms[name]
		d.machine.SetWriting(name, term != nil && !term.Over())
	}
}

// publish shows the outcome of a step to the probes, the metrics and other goroutines.
func (d *Driver) publish(now time.Time, decision Decision) {
	d.steppedAt.Store(&now)
	if !decision.FreshUntil.IsZero() {
		d.joined.Store(true)
	}
	d.replicas.Store(int64(len(decision.Heartbeats)))
	if now.Before(decision.FreshUntil) {
		telemetry.Replicas.Set(float64(len(decision.Heartbeats)))
	} else {
		telemetry.Replicas.Set(0) // This replica's view is stale, and its gate is closed.
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	for cluster, unowned := range decision.Unowned {
		if unowned {
			d.unowned.Insert(cluster)
		} else {
			d.unowned.Delete(cluster)
		}
	}
	telemetry.ClustersUnowned.Set(float64(len(d.unowned)))
}

func (d *Driver) reportUnowned(report telemetry.Report) {
	d.mu.Lock()
	unowned := d.unowned.UnsortedList()
	d.mu.Unlock()
	for _, cluster := range unowned {
		report(1, cluster)
	}
}

// Replicas returns how many replicas have a live heartbeat.
func (d *Driver) Replicas() int { return int(d.replicas.Load()) }

// assign starts, drains or ends a cluster's lease term to match its new assignment, and tells the Runtime of any change.
func (d *Driver) assign(ctx context.Context, cluster string, assignment Assignment) {
	previous, assigned := d.terms[cluster]
	term := previous
	if term != nil && (assignment.Role < Serve || assignment.Epoch != term.Epoch || d.identity != term.Identity) {
		term.End()
		go telemetry.ForgetCluster(cluster) // It searches the series of all clusters.
		log.FromContext(ctx).Info("No longer owning cluster", "cluster", cluster, "epoch", term.Epoch)
		term = nil
	}
	switch {
	case assignment.Role == Standby:
		delete(d.terms, cluster)
		d.runtime.Unassign(cluster)
		d.Wake(cluster) // Its caches are cold again.
		return
	case assignment.Role == Serve && term == nil:
		term = d.startTerm(ctx, cluster, assignment.Epoch)
	case assignment.Role == Drain && term != nil:
		term.Drain(drainGrace)
	}
	if !assigned || term != previous {
		d.terms[cluster] = term
		d.runtime.Assign(cluster, term)
	}
}

func (d *Driver) startTerm(ctx context.Context, cluster string, epoch int32) *gate.LeaseTerm {
	term := gate.NewLeaseTerm(ctx, d.fence, cluster, d.identity, epoch)
	term.Since = d.clock.Now()
	term.Move = d.handovers.complete(ctx, term.Since, cluster, d.machine.leaseOf(cluster))
	d.machine.SetWriting(cluster, true)
	context.AfterFunc(term.Context(), func() { d.Wake(cluster) }) //nolint:contextcheck // It derives from ctx.
	log.FromContext(telemetry.LogTrace(ctx, term.Move)).Info("Owning cluster", "cluster", cluster, "epoch", epoch)
	return term
}

func (d *Driver) write(ctx context.Context, w Write, span trace.Span) {
	defer span.End()
	writeCtx, cancel := context.WithTimeout(ctx, d.config.Duration)
	defer cancel()
	var err error
	switch version := w.Lease.ResourceVersion; {
	case w.Delete:
		err = d.leases.Delete(writeCtx, w.Lease.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}})
	case version == "":
		_, err = d.leases.Create(writeCtx, w.Lease, metav1.CreateOptions{})
	default:
		// The Lease's UID, which is sent along, keeps this from re-creating a deleted one.
		_, err = d.leases.Update(writeCtx, w.Lease, metav1.UpdateOptions{})
	}
	if err == nil {
		return
	}
	span.SetStatus(codes.Error, err.Error())
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		log.FromContext(ctx).Error(err, "The hub refused a Lease", "lease", w.Lease.Name)
	} else {
		log.FromContext(ctx).V(1).Info("A write to a Lease failed", "lease", w.Lease.Name, "error", err.Error())
	}
	d.send(ctx, func(m *Machine, now time.Time) { m.Failed(now, w) })
}
