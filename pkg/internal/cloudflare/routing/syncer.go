package routing

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// sharedRecordMaxAge is how old the listing of a shared hostname's record may be, since other replicas write it too.
	sharedRecordMaxAge = 30 * time.Second
	// A conflicting record may be removed at Cloudflare, which no watch shows, so its zone is listed more often.
	conflictMaxAge, conflictRecheck = 15 * time.Second, time.Minute
)

// syncer reads a plan's inputs and applies its steps, for one call of the Router and under the tunnel's lock.
type syncer struct {
	router *Router
	target Target
	// scope is nil for a controller that works on the hub alone.
	scope   *reconcile.Scope
	in      *inputs
	memory  *memory
	started time.Time
	// confirmRemoval must pass before anything stops being served.
	confirmRemoval func() error
	// formerHostnames may have records in zones that no route or claim names.
	formerHostnames []string

	// tunnelClaim is the tunnel's own claim as it was before the latest plan.
	tunnelClaim *claim.Spec
	// rulesUnstored says that the rules have yet to be written to the target's RuleStore.
	rulesUnstored bool
	rulesSince    time.Time
	// listedSince has the zones that need a listing newer than usual.
	listedSince map[string]time.Time
	// zoneWriteErrs has the zones that take no more writes, and retriedZones those that have had a second attempt.
	zoneWriteErrs map[string]error
	retriedZones  sets.Set[string]
	// policiesErr is why new hostnames are held back: the hub may have an AccessPolicy that the inputs lack.
	policiesErr error
}

func (r *Router) newSyncer(ctx context.Context, t Target, scope *reconcile.Scope) (_ *syncer, unlock func(), err error) {
	if unlock, err = r.locks.Lock(ctx, claim.IdentityOf(t.Holder)); err != nil {
		return nil, nil, err
	}
	key, now := tunnelKey{t.Holder.Cluster, Ref{Namespace: t.Holder.Namespace, Name: t.Holder.Name}}, r.Clock.Now()
	s := &syncer{
		router: r, target: t, scope: scope, started: now, in: newInputs(r.Settings, t, now, r.Claims.Get), memory: r.memories.get(key),
		confirmRemoval: func() error { return nil },
		listedSince:    map[string]time.Time{}, zoneWriteErrs: map[string]error{}, retriedZones: sets.New[string](),
	}
	if s.memory == nil {
		s.memory = &memory{refusals: map[string]refusal{}}
		r.memories.set(key, s.memory)
	}
	s.in.refused = s.memory.activeRefusals(now)
	s.in.tunnelClaimsOf = func(h claim.Holder) []*claim.Spec { return r.Claims.HeldBy(h, v1alpha1.ClaimTunnel) }
	if scope != nil {
		r.Claims.SubscribeToHeld(scope, t.Holder, v1alpha1.ClaimHostname)
		s.in.claimOn = s.subscribeToClaim
		s.confirmRemoval = func() error { return scope.ConfirmDeletion(ctx) }
	}
	if err = s.readRules(ctx, time.Time{}); err == nil {
		s.in.policies, err = r.Policies.Load(ctx)
	}
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return s, unlock, nil
}

// subscribeToClaim reads a claim, and has the tunnel reconciled when that changes. One subscription covers all the hostnames that it holds.
func (s *syncer) subscribeToClaim(key claim.Key) *claim.Spec {
	if spec := s.router.Claims.Get(key); key.Type == v1alpha1.ClaimHostname && claim.Find(spec, s.in.self) != nil {
		return spec
	}
	return s.router.Claims.Subscribe(s.scope, key)
}

