package routing

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// TunnelKey names the claim on a tunnel.
func TunnelKey(t cloudflareapi.Tunnel) claim.Key {
	return claim.Key{Type: v1alpha1.ClaimTunnel, Scope: t.AccountID, Name: t.ID}
}

// rulePlanner decides a tunnel's rules: admit says which desired routes get one, and plan adds the rules that stay
// for other reasons. A rule has no field for a mark, so each that Warren writes is first listed in the tunnel's claim.
type rulePlanner struct {
	in      *inputs
	desired *desiredState

	// current has the tunnel's rules, and claimed has Warren's as the tunnel's claim lists them.
	current           ruleSet
	claimed           map[match]v1alpha1.ClaimedRule
	claimedByHostname map[string][]v1alpha1.ClaimedRule
	// routed has the hostnames with a rule, and outOfScope those with a rule whose binding is in no visible namespace.
	routed, outOfScope sets.Set[string]

	signIn *signInPlanner
	// derived has the rules that AccessPolicies call for. They are not among the current ones.
	derived *derivedRules
	// closesCatchAll says that the catch-all would serve protected names, and that there is no room to keep them out of it.
	closesCatchAll bool
}

func newRulePlanner(in *inputs) *rulePlanner {
	entries := in.claimOn(TunnelKey(in.tunnel)).Rules
	size := len(entries)
	r := &rulePlanner{
		in: in, desired: &in.desired, current: make(ruleSet, size+1), claimed: make(map[match]v1alpha1.ClaimedRule, size),
		claimedByHostname: make(map[string][]v1alpha1.ClaimedRule, size), routed: make(sets.Set[string], size+1), outOfScope: sets.New[string](),
	}
	for _, entry := range entries {
		r.addClaimed(entry)
	}
	r.signIn, r.derived = newSignInPlanner(r), newDerivedRules(in.claimOn(TunnelKey(in.tunnel)).DerivedRules)
	if in.config == nil {
		return r
	}
	desired, seesAll := sets.New[match](), len(in.visibleNamespaces) == 0
	if !seesAll {
		for _, route := range in.desired.routes {
			desired.Insert(matchOf(route.rule))
		}
	}
	for i, rule := range slices.Backward(in.config.Ingress) {
		if entry, isDerived := r.derived.find(rule); isDerived {
			r.derived.present[entry.Digest] = entry
			continue
		}
		m := matchOf(rule)
		r.current[m] = &in.config.Ingress[i]
		r.routed.Insert(rule.Hostname)
		// Unless others write to the tunnel, a rule that the claim lacks is Warren's from before the claim was made.
		_, isClaimed := r.claimed[m]
		predatesClaim := !isClaimed && in.authors != WarrenAndOthers && !isCatchAll(rule)
		if predatesClaim && (seesAll || desired.Has(m)) {
			r.addClaimed(v1alpha1.ClaimedRule{Hostname: m.hostname, PathDigest: m.pathDigest, Namespace: in.self.Namespace})
		}
		if !seesAll && !r.managesRule(m) {
			r.outOfScope.Insert(rule.Hostname)
		}
	}
	return r
}

// addClaimed also starts or ends the rule's grace period.
func (r *rulePlanner) addClaimed(entry v1alpha1.ClaimedRule) {
	granted := entry.Hostname == "" || r.in.grants.Allows(entry.Grantee(), entry.Hostname) == nil
	entry.WithdrawAt = account.WithdrawAt(entry.WithdrawAt, granted, r.in.now, r.in.settings.Grace)
	r.claimed[match{entry.Hostname, entry.PathDigest}] = entry
	r.claimedByHostname[entry.Hostname] = append(r.claimedByHostname[entry.Hostname], entry)
}

// managesRule reports whether a rule is Warren's, and was written for a visible namespace.
func (r *rulePlanner) managesRule(m match) bool {
	entry, isClaimed := r.claimed[m]
	return isClaimed && (len(r.in.visibleNamespaces) == 0 || entry.Namespace == "" || slices.Contains(r.in.visibleNamespaces, entry.Namespace))
}

