package routing

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

// An AccessPolicy needs two kinds of rule that no binding asks for. A guard answers 503 for a protected name that a wildcard
// or the catch-all would otherwise serve. An exemption serves an exempt path without the check. Every plan derives both anew,
// and the rest of the planner does not see them. The tunnel's claim lists them by their digests, which is how they are told apart.

// derivedRules are the guards and exemptions that a tunnel has, and those that it is to have.
type derivedRules struct {
	stored map[string][]v1alpha1.DerivedRule
	// present are those of stored that the tunnel has now, and wanted the ones of this plan. Both are by digest.
	present, wanted map[string]v1alpha1.DerivedRule
}

func newDerivedRules(stored []v1alpha1.DerivedRule) *derivedRules {
	d := &derivedRules{stored: map[string][]v1alpha1.DerivedRule{}, present: map[string]v1alpha1.DerivedRule{}, wanted: map[string]v1alpha1.DerivedRule{}}
	for _, entry := range stored {
		d.stored[entry.Hostname] = append(d.stored[entry.Hostname], entry)
	}
	return d
}

// find returns the claim's entry for a rule, if the rule is a derived one.
func (d *derivedRules) find(rule cloudflareapi.Rule) (_ v1alpha1.DerivedRule, found bool) {
	if entries := d.stored[rule.Hostname]; len(entries) > 0 && !rule.Origin.ChecksAccess() {
		digest := rule.Digest()
		if i := slices.IndexFunc(entries, func(entry v1alpha1.DerivedRule) bool { return entry.Digest == digest }); i >= 0 {
			return entries[i], true
		}
	}
	return v1alpha1.DerivedRule{}, false
}

func (d *derivedRules) has(rule cloudflareapi.Rule) bool {
	_, found := d.find(rule)
	return found
}

func (d *derivedRules) want(rule cloudflareapi.Rule, inForce v1alpha1.PolicyInForce) {
	digest := rule.Digest()
	d.wanted[digest] = v1alpha1.DerivedRule{Hostname: rule.Hostname, Digest: digest, AccessPolicy: inForce}
}

// entries returns what the claim must list before the rules are written: the wanted ones, and those that have yet to go.
// A derived rule that is the same as one of own, the rules for bindings, becomes that.
func (d *derivedRules) entries(own ruleSet) []v1alpha1.DerivedRule {
	all := maps.Clone(d.present)
	for _, rule := range own {
		if entry, found := d.find(*rule); found {
			delete(all, entry.Digest)
		}
	}
	maps.Copy(all, d.wanted)
	return slices.SortedFunc(maps.Values(all), func(a, b v1alpha1.DerivedRule) int {
		return cmp.Or(strings.Compare(a.Hostname, b.Hostname), strings.Compare(a.Digest, b.Digest))
	})
}

// withSignIn returns all rules but the catch-all in their order, with the checks, guards and exemptions that AccessPolicies call for.
// own are Warren's rules, of which routes ask for the wanted ones.
func (r *rulePlanner) withSignIn(routes []desiredRoute, own ruleSet, wanted sets.Set[match], foreign []cloudflareapi.Rule) []cloudflareapi.Rule {
	for m, rule := range own {
		if !wanted.Has(m) && !r.signIn.of(m.hostname).IsPublic() {
			own[m] = new(r.signIn.protectKept(*rule))
		}
	}
	names := r.protectedNames(own)
	if len(names) == 0 {
		return interleave(own, foreign)
	}
	guards, room := r.guards(names, own, foreign), r.capacityLeft(r.withCatchAll(interleave(own, foreign)))
	size := 0
	for _, guard := range guards {
		size += guard.Size()
	}
	if err := room.reserve(len(guards), size); err != nil {
		r.closeBroadRules(routes, own, err)
		guards = nil
	}
	all := maps.Clone(own)
	for _, guard := range guards {
		all[matchOf(guard)] = &guard
		r.derived.want(guard, r.signIn.of(guard.Hostname).InForce)
	}
	return r.withExemptions(interleave(all, foreign), routes, own, &room)
}

// protectedNames returns the names and patterns under a policy that could be requested from this tunnel.
func (r *rulePlanner) protectedNames(own ruleSet) []string {
	if r.signIn.isUnused() || (r.desired.leavesTunnel && len(own) == 0) {
		return nil
	}
	names := sets.KeySet(r.signIn.last).Union(sets.KeySet(r.desired.askedPolicies)).Insert(r.in.policies.Patterns()...)
	for m := range own {
		names.Insert(m.hostname)
	}
	return slices.DeleteFunc(sets.List(names), func(name string) bool { return r.signIn.of(name).IsPublic() })
}

func isBroad(rule cloudflareapi.Rule) bool {
	return (matchesAnyHost(rule) || hostname.IsWildcard(rule.Hostname)) && !strings.HasPrefix(rule.Service, "http_status:")
}

