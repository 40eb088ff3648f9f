package routing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// decide is the planner. It does no I/O, and returns the changes that bring a tunnel closer to what is desired.
// Of its inputs it changes only desired.kept, to which it adds the hostnames whose present rules must stay.
func decide(in *inputs) *plan {
	p, rules := newPlan(), newRulePlanner(in)
	routes := rules.admit(rules.signIn.protectRoutes(slices.Clone(in.desired.routes)))
	p.rules, p.admitted, p.hostnames = rules, routes, make(map[string]hostnameResult, len(routes))
	for _, record := range newRecordPlanners(in, routes, rules) {
		record.plan(p)
		p.readsUnheldClaim = p.readsUnheldClaim || !record.holdsClaim()
	}
	for i, route := range routes {
		if result := p.hostnames[route.rule.Hostname]; result.refusesRule && route.needsRecord() {
			routes[i].refuse(result.err)
		}
	}
	rules.signIn.planCandidacies(p)
	rules.plan(p, routes)
	return p
}

// Settings are the hub's flags that bear on a plan.
type Settings struct {
	Hub hublease.Identity
	// OverwriteUnmanaged lets a record that nobody has marked be replaced.
	OverwriteUnmanaged bool
	// Grace is how long a hostname is served after losing its grant.
	Grace time.Duration
	// FailbackDelay is how long a recovered tunnel must stay healthy to get a shared hostname back.
	FailbackDelay time.Duration
}

// inputs is everything that a plan follows from.
type inputs struct {
	settings Settings
	desired  desiredState
	now      time.Time
	self     claim.Holder
	tunnel   cloudflareapi.Tunnel
	grants   account.Grants
	authors  RuleAuthors
	policies accesspolicy.Set
	// ownMarks are the comments that mark a record as this tunnel's. The first is the one to write.
	ownMarks []string
	// takeOverFrom is the ID of the Mark whose records on this tunnel the user has asked to take over, if any.
	takeOverFrom string
	// visibleNamespaces are those whose bindings were read. Empty means all that could name the tunnel.
	visibleNamespaces []string

	// config has the tunnel's current rules. It is nil if the Target has no RuleStore.
	config *cloudflareapi.Config
	// zones has the records of each zone that matters, by zone ID.
	zones map[string]*zoneState
	// absent has the claimed hostnames that are known to have no record, as opposed to missing from a listing.
	absent sets.Set[claim.Key]
	// claimOn reads a claim, and held has the tunnel's claims on hostnames.
	claimOn func(claim.Key) *claim.Spec
	held    []*claim.Spec
	// tunnelClaimsOf returns another object's claims on tunnels.
	tunnelClaimsOf func(claim.Holder) []*claim.Spec
	health         election.Health
	// rulesNeedPods says that a rule takes effect only in new pods, and podsOutdated that no ready pod has the current rules.
	rulesNeedPods, podsOutdated bool

	// claimErrs has the hostnames whose claim could not be written just now.
	claimErrs map[string]error
	// refused has what Cloudflare has recently refused: records by hostname, and rules by refusalKey.
	refused map[string]error
}

func newInputs(settings Settings, t Target, now time.Time, claimOn func(claim.Key) *claim.Spec) *inputs {
	return &inputs{
		settings: settings, now: now, self: t.Holder, tunnel: t.Tunnel, grants: t.Grants, authors: t.Authors, takeOverFrom: t.TakeOverFrom,
		ownMarks: marksOf(settings.Hub, t.Holder), tunnelClaimsOf: func(claim.Holder) []*claim.Spec { return nil },
		claimOn: claimOn, zones: map[string]*zoneState{}, absent: sets.New[claim.Key](), claimErrs: map[string]error{},
	}
}

// retriableErr returns a failure that the caller should retry, as opposed to one that only a binding's user can mend.
func (in *inputs) retriableErr() error {
	errs := slices.Collect(maps.Values(in.claimErrs))
	for _, id := range slices.Sorted(maps.Keys(in.zones)) {
		errs = append(errs, in.zones[id].listErr, in.zones[id].writeErr)
	}
	return cmp.Or(slices.DeleteFunc(errs, failure.IsStalled)...)
}

