package routing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

const (
	// maxSteps is several times what a sync needs for each zone while nothing else changes.
	maxSteps = 32
	// parallelClaims is how many of a tunnel's claims are written at once. The hub's API server may queue the replica's heartbeat behind them.
	parallelClaims = 16
	// maxProbes bounds the calls spent on finding out which records or rules fail a write.
	maxProbes = 24
)

// converge plans, applies the plan's first step, and plans again. It returns the first plan that changes nothing.
func (s *syncer) converge(ctx context.Context, nextPlan func(context.Context) (*plan, error)) (*plan, error) {
	p, err := nextPlan(ctx)
	if err != nil {
		return nil, err
	}
	return s.convergeFrom(ctx, p, nextPlan)
}

// convergeFrom is converge for a caller that has just made the first plan.
func (s *syncer) convergeFrom(ctx context.Context, p *plan, nextPlan func(context.Context) (*plan, error)) (_ *plan, err error) {
	var trace election.Trace
	defer trace.End()
	for step := 1; !p.changesNothing(); step++ {
		if step > maxSteps*max(1, len(s.in.zones)) {
			return nil, errors.New("the rules, records or claims changed at every step; something else may be writing them")
		}
		for _, change := range p.claims {
			if move, moves := s.moveBy(change); moves {
				ctx = trace.Add(ctx, s.in.self.Cluster, move) //nolint:fatcontext // It grows at most once.
			}
		}
		if err := s.applyFirstStep(ctx, p); err != nil {
			return nil, err
		}
		if stored := s.router.Claims.Get(TunnelKey(s.in.tunnel)); p.onlyNotedRecords(s.tunnelClaim, stored) {
			p.claims, s.tunnelClaim = nil, stored
		} else if p, err = nextPlan(ctx); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// moveBy returns the move of a shared hostname that a change would make.
func (s *syncer) moveBy(change claimChange) (election.Move, bool) {
	before := s.router.Claims.Get(change.key)
	if before.Active == "" {
		return election.Move{}, false
	}
	if after := before.DeepCopy(); change.change(after) == nil {
		return s.in.health.MoveOf(before, after)
	}
	return election.Move{}, false
}

func (s *syncer) applyFirstStep(ctx context.Context, p *plan) error {
	if p.stopsServing {
		if err := s.confirmRemoval(); err != nil {
			return err
		}
	}
	switch {
	case len(p.claims) > 0:
		return s.applyClaims(ctx, p)
	case len(p.recordsLeaving) > 0:
		return s.changeRecords(ctx, p.recordsLeaving)
	case p.config != nil:
		return s.changeRules(ctx, *p.config)
	default:
		return s.changeRecords(ctx, p.recordsArriving)
	}
}

// applyClaims writes a plan's claims on hostnames. The tunnel's own claim and the rules depend on how
// that ends, so they wait for the next plan, unless this one only adds and has had no write refused.
func (s *syncer) applyClaims(ctx context.Context, p *plan) error {
	ofHostnames := slices.DeleteFunc(slices.Clone(p.claims), claimChange.isTunnels)
	if len(ofHostnames) > 0 {
		if allWritten, err := s.changeClaims(ctx, ofHostnames); !allWritten || !p.onlyAdds() {
			return err
		}
	}
	if last := p.claims[len(p.claims)-1]; last.isTunnels() {
		if _, err := s.router.Claims.Edit(ctx, last.key, last.change); err != nil {
			return err
		}
	}
	// The hub may have shown meanwhile that the tunnel has been taken over, which the next plan reports.
	if p.config == nil || !p.onlyAdds() || s.in.newOwnersMark() != "" {
		return nil
	}
	return s.changeRules(ctx, *p.config)
}

// changeClaims writes claims on hostnames concurrently. One hostname's failure is left to the next plan, and is no error.
func (s *syncer) changeClaims(ctx context.Context, changes []claimChange) (allWritten bool, _ error) {
	var (
		group   errgroup.Group
		mu      sync.Mutex
		written int
	)
	group.SetLimit(parallelClaims)
	for _, change := range changes {
		group.Go(func() error {
			err := s.changeClaim(ctx, change)
			if failure.IsInterrupted(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				written++
			} else if !failure.Is(err, claim.HeldByOther) { // The next plan sees for itself that another has the claim.
				s.in.claimErrs[change.key.Name] = err
			}
			return nil
		})
	}
	err := group.Wait()
	return written == len(changes), err
}

func (s *syncer) changeClaim(ctx context.Context, change claimChange) error {
	if s.scope != nil && change.limit != claim.NoLimit {
		s.router.Claims.SubscribeToUsage(s.scope, claim.Usage{Account: s.in.self.Account, Cluster: s.in.self.Cluster, Type: v1alpha1.ClaimHostname})
	}
	var before *claim.Spec
	after, err := s.router.Claims.EditWithinLimit(ctx, change.key, s.in.self, change.limit, func(spec *claim.Spec) error {
		before = spec.DeepCopy()
		return change.change(spec)
	})
	if err != nil {
		return err
	}
	if move, moved := s.in.health.MoveOf(before, after); moved {
		move.Record(ctx)
	}
	return nil
}

// changeRecords sends one zone's changes. The next step has the next zone's.
func (s *syncer) changeRecords(ctx context.Context, changes []recordChange) error {
	zone := changes[0].zone
	changes = slices.DeleteFunc(slices.Clone(changes), func(c recordChange) bool { return c.zone != zone })
	// Someone may have made a record their own since the last listing.
	if slices.ContainsFunc(changes, recordChange.touchesExisting) && s.relist(zone, s.started) {
		return nil
	}
	if unchanged, err := s.confirmClaims(ctx, changes); !unchanged {
		return err
	}
	probes := maxProbes
	for len(changes) > 0 {
		size, operations := 0, 0
		for ; size < len(changes) && (size == 0 || operations+changes[size].operations() <= cloudflareapi.MaxBatch); size++ {
			operations += changes[size].operations()
		}
		err := s.sendBatch(ctx, changes[:size])
		if cloudflareapi.RecordsChanged(err) && !s.retriedZones.Has(zone) {
			s.retriedZones.Insert(zone)
			return nil // The next listing shows what has changed.
		}
		if err = s.isolateRecords(ctx, changes[:size], err, &probes); failure.IsInterrupted(err) {
			return err
		} else if err != nil {
			s.zoneWriteErrs[zone] = err
			return nil //nolint:nilerr // It is reported on the zone's hostnames, and the other zones go on.
		}
		changes = changes[size:]
	}
	return nil
}

// confirmClaims reports whether the hub still has the claims that the changes rest on. After an outage of
// the hub its watch can be a minute behind, and so lack a standby. The next plan sees what was read here.
func (s *syncer) confirmClaims(ctx context.Context, changes []recordChange) (unchanged bool, err error) {
	unchanged = true
	for _, change := range changes {
		if change.restsOn == nil {
			continue
		}
		stored, err := s.router.Claims.Confirm(ctx, claim.KeyOf(change.restsOn))
		if err != nil {
			return false, err
		}
		unchanged = unchanged && claim.Equal(stored, change.restsOn)
	}
	return unchanged, nil
}

func (c recordChange) touchesExisting() bool { return len(c.remove) > 0 || c.write.ID != "" }

func (c recordChange) operations() int {
	if c.write == nil {
		return len(c.remove)
	}
	return len(c.remove) + 1
}

// isolateRecords sends the parts of a batch that failed with err, so that only the records to blame stay unwritten.
func (s *syncer) isolateRecords(ctx context.Context, changes []recordChange, err error, probes *int) error {
	var zoneFull error
	// Changes that add no record come first, as they fit in a full zone.
	changes = slices.SortedStableFunc(slices.Values(changes), func(a, b recordChange) int { return cmp.Compare(a.growth(), b.growth()) })
	return bisection[recordChange]{
		probes: probes, blamesItem: cloudflareapi.RecordRefused,
		try: func(part []recordChange) error {
			if zoneFull != nil {
				return zoneFull // No further record will fit either.
			}
			return s.sendBatch(ctx, part)
		},
		refuse: func(change recordChange, err error) {
			if s.refuse(change.hostname, err); cloudflareapi.ZoneFull(err) {
				zoneFull = err
			}
		},
	}.run(changes, err)
}

// bisection finds the items for which Cloudflare refuses a whole write, and writes the others.
type bisection[T any] struct {
	try        func([]T) error
	blamesItem func(error) bool
	refuse     func(T, error)
	// probes is how many more calls may be spent. With none left, all items of a failed write are refused.
	probes *int
}

// run takes items whose write ended with err. It returns an error that no item is to blame for.
func (b bisection[T]) run(items []T, err error) error {
	if !b.blamesItem(err) {
		return err
	}
	if len(items) == 1 || *b.probes <= 0 {
		for _, item := range items {
			b.refuse(item, err)
		}
		return nil
	}
	for half := range slices.Chunk(items, (len(items)+1)/2) {
		*b.probes--
		if err := b.run(half, b.try(half)); err != nil {
			return err
		}
	}
	return nil
}

// refuse keeps a record or a rule from being tried again for a while.
func (s *syncer) refuse(what string, err error) {
	s.memory.refuse(what, err, s.router.Clock.Now())
	s.in.refused[what] = err
}

// growth returns by how many records the change grows its zone.
func (c recordChange) growth() int {
	if c.write != nil && c.write.ID == "" {
		return 1 - len(c.remove)
	}
	return -len(c.remove)
}

func (s *syncer) sendBatch(ctx context.Context, changes []recordChange) error {
	var batch cloudflareapi.Batch
	for _, change := range changes {
		if batch.Delete = append(batch.Delete, change.remove...); change.write != nil {
			batch.Write = append(batch.Write, *change.write)
		}
	}
	if err := s.target.API.ChangeRecords(ctx, changes[0].zone, batch); err != nil {
		return err
	}
	for _, change := range changes {
		delete(s.memory.refusals, change.hostname)
		if change.write == nil {
			s.in.absent.Insert(hostnameKey(change.zone, change.hostname))
			log.FromContext(ctx).Info("Deleted a DNS record", "hostname", change.hostname)
		} else {
			log.FromContext(ctx).Info("Wrote a DNS record", "hostname", change.hostname)
		}
	}
	return nil
}

// refusalKey identifies one version of a rule in inputs.refused.
func refusalKey(rule cloudflareapi.Rule) string { return "rule " + rule.Digest() }

func (s *syncer) changeRules(ctx context.Context, config cloudflareapi.Config) error {
	// The write replaces everything, including what others have added since the last read.
	if s.in.authors == WarrenAndOthers && s.rulesSince.Before(s.started) {
		return s.readRules(ctx, s.started)
	}
	err := s.writeRules(ctx, config)
	if !isBadRequest(err) || s.rulesUnstored {
		return err
	}
	return s.isolateRules(ctx, config, err)
}

func isBadRequest(err error) bool { return providerapi.HasStatus(err, http.StatusBadRequest) }

// isolateRules writes parts of a configuration that failed with err, so that only the rules to blame stay unwritten.
func (s *syncer) isolateRules(ctx context.Context, wanted cloudflareapi.Config, err error) error {
	old, heldBack := ruleSet{}, sets.New[match]()
	for i, rule := range slices.Backward(s.in.config.Ingress) {
		old[matchOf(rule)] = &s.in.config.Ingress[i]
	}
	changed := slices.DeleteFunc(slices.Clone(wanted.Ingress), func(rule cloudflareapi.Rule) bool {
		// Closing is never held back, unless the rule brings a path that Cloudflare has yet to accept.
		closes := rule.Service == unavailable && (rule.Path == "" || old[matchOf(rule)] != nil)
		return closes || isCatchAll(rule) || rule.Equal(old.get(matchOf(rule)))
	})
	for _, rule := range changed {
		heldBack.Insert(matchOf(rule))
	}
	try := func(part []cloudflareapi.Rule) error {
		stillHeldBack := heldBack.Clone()
		for _, rule := range part {
			stillHeldBack.Delete(matchOf(rule))
		}
		if config := withRulesHeldBack(wanted, old, stillHeldBack); !config.Equal(*s.in.config) {
			if err := s.writeRules(ctx, config); err != nil {
				return err
			}
		}
		heldBack = stillHeldBack
		return nil
	}
	// If the configuration is refused without the changed rules too, no subject is to blame.
	if len(changed) == 0 || try(nil) != nil {
		return err
	}
	refuse := func(rule cloudflareapi.Rule, err error) { s.refuse(refusalKey(rule), err) }
	return bisection[cloudflareapi.Rule]{try: try, blamesItem: isBadRequest, refuse: refuse, probes: new(maxProbes)}.run(changed, err)
}

// withRulesHeldBack leaves some rules of a configuration as they were. A rule that was to gain protection is closed instead,
// and so is a new one with a check, whose requests might otherwise fall to a wildcard or the catch-all.
func withRulesHeldBack(wanted cloudflareapi.Config, old ruleSet, heldBack sets.Set[match]) cloudflareapi.Config {
	config, hasBroadRule := wanted, slices.ContainsFunc(wanted.Ingress, isBroad)
	config.Ingress = nil
	for _, rule := range wanted.Ingress {
		switch was, existed := old[matchOf(rule)]; {
		case !heldBack.Has(matchOf(rule)):
			config.Ingress = append(config.Ingress, rule)
		case existed && protectionOn(rule).isEnforcedBy(*was):
			config.Ingress = append(config.Ingress, *was)
		case existed:
			config.Ingress = append(config.Ingress, closedRule(*was))
		case rule.Path == "" && rule.Origin.ChecksAccess() && hasBroadRule:
			config.Ingress = append(config.Ingress, closedRule(rule))
		}
	}
	return config
}

func (s *syncer) writeRules(ctx context.Context, config cloudflareapi.Config) (err error) {
	if config.Version, err = s.target.Rules.Write(ctx, config); err != nil {
		return err
	}
	// Cloudflare takes no precondition, so a warning is all that can be given for a write that skipped a version.
	if tunnel, read := s.in.tunnel.Name, s.in.config.Version; config.Version > read+1 && !s.rulesUnstored {
		log.FromContext(ctx).Info("Overwrote someone else's change to a tunnel's rules", "tunnel", tunnel, "read", read, "written", config.Version)
		if s.scope != nil {
			s.scope.RecordEvent(ctx, true, "RulesOverwritten", fmt.Sprintf("someone else changed the rules of tunnel %s after Warren had read version %d, "+
				"and Warren's version %d has replaced that change; Cloudflare's audit log shows what it was", tunnel, read, config.Version))
		}
	}
	s.in.config, s.rulesUnstored = &config, false
	log.FromContext(ctx).Info("Wrote a tunnel's rules", "tunnel", s.in.tunnel.Name, "rules", len(config.Ingress))
	return nil
}
