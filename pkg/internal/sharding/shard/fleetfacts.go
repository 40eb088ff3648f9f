package shard

import (
	"slices"
	"time"
)

// fleetFacts is what bears on the decision about every cluster. When any of it changes, all clusters are decided again. A
// renewal that comes on time changes none of it.
type fleetFacts struct {
	self selfFacts
	// candidates are the identities that can be given clusters, and dead are those whose clusters are free. Both are sorted.
	candidates, dead []string
	// longestDuration allows for peers that were started with another lease duration.
	longestDuration time.Duration
}

type selfFacts struct {
	identity                   string
	expired, leaving, quitting bool
	// inTouch and steadySince are what silence is measured by.
	inTouch     bool
	steadySince time.Time
}

func (f fleetFacts) equal(other fleetFacts) bool {
	return f.self == other.self && f.longestDuration == other.longestDuration &&
		slices.Equal(f.candidates, other.candidates) && slices.Equal(f.dead, other.dead)
}

func (s *step) updateFleetFacts() {
	facts := fleetFacts{
		self: selfFacts{
			identity: s.self.identity, expired: s.identityExpired(), leaving: s.leaving(), quitting: !s.quittingSince.IsZero(),
			inTouch: s.inTouch(), steadySince: s.self.steadySince,
		},
		candidates:      s.candidates(),
		longestDuration: s.config.Duration,
	}
	for identity, p := range s.peers {
		facts.longestDuration = max(facts.longestDuration, p.duration)
		if p.dead {
			facts.dead = append(facts.dead, identity)
		}
	}
	slices.Sort(facts.dead)
	if !facts.equal(s.fleet) {
		s.fleet = facts
		s.reconsiderAll()
	}
}

func (m *Machine) reconsiderAll() {
	for cluster := range m.owners {
		m.agenda.add(cluster)
	}
}
