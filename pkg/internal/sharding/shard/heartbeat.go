package shard

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// heartbeat is the state of this process's own heartbeat Lease.
type heartbeat struct {
	identity string
	// abandoned is set when the hub was restored, after which the identity must not be used.
	abandoned bool
	renewals  int
	// sent has the send time of each renewal that has not shown on the watch.
	sent    map[int]time.Time
	renewAt time.Time
	// relistAt is when to give up on the watch, if no renewal shows on it by then.
	relistAt time.Time

	freshUntil time.Time
	// confirmedAt and steadySince bound the latest run of renewals with none missed.
	confirmedAt, steadySince time.Time
}

func newHeartbeat(config Config) heartbeat {
	return heartbeat{identity: config.NewIdentity(), sent: map[int]time.Time{}}
}

// confirm counts a renewal that the watch has shown. The response to the write would not do: only the watch proves that
// this replica has also seen every earlier change of ownership.
func (h *heartbeat) confirm(now time.Time, lease *Lease, config Config) {
	renewal, _ := strconv.Atoi(lease.Annotations[renewalAnnotation])
	sentAt, ok := h.sent[renewal]
	if !ok || holderOf(lease) != h.identity {
		return
	}
	if now.Sub(h.confirmedAt) > config.overdue() {
		h.steadySince = now
	}
	h.freshUntil, h.confirmedAt, h.relistAt = sentAt.Add(config.freshFor()), now, time.Time{}
	clear(h.sent)
}

func (s *step) fresh() bool { return s.now.Before(s.self.freshUntil) }

// inTouch is false once this replica has clearly missed a renewal of its own.
func (s *step) inTouch() bool { return s.now.Sub(s.self.confirmedAt) <= s.config.overdue() }

// silence returns how much of the time since a moment this replica has been in touch with the hub. Peers are timed by it,
// so that an outage of the hub counts against none of them.
func (s *step) silence(since time.Time) time.Duration {
	if !s.inTouch() {
		return 0
	}
	return min(s.now.Sub(since), s.now.Sub(s.self.steadySince))
}

// silenceReaches returns when the silence since a moment will be of a length, if the replica stays in touch with the hub.
func (s *step) silenceReaches(since time.Time, length time.Duration) time.Time {
	if since.Before(s.self.steadySince) {
		since = s.self.steadySince
	}
	return since.Add(length)
}

// identityExpired reports whether peers may take this identity's clusters, or its first heartbeat has not shown in time.
func (s *step) identityExpired() bool {
	if s.self.abandoned {
		return true
	}
	if own := s.peers[s.self.identity]; own != nil {
		return !own.alive()
	}
	createdAt, created := s.self.sent[1]
	return created && s.now.Sub(createdAt) >= s.config.freshFor()
}

// rejoinIfExpired drops every cluster of an expired identity, and starts again under a new one.
func (s *step) rejoinIfExpired() {
	if !s.identityExpired() {
		return
	}
	clear(s.held)
	if !s.leaving() {
		s.self = newHeartbeat(s.config)
	}
}

func (s *step) renew() {
	h := &s.self
	if !h.relistAt.IsZero() && !s.now.Before(h.relistAt) {
		s.Relist, h.relistAt = true, s.now.Add(s.config.Duration)
	}
	lease := newLease(kindHeartbeat, identityAnnotation, h.identity)
	if p := s.peers[h.identity]; p != nil {
		lease = p.lease
	} else if h.renewals > 0 {
		// A second create could bring back a heartbeat that peers have revoked and deleted.
		return
	}
	// A leaving replica announces that at once, and again if its first attempt conflicted with a renewal in flight.
	unannounced := s.leaving() && len(h.sent) == 0 && !isSet(lease, drainingAnnotation)
	if s.now.Before(h.renewAt) && !unannounced {
		return
	}
	h.renewals++
	h.sent[h.renewals], h.renewAt = s.now, s.now.Add(s.config.renewEvery())
	maps.DeleteFunc(h.sent, func(_ int, at time.Time) bool { return s.now.Sub(at) > s.config.Duration })
	if h.relistAt.IsZero() {
		h.relistAt = s.now.Add(s.config.overdue())
	}
	s.Writes = append(s.Writes, Write{Lease: renewed(lease, s.config, h.renewals, s.leaving(), s.now)})
}

// expirePeers revokes the heartbeats that have gone silent, and deletes dead ones that hold no cluster. Revoking is a
// compare-and-swap, so it fails if the peer only seemed silent because this replica's watch is stale.
func (s *step) expirePeers() {
	for _, identity := range slices.Sorted(maps.Keys(s.peers)) {
		p := s.peers[identity]
		if identity == s.self.identity || s.silence(p.changedAt) < p.duration {
			continue
		}
		p.dead = p.dead || p.lease == nil
		switch {
		case !p.dead:
			s.write(Write{Lease: revoked(p.lease)})
		case s.holdsAny(identity):
		case p.lease != nil:
			s.write(Write{Lease: p.lease, Delete: true})
		default:
			delete(s.peers, identity)
		}
	}
}

// shouldQuit reports whether a leaving replica should stop waiting for successors.
func (s *step) shouldQuit() bool {
	if s.leaving() && s.quittingSince.IsZero() {
		others := slices.DeleteFunc(s.candidates(), func(identity string) bool { return identity == s.self.identity })
		nothingToHandOver := len(others) == 0 || !s.holdsAny(s.self.identity)
		cannotServe := !s.fresh() || s.identityExpired()
		if nothingToHandOver || cannotServe || s.now.Sub(s.leavingSince) > successorGrace {
			s.quittingSince = s.now
		}
	}
	return !s.quittingSince.IsZero()
}

// quit waits for the remaining clusters to drain, and revokes this replica's own heartbeat, which frees them all in one
// write.
func (s *step) quit() {
	if len(s.writing) > 0 {
		return
	}
	own := s.peers[s.self.identity]
	s.Done = s.now.Sub(s.quittingSince) > s.config.quitWithin()
	switch {
	case own == nil:
		// The first heartbeat may still be on its way.
		s.Done = s.Done || s.self.renewals == 0
	case !own.alive():
		s.Done = true
	case s.pendingWrites[own.lease.Name].retryAt.IsZero():
		s.pendingWrites[own.lease.Name] = pendingWrite{retryAt: s.now.Add(s.config.renewEvery())}
		s.Writes = append(s.Writes, Write{Lease: revoked(own.lease)})
	}
}