// formerTunnels returns the IDs of the other tunnels at which records of the desired routes point, and that they are to leave.
func (in *inputs) formerTunnels() (ids []string) {
	for _, route := range in.desired.routes {
		if route.zone.ID == "" {
			continue
		}
		zone := in.zones[route.zone.ID]
		isMoving := route.isMoving() || len(route.adoptionProof(zone)) > 0
		for _, record := range zone.records[route.rule.Hostname] {
			if id := record.TunnelID(); id != "" && id != in.tunnel.ID && (isMoving || in.hasOwnMark(record)) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// zoneState is a DNS zone as it was listed.
type zoneState struct {
	// listing has the zone's records, and records has them by name. Both are empty after a listErr.
	listing []cloudflareapi.Record
	records map[string][]cloudflareapi.Record
	// leftovers are hostnames that may have a record to remove, although Warren has neither claimed nor marked them.
	leftovers []string
	// gone says that the zone no longer exists, and so neither do its records.
	gone bool
	// writeErr ended this sync's writes to the zone.
	listErr, writeErr error
}

func newZoneState(records []cloudflareapi.Record) *zoneState {
	zone := &zoneState{listing: records, records: make(map[string][]cloudflareapi.Record, len(records))}
	for i, record := range records {
		zone.records[record.Name] = appendInPlace(zone.records[record.Name], records, i)
	}
	return zone
}

// appendInPlace appends from[i] to a group. Most groups have one member, and those share the memory of from.
func appendInPlace[T any](group, from []T, i int) []T {
	if len(group) == 0 {
		return from[i : i+1 : i+1]
	}
	return append(group, from[i])
}

// plan is what should change. Its first four fields are applied in their order.
type plan struct {
	claims []claimChange
	// recordsLeaving stop pointing at the tunnel, and recordsArriving start to.
	recordsLeaving  []recordChange
	config          *cloudflareapi.Config
	recordsArriving []recordChange

	// claimedRules are the rules that the tunnel's claim is to list.
	claimedRules []warrenv1alpha1.ClaimedRule
	// stopsServing says that the tunnel would stop serving something.
	stopsServing bool
	// readsUnheldClaim says that the plan rests on a hostname's claim that the tunnel does not hold.
	readsUnheldClaim bool
	// conflicts has the zone of each record that is in a hostname's way, by record ID.
	conflicts map[string]string
	// pendingRemoval has the unwanted hostnames that have not gone yet, with the error if one holds them up.
	pendingRemoval map[string]error
	// unlisted has the hostnames whose claim would be released only because the listing shows no record, with the record's ID if known.
	unlisted map[claim.Key]string
	// hostnames has the result for each hostname that needs a record.
	hostnames map[string]hostnameResult
	// admitted are the desired routes, each with any refusal, and rules is the planner that admitted them.
	admitted []desiredRoute
	rules    *rulePlanner
	// recheck is when time alone may change the plan.
	recheck time.Time
}

func newPlan() *plan {
	return &plan{conflicts: map[string]string{}, pendingRemoval: map[string]error{}, hostnames: map[string]hostnameResult{}, unlisted: map[claim.Key]string{}}
}

func (p *plan) changesNothing() bool {
	return len(p.claims) == 0 && len(p.recordsLeaving) == 0 && p.config == nil && len(p.recordsArriving) == 0
}

// onlyAdds reports whether the plan removes and moves nothing, and claims only free hostnames. Its
// rules then hold once its claims are written, so that they can follow without another plan.
func (p *plan) onlyAdds() bool {
	return !p.stopsServing && len(p.recordsLeaving) == 0 &&
		!slices.ContainsFunc(p.claims, func(c claimChange) bool { return !c.takesFreeName && !c.isTunnels() })
}

// onlyNotedRecords reports whether all that the plan had to do was to store records' IDs in the tunnel's claim,
// and that is all that has happened to the claim. No result depends on those IDs, so the next plan would change nothing.
func (p *plan) onlyNotedRecords(before, after *claim.Spec) bool {
	changesOnlyTunnelsClaim := len(p.claims) == 1 && p.claims[0].isTunnels() && len(p.recordsLeaving) == 0 && p.config == nil && len(p.recordsArriving) == 0
	if !changesOnlyTunnelsClaim || len(p.unlisted) > 0 || len(before.Rules) != len(after.Rules) || !claim.EqualRules(after.Rules, p.claimedRules) {
		return false
	}
	noted := before.DeepCopy()
	for i := range noted.Rules {
		noted.Rules[i].RecordID = after.Rules[i].RecordID
	}
	return claim.Equal(noted, after)
}

// routes returns the result for each desired route. Only the last plan of a sync is asked for them.
func (p *plan) routes() []Route {
	routes := make([]Route, len(p.admitted))
	for i, route := range p.admitted {
		routes[i] = describeRoute(p.rules.in, route, p.rules.explainRefusal(route), p.hostnames[route.rule.Hostname])
	}
	return routes
}

func (p *plan) recheckAt(at time.Time) {
	if p.recheck.IsZero() || at.Before(p.recheck) {
		p.recheck = at
	}
}

// changeClaim plans an edit that no limit applies to, because it adds no holder.
func (p *plan) changeClaim(key claim.Key, change func(*claim.Spec) error) {
	p.claims = append(p.claims, claimChange{key: key, limit: claim.NoLimit, change: change})
}

type claimChange struct {
	key    claim.Key
	limit  int
	change func(*claim.Spec) error
	// takesFreeName says that the change gives the tunnel, and it alone, a hostname that nobody holds.
	takesFreeName bool
}

func (c claimChange) isTunnels() bool { return c.key.Type == warrenv1alpha1.ClaimTunnel }

// recordChange is all that must happen at once for one hostname.
type recordChange struct {
	zone, hostname string
	remove         []string
	write          *cloudflareapi.Record
	// restsOn is the hostname's claim, if the record is removed only because that shows no cluster standing by.
	restsOn *claim.Spec
}

// hostnameResult is the state of a wanted hostname's claim and record.
type hostnameResult struct {
	err error
	// refusesRule says that the hostname gets no rule either.
	refusesRule bool
	role        election.Role
}

// Route is the result for one subject.
type Route struct {
	v1alpha1.RouteStatus

	Binding types.NamespacedName
	// OriginURL is set if the tunnel has the subject's rule.
	OriginURL string
	// Err is why the subject lacks its rule or its record, and ZoneErr why visitors' queries do not get that record.
	Err, ZoneErr error
	// RuleDigest identifies the rule on this tunnel, together with the settings that it inherits.
	RuleDigest string
	// Service is the Service of the binding's namespace that the rule leads to, if any.
	Service string
	// NoReadyBackend says that the Service is a Gateway's proxy, which has nowhere to send the requests.
	NoReadyBackend bool
	// UnreachableStandby says that the route is a standby whose tunnel would answer no request.
	UnreachableStandby bool
}

func describeRoute(in *inputs, desired desiredRoute, err error, hostname hostnameResult) Route {
	rule := desired.rule
	route := Route{
		RouteStatus: v1alpha1.RouteStatus{Subject: desired.subject, Hostname: rule.Hostname, Path: rule.Path, Warning: desired.warning},
		Binding:     desired.binding, OriginURL: rule.Service, Err: err, Service: desired.service, NoReadyBackend: desired.noReadyBackend,
	}
	if desired.hasRule() && in.config != nil {
		rule.Origin, route.AccessPolicy = rule.Origin.Over(in.config.Origin), desired.accessPolicy
		route.RuleDigest = names.Digest(in.tunnel.ID, rule.Digest())
	}
	if role := hostname.role; desired.needsRecord() {
		route.Role, route.Reason, route.Message = role.Name, role.Reason, role.Message
		route.UnreachableStandby = role.Name == v1alpha1.RoleStandby && (role.Fault == election.TunnelDown || role.Fault == election.NotRouted)
		route.Err, route.ZoneErr = cmp.Or(hostname.err, err), checkZone(desired, in.zones[desired.zone.ID])
	}
	route.Ready = route.Err == nil && route.ZoneErr == nil
	return route
}