// sync converges on what a tunnel's bindings ask for, unless nothing has changed since a sync that has just done so.
func (s *syncer) sync(ctx context.Context, view *spokeView) (outcome, error) {
	cached, err := listBindings(ctx, s.scope.Client, bindingNamespaces(s.scope, view.tunnel.Namespace))
	if err != nil {
		return outcome{}, err
	}
	if last := s.memory.settled; s.isUnchangedSince(ctx, last, view, cached) {
		return last.outcome, nil
	}
	s.memory.settled = nil
	p, err := s.syncBindings(ctx, view, cached)
	if err != nil {
		return outcome{}, err
	}
	if err := s.finishTakeOver(ctx); err != nil {
		return outcome{}, err
	}
	if !p.recheck.IsZero() {
		s.scope.RequeueAfter(p.recheck.Sub(s.router.Clock.Now()))
	}
	synced := outcome{result: resultOf(view, p), detached: s.in.desired.detached, settingsErr: s.in.desired.settingsErr}
	if isSettled(p, s.in) {
		s.memory.settled = &settledSync{outcome: synced, basis: basisOf(*view, *s.in, s.tunnelClaim), at: s.in.now}
	}
	return synced, nil
}

// syncBindings waits for a burst of changes to end, and converges. It writes only for bindings that the spoke's API server has confirmed.
func (s *syncer) syncBindings(ctx context.Context, view *spokeView, cached []*cloudflarev1alpha1.TunnelBinding) (*plan, error) {
	own := bindingsOf(Ref(client.ObjectKeyFromObject(view.tunnel)), cached)
	seen, gathers := fingerprintOfBindings(own), len(own) > 0 && !s.rulesUnstored
	s.memory.burst.noteBindings(seen, s.router.Clock.Now())

	// An edit of a binding nearly always calls for a write, so a plan from the cache would only have to be made
	// again. Where a burst may last longer than usual that plan is needed, to tell whether it still may.
	mayLastLonger := s.target.PodsOutdated != nil || s.memory.burst.awaitsSignIn
	expectsWrite := s.memory.plannedBindings != 0 && seen != s.memory.plannedBindings && !mayLastLonger
	if wait := s.memory.burst.wait(s.router.Clock.Now(), false); expectsWrite && gathers && wait > 0 {
		return nil, failure.Defer(wait)
	}
	s.memory.plannedBindings = seen
	firstPlan := s.planBindings
	if expectsWrite {
		firstPlan = s.planConfirmedBindings
	}
	p, err := firstPlan(ctx, view, cached)
	if err != nil || p.changesNothing() {
		s.memory.burst = burst{}
		return p, err
	}

	s.memory.burst.noteRoutes(fingerprintOfRoutes(view.tunnel.Generation, s.in.desired.routes), s.router.Clock.Now())
	s.memory.burst.awaitsSignIn = p.onlyAwaitsSignIn()
	restarts := s.target.PodsOutdated != nil && p.config != nil
	if wait := s.memory.burst.wait(s.router.Clock.Now(), restarts); gathers && wait > 0 {
		return nil, failure.Defer(wait)
	}
	if !expectsWrite {
		if p, err = s.planConfirmedBindings(ctx, view, cached); err != nil {
			return nil, err
		}
	}
	if p, err = s.convergeFrom(ctx, p, s.planRoutes); err == nil {
		s.memory.burst = burst{}
	}
	return p, err
}

// planConfirmedBindings plans for the bindings as the spoke's API server has them, and for the
// AccessPolicies as the hub's has them, in case a cache is behind.
func (s *syncer) planConfirmedBindings(ctx context.Context, view *spokeView, cached []*cloudflarev1alpha1.TunnelBinding) (*plan, error) {
	current, err := currentBindings(ctx, s.scope.APIReader, bindingNamespaces(s.scope, view.tunnel.Namespace), cached)
	if err != nil {
		return nil, err
	}
	if err := s.readDesired(ctx, view, current); err != nil {
		return nil, err
	}
	if err := s.confirmPolicies(ctx); err != nil {
		return nil, err
	}
	return s.planRoutes(ctx)
}

// planBindings makes what some bindings ask for the desired state, and plans for it.
func (s *syncer) planBindings(ctx context.Context, view *spokeView, bindings []*cloudflarev1alpha1.TunnelBinding) (*plan, error) {
	if err := s.readDesired(ctx, view, bindings); err != nil {
		return nil, err
	}
	return s.planRoutes(ctx)
}

