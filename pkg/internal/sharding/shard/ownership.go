package shard

import (
	"slices"
	"time"
)

// heldCluster is this replica's ownership of a cluster in one epoch.
type heldCluster struct {
	epoch int32
	// releasing cannot be undone within the epoch, since a write that gives the cluster away may be applied at any later
	// time.
	releasing bool
}

// clusterFacts is what bears on the decision about one cluster, apart from the fleetFacts.
type clusterFacts struct {
	*ownership

	name string
	// target is the replica that placement proposes. fallback is the one that it would propose if the replicas that have
	// missed a renewal were dead, and is empty while none has.
	target, fallback string
	// successor is a live replica that has announced on the Lease that its caches are warm.
	successor string
}

// decideClusters works through the agenda. Clusters that have just changed write before those in the backlog, so that a
// handover does not pause for the length of a cold start.
func (s *step) decideClusters() {
	for _, name := range s.agenda.takeDue(s.now) {
		s.decideCluster(name)
	}
	for len(s.agenda.backlog) > 0 && s.mayWrite() {
		s.decideCluster(s.agenda.popBacklog())
	}
}

// decideCluster adds to the Decision what has changed for one cluster.
func (s *step) decideCluster(name string) {
	s.visits++
	s.agenda.cancelDeadline(name)
	o := s.owners[name]
	if o == nil {
		return
	}
	c := clusterFacts{ownership: o, name: name, target: s.placement.targets[name], fallback: s.fallback.targets[name]}
	if c.lease != nil && slices.Contains(s.fleet.candidates, c.lease.Annotations[successorAnnotation]) {
		c.successor = c.lease.Annotations[successorAnnotation]
	}
	assignment, unowned := s.decide(c)
	if assignment != o.assignment {
		o.assignment, s.Assignments[name] = assignment, assignment
	}
	if unowned != o.unowned {
		o.unowned, s.Unowned[name] = unowned, unowned
	}
}

func (s *step) decide(c clusterFacts) (_ Assignment, unowned bool) {
	if s.fleet.self.quitting {
		return s.decideWhileQuitting(c), false
	}
	holder := holderOf(c.lease)
	if holder != s.self.identity {
		delete(s.held, c.name)
	}
	if holder == "" || s.peer(holder, s.now).dead {
		return Assignment{Role: s.decideUnowned(c)}, c.registered
	}
	c.freeSince = time.Time{}
	switch {
	case holder == s.self.identity:
		return s.decideHeldBySelf(c), false
	case c.registered:
		return Assignment{Role: s.decideHeldByPeer(c)}, false
	default:
		return Assignment{}, false
	}
}

// decideWhileQuitting drains a cluster that this replica still holds, and drops any other.
func (s *step) decideWhileQuitting(c clusterFacts) Assignment {
	if h, held := s.held[c.name]; held && holderOf(c.lease) == s.self.identity && epochOf(c.lease) == h.epoch {
		return Assignment{Drain, h.epoch}
	}
	return Assignment{}
}

// decideHeldBySelf serves a cluster, or drains it and then gives it away.
func (s *step) decideHeldBySelf(c clusterFacts) Assignment {
	h, held := s.held[c.name]
	if !held || h.epoch != epochOf(c.lease) {
		h = heldCluster{epoch: epochOf(c.lease)}
	}
	next := s.nextHolder(c)
	h.releasing = h.releasing || next != s.self.identity
	s.held[c.name] = h

	if h.releasing {
		if !s.writing.Has(c.name) {
			s.write(Write{Lease: assigned(c.lease, next, c.epoch+1, s.now)})
		}
		return Assignment{Drain, h.epoch}
	}
	switch offered := isSet(c.lease, offeredAnnotation); {
	case c.caches == Unreachable && !offered:
		s.write(Write{Lease: annotated(c.lease, offeredAnnotation, "true")})
	case c.caches == Warm && offered:
		s.write(Write{Lease: annotated(c.lease, offeredAnnotation, "")})
	}
	return Assignment{Serve, h.epoch}
}

// nextHolder returns who should hold a cluster that this replica holds, or "" if the cluster is not registered.
func (s *step) nextHolder(c clusterFacts) string {
	switch {
	case !c.registered:
		return ""
	case c.successor != "" && (c.successor == c.target || c.caches == Unreachable || s.leaving()):
		return c.successor
	case s.leaving() && c.caches != Warm:
		return c.target
	default:
		return s.self.identity
	}
}

// decideHeldByPeer syncs the caches for a cluster that may move to this replica, and tells the holder when they are warm.
func (s *step) decideHeldByPeer(c clusterFacts) Role {
	me := s.self.identity
	wanted := !s.leaving() && (c.target == me || isSet(c.lease, offeredAnnotation))
	switch ready := wanted && c.caches == Warm; {
	case c.leaseLost():
		// A restore has undone epochs that this replica saw. The cluster's next owner may not have seen them.
		s.write(Write{Lease: assigned(c.lease, holderOf(c.lease), c.epoch+1, s.now)})
	case ready && c.successor == "":
		s.write(Write{Lease: annotated(c.lease, successorAnnotation, me)})
	case !ready && c.successor == me:
		s.write(Write{Lease: annotated(c.lease, successorAnnotation, "")})
	}
	if wanted || (!s.leaving() && c.fallback == me) {
		return Prepare
	}
	return Standby
}

// decideUnowned claims a cluster that has no live holder, or deletes the Lease of a cluster that is not registered.
func (s *step) decideUnowned(c clusterFacts) Role {
	// The holder of a lost Lease may keep writing until its heartbeat stops being fresh.
	waitForHolder := c.leaseLost() && !s.silentFor(c.name, c.changedAt, s.fleet.longestDuration)
	if waitForHolder {
		c.freeSince = time.Time{}
	} else if c.freeSince.IsZero() {
		c.freeSince = s.now
	}
	unclaimedTooLong := !waitForHolder && s.silentFor(c.name, c.freeSince, s.config.Duration)

	if !c.registered {
		if unclaimedTooLong && c.lease != nil {
			s.write(Write{Lease: c.lease, Delete: true})
		} else if unclaimedTooLong {
			delete(s.owners, c.name)
		}
		return Standby
	}
	// Any replica takes a cluster that its target leaves unclaimed, as a target does that has not seen the registration.
	if s.leaving() || (c.target != s.self.identity && !unclaimedTooLong) {
		return Standby
	}
	switch {
	case waitForHolder:
	case c.lease == nil:
		// A create has no version to compare and may land after a later deletion, so it names no holder.
		s.write(Write{Lease: assigned(newLease(kindOwnership, clusterAnnotation, c.name), "", c.epoch, s.now)})
	default:
		s.write(Write{Lease: assigned(c.lease, s.self.identity, c.epoch+1, s.now)})
	}
	return Prepare
}

// silentFor reports whether the silence since a moment is of a length. If it is not yet, the cluster is decided again
// when it is. A replica that is out of touch needs no deadline, because reaching the hub again changes the fleetFacts.
func (s *step) silentFor(cluster string, since time.Time, length time.Duration) bool {
	reached := s.silence(since) >= length
	if !reached && s.inTouch() {
		s.agenda.setDeadline(cluster, s.silenceReaches(since, length))
	}
	return reached
}