// writtenByOthers reports whether someone other than Warren wrote a rule, so that Warren never changes it.
func (r *rulePlanner) writtenByOthers(m match) bool {
	_, isClaimed := r.claimed[m]
	return r.in.authors == WarrenAndOthers && !isClaimed
}

// keepsHostname reports whether a hostname that no route asks for must keep its record and its claim.
func (r *rulePlanner) keepsHostname(name string) bool {
	if entries := r.claimedByHostname[name]; len(entries) > 0 {
		return slices.ContainsFunc(entries, func(entry v1alpha1.ClaimedRule) bool {
			return r.keepsRule(entry) || (r.outOfScope.Has(name) && !account.GraceIsOver(entry.WithdrawAt, r.in.now))
		})
	}
	return (r.keepsRule(v1alpha1.ClaimedRule{Hostname: name}) || r.outOfScope.Has(name)) && r.in.grants.Allows(r.in.self.Namespace, name) == nil
}

// keepsRule reports whether a rule that no route asks for must stay: its hostname is kept (a paused or
// invalid binding, or any during Withdraw), its grace period has not ended, and its namespace may still have its target.
func (r *rulePlanner) keepsRule(entry v1alpha1.ClaimedRule) bool {
	return r.desired.kept.has(entry.Namespace, entry.Hostname) && !account.GraceIsOver(entry.WithdrawAt, r.in.now) && r.targetAllowed(entry)
}

// targetAllowed reports whether a rule that no route asks for leads to a target that its namespace may have.
func (r *rulePlanner) targetAllowed(entry v1alpha1.ClaimedRule) bool {
	rule, exists := r.current[match{entry.Hostname, entry.PathDigest}]
	namespaces := r.namespacesOf(entry)
	return !exists || len(namespaces) == 0 || slices.ContainsFunc(namespaces, func(namespace string) bool {
		return namespace == "" || r.desired.tenancy.mayKeep(namespace, *rule, entry)
	})
}

// namespacesOf returns the namespaces that a rule belongs to. If its entry names none, those are the ones that keep its hostname.
func (r *rulePlanner) namespacesOf(entry v1alpha1.ClaimedRule) []string {
	if entry.Namespace == "" {
		return r.desired.kept.namespaces[entry.Hostname]
	}
	return []string{entry.Namespace}
}

// noteKeptTargets stores the target of each rule that is kept although its namespace lacks allowTargets, so that a later change shows.
func (r *rulePlanner) noteKeptTargets(own ruleSet, wanted sets.Set[match], claimed map[match]v1alpha1.ClaimedRule) {
	for m, rule := range own {
		if wanted.Has(m) {
			continue
		}
		if entry := claimed[m]; slices.ContainsFunc(r.namespacesOf(entry), func(namespace string) bool {
			_, err := r.desired.tenancy.admitTarget(namespace, *rule)
			return namespace != "" && err != nil
		}) {
			entry.KeptTarget = r.desired.tenancy.targetDigest(*rule)
			claimed[m] = entry
		}
	}
}

// admit refuses each route whose hostname and path another rule has, that would not fit, or that Cloudflare has just refused.
func (r *rulePlanner) admit(routes []desiredRoute) []desiredRoute {
	winners := make(map[match]int, len(routes))
	for i, route := range routes {
		m := matchOf(route.rule)
		// A namespace keeps what it has against an older binding that is edited.
		incumbent := r.claimed[m].Namespace
		first, taken := winners[m]
		if route.hasRule() && (!taken || (route.binding.Namespace == incumbent && routes[first].binding.Namespace != incumbent)) {
			winners[m] = i
		}
	}
	staying := make([]match, 0, len(r.current))
	for m := range r.current {
		if _, isDesired := winners[m]; m != (match{}) && (isDesired || !r.managesRule(m) || r.keepsRule(r.claimed[m])) {
			staying = append(staying, m)
		}
	}
	// Measuring the rules means encoding them, so it is left until a route needs room.
	room := sync.OnceValue(func() *capacity {
		left := r.capacityLeft(r.withCatchAll(nil))
		for _, m := range staying {
			left.subtract(*r.current[m])
		}
		return &left
	})
	for i := range routes {
		route, m := &routes[i], matchOf(routes[i].rule)
		if !route.hasRule() {
			continue
		}
		if r.in.authors != OnlyWarren && r.desired.origin != nil {
			route.rule.Origin = route.rule.Origin.Over(*r.desired.origin)
		}
		if len(r.in.refused) > 0 && r.in.refused[refusalKey(route.rule)] != nil {
			route.refuse(fmt.Errorf("subject %s: %w", route.subject, r.in.refused[refusalKey(route.rule)]))
			r.desired.kept.add(route.binding.Namespace, m.hostname)
		} else if err := r.checkRoute(*route, routes[winners[m]].binding, i == winners[m], room); err != nil {
			route.refuse(err)
		}
	}
	return routes
}

