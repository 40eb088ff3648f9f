package shard

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Config is what a replica knows about itself.
type Config struct {
	// Replica is the name that people see. Several processes may have the same name.
	Replica string
	// Duration is how long a heartbeat may go without a renewal before peers revoke it.
	Duration time.Duration
	// NewIdentity returns a name that no process has had before.
	NewIdentity func() string
	// Annotations are added to the heartbeat, and mean nothing to the protocol.
	Annotations map[string]string
}

func (c Config) renewEvery() time.Duration { return c.Duration / 5 }

// freshFor is how long after sending a renewal the replica may write. The
// margin allows for clocks that run at different rates.
func (c Config) freshFor() time.Duration { return c.Duration - c.renewEvery() }

// overdue is the time without a renewal after which one has clearly been missed.
func (c Config) overdue() time.Duration { return c.Duration / 2 }

// quitWithin is how long a replica that has stopped waiting for successors tries to revoke its heartbeat.
func (c Config) quitWithin() time.Duration { return drainGrace + c.renewEvery() }

const (
	// successorGrace is how long a leaving replica keeps serving while its successors sync their caches.
	successorGrace = 10 * time.Second
	// drainGrace is how long a handover waits for reconciles in progress.
	drainGrace = 2 * time.Second
	// retryDelay is the pause after a failed write to a Lease.
	retryDelay = 200 * time.Millisecond
	// maxWrites bounds the writes in flight, so that a cold start cannot starve the heartbeat.
	maxWrites = 16
)

// CacheState is the state of this replica's caches for a cluster.
type CacheState int

// The states of the caches.
const (
	// Cold means that there is no connection yet, or that the caches are still syncing.
	Cold CacheState = iota
	Warm
	Unreachable
)

// Cluster is what this replica knows of a registered cluster, apart from its Lease.
type Cluster struct {
	Caches CacheState
	// Epoch is the one in the MemberCluster's status, which outlives a deleted Lease.
	Epoch int32
}

// Role is what a replica does for a cluster.
type Role int

// The roles.
const (
	// Standby holds no connection.
	Standby Role = iota
	// Prepare syncs caches and writes nothing.
	Prepare
	// Serve owns the cluster.
	Serve
	// Drain still owns the cluster, and finishes its running reconciles before it hands the cluster over.
	Drain
)

// Assignment is this replica's Role for a cluster and, for an owner, its epoch.
type Assignment struct {
	Role  Role
	Epoch int32
}

// Write changes a Lease, provided that it is still at its resource version.
// A Lease with no resource version is created.
type Write struct {
	Lease  *Lease
	Delete bool
}

// Decision is the outcome of a Step. Its Assignments must take effect before the rest.
type Decision struct {
	Identity string
	// Assignments has the clusters whose Assignment has changed. Each begins on Standby.
	Assignments map[string]Assignment
	// FreshUntil is when this replica must have stopped writing, unless renewed.
	FreshUntil time.Time
	Writes     []Write
	// Relist asks for a new list and watch, because the watch seems to have stalled.
	Relist bool
	// Done says that a leaving replica may exit.
	Done bool
	// WakeAt is when to step again, unless there is an input before.
	WakeAt time.Time

	// Heartbeats has those of the live replicas, by identity.
	Heartbeats map[string]*Lease
	// Unowned has true for each registered cluster that is now without a live owner, and false for each that no longer is.
	Unowned map[string]bool
}

// Machine is one replica's side of the protocol. Its other exported methods are inputs, after which Step is due.
//
// A step decides only the clusters on the agenda. So whatever a decision reads must put the cluster there when it changes:
// an input about the cluster does, and so do a new target, a deadline, and a change of the fleetFacts.
type Machine struct {
	view

	config Config
	self   heartbeat
	held   map[string]heldCluster
	// writing has the clusters whose lease terms have not ended, so that a write could still pass the gate.
	writing sets.Set[string]
	// pendingWrites has the writes that the watch has not shown yet, by the Lease's name.
	pendingWrites map[string]pendingWrite

	// leavingSince is when the replica began to hand its clusters over, and quittingSince when it stopped waiting for
	// successors.
	leavingSince, quittingSince time.Time

	agenda agenda
	fleet  fleetFacts
	// placement proposes each cluster's owner. fallback is what it would propose if the replicas that have missed a renewal
	// were dead.
	placement, fallback proposal
	placementPause      time.Duration
	// visits counts each time that a step looks at a cluster. Tests measure work by it.
	visits int
}

