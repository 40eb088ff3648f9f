package shard

import (
	"slices"
	"time"
)

// placementPausePerCluster spaces out placements, whose cost grows with the fleet. With a pause that grows likewise, a
// burst of registrations shares one placement, and placing takes a few percent of a core at most.
const placementPausePerCluster = 50 * time.Microsecond

// proposal is the last result of proposeOwners, kept for as long as computing it again would give the same.
type proposal struct {
	replicas []string
	targets  map[string]string
	// outdated is set once the result may differ. It is computed again at refreshAt, or at once if the replicas change.
	// Acting on it meanwhile is like acting on a watch that lags: the proposal grants nothing.
	outdated  bool
	refreshAt time.Time
}

func (p *proposal) registrationChanged() { p.outdated = len(p.replicas) > 0 }

// holderChanged keeps the proposal if a cluster moved to its target, which is nearly every move of a cold start or a
// handover. It also keeps it if neither holder is one of the replicas, since proposeOwners ignores such holders.
func (p *proposal) holderChanged(cluster, from, to string) {
	asProposed := to != "" && to == p.targets[cluster]
	if from != to && !asProposed && (slices.Contains(p.replicas, from) || slices.Contains(p.replicas, to)) {
		p.outdated = true
	}
}

// refresh computes a proposal again if that is due, and puts the clusters whose target changed on the agenda.
func (s *step) refresh(p *proposal, replicas []string) {
	due := p.outdated && !s.now.Before(p.refreshAt)
	if !due && slices.Equal(replicas, p.replicas) {
		return
	}
	targets := proposeOwners(s.holders(), replicas)
	for cluster := range s.owners {
		if targets[cluster] != p.targets[cluster] {
			s.agenda.add(cluster)
		}
	}
	s.visits += len(s.owners)
	pause := min(time.Duration(len(targets))*s.placementPause, s.config.renewEvery())
	*p = proposal{replicas: replicas, targets: targets, refreshAt: s.now.Add(pause)}
}

// refreshProposals brings the targets and the fallbacks up to date. There are no fallbacks while no replica is overdue.
func (s *step) refreshProposals() {
	candidates := s.fleet.candidates
	s.refresh(&s.placement, candidates)
	onTime := slices.DeleteFunc(slices.Clone(candidates), s.isOverdue)
	if len(onTime) == len(candidates) {
		onTime = nil
	}
	s.refresh(&s.fallback, onTime)
}

func (s *step) isOverdue(identity string) bool {
	p := s.peers[identity]
	return s.silence(p.changedAt) > p.duration/2
}