// checkRoute returns why a route gets no rule. Otherwise it reserves room for the rule.
func (r *rulePlanner) checkRoute(route desiredRoute, winner types.NamespacedName, won bool, room func() *capacity) error {
	m := matchOf(route.rule)
	var err error
	switch existing, exists := r.current[m]; {
	case !won:
		return failure.Stalled("RouteTaken", "subject %s: TunnelBinding %s already routes %s with this path; change one of them", route.subject, winner, m.hostname)
	case exists && !r.managesRule(m) && !existing.Equal(route.rule):
		return failure.Stalled("RouteTaken", "subject %s: the tunnel has a rule for %s with this path that is not this binding's; remove it at Cloudflare", route.subject, m.hostname)
	case exists && r.namespaceKeeping(route) != "":
		return failure.Stalled("RouteTaken", "subject %s: a binding in namespace %s keeps the rule for %s with this path; change one of them", route.subject, r.namespaceKeeping(route), m.hostname)
	case !exists:
		err = room().reserve(1, route.rule.Size())
	case !existing.Equal(route.rule):
		if err = room().reserve(0, route.rule.Size()-existing.Size()); err != nil {
			r.desired.kept.add(route.binding.Namespace, m.hostname)
		}
	}
	if err != nil {
		return fmt.Errorf("subject %s: %w", route.subject, err)
	}
	return nil
}

// namespaceKeeping returns another namespace whose last good rule a route would replace, if there is one. That
// namespace's mistake or pause must not hand its traffic to a neighbour, or to a restored copy of its binding.
func (r *rulePlanner) namespaceKeeping(route desiredRoute) string {
	m := matchOf(route.rule)
	entry := r.claimed[m]
	if entry.Namespace == "" && r.current.get(m).Service == route.rule.Service {
		return ""
	}
	for _, namespace := range r.namespacesOf(entry) {
		if namespace != "" && namespace != route.binding.Namespace && slices.Contains(r.desired.kept.namespaces[m.hostname], namespace) && r.keepsRule(entry) {
			return namespace
		}
	}
	return ""
}

// explainRefusal returns a route's error, and adds what becomes of the rule that the tunnel has for it.
func (r *rulePlanner) explainRefusal(route desiredRoute) error {
	entry := r.claimed[matchOf(route.rule)]
	if route.err != nil && entry.WithdrawAt != nil && !account.GraceIsOver(entry.WithdrawAt, r.in.now) {
		return failure.Stalled("GrantWithdrawn", "%w; %s is served until %s, unless the grant is restored",
			route.err, entry.Hostname, entry.WithdrawAt.UTC().Format(time.RFC3339))
	}
	switch rule, exists := r.current[matchOf(route.rule)]; {
	case route.err == nil, route.hasRule(), !exists, entry.Namespace != "" && entry.Namespace != route.binding.Namespace:
	case rule.Service == unavailable:
		return fmt.Errorf("%w; meanwhile it answers 503, as no rule has the protection that was asked for", route.err)
	case errors.Is(route.err, errNeedsAllowTargets) && r.keepsRule(entry):
		return fmt.Errorf("%w; meanwhile its last good rule is served", route.err)
	}
	return route.err
}

