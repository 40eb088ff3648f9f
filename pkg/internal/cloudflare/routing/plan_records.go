package routing

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// recordPlanner decides the claim and the DNS record of one hostname in one zone.
type recordPlanner struct {
	in    *inputs
	key   claim.Key
	claim *claim.Spec
	zone  *zoneState
	// record is the record that a CNAME would replace, and has no ID if there is none. extraRecords are any further ones.
	record       cloudflareapi.Record
	extraRecords []cloudflareapi.Record
	txt          takeover.TXT
	// adoption is set if the record may only be taken over from another controller. adoptionProof has the IDs of its TXT records that allow it.
	adoption      *takeover.Adoption
	adoptionProof []string

	// routes want the record. dnsDisabled says that a route has the hostname, and leaves its DNS to others.
	routes      []desiredRoute
	dnsDisabled bool
	// hasRule says that the tunnel has a rule for the hostname, with the check of its accessPolicy if it has one.
	// kept says that the hostname stays even if no route wants it.
	hasRule, kept bool
	accessPolicy  v1alpha1.PolicyInForce
	// lastRecordID is the ID that the tunnel's claim has noted for the record, if any.
	lastRecordID string
}

func hostnameKey(zoneID, name string) claim.Key {
	return claim.Key{Type: v1alpha1.ClaimHostname, Scope: zoneID, Name: name}
}

func newRecordPlanner(in *inputs, key claim.Key, routes ...desiredRoute) *recordPlanner {
	r := &recordPlanner{in: in, key: key, claim: in.claimOn(key), zone: in.zones[key.Scope], routes: routes}
	r.txt = takeover.FindTXT(r.zone.records, key.Name, in.tunnel.ID)
	if len(routes) > 0 {
		r.adoption, r.adoptionProof = routes[0].adoption, routes[0].adoptionProof(r.zone)
	}
	for _, record := range r.zone.records[key.Name] {
		delegates := record.Type == "NS" && len(routes) > 0 && routes[0].zone.Name != key.Name
		switch {
		case !slices.Contains([]string{"A", "AAAA", "CNAME"}, record.Type) && !delegates:
		case r.record.ID == "":
			r.record = record
		default:
			r.extraRecords = append(r.extraRecords, record)
		}
	}
	return r
}

// newRecordPlanners returns a planner for each hostname that the tunnel wants, has claimed or has marked.
func newRecordPlanners(in *inputs, routes []desiredRoute, rules *rulePlanner) (planners []*recordPlanner) {
	wantedBy, dnsDisabled := make(map[claim.Key][]desiredRoute, len(routes)), map[string]bool{}
	for _, held := range in.held {
		wantedBy[claim.KeyOf(held)] = nil
	}
	for id, zone := range in.zones {
		for _, name := range slices.Concat(in.markedHostnames(zone), zone.leftovers) {
			wantedBy[hostnameKey(id, name)] = nil
		}
	}
	for i, route := range routes {
		if key := hostnameKey(route.zone.ID, route.rule.Hostname); route.needsRecord() {
			wantedBy[key] = appendInPlace(wantedBy[key], routes, i)
		} else if route.hasRule() {
			dnsDisabled[key.Name] = true
		}
	}
	keys := slices.AppendSeq(make([]claim.Key, 0, len(wantedBy)), maps.Keys(wantedBy))
	slices.SortFunc(keys, func(a, b claim.Key) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Scope, b.Scope))
	})
	for _, key := range keys {
		r := newRecordPlanner(in, key, wantedBy[key]...)
		r.dnsDisabled, r.hasRule, r.lastRecordID = dnsDisabled[key.Name], rules.routed.Has(key.Name), rules.recordID(key.Name)
		r.hasRule, r.accessPolicy = r.hasRule && rules.signIn.isEnforced(key.Name) && !rules.signIn.awaitsPods(r.claim), rules.signIn.of(key.Name).InForce
		r.kept = len(r.routes) == 0 && rules.keepsHostname(key.Name)
		planners = append(planners, r)
	}
	return planners
}

func (r *recordPlanner) plan(p *plan) {
	switch wanted := len(r.routes) > 0; {
	case wanted && r.zone.listErr != nil:
		p.hostnames[r.key.Name] = hostnameResult{err: r.zone.listErr}
	case wanted:
		p.hostnames[r.key.Name] = r.planWanted(p)
	case r.kept && !r.dnsDisabled:
	case r.dnsDisabled && r.in.grants.Account != "" && !r.othersHoldClaim():
		// In a hub's account the record stays claimed, as it would otherwise escape its grant and its limit.
	case r.zone.listErr != nil:
		p.pendingRemoval[r.key.Name] = r.zone.listErr
	default:
		r.planUnwanted(p)
	}
}

