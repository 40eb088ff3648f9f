package shard

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// snapshot returns what puts the hub's Leases back as they are now, after an outage.
func (s *simulation) snapshot() (restore func(bump bool, outage time.Duration)) {
	leases, version := maps.Clone(s.hub.leases), s.hub.version
	published := map[*simulatedCluster]int32{}
	for _, c := range s.clusters {
		published[c] = c.published
	}
	return func(bump bool, outage time.Duration) {
		s.stopHub(outage)
		s.hub.leases, s.inFlight = maps.Clone(leases), nil
		if !bump {
			s.hub.version = version
		}
		for _, c := range s.clusters {
			c.published = published[c]
		}
	}
}

func TestARestoredHubKeepsOneWriterAndRisingEpochs(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := schedule{newSimulation(t, fmt.Sprint("seed ", seed), 2, 5), random}
		s.settle()
		restore := s.snapshot()
		// The first process stays, and so knows every epoch that the restore undoes.
		for range 1 + random.IntN(3) {
			switch last := s.processes[len(s.processes)-1]; {
			case len(s.processes) == 1 || random.IntN(3) == 0:
				s.join().timerLag = 0
			case random.IntN(2) == 0:
				last.leave()
			default:
				s.kill(last)
			}
			s.run(leaseDuration)
			s.settle()
		}

		restore(seed%2 == 0, tick+s.upTo(2*leaseDuration))
		s.run(3 * leaseDuration)

		s.settle()
		s.expectQuiet()
	}
}

func TestAReplicaThatStartsAfterARestoreLearnsTheEpochsFromOneThatRanThrough(t *testing.T) {
	s := settledSimulation(t, 1, 4)
	restore := s.snapshot()
	for range 2 {
		passing := s.start()
		s.settle()
		passing.leave()
		s.run(leaseDuration)
		s.settle()
	}

	restore(false, leaseDuration)
	s.start()
	s.run(3 * leaseDuration)

	s.settle()
}

func TestAReplicaThatMissedTheLastOwnersBeforeARestoreRepeatsNoneOfTheirEpochs(t *testing.T) {
	s := settledSimulation(t, 2, 4)
	sleeper, last := s.processes[0], s.processes[1]
	restore := s.snapshot()
	s.run(leaseDuration)
	sleeper.watchStallsUntil, sleeper.listsFailUntil = forever, forever
	s.awaitOwner(s.owned(sleeper)[0], last)
	s.run(leaseDuration)

	s.kill(last)
	restore(true, leaseDuration)
	sleeper.conditions = conditions{}
	s.run(3 * leaseDuration)

	s.settle()
}

func TestAnOutageIsNotTakenForARestore(t *testing.T) {
	s := settledSimulation(t, 3, 6)
	before := s.terms()

	s.stopHub(2 * leaseDuration)
	s.run(3 * leaseDuration)

	s.settle()
	assert.Equal(t, before, s.terms())
}