type pendingWrite struct {
	// cluster is empty for a write to a heartbeat.
	cluster string
	// retryAt is when the Lease may be written again.
	retryAt time.Time
}

// NewMachine returns a Machine. Call Replace before its first Step.
func NewMachine(config Config) *Machine {
	return &Machine{
		view:           newView(),
		config:         config,
		self:           newHeartbeat(config),
		held:           map[string]heldCluster{},
		writing:        sets.New[string](),
		pendingWrites:  map[string]pendingWrite{},
		agenda:         newAgenda(),
		placementPause: placementPausePerCluster,
	}
}

// SetCluster reports whether a cluster is registered, and what the replica knows of it.
func (m *Machine) SetCluster(now time.Time, name string, cluster Cluster, registered bool) {
	if !registered && m.owners[name] == nil {
		return
	}
	o := m.ownership(name)
	if registered != o.registered {
		m.placement.registrationChanged()
		m.fallback.registrationChanged()
	}
	o.registered, o.caches = registered, cluster.Caches
	if registered && cluster.Epoch > o.epoch {
		o.epoch, o.changedAt = cluster.Epoch, now
	}
	m.agenda.add(name)
}

// SetWriting reports whether a cluster has a lease term that has not ended. The start of a term must be reported before the
// next Step, or the Machine could give the cluster away while its gate is open.
func (m *Machine) SetWriting(cluster string, writing bool) {
	if writing {
		m.writing.Insert(cluster)
	} else if m.writing.Has(cluster) {
		m.writing.Delete(cluster)
		m.agenda.add(cluster)
	}
}

// Failed reports that a Write returned an error. The write may have been applied all the same.
func (m *Machine) Failed(now time.Time, w Write) {
	if pending, ok := m.pendingWrites[w.Lease.Name]; ok {
		pending.retryAt = now.Add(retryDelay)
		m.pendingWrites[w.Lease.Name] = pending
	}
}

// Leave starts handing every cluster over.
func (m *Machine) Leave(now time.Time) {
	if !m.leaving() {
		m.leavingSince = now
		m.self.renewAt = now
	}
}

func (m *Machine) leaving() bool { return !m.leavingSince.IsZero() }

// step is the working state of one Step.
type step struct {
	*Machine
	Decision

	now time.Time
}

// Step decides what to do now.
func (m *Machine) Step(now time.Time) Decision {
	for name, pending := range m.pendingWrites {
		if !now.Before(pending.retryAt) {
			m.endPendingWrite(name)
		}
	}
	s := &step{Machine: m, now: now}
	s.Assignments, s.Unowned = map[string]Assignment{}, map[string]bool{}

	s.rejoinIfExpired()
	if s.shouldQuit() {
		s.updateFleetFacts()
		s.decideClusters()
		s.quit()
	} else {
		s.renew()
		s.expirePeers()
		s.updateFleetFacts()
		s.refreshProposals()
		s.decideClusters()
	}
	s.Identity, s.FreshUntil, s.Heartbeats = m.self.identity, m.self.freshUntil, m.liveHeartbeats()
	s.WakeAt = s.nextWakeUp()
	return s.Decision
}

// mayWrite is false while too many writes are pending. It is also false while the replica's heartbeat is not fresh,
// because its view of the Leases may be stale.
func (s *step) mayWrite() bool { return len(s.pendingWrites) < maxWrites && s.fresh() }

// write adds a Write to the decision if it may go now. Otherwise its cluster is decided again once it may. A write to a
// peer's heartbeat needs no reminder, since every step looks at every peer.
func (s *step) write(w Write) {
	cluster := w.Lease.Annotations[clusterAnnotation]
	switch _, pending := s.pendingWrites[w.Lease.Name]; {
	case pending:
	case s.mayWrite():
		s.pendingWrites[w.Lease.Name] = pendingWrite{cluster, s.now.Add(s.config.Duration)}
		s.Writes = append(s.Writes, w)
	case cluster != "":
		s.agenda.pushBacklog(cluster)
	}
}

// endPendingWrite lets a Lease be written again.
func (m *Machine) endPendingWrite(lease string) {
	if cluster := m.pendingWrites[lease].cluster; cluster != "" {
		m.agenda.add(cluster)
	}
	delete(m.pendingWrites, lease)
}