// planWanted plans the next step towards a wanted record: first the claim, then the record.
func (r *recordPlanner) planWanted(p *plan) hostnameResult {
	name := r.key.Name
	if err := r.in.claimErrs[name]; err != nil {
		return hostnameResult{err: err, refusesRule: !r.holdsClaim() && !r.ownsRecord()}
	}
	// A tunnel that stops sharing a hostname must not get it for itself by that.
	if stoppedSharing := !r.isShared() && r.holdsClaim() && r.othersHoldClaim(); stoppedSharing {
		if r.lacksHealthySuccessor() {
			p.recheckAt(r.in.now.Add(election.WriteTime)) // No claim changes when a successor's drain ends.
			return hostnameResult{err: failure.Waiting("HandingOver", "%s is no longer shared from here, and moves once another cluster that offers it is healthy", name)}
		}
		if r.planLookup(p) || !r.planHandover(p) {
			return hostnameResult{}
		}
		return hostnameResult{err: claim.Admits(r.claim, r.in.self), refusesRule: true}
	}
	joined, err := r.joinedClaim()
	if err != nil {
		r.planRelease(p)
		return hostnameResult{err: err, refusesRule: true}
	}
	if satisfied, err := r.checkExistingRecord(joined); satisfied || err != nil {
		if err != nil {
			p.conflicts[cmp.Or(r.record.ID, r.txt.ID)] = r.key.Scope
		}
		r.planRelease(p)
		return hostnameResult{err: err, refusesRule: failure.Is(err, takeover.NotAdopted)}
	}
	if r.isTooEarlyToMove() {
		return hostnameResult{err: failure.Waiting("TunnelNotConnected", "%s moves here once a connector of this tunnel has connected, and has its rule", name)}
	}
	if !claim.Equal(joined, r.claim) {
		limit := r.in.grants.Limit(v1alpha1.ClaimHostname, r.routes[0].grantee(), name)
		if r.ownsRecord() || slices.ContainsFunc(r.claim.Holders, r.isMovingFrom) {
			limit = claim.NoLimit // The record exists already, so the cluster gains nothing.
		}
		takesFreeName := len(r.claim.Holders) == 0 && !r.isShared()
		p.claims = append(p.claims, claimChange{key: r.key, limit: limit, change: r.joinClaim, takesFreeName: takesFreeName})
		return hostnameResult{}
	}
	if r.isShared() {
		return r.planSharedRecord(p)
	}
	return hostnameResult{err: r.planRecord(p, r.in.self, r.in.tunnel.ID)}
}

// joinedClaim returns the claim as joinClaim would leave it. Nearly all of a tunnel's claims stay as they are, and those are not copied.
func (r *recordPlanner) joinedClaim() (*claim.Spec, error) {
	heldAlone := len(r.claim.Holders) == 1 && r.claim.Holders[0] == r.in.self && len(r.claim.Released) == 0
	everShared := r.claim.Active != "" || r.claim.MovedAt != nil || r.isShared()
	if heldAlone && !everShared && !slices.ContainsFunc(r.routes, desiredRoute.isMoving) {
		return r.claim, nil
	}
	joined := r.claim.DeepCopy()
	return joined, r.joinClaim(joined)
}

// joinClaim makes the tunnel a holder, in place of any tunnel that its bindings are moving from.
func (r *recordPlanner) joinClaim(spec *claim.Spec) error {
	for _, holder := range slices.Clone(spec.Holders) {
		if r.isMovingFrom(holder) && !holder.Shared {
			claim.Free(spec, holder)
		}
	}
	// If the claim was lost during a move, only the record's mark still names the tunnel that the bindings are leaving.
	if former, found := r.markedByFormerTunnel(); found && claim.Find(spec, former) == nil && !slices.ContainsFunc(spec.Released, claim.Is(former)) {
		claim.NoteReleased(spec, former)
	}
	// Former holders are dropped only once the record is seen to have a current holder's mark.
	if r.isMarkedBy(spec.Holders...) {
		spec.Released = slices.DeleteFunc(spec.Released, func(holder claim.Holder) bool { return !r.isMovingFrom(holder) && r.holdsClaim() })
	}
	if r.isShared() {
		return r.updateCandidacy(spec)
	}
	spec.Active, spec.MovedAt = "", nil
	return claim.Join(spec, r.in.self)
}

// isTooEarlyToMove reports whether the record would move from a tunnel that may have connectors to one that cannot serve it yet.
func (r *recordPlanner) isTooEarlyToMove() bool {
	health, from, to := r.in.health, r.record.TunnelID(), r.in.tunnel.ID
	tunnel, known := health.Tunnels[to]
	formerMayServe := from != to && (health.Tunnels[from].Connected || health.Unanswered.Has(from) || len(r.adoptionProof) > 0)
	disconnected := (known || health.Unanswered.Has(to)) && !tunnel.Connected
	podsLackRule := r.in.rulesNeedPods && (r.in.podsOutdated || !r.hasRule)
	return !r.isShared() && formerMayServe && (disconnected || podsLackRule)
}

