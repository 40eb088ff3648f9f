package shard

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

const (
	batches          = 8
	schedulesInBatch = 250
	faultsInSchedule = 12
	// maxDrift keeps any two clocks' rates well within the protocol's margin of a fifth.
	maxDrift = 0.05
)

func TestAnyScheduleOfFaultsKeepsOneWriterAndEndsEvenAndQuiet(t *testing.T) {
	for batch := range uint64(batches) {
		t.Run(fmt.Sprint(batch), func(t *testing.T) {
			t.Parallel()
			for i := range uint64(schedulesInBatch) {
				playSchedule(t, batch*schedulesInBatch+i, nil)
			}
		})
	}
}

// schedule is a simulation under seeded faults.
type schedule struct {
	*simulation
	random *rand.Rand
}

func playSchedule(t *testing.T, seed uint64, audit func(*process)) {
	random := rand.New(rand.NewPCG(seed, 0))
	s := schedule{newSimulation(t, fmt.Sprint("seed ", seed), 0, 1+random.IntN(5)), random}
	s.audit = audit
	for range 1 + random.IntN(3) {
		s.join()
	}
	// Each schedule has only a few kinds of fault, which makes their rare combinations likely.
	var kinds []func(*process)
	for all := s.faults(); len(kinds) < 5; {
		kinds = append(kinds, all[random.IntN(len(all))])
	}
	for range faultsInSchedule {
		kinds[random.IntN(len(kinds))](s.processes[random.IntN(len(s.processes))])
		s.run(s.upTo(s.upTo(3 * leaseDuration / 2)))
		if len(s.processes) == 0 {
			s.join()
		}
	}

	s.heal()
	s.settle()
	s.expectQuiet()
}

func (s schedule) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit) + 1))
}

func (s schedule) join() *process {
	p := s.start()
	p.origin = p.origin.Add(s.upTo(48*time.Hour) - 24*time.Hour)
	p.drift = maxDrift * (2*s.random.Float64() - 1)
	p.timerLag = s.upTo(s.upTo(5 * tick))
	// These few clusters pause between placements for as long as thousands would.
	p.machine.placementPause = s.upTo(2 * tick)
	p.warmUp, p.drainTakes = s.upTo(time.Second), s.upTo(s.upTo(2*drainGrace))
	return p
}

func (s schedule) faults() []func(*process) {
	span := func() time.Duration { return s.upTo(3 * leaseDuration) }
	until := func() time.Duration { return s.now + span() }
	anyCluster := func() *simulatedCluster { return s.clusters[s.random.IntN(len(s.clusters))] }
	return []func(*process){
		s.kill,
		(*process).leave,
		(*process).relist,
		func(*process) { s.join() },
		func(*process) { s.join().writeLag = span() },
		func(*process) { s.join().readLag = span() },
		func(p *process) { p.pausedUntil = until() },
		func(p *process) { p.readLag = s.upTo(span()) },
		func(p *process) { p.watchStallsUntil = until() },
		func(p *process) { p.watchStallsUntil = until(); p.listsFailUntil = p.watchStallsUntil },
		func(p *process) { p.writeLag = s.upTo(span()) },
		func(p *process) { p.writesLostUntil = until() },
		func(p *process) { p.unreachable = anyCluster().name },
		func(p *process) { p.warmUp = 2 * span() },
		func(p *process) { p.conditions = conditions{} },
		func(p *process) { s.hub.delete(heartbeatName(p.decision.Identity)) },
		func(*process) { s.hub.delete(ownershipName(anyCluster().name)) },
		func(*process) { s.deleteAllLeases() },
		func(*process) { s.stopHub(span()) },
		func(*process) { s.delayInFlight(span()) },
		func(p *process) { p.rosterLag = max(p.rosterLag, span()); s.register() },
		func(*process) { c := anyCluster(); c.removedAt = min(c.removedAt, s.now) },
	}
}

func (s *simulation) deleteAllLeases() {
	for _, name := range s.hub.names() {
		s.hub.delete(name)
	}
}

func (s *simulation) stopHub(d time.Duration) {
	s.hubDownUntil = s.now + d
	for _, p := range s.processes {
		p.relist()
	}
}

// delayInFlight holds up the next writes that are not renewals, and no others.
func (s schedule) delayInFlight(d time.Duration) {
	for range 10 {
		s.advance()
		for i, r := range s.inFlight {
			if r.Lease.ResourceVersion == "" || r.Lease.Labels[KindLabel] == kindOwnership {
				s.inFlight[i].landsAt = max(r.landsAt, s.now+d)
			}
		}
	}
}

// heal ends every fault, and runs until nothing that they delayed is still on its way.
func (s schedule) heal() {
	s.hubDownUntil = 0
	calmAt := s.now
	for _, r := range s.inFlight {
		calmAt = max(calmAt, r.landsAt)
	}
	staying := false
	for _, p := range s.processes {
		p.conditions = conditions{}
		staying = staying || !p.machine.leaving()
		for _, d := range p.inbox {
			calmAt = max(calmAt, d.at)
		}
	}
	if !staying {
		s.join().timerLag = 0
	}
	s.run(calmAt - s.now + leaseDuration)
}
