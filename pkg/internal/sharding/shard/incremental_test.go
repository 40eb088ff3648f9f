package shard

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// expectNothingMissed fails if placing and deciding every cluster right now would do anything that the process has not done.
func expectNothingMissed(p *process) {
	s, m := p.sim, p.machine
	if p.decision.Done || !p.clock().Before(p.decision.WakeAt) {
		return // Its timer is late, which is not the Machine's doing.
	}
	for _, kept := range []proposal{m.placement, m.fallback} {
		current := m.fleet.self.quitting || maps.Equal(kept.targets, proposeOwners(m.holders(), kept.replicas))
		if !current && (!kept.outdated || p.decision.WakeAt.After(kept.refreshAt)) {
			require.FailNow(s.t, "a proposal is outdated, and no placement is planned", "%s at %s", s.name, s.now)
		}
	}
	known := len(m.owners) + len(m.peers)
	m.reconsiderAll()
	d := m.Step(p.clock())
	acts := len(d.Assignments)+len(d.Unowned)+len(d.Writes) > 0 || d.Relist || d.Done || d.Identity != p.decision.Identity
	if acts || d.WakeAt.Before(p.decision.WakeAt) || len(m.owners)+len(m.peers) != known {
		require.FailNow(s.t, "a full step does more", "%s at %s: %+v after %+v", s.name, s.now, d, p.decision)
	}
}

func TestDecidingEveryClusterOnEveryTickWouldAddNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(300) {
		playSchedule(t, seed, expectNothingMissed)
	}
}

func TestNoWriteIsForgottenWhenThereAreTooManyAtOnce(t *testing.T) {
	s := newSimulation(t, t.Name(), 2, 6*maxWrites)
	s.audit = expectNothingMissed
	s.settle()
	s.start()
	s.run(time.Second)
	s.settle()
	s.kill(s.processes[0])
	s.settle()
	s.deleteAllLeases()
	s.settle()
}

func (s *simulation) visits() (sum int) {
	for _, p := range s.processes {
		sum += p.machine.visits
	}
	return sum
}

func TestAStepsWorkDoesNotGrowWithTheClustersThatDidNotChange(t *testing.T) {
	visitsForOneChange := func(clusters int) int {
		s := settledSimulation(t, 3, clusters)
		s.run(2 * leaseDuration)
		before := s.visits()
		s.expectQuiet()
		require.Equal(t, before, s.visits(), "renewals look at no cluster")

		for _, p := range s.processes {
			p.unreachable = s.clusters[0].name
		}
		s.run(leaseDuration)
		return s.visits() - before
	}
	few := visitsForOneChange(6)
	assert.Positive(t, few)
	assert.Equal(t, few, visitsForOneChange(600))
}

func TestAColdStartAndAHandoverLookAtEachClusterAFewTimes(t *testing.T) {
	const clusters, replicas, fewTimes = 900, 3, 20
	s := settledSimulation(t, replicas, clusters)
	assert.Less(t, s.visits(), fewTimes*replicas*clusters)

	before := s.visits()
	s.start()
	s.run(time.Second)
	s.settle()
	assert.Less(t, s.visits()-before, fewTimes*replicas*clusters)
}

func TestABurstOfRegistrationsSharesItsPlacements(t *testing.T) {
	const clusters = 2000
	p := settledSimulation(t, 1, 0).processes[0]
	m, now := p.machine, p.clock()
	for _, name := range named("cluster-", clusters) {
		now = now.Add(time.Millisecond)
		m.SetCluster(now, name, Cluster{}, true)
		m.Step(now)
	}
	// One placement for each would visit clusters*clusters/2.
	assert.Less(t, m.visits, 30*clusters)
}

func TestReplicasThatPlaceOnEveryTickAgreeWithThoseThatKeepTheirProposal(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := schedule{newSimulation(t, fmt.Sprint("seed ", seed), 3, 10+random.IntN(20)), random}
		for _, p := range s.processes {
			p.polls = true
		}
		s.settle()
		for range 3 {
			before, newcomer := s.terms(), s.join()
			s.run(time.Second)
			s.settle()
			for i, c := range s.clusters {
				if c.last != before[i] {
					require.Equal(t, leaseTerm{newcomer.decision.Identity, before[i].epoch + 1}, c.last, "%s: one move, to the newcomer", s.name)
				}
			}

			s.processes[0].leave()
			for range 5 {
				s.register()
				s.run(s.upTo(3 * tick))
			}
			s.settle()
			s.run(leaseDuration)
			settled := s.terms()
			s.expectQuiet()
			require.True(t, slices.Equal(settled, s.terms()), s.name)
		}
	}
}