// isMovingFrom reports whether a holder is a tunnel that one of the routes' bindings is leaving for this one.
func (r *recordPlanner) isMovingFrom(holder claim.Holder) bool {
	return holder.ClusterID == r.in.self.ClusterID && slices.ContainsFunc(r.routes, func(route desiredRoute) bool {
		return route.movingFrom != nil && *route.movingFrom == Ref{Namespace: holder.Namespace, Name: holder.Name}
	})
}

// markedByFormerTunnel returns the tunnel that a binding is moving here from, if the record has that tunnel's mark.
func (r *recordPlanner) markedByFormerTunnel() (claim.Holder, bool) {
	for _, route := range r.routes {
		if from, former := route.movingFrom, r.in.self; from != nil {
			if former.Kind, former.Namespace, former.Name = from.Kind(), from.Namespace, from.Name; r.isMarkedBy(former) {
				return former, true
			}
		}
	}
	return claim.Holder{}, false
}

// checkExistingRecord returns why Warren may not write the record. satisfied says that someone else's record already does the job.
func (r *recordPlanner) checkExistingRecord(spec *claim.Spec) (satisfied bool, err error) {
	if r.ownsRecord() {
		return false, nil
	}
	if r.adoption != nil && !isMarked(r.record) {
		_, err := r.adoption.Check(r.zone.records, r.key.Name)
		return false, err
	}
	pointsAtCandidate := r.holdsClaim() && slices.ContainsFunc(spec.Holders, election.HasTunnel(r.record.TunnelID()))
	delegates := slices.ContainsFunc(append(r.extraRecords, r.record), func(record cloudflareapi.Record) bool { return record.Type == "NS" })
	conflict := r.txt.Conflict(r.key.Name, r.in.tunnel.ID)
	switch {
	case r.isMarkedBy(slices.Concat(spec.Holders, spec.Released)...), r.pointsHere() && r.record.Comment == releasedComment:
		return false, nil
	case isMarked(r.record):
		conflict = fmt.Sprintf("has a DNS record that another tunnel's object has marked (%s)", r.record.Comment)
	case pointsAtCandidate:
		return false, nil
	case conflict != "":
	case r.record.ID == "", r.in.settings.OverwriteUnmanaged && !delegates:
		return false, nil
	case r.pointsHere() && r.record.Proxied:
		return true, nil
	default:
		conflict = fmt.Sprintf("already has a DNS record (%s %s) that Warren did not create", r.record.Type, r.record.Content)
	}
	return false, failure.Stalled("HostnameTaken", "%s %s; remove it at Cloudflare, or use another hostname", r.key.Name, conflict)
}

// planRecord plans a CNAME to a tunnel, with the mark of that tunnel's holder.
func (r *recordPlanner) planRecord(p *plan, holder claim.Holder, tunnelID string) error {
	want := cloudflareapi.Record{
		ID: r.record.ID, Type: "CNAME", Name: r.key.Name, Content: cloudflareapi.Tunnel{ID: tunnelID}.Address(),
		Proxied: true, TTL: cloudflareapi.AutomaticTTL, Comment: r.in.marksOf(holder)[0],
	}
	change := recordChange{zone: r.key.Scope, hostname: r.key.Name}
	for _, record := range r.extraRecords {
		change.remove = append(change.remove, record.ID)
	}
	if r.record.ID != "" && r.record.Type != want.Type {
		want.ID, change.remove = "", append(change.remove, r.record.ID)
	}
	if r.txt.IsOutdatedBy(want, tunnelID) {
		change.remove = append(change.remove, r.txt.ID)
	}
	change.remove = append(change.remove, r.adoptionProof...)
	if r.record == want && len(change.remove) == 0 {
		return nil
	}
	switch change.write = new(want); {
	case r.writeErr() != nil:
		return r.writeErr()
	case tunnelID != r.in.tunnel.ID:
		p.recordsLeaving = append(p.recordsLeaving, change)
	case r.hasRule:
		p.recordsArriving = append(p.recordsArriving, change)
	}
	return nil
}

// planUnwanted plans the next step away from an unwanted record: first the record, then the claim.
func (r *recordPlanner) planUnwanted(p *plan) {
	if r.planLookup(p) || r.othersHoldClaim() && (!r.holdsClaim() || r.planHandover(p)) {
		return
	}
	change := recordChange{zone: r.key.Scope, hostname: r.key.Name}
	switch owned := r.ownsRecord() || (r.holdsClaim() && r.isMarkedBy(r.claim.Released...)); {
	case owned && r.dnsDisabled && r.in.grants.Account == "":
		change.write = new(r.record)
		change.write.Comment = releasedComment
	case owned:
		change.remove = []string{r.record.ID}
		if self := claim.Find(r.claim, r.in.self); self == nil || self.Shared {
			change.restsOn = r.claim
		}
	}
	if r.txt.Names(r.in.tunnel.ID) {
		change.remove = append(change.remove, r.txt.ID)
	}
	if change.write == nil && len(change.remove) == 0 {
		r.planRelease(p)
		return
	}
	p.stopsServing = true
	if p.pendingRemoval[r.key.Name] = r.writeErr(); r.writeErr() == nil {
		p.recordsLeaving = append(p.recordsLeaving, change)
	}
}

