package shard

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *simulation) terms() []leaseTerm {
	var terms []leaseTerm
	for _, c := range s.clusters {
		terms = append(terms, c.last)
	}
	return terms
}

// longestPause runs for d, and returns the longest that any cluster had no open gate.
func (s *simulation) longestPause(d time.Duration) (longest time.Duration) {
	pauses := make([]time.Duration, len(s.clusters))
	for end := s.now + d; s.now < end; {
		s.advance()
		for i, c := range s.clusters {
			if pauses[i] += tick; s.owner(c) != nil {
				pauses[i] = 0
			}
			longest = max(longest, pauses[i])
		}
	}
	return longest
}

func (s *simulation) awaitOwner(c *simulatedCluster, p *process) {
	s.t.Helper()
	s.await(4*leaseDuration, func() error {
		if s.owner(c) != p {
			return errors.New("the cluster is not with the expected owner")
		}
		return nil
	})
}

// holdBack takes the next write to a Lease out of the network.
func (s *simulation) holdBack(name string) (held Write) {
	s.t.Helper()
	s.await(4*leaseDuration, func() error {
		for i, r := range s.inFlight {
			if r.Lease.Name == name && r.landsAt < forever {
				held, s.inFlight[i].landsAt = r.Write, forever
			}
		}
		if held.Lease == nil {
			return errors.New("nothing was written to " + name)
		}
		return nil
	})
	return held
}

func TestAnyNumberOfReplicasCoversEveryCluster(t *testing.T) {
	for replicas := 1; replicas <= 9; replicas++ {
		for _, clusters := range []int{0, 1, 8, 40} {
			s := newSimulation(t, fmt.Sprintf("%d replicas, %d clusters", replicas, clusters), replicas, clusters)
			s.settle()
			s.expectQuiet()
		}
	}
}

func TestAddingAClusterDisturbsNoOther(t *testing.T) {
	s := settledSimulation(t, 3, 9)
	for range 10 {
		before := s.terms()
		s.register()
		s.await(time.Second, s.unsettled)
		assert.Equal(t, before, s.terms()[:len(before)])
	}
}

func TestAClusterWithNoLiveOwnerIsCounted(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	s.hub.delete(ownershipName(s.clusters[0].name))
	s.run(time.Second)
	for _, p := range s.processes {
		assert.Len(t, p.unowned, 1)
	}

	s.settle()
	for _, p := range s.processes {
		assert.Empty(t, p.unowned)
	}
}

func TestAClusterThatItsTargetHasNotHeardOfIsTakenByAnother(t *testing.T) {
	s := settledSimulation(t, 2, 0)
	s.processes[0].rosterLag = forever
	for range 4 {
		s.register()
	}
	s.await(leaseDuration+time.Second, s.unowned)
}

func TestAReplacementThatFindsItsPredecessorsHeartbeatStillGetsWork(t *testing.T) {
	s := settledSimulation(t, 1, 4)
	s.kill(s.processes[0])
	replacement := s.start()

	s.run(leaseDuration - time.Second)
	assert.Empty(t, s.owned(replacement), "sharing a name with the holder grants nothing")

	s.await(3*time.Second, s.unowned)
}

func TestPlacementAloneGrantsNoRightToWrite(t *testing.T) {
	s := settledSimulation(t, 1, 4)
	owner, newcomer := s.processes[0], s.start()
	newcomer.warmUp = forever

	s.run(4 * leaseDuration)

	assert.Len(t, newcomer.assignments, 2, "placement proposes the newcomer")
	assert.Empty(t, s.owned(newcomer))
	assert.Len(t, s.owned(owner), 4)
}

func TestAHandoverPausesAClusterForUnderASecondHoweverSlowTheWarmUp(t *testing.T) {
	for name, change := range map[string]func(*simulation){
		"a replica joins":  func(s *simulation) { s.start() },
		"a replica leaves": func(s *simulation) { s.processes[0].leave() },
	} {
		t.Run(name, func(t *testing.T) {
			s := settledSimulation(t, 3, 12)
			before := s.terms()
			change(s)
			for _, p := range s.processes {
				p.warmUp = 3 * time.Second
			}

			assert.Less(t, s.longestPause(3*leaseDuration), time.Second)
			require.NoError(t, s.unsettled())
			assert.NotEqual(t, before, s.terms())
		})
	}
}

func TestAReleaseIsNoticedAtOnce(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	leaver := s.processes[0]
	s.processes[1].warmUp = forever
	leaver.leave()

	assert.Less(t, s.longestPause(successorGrace+2*time.Second), time.Second)
	assert.NotContains(t, s.processes, leaver, "it stays no longer than its grace for a successor that never warms")
	require.NoError(t, s.unowned())
}

func TestALeavingReplicaRevokesItselfOnlyOnceItsGatesAreClosed(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	leaver, successor := s.processes[0], s.processes[1]
	c := s.owned(leaver)[0]
	leaver.drainTakes, leaver.readLag, successor.warmUp = forever, 5*tick, forever

	leaver.leave()

	s.awaitOwner(c, successor)
}

func TestTheLastReplicaLeavesItsClustersFreeForTheNext(t *testing.T) {
	s := settledSimulation(t, 1, 4)
	s.processes[0].leave()
	s.run(time.Second)
	require.Empty(t, s.processes)

	s.start()
	s.await(time.Second, s.unowned)
}