// plan decides the tunnel's configuration, and the list of rules that its claim must have before that is written.
func (r *rulePlanner) plan(p *plan, routes []desiredRoute) {
	key := TunnelKey(r.in.tunnel)
	stored := r.in.claimOn(key)
	claimed, derived := maps.Clone(r.claimed), stored.DerivedRules
	var own ruleSet
	if r.in.config != nil {
		// A hostname that is claimed keeps an entry even with no rule, since grants are enforced on entries.
		withoutRule := sets.New[string]()
		for _, held := range r.in.held {
			if !r.routed.Has(held.Name) {
				withoutRule.Insert(held.Name)
			}
		}
		maps.DeleteFunc(claimed, func(m match, _ v1alpha1.ClaimedRule) bool {
			_, exists := r.current[m]
			return !exists && !withoutRule.Has(m.hostname)
		})
		own = r.desiredRules(routes, claimed)
		wanted := make(sets.Set[match], len(own))
		for m := range own {
			wanted.Insert(m)
		}
		foreign := r.addKeptRules(p, own)
		r.closeUnprotected(own, wanted, slices.Concat(foreign, r.withCatchAll(nil)), claimed)
		rules := r.withSignIn(routes, own, wanted, foreign)
		r.noteKeptTargets(own, wanted, claimed)
		r.assemble(p, rules, claimed)
		derived = r.derived.entries(own)
	}
	r.signIn.noteRecords(claimed, own)

	entries := sortedEntries(claimed)
	r.noteRecords(entries)
	p.claimedRules = entries
	for _, entry := range entries {
		if entry.WithdrawAt != nil && !account.GraceIsOver(entry.WithdrawAt, r.in.now) {
			p.recheckAt(entry.WithdrawAt.Time)
		}
	}
	if isCurrent := claim.EqualRules(stored.Rules, entries) && slices.Equal(stored.DerivedRules, derived); !isCurrent && claim.Find(stored, r.in.self) != nil {
		p.changeClaim(key, func(spec *claim.Spec) error {
			if claim.Find(spec, r.in.self) == nil {
				return failure.ErrStale
			}
			spec.Rules, spec.DerivedRules = entries, derived
			return nil
		})
	}
}

// sortedEntries returns rules in the order in which a tunnel's claim lists them. It sorts their keys, which are cheaper to move.
func sortedEntries(claimed map[match]v1alpha1.ClaimedRule) []v1alpha1.ClaimedRule {
	keys := slices.AppendSeq(make([]match, 0, len(claimed)), maps.Keys(claimed))
	slices.SortFunc(keys, func(a, b match) int {
		return cmp.Or(strings.Compare(a.hostname, b.hostname), strings.Compare(a.pathDigest, b.pathDigest))
	})
	entries := make([]v1alpha1.ClaimedRule, len(keys))
	for i, m := range keys {
		entries[i] = claimed[m]
	}
	return entries
}

// noteRecords stores the ID of each claimed hostname's record with its rules. The ID stays while a listing lacks the record.
func (r *rulePlanner) noteRecords(entries []v1alpha1.ClaimedRule) {
	listed := make(map[string]string, len(r.in.held))
	for _, held := range r.in.held {
		if zone := r.in.zones[held.Scope]; zone != nil {
			if i := slices.IndexFunc(zone.records[held.Name], cloudflareapi.Record.IsCNAME); i >= 0 {
				listed[held.Name] = zone.records[held.Name][i].ID
			}
		}
	}
	for i := range entries {
		entry := &entries[i]
		if entry.RecordID = listed[entry.Hostname]; entry.RecordID == "" {
			entry.RecordID = r.recordID(entry.Hostname)
		}
	}
}

// recordID returns the record ID that was last stored for a hostname, if any.
func (r *rulePlanner) recordID(name string) string {
	for _, entry := range r.claimedByHostname[name] {
		if entry.RecordID != "" {
			return entry.RecordID
		}
	}
	return ""
}

// desiredRules returns the rules that the admitted routes need, and adds them to claimed.
func (r *rulePlanner) desiredRules(routes []desiredRoute, claimed map[match]v1alpha1.ClaimedRule) ruleSet {
	own := make(ruleSet, len(routes))
	for i := range routes {
		route, m := &routes[i], matchOf(routes[i].rule)
		// If someone else's rule does the same already, it serves the route and stays theirs.
		if _, exists := r.current[m]; route.hasRule() && (!exists || r.managesRule(m)) {
			own[m] = &route.rule
			claimed[m] = v1alpha1.ClaimedRule{
				Hostname: m.hostname, PathDigest: m.pathDigest, Namespace: route.binding.Namespace, OnBehalfOf: route.onBehalfOf, WithinNamespace: route.withinNamespace,
				InheritsAccess: r.in.authors != OnlyWarren && route.inheritsAccess, InheritsIPRules: r.in.authors != OnlyWarren && route.inheritsIPRules,
			}
		}
	}
	return own
}