// planLookup asks for a claimed hostname's record to be looked up, if the listing lacks it, and reports whether it did.
// The tunnel must not leave the claim before that: the record may exist and still point at it.
func (r *recordPlanner) planLookup(p *plan) bool {
	unlisted := r.holdsClaim() && r.record.ID == "" && !r.in.absent.Has(r.key)
	if unlisted {
		p.unlisted[r.key], p.pendingRemoval[r.key.Name] = r.lastRecordID, nil
	}
	return unlisted
}

// planRelease plans leaving the claim, if the tunnel holds it.
func (r *recordPlanner) planRelease(p *plan) {
	if !r.holdsClaim() {
		return
	}
	if err := r.in.claimErrs[r.key.Name]; err != nil {
		p.pendingRemoval[r.key.Name] = err
		return
	}
	p.changeClaim(r.key, func(spec *claim.Spec) error {
		if spec.Active != r.claim.Active {
			return failure.ErrStale // This tunnel may just have been elected.
		}
		if r.isMarkedBy(r.in.self) {
			claim.Free(spec, r.in.self)
		} else if claim.Leave(spec, r.in.self); len(spec.Holders) == 0 && !r.isMarkedBy(spec.Released...) {
			spec.Released = nil
		}
		return nil
	})
}

// ownsRecord reports whether the record is this tunnel's: by Warren's mark, by a
// takeover, or because only its comment has been edited since it was claimed.
func (r *recordPlanner) ownsRecord() bool {
	if r.record.ID == "" || isMarked(r.record) {
		return r.in.hasOwnMark(r.record) || r.in.isTakingOver(r.record)
	}
	lostItsMark := r.pointsHere() && r.holdsClaim() && r.record.Comment != releasedComment
	return lostItsMark || r.txt.Proves(r.record, r.in.tunnel)
}

func (r *recordPlanner) isMarkedBy(holders ...claim.Holder) bool {
	return slices.ContainsFunc(holders, func(h claim.Holder) bool { return slices.Contains(r.in.marksOf(h), r.record.Comment) })
}

func (r *recordPlanner) pointsHere() bool { return r.record.Content == r.in.tunnel.Address() }

func (r *recordPlanner) holdsClaim() bool { return claim.Find(r.claim, r.in.self) != nil }

func (r *recordPlanner) othersHoldClaim() bool {
	return slices.ContainsFunc(r.claim.Holders, func(holder claim.Holder) bool { return !claim.Is(r.in.self)(holder) })
}

func (r *recordPlanner) writeErr() error { return cmp.Or(r.in.refused[r.key.Name], r.zone.writeErr) }

// checkZone returns why visitors' queries for a route's hostname do not get its record.
// The record is written all the same, so that the name works as soon as the zone does.
func checkZone(route desiredRoute, zone *zoneState) error {
	name := route.rule.Hostname
	switch {
	case !route.zone.Active():
		return failure.Waiting("ZoneNotActive", "%s does not resolve while Cloudflare calls zone %s %s; "+
			"set the name servers that Cloudflare asks for at the registrar", name, route.zone.Name, route.zone.Status)
	case route.zone.Paused:
		return failure.Stalled("ZonePaused", "%s reaches no tunnel while zone %s is paused; resume it at Cloudflare", name, route.zone.Name)
	case route.zone.Partial() && !route.cnameInPlace:
		return failure.Stalled("ZonePartial", "zone %s has its DNS elsewhere; give %s a CNAME to %s.cdn.cloudflare.net there, and then annotate the binding with %s=true",
			route.zone.Name, name, name, v1alpha1.CNAMEInPlaceAnnotation)
	case route.zone.Partial():
		return nil
	}
	for _, parent, _ := strings.Cut(name, "."); len(parent) > len(route.zone.Name); _, parent, _ = strings.Cut(parent, ".") {
		if i := slices.IndexFunc(zone.records[parent], func(r cloudflareapi.Record) bool { return r.Type == "NS" }); i >= 0 {
			return failure.Stalled("Delegated", "zone %s does not answer for %s, as it delegates %s to %s; remove that NS record, or use another hostname",
				route.zone.Name, name, parent, zone.records[parent][i].Content)
		}
	}
	return nil
}