func (s *syncer) readDesired(ctx context.Context, view *spokeView, bindings []*cloudflarev1alpha1.TunnelBinding) error {
	if err := view.read(ctx, s.scope, bindings, s.in.config.Ingress); err != nil {
		return err
	}
	s.in.desired = view.desiredState()
	return readEndpoints(ctx, s.scope, s.in.desired.routes)
}

// planRoutes reads the claims, zones and health that bear on the desired routes, and decides.
func (s *syncer) planRoutes(ctx context.Context) (*plan, error) {
	claims := s.readClaims()
	if err := s.readZones(ctx, claims); err != nil {
		return nil, err
	}
	if err := s.checkStillOwned(ctx); err != nil {
		return nil, err
	}
	moving, err := s.readHealth(ctx, claims)
	if err != nil {
		return nil, err
	}
	if err := s.readPodsForSignIn(ctx); err != nil {
		return nil, err
	}
	p := decide(s.in)
	if s.relistConflicts(p.conflicts) {
		if err := s.readZones(ctx, claims); err != nil {
			return nil, err
		}
		p = decide(s.in)
	}
	if len(p.unlisted) > 0 {
		if err := s.confirmAbsent(ctx, p.unlisted); err != nil {
			return nil, err
		}
		p = decide(s.in)
	}
	s.memory.conflicts = sets.KeySet(p.conflicts)
	if p.config == nil && s.rulesUnstored {
		p.config = s.in.config
	}

	if moving {
		p.recheckAt(s.in.now.Add(s.in.health.PollInterval))
	}
	zoneFailed := slices.ContainsFunc(slices.Collect(maps.Values(s.in.zones)), func(z *zoneState) bool { return z.listErr != nil || z.writeErr != nil })
	if len(p.conflicts) > 0 || zoneFailed {
		p.recheckAt(s.in.now.Add(conflictRecheck))
	}
	if s.policiesErr != nil {
		p.recheckAt(s.in.now.Add(policiesRecheck))
	}
	for name := range s.in.refused {
		p.recheckAt(s.memory.refusals[name].until)
	}
	return p, nil
}

func (s *syncer) readRules(ctx context.Context, since time.Time) error {
	if s.target.Rules == nil {
		return nil
	}
	config, stored, err := s.target.Rules.Read(ctx, since)
	s.in.config, s.rulesUnstored, s.rulesSince = &config, !stored, since
	return err
}

// readClaims returns the claims on hostnames that the tunnel holds, or asks to share.
func (s *syncer) readClaims() []*claim.Spec {
	s.in.now, s.in.held = s.router.Clock.Now(), s.router.Claims.HeldBy(s.in.self, v1alpha1.ClaimHostname)
	s.tunnelClaim = s.in.claimOn(TunnelKey(s.in.tunnel))
	claims := slices.Clone(s.in.held)
	for _, route := range s.in.desired.routes {
		if route.priority != nil {
			claims = append(claims, s.in.claimOn(hostnameKey(route.zone.ID, route.rule.Hostname)))
		}
	}
	return claims
}

// readZones reads the records of each zone in which the tunnel wants a record, or may have one.
func (s *syncer) readZones(ctx context.Context, claims []*claim.Spec) error {
	for _, spec := range claims {
		if spec.MovedAt == nil || len(spec.Holders) < 2 {
			continue
		}
		s.relist(spec.Scope, s.started.Add(-sharedRecordMaxAge))
		if !election.IsBeingWritten(spec, s.in.now) {
			s.relist(spec.Scope, spec.MovedAt.Add(election.WriteTime)) // See whether the last move has landed.
		}
	}
	s.in.zones = map[string]*zoneState{}
	for _, id := range s.zoneIDs() {
		records, err := s.target.API.Since(s.listedSince[id]).Records(ctx, id)
		if failure.IsInterrupted(err) {
			return err
		}
		zone := newZoneState(records)
		zone.listErr, zone.writeErr, zone.leftovers = err, s.zoneWriteErrs[id], s.in.desired.leftovers.In(id, records, s.target.Zones)
		// A zone that the account no longer lists may have been deleted, or hidden from the credential.
		if providerapi.HasStatus(err, http.StatusNotFound) && !slices.ContainsFunc(s.target.Zones, func(z cloudflareapi.Zone) bool { return z.ID == id }) {
			zone.listErr, zone.gone = nil, true
		}
		s.in.zones[id] = zone
	}
	return nil
}

