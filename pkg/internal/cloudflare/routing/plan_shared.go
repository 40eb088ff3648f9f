package routing

import (
	"cmp"
	"slices"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// decideFailover is the planner of the failover controller. It works from the candidacies as the
// claims record them, so it adds and removes none, and it leaves alone what it cannot prove to be Warren's.
func decideFailover(in *inputs) *plan {
	p := newPlan()
	if in.newOwnersMark() != "" {
		return p
	}
	for _, held := range in.held {
		r, next := newRecordPlanner(in, claim.KeyOf(held)), held.DeepCopy()
		r.claim = held
		vote := r.election()
		if r.zone.listErr != nil || in.claimErrs[held.Name] != nil || vote.Run(next) != nil {
			continue
		}
		if satisfied, err := r.checkExistingRecord(next); satisfied || err != nil {
			continue
		}
		self := claim.Find(held, in.self).Candidate
		if r.hasRule = self.Routed; claim.Equal(next, held) {
			r.planSharedRecord(p)
		} else {
			p.changeClaim(r.key, vote.Run)
		}
		if election.IsBeingWritten(held, in.now) {
			p.recheckAt(held.MovedAt.Add(election.WriteTime))
		}
		if self.SteadyAt != nil && in.now.Before(self.SteadyAt.Time) {
			p.recheckAt(self.SteadyAt.Time)
		}
	}
	return p
}

func (r *recordPlanner) election() election.Election {
	return election.Election{
		Self: r.in.self, Health: r.in.health, Now: r.in.now, FailbackDelay: r.in.settings.FailbackDelay,
		RecordTunnelID: r.record.TunnelID(), RecordDamaged: r.record.ID != "" && (!r.record.Proxied || !isMarked(r.record)),
	}
}

func (r *recordPlanner) shareableRoutes() []desiredRoute {
	return slices.DeleteFunc(slices.Clone(r.routes), func(route desiredRoute) bool { return !route.isShareable() })
}

// isShared reports whether the hostname takes part in failover. It starts to once every binding has a priority.
// A binding added later without one does not end that, because other clusters already rely on this one.
func (r *recordPlanner) isShared() bool {
	if !slices.ContainsFunc(r.routes, desiredRoute.isShareable) {
		return false
	}
	return len(r.shareableRoutes()) == len(r.routes) || (r.holdsClaim() && r.othersHoldClaim())
}

// updateCandidacy enters the tunnel's priority and readiness in a claim. The election is part of
// the same write, so that the loss of an endpoint moves a hostname with one write to its claim.
func (r *recordPlanner) updateCandidacy(spec *claim.Spec) error {
	routes := r.shareableRoutes()
	return r.election().Join(spec, func(c *v1alpha1.Candidate) {
		c.TunnelID, c.Routed, c.Leaving, c.AccessPolicy = r.in.tunnel.ID, r.hasRule, false, r.accessPolicy
		c.Priority = *slices.MinFunc(routes, func(a, b desiredRoute) int { return cmp.Compare(*a.priority, *b.priority) }).priority
		c.Ready = !slices.ContainsFunc(routes, func(route desiredRoute) bool { return !route.ready })
	})
}

// endCandidacy marks the tunnel as leaving a claim, and elects another.
func (r *recordPlanner) endCandidacy(spec *claim.Spec) error {
	return r.election().Join(spec, func(c *v1alpha1.Candidate) { c.TunnelID, c.Leaving = r.in.tunnel.ID, true })
}

// planSharedRecord points the record at the active tunnel, if this tunnel is the claim's writer.
func (r *recordPlanner) planSharedRecord(p *plan) (result hostnameResult) {
	active, found := election.Active(r.claim)
	if !found {
		return result
	}
	if election.IsWriter(r.claim, r.in.self) {
		result.err = r.planRecord(p, active, r.claim.Active)
	}
	result.role = r.in.health.RoleOf(*claim.Find(r.claim, r.in.self), active)
	return result
}

// lacksHealthySuccessor reports whether the tunnel serves the hostname, and would leave it to a tunnel that cannot.
func (r *recordPlanner) lacksHealthySuccessor() bool {
	next := r.claim.DeepCopy()
	if r.claim.Active != r.in.tunnel.ID || r.endCandidacy(next) != nil {
		return false
	}
	successor, found := election.Active(next)
	return found && r.in.health.FaultOf(successor) != election.NoFault
}

// planHandover plans the next step in leaving a hostname to the claim's other holders.
// It returns false if none of them has the rule, so that the record has to go.
func (r *recordPlanner) planHandover(p *plan) bool {
	name, next := r.key.Name, r.claim.DeepCopy()
	// Another holder's write may be on its way, and may point at this tunnel.
	othersMayWrite := !election.IsWriter(r.claim, r.in.self) && election.IsBeingWritten(r.claim, r.in.now)
	handedOver := r.claim.Active != r.in.tunnel.ID && !r.pointsHere() && !othersMayWrite
	// There is no election if another holder has the hostname to itself. That holder writes the record.
	if handedOver || r.endCandidacy(next) != nil {
		r.planRelease(p)
		return true
	}
	successor, found := election.Active(next)
	switch err := r.in.claimErrs[name]; {
	case err != nil:
		p.pendingRemoval[name] = err
	case othersMayWrite:
		p.pendingRemoval[name] = nil
		p.recheckAt(r.claim.MovedAt.Add(election.WriteTime))
	case !claim.Equal(next, r.claim):
		p.pendingRemoval[name], p.stopsServing = nil, true
		p.changeClaim(r.key, r.endCandidacy)
	case found:
		p.pendingRemoval[name] = r.planRecord(p, successor, next.Active)
	default:
		return false
	}
	return true
}
