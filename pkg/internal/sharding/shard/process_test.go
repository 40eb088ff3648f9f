package shard

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// process is a Machine with a model of its Driver, its gate and its network. Like a Driver, it steps only after an
// input or at the time that the Machine asked for.
type process struct {
	sim      *simulation
	machine  *Machine
	decision Decision
	// assignments and unowned are the sum of all decisions. assignments leaves out clusters on Standby.
	assignments map[string]Assignment
	unowned     sets.Set[string]
	// told is what the Machine has been told of each registered cluster.
	told map[string]Cluster

	// Its clock shows origin at the start, and gains drift seconds a second.
	origin time.Time
	drift  float64
	// polls has it step on every tick, and place and decide every cluster each time, as the previous release does.
	polls bool

	listed, listing, watching bool
	inbox                     []delivery
	failures                  []Write
	hasInput                  bool

	fence time.Time
	terms map[string]*gateModel
	// connectedAt has the clusters that it has an assignment for.
	connectedAt map[string]time.Duration

	conditions
}

// conditions are what a process has to put up with. The zero value is a healthy one.
type conditions struct {
	pausedUntil, watchStallsUntil, listsFailUntil, writesLostUntil time.Duration
	// Registrations and reads arrive late by these, and writes land late.
	rosterLag, readLag, writeLag time.Duration
	// timerLag is how late it wakes for a deadline, as on a busy machine.
	timerLag time.Duration
	// warmUp is how long caches take to fill, and drainTakes how long a drain would take.
	warmUp, drainTakes time.Duration
	unreachable        string
}

type leaseTerm struct {
	identity string
	epoch    int32
}

type gateModel struct {
	leaseTerm
	endsAt time.Duration
}

type delivery struct {
	input
	at time.Duration
}

func (s *simulation) start() *process {
	p := &process{
		sim: s, listing: true, origin: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
		terms: map[string]*gateModel{}, connectedAt: map[string]time.Duration{},
		assignments: map[string]Assignment{}, unowned: sets.New[string](), told: map[string]Cluster{},
	}
	p.machine = NewMachine(Config{Replica: "same-name", Duration: leaseDuration, NewIdentity: func() string {
		s.identities++
		return fmt.Sprint("process-", s.identities)
	}})
	s.processes = append(s.processes, p)
	return p
}

func (p *process) clock() time.Time {
	return p.origin.Add(p.sim.now + time.Duration(p.drift*float64(p.sim.now)))
}

func (p *process) leave() {
	p.machine.Leave(p.clock())
	p.hasInput = true
}

// mayWrite holds while the process is paused too, since it may resume at any moment.
func (p *process) mayWrite(cluster string) bool {
	g := p.terms[cluster]
	return g != nil && p.sim.now < g.endsAt && p.clock().Before(p.fence)
}

func (p *process) receive(in input) {
	p.inbox = append(p.inbox, delivery{in, p.sim.now + p.readLag})
}

func (p *process) relist() { p.listing, p.watching, p.inbox = true, false, nil }

// advance says whether the process stepped.
func (p *process) advance() bool {
	s := p.sim
	if s.now < p.pausedUntil {
		return false
	}
	if p.listing && s.now >= max(s.hubDownUntil, p.listsFailUntil) {
		leases := s.hub.list()
		p.listing, p.watching = false, true
		p.receive(func(m *Machine, now time.Time) {
			m.Replace(now, leases)
			p.listed = true
		})
	}
	p.hasInput = p.hasInput || len(p.failures) > 0
	for _, w := range p.failures {
		p.machine.Failed(p.clock(), w)
	}
	p.failures = nil
	for len(p.inbox) > 0 && p.inbox[0].at <= s.now {
		p.inbox[0].input(p.machine, p.clock())
		p.inbox, p.hasInput = p.inbox[1:], true
	}
	if !p.listed && !p.machine.leaving() {
		return false
	}
	p.tellOfClusters()
	if p.polls {
		p.machine.forgetShortcuts()
	}
	due := p.polls || p.hasInput || !p.clock().Before(p.decision.WakeAt.Add(p.timerLag))
	if due {
		p.step()
	}
	if s.audit != nil {
		s.audit(p)
	}
	return due
}