func (s *syncer) zoneIDs() []string {
	ids := sets.New[string]()
	for _, route := range s.in.desired.routes {
		ids.Insert(route.zone.ID)
	}
	// A tunnel whose bindings all leave DNS to others makes no DNS call.
	if !ids.Equal(sets.New("")) {
		ids.Insert(s.target.Domain.ID)
	}
	for _, held := range s.in.held {
		ids.Insert(held.Scope)
	}
	for _, name := range slices.Concat(s.in.desired.leftovers.Hostnames, s.formerHostnames) {
		zone, _ := cloudflareapi.ZoneOf(name, s.target.Zones)
		ids.Insert(zone.ID)
	}
	return sets.List(ids.Delete(""))
}

// relist makes the next listing of a zone no older than since, and reports whether that is newer than was asked for before.
func (s *syncer) relist(zoneID string, since time.Time) (newer bool) {
	if newer = since.After(s.listedSince[zoneID]); newer {
		s.listedSince[zoneID] = since
	}
	return newer
}

// relistConflicts asks for a newer listing of each zone with a conflicting record, and reports whether it had to.
func (s *syncer) relistConflicts(conflicts map[string]string) (asked bool) {
	for recordID, zoneID := range conflicts {
		since := s.started
		if s.memory.conflicts.Has(recordID) {
			since = since.Add(-conflictMaxAge)
		}
		asked = s.relist(zoneID, since) || asked
	}
	return asked
}

// confirmAbsent finds out whether records that a listing lacks have really gone. If one
// has not, nothing in that zone's listing is believed, and the next sync lists again.
func (s *syncer) confirmAbsent(ctx context.Context, unlisted map[claim.Key]string) error {
	for key, id := range unlisted {
		zone := s.in.zones[key.Scope]
		if zone.listErr != nil {
			continue
		}
		var exists bool
		if !zone.gone {
			exists, zone.listErr = s.target.API.HasCNAME(ctx, key.Scope, key.Name, id)
		}
		switch {
		case failure.IsInterrupted(zone.listErr):
			return zone.listErr
		case exists:
			s.target.API.ForgetRecords(key.Scope)
			zone.listErr = providerapi.Failure("list DNS records", fmt.Errorf("the listing lacks the record of %s, which exists", key.Name))
		case zone.listErr == nil:
			s.in.absent.Insert(key)
		}
	}
	return nil
}

// readHealth reads the health of the candidates in the claims, and of any tunnel that the object's records are moving
// here from. The failover controller polls the former. The caller has to poll the latter, for as long as moving is true.
func (s *syncer) readHealth(ctx context.Context, claims []*claim.Spec) (moving bool, err error) {
	in, api, candidates := s.in, s.target.API, election.CandidatesOf(claims)
	if slices.ContainsFunc(in.desired.routes, desiredRoute.isShareable) {
		candidates[in.tunnel.ID] = in.self.Cluster
	}
	former := slices.DeleteFunc(in.formerTunnels(), func(id string) bool { return candidates[id] != "" })
	for _, id := range former {
		candidates[id], candidates[in.tunnel.ID] = in.self.Cluster, in.self.Cluster
	}
	if in.health, err = election.ReadHealth(ctx, s.router.Accounts, api, in.tunnel.AccountID, candidates, s.started); err != nil {
		return false, err
	}
	// A record leaves a former tunnel that seems down at once, so that must not be old news.
	isDown := func(id string) bool { return !in.health.Tunnels[id].Connected }
	if isDown(in.tunnel.ID) && slices.ContainsFunc(former, isDown) {
		in.health.ReadTunnels(ctx, api.Since(s.started), in.tunnel.AccountID, candidates)
	}
	if in.rulesNeedPods = len(former) > 0 && s.target.PodsOutdated != nil; in.rulesNeedPods {
		in.podsOutdated, err = s.target.PodsOutdated(ctx)
	}
	return len(former) > 0, errors.Join(err, ctx.Err())
}