// addKeptRules adds Warren's rules that stay although no route asks for them, and returns the rules of others.
// A hostname keeps its rules until its record has gone.
func (r *rulePlanner) addKeptRules(p *plan, own ruleSet) (foreign []cloudflareapi.Rule) {
	for _, rule := range r.in.config.Ingress {
		m := matchOf(rule)
		// A connector rejects all of its rules if one names a file that it lacks.
		usable := rule.Origin.CAPool == "" || slices.Contains(r.desired.caFiles, path.Base(rule.Origin.CAPool))
		_, removalPending := p.pendingRemoval[rule.Hostname]
		switch _, replaced := own[m]; {
		case isCatchAll(rule), replaced, r.derived.has(rule):
		case r.writtenByOthers(m):
			foreign = append(foreign, rule)
		case !r.managesRule(m):
			// Warren wrote it for a namespace that it no longer serves.
			foreign = append(foreign, r.signIn.protectKept(r.withTunnelProtection(rule)))
		case removalPending && !r.targetAllowed(r.claimed[m]):
			own[m] = new(closedRule(rule))
		case usable && (removalPending || r.keepsRule(r.claimed[m])):
			own[m] = new(r.withTunnelProtection(rule))
		default:
			p.stopsServing = true
		}
	}
	return foreign
}

// setsCatchAll says whether the catch-all follows the tunnel's fallbackTarget. The default leaves someone else's alone.
func (r *rulePlanner) setsCatchAll() bool {
	return r.desired.fallback != "" && (r.in.authors != WarrenAndOthers || r.desired.fallback != notFound || r.managesRule(match{}))
}

// withCatchAll ends some rules with the catch-all. A tunnel that others write to gets none by default while it has no other rule.
func (r *rulePlanner) withCatchAll(rules []cloudflareapi.Rule) []cloudflareapi.Rule {
	last, exists := r.current.get(match{}), r.current[match{}] != nil
	switch {
	case r.in.config == nil:
		return rules
	case r.setsCatchAll():
		last = r.withTunnelProtection(cloudflareapi.Rule{Service: r.desired.fallback})
	case !exists && len(rules) == 0 && r.in.authors == WarrenAndOthers:
		return nil
	case !exists:
		last = cloudflareapi.Rule{Service: notFound}
	case !r.writtenByOthers(match{}):
		last = r.withTunnelProtection(last)
	}
	if r.closesCatchAll && isBroad(last) && (r.setsCatchAll() || !r.writtenByOthers(match{})) {
		last = closedRule(last)
	}
	return append(rules, last)
}

// assemble ends the rules with the catch-all, and plans the configuration if it differs from the current one.
func (r *rulePlanner) assemble(p *plan, rules []cloudflareapi.Rule, claimed map[match]v1alpha1.ClaimedRule) {
	switch rules = r.withCatchAll(rules); {
	case len(rules) == 0:
		return
	case !r.setsCatchAll():
	case r.in.authors == WarrenAndOthers && r.desired.fallback != notFound:
		claimed[match{}] = v1alpha1.ClaimedRule{}
	case rules[len(rules)-1].Equal(r.current.get(match{})):
		delete(claimed, match{})
	}
	if config := r.configWith(rules); !config.Equal(*r.in.config) {
		p.config = &config
	}
}

// configWith returns the configuration with other rules, and with the tunnel's settings where those are Warren's to write.
func (r *rulePlanner) configWith(rules []cloudflareapi.Rule) cloudflareapi.Config {
	config := *r.in.config
	config.Ingress = rules
	if r.in.authors != WarrenAndOthers && r.desired.origin != nil {
		if config.Origin = *r.desired.origin; r.in.authors != OnlyWarren {
			config.Origin = cloudflareapi.Origin{}
		}
	}
	return config
}