// forgetShortcuts has the next step place and decide every cluster.
func (m *Machine) forgetShortcuts() {
	m.placement, m.fallback = proposal{}, proposal{}
	m.reconsiderAll()
}

func (p *process) step() {
	s := p.sim
	p.decision, p.hasInput = p.machine.Step(p.clock()), false
	for name, assignment := range p.decision.Assignments {
		p.assign(name, assignment)
	}
	for name, unowned := range p.decision.Unowned {
		if p.unowned.Delete(name); unowned {
			p.unowned.Insert(name)
		}
	}
	if p.decision.FreshUntil.After(p.fence) {
		p.fence = p.decision.FreshUntil
	}
	for _, w := range p.decision.Writes {
		p.send(w)
	}
	if p.decision.Relist {
		p.relist()
	}
	if p.decision.Done {
		s.kill(p)
	}
}

// tellOfClusters gives the Machine an input for each cluster that has changed, and for each lease term that has ended.
func (p *process) tellOfClusters() {
	for _, c := range p.sim.clusters {
		cluster, registered := p.cluster(c)
		if told, known := p.told[c.name]; told != cluster || known != registered {
			p.machine.SetCluster(p.clock(), c.name, cluster, registered)
			p.hasInput = true
			if delete(p.told, c.name); registered {
				p.told[c.name] = cluster
			}
		}
		if g := p.terms[c.name]; (g == nil || p.sim.now >= g.endsAt) && p.machine.writing.Has(c.name) {
			p.machine.SetWriting(c.name, false)
			p.hasInput = true
		}
	}
}

func (p *process) cluster(c *simulatedCluster) (cluster Cluster, registered bool) {
	now := p.sim.now
	if now < c.registeredAt+p.rosterLag || now >= c.removedAt+p.rosterLag {
		return Cluster{}, false
	}
	cluster.Epoch = c.published
	switch since, connected := p.connectedAt[c.name]; {
	case !connected || now < since+p.warmUp:
	case c.name == p.unreachable:
		cluster.Caches = Unreachable
	default:
		cluster.Caches = Warm
	}
	return cluster, true
}

func (p *process) assign(name string, assignment Assignment) {
	now := p.sim.now
	p.assignments[name] = assignment
	if _, connected := p.connectedAt[name]; assignment.Role == Standby {
		delete(p.connectedAt, name)
		delete(p.assignments, name)
	} else if !connected {
		p.connectedAt[name] = now
	}
	current := leaseTerm{p.decision.Identity, assignment.Epoch}
	if g := p.terms[name]; g != nil && (assignment.Role < Serve || g.leaseTerm != current) {
		delete(p.terms, name)
	}
	switch g := p.terms[name]; {
	case assignment.Role == Serve && g == nil:
		p.terms[name] = &gateModel{current, forever}
		p.machine.SetWriting(name, true)
	case assignment.Role == Drain && g != nil && g.endsAt == forever:
		g.endsAt = now + min(p.drainTakes, drainGrace)
	}
}

func (p *process) send(w Write) {
	s := p.sim
	s.sent++
	if holderOf(w.Lease) == p.decision.Identity && w.Lease.Labels[KindLabel] == kindHeartbeat {
		s.renewals++
	}
	lost := s.now < p.writesLostUntil
	if !lost {
		s.inFlight = append(s.inFlight, request{Write: w, from: p, landsAt: s.now + p.writeLag})
	}
	// A write that takes long may be reported as failed and still land.
	if lost || p.writeLag > leaseDuration/2 {
		p.failures = append(p.failures, w)
	}
}
