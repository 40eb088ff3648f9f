package shard

import "time"

// nextWakeUp returns the first moment at which a step could decide differently with no new input. Every comparison with
// the time in this package needs its entry here or, if it concerns one cluster, a deadline on the agenda.
func (s *step) nextWakeUp() time.Time {
	next := s.now.Add(s.config.Duration)
	at := func(moment time.Time) {
		// What a past moment allowed is done, or waits for an input.
		if moment.After(s.now) && moment.Before(next) {
			next = moment
		}
	}
	justAfter := func(moment time.Time) { at(moment.Add(time.Nanosecond)) }

	at(s.self.renewAt)
	at(s.self.relistAt)
	at(s.self.freshUntil)
	at(s.self.sent[1].Add(s.config.freshFor()))
	justAfter(s.self.confirmedAt.Add(s.config.overdue()))
	justAfter(s.leavingSince.Add(successorGrace))
	justAfter(s.quittingSince.Add(s.config.quitWithin()))
	for _, p := range s.peers {
		justAfter(s.silenceReaches(p.changedAt, p.duration/2))
		at(s.silenceReaches(p.changedAt, p.duration))
	}
	for _, w := range s.pendingWrites {
		at(w.retryAt)
	}
	for _, p := range []*proposal{&s.placement, &s.fallback} {
		if p.outdated {
			at(p.refreshAt)
		}
	}
	at(s.agenda.nextDeadline())
	return next
}