// guards returns a 503 rule for each protected name whose requests could fall to a broader rule that lacks the same policy's check.
func (r *rulePlanner) guards(names []string, own ruleSet, foreign []cloudflareapi.Rule) (guards []cloudflareapi.Rule) {
	taken := sets.KeySet(own)
	for _, rule := range foreign {
		taken.Insert(matchOf(rule))
	}
	// A guard also remembers its policy, so it stays below a wildcard that answers with a status for the moment.
	broad := slices.DeleteFunc(r.withCatchAll(interleave(own, foreign)), func(rule cloudflareapi.Rule) bool {
		return !isBroad(rule) && !hostname.IsWildcard(rule.Hostname)
	})
	for _, name := range names {
		needed := r.signIn.of(name)
		exposes := func(rule cloudflareapi.Rule) bool {
			theirs := r.signIn.of(rule.Hostname)
			hasSameCheck := needed.Err == nil && theirs.InForce.Name == needed.InForce.Name && theirs.isCheckedBy(rule)
			return (matchesAnyHost(rule) || hostname.Covers(rule.Hostname, name)) && !hasSameCheck
		}
		if !taken.Has(match{hostname: name}) && slices.ContainsFunc(broad, exposes) {
			guards = append(guards, cloudflareapi.Rule{Hostname: name, Service: unavailable})
		}
	}
	return guards
}

// closeBroadRules closes Warren's wildcards and its catch-all, in a tunnel that has no room for the guards.
func (r *rulePlanner) closeBroadRules(routes []desiredRoute, own ruleSet, noRoom error) {
	for i := range routes {
		if route := &routes[i]; route.hasRule() && isBroad(route.rule) {
			route.rule, route.accessPolicy = closedRule(route.rule), ""
			route.err = failure.Stalled("TooManyRules", "%s is not served, as the rules that keep protected names out of it do not fit: %s", route.rule.Hostname, noRoom.Error())
		}
	}
	for m, rule := range own {
		if isBroad(*rule) {
			own[m] = new(closedRule(*rule))
		}
	}
	r.closesCatchAll = true
}

// withExemptions puts a rule for each exempt path just before the rule that would take that path.
func (r *rulePlanner) withExemptions(ordered []cloudflareapi.Rule, routes []desiredRoute, own ruleSet, room *capacity) []cloudflareapi.Rule {
	// A subject that asks for a check of its own has it on every path.
	mayExempt := map[match]bool{}
	for _, route := range routes {
		if route.hasRule() {
			mayExempt[matchOf(route.rule)] = !route.hadOwnCheck
		}
	}
	byPolicy, left := map[string][]accesspolicy.ExemptPath{}, map[string][]accesspolicy.ExemptPath{}
	all := make([]cloudflareapi.Rule, 0, len(ordered)+1)
	for _, rule := range ordered {
		needed, m := r.signIn.of(rule.Hostname), matchOf(rule)
		if needed.check == nil {
			all = append(all, rule)
			continue
		}
		if _, known := byPolicy[needed.Policy.Name]; !known {
			byPolicy[needed.Policy.Name] = needed.Policy.Rules().ExemptPaths
		}
		if _, begun := left[rule.Hostname]; !begun {
			left[rule.Hostname] = slices.Clone(byPolicy[needed.Policy.Name])
		}
		left[rule.Hostname] = slices.DeleteFunc(left[rule.Hostname], func(path accesspolicy.ExemptPath) bool {
			if !takesPath(rule, path) {
				return false
			}
			exemption := exemptionFrom(rule, path)
			allowed, isWanted := mayExempt[m]
			allowed = own[m] != nil && needed.isCheckedBy(rule) && (allowed || (!isWanted && r.derived.has(exemption)))
			if allowed && r.fits(exemption, own, room) {
				all = append(all, exemption)
				r.derived.want(exemption, v1alpha1.PolicyInForce{})
			}
			return true
		})
		all = append(all, rule)
	}
	return all
}

// fits reserves room for an exemption, if the tunnel may have it. cloudflared ignores
// the path once it has chosen a rule that is not for HTTP, so there an exemption would open the whole service.
func (r *rulePlanner) fits(exemption cloudflareapi.Rule, own ruleSet, room *capacity) bool {
	scheme, _, _ := strings.Cut(exemption.Service, ":")
	isHTTP := slices.Contains([]string{"http", "https", "ws", "wss", "unix", "unix+tls"}, scheme) && !isBastion(exemption)
	return isHTTP && own[matchOf(exemption)] == nil && r.in.refused[refusalKey(exemption)] == nil && room.reserve(1, exemption.Size()) == nil
}

func exemptionFrom(rule cloudflareapi.Rule, path accesspolicy.ExemptPath) cloudflareapi.Rule {
	origin := rule.Origin.Edit()
	origin.Access = nil
	return cloudflareapi.Rule{Hostname: rule.Hostname, Path: path.Regexp(), Service: rule.Service, Origin: origin}
}

// takesPath reports whether a rule matches an exempt path and, for a prefix, what is below it.
func takesPath(rule cloudflareapi.Rule, path accesspolicy.ExemptPath) bool {
	if rule.Path == "" {
		return true
	}
	expression, err := regexp.Compile(rule.Path)
	return err == nil && expression.MatchString(path.Path) && (!path.IsPrefix || expression.MatchString(path.Path+"any/thing"))
}
