package routing

import (
	"slices"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// This file decides what the hub does about AccessPolicies without the spoke, which may be out of reach or suspended. It is pure.

// recordsAreOutdated reports whether the tunnel's claim has a hostname under another policy than it is under now.
func (s *signInPlanner) recordsAreOutdated() bool {
	for m, entry := range s.rules.claimed {
		if s.of(m.hostname).InForce != entry.AccessPolicy {
			return true
		}
	}
	return false
}

// planCandidacies keeps the tunnel from being elected for a shared hostname whose rules lack their check.
// It is for the hostnames that no route updates: those of failing bindings, and all of an unreachable spoke's.
func (s *signInPlanner) planCandidacies(p *plan) {
	planned := make(map[claim.Key]bool, len(p.claims))
	for _, change := range p.claims {
		planned[change.key] = true
	}
	for _, held := range s.in.held {
		self := claim.Find(held, s.in.self)
		if self == nil || self.Candidate == nil || planned[claim.KeyOf(held)] || s.in.claimErrs[held.Name] != nil {
			continue
		}
		was, inForce := self.Candidate, s.of(held.Name).InForce
		enforced := s.isEnforced(held.Name)
		if s.in.config == nil {
			enforced = inForce.Name == "" || inForce.Name == was.AccessPolicy.Name // The rules are in the spoke.
		}
		if inForce.Name == "" && was.AccessPolicy.Name != "" {
			enforced = false // The rules still check for an application that is about to go.
		}
		if inForce == was.AccessPolicy && (enforced || !was.Routed) {
			continue
		}
		p.changeClaim(claim.KeyOf(held), func(spec *claim.Spec) error {
			self := claim.Find(spec, s.in.self)
			if self == nil || self.Candidate == nil {
				return failure.ErrStale
			}
			self.Candidate.AccessPolicy, self.Candidate.Routed = inForce, self.Candidate.Routed && enforced
			return nil
		})
	}
}

// lacksProtection reports whether a plan that keeps every hostname would change a rule, a candidacy or a record of a policy.
func lacksProtection(in *inputs) bool {
	p, rules := newPlan(), newRulePlanner(in)
	if rules.signIn.planCandidacies(p); len(p.claims) > 0 || rules.signIn.recordsAreOutdated() {
		return true
	}
	rules.plan(p, nil)
	// A tunnel that has yet to get its first rules serves nothing.
	return p.config != nil && len(in.config.Ingress) > 0 && !haveSameRules(*p.config, *in.config)
}

// haveSameRules ignores the order. Without the spoke it is not known which rules are those of
// a namespace that is no longer served, and the tunnel's own plan puts these in another place.
func haveSameRules(a, b cloudflareapi.Config) bool {
	digests := func(config cloudflareapi.Config) (all []string) {
		for _, rule := range config.Ingress {
			all = append(all, rule.Digest())
		}
		slices.Sort(all)
		return all
	}
	return slices.Equal(digests(a), digests(b))
}

// decideRecords is the planner of RecordPolicies. It changes only claims, and takes no hostname out from under its policy.
func decideRecords(in *inputs) *plan {
	p, signIn := newPlan(), newRulePlanner(in).signIn
	signIn.planCandidacies(p)
	record := func(spec *claim.Spec) error {
		if claim.Find(spec, in.self) == nil {
			return failure.ErrStale
		}
		for i := range spec.Rules {
			entry := &spec.Rules[i]
			if needed := signIn.of(entry.Hostname); !needed.IsPublic() && needed.InForce.Name != entry.AccessPolicy.Name {
				entry.AccessPolicy, entry.AUD = needed.InForce, ""
			}
		}
		return nil
	}
	stored := in.claimOn(TunnelKey(in.tunnel))
	if next := stored.DeepCopy(); record(next) == nil && !claim.Equal(next, stored) {
		p.changeClaim(TunnelKey(in.tunnel), record)
	}
	return p
}