func TestACrashedReplicasClustersAreTakenWithinItsLeaseAndASecond(t *testing.T) {
	s := settledSimulation(t, 3, 12)
	s.kill(s.processes[0])
	s.await(leaseDuration+time.Second, s.unowned)
}

func TestWhatIsGoneIsForgotten(t *testing.T) {
	s := settledSimulation(t, 3, 4)
	s.kill(s.processes[0])
	s.clusters[0].removedAt = s.now
	s.settle()
	s.run(3 * leaseDuration)

	for _, p := range s.processes {
		assert.Len(t, p.machine.peers, 2)
		assert.Len(t, p.machine.owners, 3)
		assert.Len(t, p.machine.held, len(s.owned(p)))
	}
}

func TestAHubOutageClosesEveryGateAndMovesNothing(t *testing.T) {
	s := settledSimulation(t, 3, 6)
	before := s.terms()
	s.stopHub(10 * leaseDuration)
	// One replica finds the hub again well after the others.
	s.processes[0].listsFailUntil = s.hubDownUntil + leaseDuration/2

	s.run(leaseDuration)
	for _, p := range s.processes {
		assert.Empty(t, s.owned(p))
		assert.Len(t, p.assignments, 2, "its caches stay")
	}

	s.run(s.hubDownUntil - s.now)
	s.await(leaseDuration, s.unsettled)
	s.expectQuiet()
	assert.Equal(t, before, s.terms())
}

func TestAStalledWatchClosesTheGateThoughRenewalsLand(t *testing.T) {
	s := settledSimulation(t, 1, 1)
	p := s.processes[0]
	p.watchStallsUntil, p.listsFailUntil = forever, forever
	s.run(leaseDuration)
	assert.Empty(t, s.owned(p))
}

func TestAWatchThatDiesSilentlyIsReplacedBeforeTheGateCloses(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	s.processes[0].watching = false
	assert.Zero(t, s.longestPause(3*leaseDuration))
}

func TestARevokedReplicaRejoinsUnderANewIdentity(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	p := s.processes[0]
	identity := p.decision.Identity
	p.pausedUntil = s.now + 2*leaseDuration
	s.run(2 * leaseDuration)
	require.Len(t, s.owned(s.processes[1]), 4)

	s.settle()
	assert.NotEqual(t, identity, p.decision.Identity)
}

func TestAClusterGoesToAReplicaThatCanReachItAndStaysThere(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	c := s.owned(s.processes[0])[0]
	s.processes[0].unreachable = c.name

	s.awaitOwner(c, s.processes[1])
	moved := c.last
	s.run(4 * leaseDuration)
	assert.Equal(t, moved, c.last)
}

func TestAClusterThatNobodyCanReachIsNotPassedAround(t *testing.T) {
	s := settledSimulation(t, 3, 3)
	before := s.terms()
	for _, p := range s.processes {
		p.unreachable = s.clusters[0].name
	}
	s.run(4 * leaseDuration)
	assert.Equal(t, before, s.terms())
}

func TestANewReplicaWaitsOutALeaseThatWasDeletedBeforeItLooked(t *testing.T) {
	s := settledSimulation(t, 1, 1)
	s.processes[0].readLag = forever
	s.deleteAllLeases()

	s.awaitOwner(s.clusters[0], s.start())
}

func TestARelistRestartsTheWaitForADeletedLease(t *testing.T) {
	s := settledSimulation(t, 1, 1)
	s.hub.delete(ownershipName(s.clusters[0].name))
	s.run(leaseDuration - time.Second)

	// For all that it can tell, another Lease came and went just before this list.
	s.processes[0].relist()

	s.run(leaseDuration - time.Second)
	require.Error(t, s.unowned())
	s.settle()
}

func TestACreateThatLandsAfterTheLeaseWasDeletedGrantsNothing(t *testing.T) {
	s := settledSimulation(t, 2, 0)
	c := s.register()
	late := s.holdBack(ownershipName(c.name))
	sender, other := s.inFlight[len(s.inFlight)-1].from, s.processes[0]
	if other == sender {
		other = s.processes[1]
	}
	sender.rosterLag = forever
	s.awaitOwner(c, other)
	sender.rosterLag, sender.warmUp = 0, forever

	other.readLag = forever
	s.hub.delete(ownershipName(c.name))
	require.NoError(t, s.hub.apply(late))

	s.awaitOwner(c, sender)
}

func TestAReplicaThatNeverSawItsHeartbeatDoesNotBringItBack(t *testing.T) {
	s := settledSimulation(t, 1, 2)
	blind := s.start()
	blind.watchStallsUntil = s.now + 4*leaseDuration
	s.advance()
	blind.listsFailUntil = blind.watchStallsUntil

	// Its peer revokes the heartbeat and clears it away, and would never trust that identity again.
	s.run(4 * leaseDuration)

	s.settle()
	s.expectQuiet()
}

func TestAColdStartKeepsFewWritesInFlight(t *testing.T) {
	s := newSimulation(t, t.Name(), 1, 200)
	s.await(2*leaseDuration, func() error {
		require.LessOrEqual(t, len(s.inFlight), maxWrites+1)
		return s.unowned()
	})
}
