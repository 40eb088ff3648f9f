package shard

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	leaseDuration = 5 * time.Second
	// tick is the simulation's unit of time, and the least that a write takes.
	tick = 100 * time.Millisecond
	// forever outlasts every test.
	forever = time.Hour
)

// simulation runs Machines against a store on a fake clock. It fails its test
// as soon as two gates are open for one cluster, or one opens in an epoch that was used before.
//
// Its times are true time since the start, which no Machine sees.
type simulation struct {
	t    *testing.T
	name string
	now  time.Duration

	hub          *store
	hubDownUntil time.Duration
	inFlight     []request
	// sent counts all writes, and renewals those to the sender's own heartbeat.
	sent, renewals int

	clusters   []*simulatedCluster
	processes  []*process
	identities int
	// audit, if set, is called for each running process on each tick.
	audit func(*process)
}

type simulatedCluster struct {
	name                    string
	registeredAt, removedAt time.Duration
	// last is the latest lease term whose gate was open.
	last leaseTerm
	// published is the epoch in its MemberCluster's status.
	published int32
}

// request is a Write on its way.
type request struct {
	Write
	from    *process
	landsAt time.Duration
}

func newSimulation(t *testing.T, name string, replicas, clusters int) *simulation {
	s := &simulation{t: t, name: name}
	s.hub = newStore(s.broadcast)
	for range replicas {
		s.start()
	}
	for range clusters {
		s.register()
	}
	return s
}

// settledSimulation returns a fleet at rest.
func settledSimulation(t *testing.T, replicas, clusters int) *simulation {
	t.Helper()
	s := newSimulation(t, t.Name(), replicas, clusters)
	s.settle()
	return s
}

func (s *simulation) register() *simulatedCluster {
	c := &simulatedCluster{name: fmt.Sprint("cluster-", len(s.clusters)), registeredAt: s.now, removedAt: forever}
	s.clusters = append(s.clusters, c)
	return c
}

func (s *simulation) registered() []*simulatedCluster {
	return slices.DeleteFunc(slices.Clone(s.clusters), func(c *simulatedCluster) bool { return c.removedAt <= s.now })
}

func (s *simulation) kill(p *process) {
	s.processes = slices.DeleteFunc(slices.Clone(s.processes), func(other *process) bool { return other == p })
}

func (s *simulation) broadcast(event watch.EventType, lease *Lease) {
	in := func(m *Machine, now time.Time) { m.Observe(now, lease) }
	if event == watch.Deleted {
		in = func(m *Machine, now time.Time) { m.Deleted(now, lease.Name) }
	}
	for _, p := range s.processes {
		if p.watching = p.watching && s.now >= p.watchStallsUntil; p.watching {
			p.receive(in)
		}
	}
}

func (s *simulation) advance() {
	s.now += tick
	due := s.inFlight
	s.inFlight = nil
	for _, r := range due {
		if s.now < r.landsAt {
			s.inFlight = append(s.inFlight, r)
		} else if s.now < s.hubDownUntil || s.hub.apply(r.Write) != nil {
			r.from.failures = append(r.from.failures, r.Write)
		}
	}
	for _, p := range s.processes {
		if p.advance() {
			s.checkGates()
		}
	}
}

func (s *simulation) run(d time.Duration) {
	for end := s.now + d; s.now < end; {
		s.advance()
	}
}

// await runs until complaint returns nil.
func (s *simulation) await(limit time.Duration, complaint func() error) {
	s.t.Helper()
	began := s.now
	for complaint() != nil && s.now-began < limit {
		s.advance()
	}
	require.NoError(s.t, complaint(), "%s, after waiting %s", s.name, limit)
}

func (s *simulation) settle() {
	s.t.Helper()
	s.await(8*leaseDuration, s.unsettled)
}

func (s *simulation) checkGates() {
	for _, c := range s.clusters {
		owner := s.owner(c)
		if owner == nil {
			continue
		}
		t := owner.terms[c.name].leaseTerm
		if t != c.last && t.epoch <= c.last.epoch {
			require.FailNow(s.t, "an epoch did not rise", "%s at %s: %s went from %v to %v", s.name, s.now, c.name, c.last, t)
		}
		c.last, c.published = t, t.epoch
	}
}

// owner returns the process whose gate is open for the cluster, if any.
func (s *simulation) owner(c *simulatedCluster) (owner *process) {
	for _, p := range s.processes {
		if !p.mayWrite(c.name) {
			continue
		}
		if owner != nil {
			require.FailNow(s.t, "two gates are open", "%s at %s: %s has %v and %v", s.name, s.now, c.name, *owner.terms[c.name], *p.terms[c.name])
		}
		owner = p
	}
	return owner
}

func (s *simulation) owned(p *process) []*simulatedCluster {
	return slices.DeleteFunc(s.registered(), func(c *simulatedCluster) bool { return !p.mayWrite(c.name) })
}

func (s *simulation) unowned() error {
	for _, c := range s.registered() {
		if s.owner(c) == nil {
			return fmt.Errorf("%s is unowned", c.name)
		}
	}
	return nil
}

// unsettled wants every cluster owned, even loads, and no Lease to spare.
func (s *simulation) unsettled() error {
	if want := len(s.processes) + len(s.registered()); len(s.hub.leases) != want {
		return fmt.Errorf("there are %d Leases, not %d", len(s.hub.leases), want)
	}
	if err := s.unowned(); err != nil {
		return err
	}
	var loads []int
	for _, p := range s.processes {
		if p.machine.leaving() || len(p.decision.Heartbeats) != len(s.processes) || len(p.assignments) != len(s.owned(p)) {
			return fmt.Errorf("%s is not at rest: %v", p.decision.Identity, p.assignments)
		}
		loads = append(loads, len(s.owned(p)))
	}
	if slices.Max(loads)-slices.Min(loads) > 1 {
		return fmt.Errorf("the loads %v are uneven", loads)
	}
	return nil
}

// expectQuiet wants one renewal per replica per period, and no other write.
func (s *simulation) expectQuiet() {
	s.t.Helper()
	const periods = 5
	s.sent, s.renewals = 0, 0
	s.run(leaseDuration)
	require.Equal(s.t, s.renewals, s.sent, "%s: writes other than renewals", s.name)
	// A drifting clock can fit one period more or less into the time.
	require.InDelta(s.t, periods*len(s.processes), s.renewals, float64(len(s.processes)), "%s: renewals", s.name)
	require.NoError(s.t, s.unsettled(), s.name)
}
