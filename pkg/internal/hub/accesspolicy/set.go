package accesspolicy

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

// The causes for which a name that is under a policy is not served.
var (
	// NotFound says that the policy does not exist.
	NotFound = &failure.Cause{Reason: "AccessPolicyNotFound"}
	// Conflict says that several policies have the same right to the name.
	Conflict = &failure.Cause{Reason: "AccessPolicyConflict"}
	// NotEnforceable says that the policy cannot be enforced where the name is published.
	NotEnforceable = &failure.Cause{Reason: "AccessPolicyNotEnforceable"}
)

// invalidName is recorded for an annotation whose value cannot be a policy's name. The value itself might be anything, even a secret.
const invalidName = "(not a name)"

// Set is a hub's policies at one moment. The zero value is that of a hub which cannot read them.
type Set struct {
	byName map[string]*Policy
	// protecting and unprotecting have, for each clean pattern, the sorted names of the policies that list it.
	protecting, unprotecting map[string][]string
}

// NewSet indexes policies, and keeps pointers into the slice.
func NewSet(policies ...v1alpha1.AccessPolicy) Set {
	s := Set{byName: make(map[string]*Policy, len(policies)), protecting: map[string][]string{}, unprotecting: map[string][]string{}}
	for i := range policies {
		s.byName[policies[i].Name] = &Policy{&policies[i]}
	}
	index := func(into map[string][]string, name string, patterns []string) {
		for _, typed := range patterns {
			if pattern, err := hostname.Clean(trim(typed)); err == nil && !slices.Contains(into[pattern], name) {
				into[pattern] = append(into[pattern], name)
			}
		}
	}
	for _, policy := range s.All() {
		index(s.protecting, policy.Name, policy.Spec.Hostnames)
		index(s.unprotecting, policy.Name, policy.Spec.Unprotect)
	}
	return s
}

// IsReadable reports whether the hub can read policies at all.
func (s Set) IsReadable() bool { return s.byName != nil }

// IsEmpty reports whether there is no policy.
func (s Set) IsEmpty() bool { return len(s.byName) == 0 }

// Get returns the policy with a name, or nil.
func (s Set) Get(name string) *Policy { return s.byName[name] }

// All returns the policies by name.
func (s Set) All() []*Policy {
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *Policy) int { return cmp.Compare(a.Name, b.Name) })
}

// Patterns returns every policy's hostnames, the most specific first.
func (s Set) Patterns() []string {
	return slices.SortedFunc(maps.Keys(s.protecting), func(a, b string) int { return cmp.Or(cmp.Compare(specificity(b), specificity(a)), cmp.Compare(a, b)) })
}

// PatternsBelow returns those of Patterns that are a part of what a wildcard serves. Decide for the wildcard does not
// consider them, so whoever serves the wildcard must decide for each, and keep its requests from falling to the wildcard.
func (s Set) PatternsBelow(wildcard string) []string {
	return slices.DeleteFunc(s.Patterns(), func(pattern string) bool { return pattern == wildcard || !hostname.Covers(wildcard, pattern) })
}

// Asked returns what an object's annotation asks for: a policy's name, NoAccessPolicy, or "" if it has no such annotation.
func Asked(annotations map[string]string) string {
	typed, isSet := annotations[v1alpha1.AccessPolicyAnnotation]
	name := strings.ToLower(trim(typed))
	if isSet && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return invalidName
	}
	return name
}

// Request is all that decides which policy a name is under.
type Request struct {
	// Hostname is clean. It is empty for an address that has none, to which only annotations apply.
	Hostname string
	// Asked has the result of Asked for each object that publishes the name.
	Asked []string
	// Last is the record of the previous Decision, if there was one.
	Last v1alpha1.PolicyInForce
	// OwnCredential says that the name is published with a credential of the spoke's own.
	OwnCredential bool
}

// Decision says how a name may be served. In the zero value it is public.
type Decision struct {
	// InForce is to be stored in the claim, whether or not there is an error.
	InForce v1alpha1.PolicyInForce
	// Policy must be enforced. It is nil if Err is set, and then nothing may be served.
	Policy *Policy
	Err    error
}

// IsPublic reports whether the name is under no policy.
func (d Decision) IsPublic() bool { return d.InForce.Name == "" }

// Decide returns the policy that a name is under. A policy's hostnames come before annotations.
func (s Set) Decide(req Request) Decision {
	asked := slices.DeleteFunc(slices.Clone(req.Asked), func(name string) bool { return name == "" || name == v1alpha1.NoAccessPolicy })
	slices.Sort(asked)
	asked = slices.Compact(asked)
	last := s.stillRetained(req)

	var tied []string
	var d Decision
	if !req.OwnCredential {
		if d.InForce.Pattern, tied = s.mostSpecific(req.Hostname); len(tied) > 0 {
			d.InForce.Name = tied[0]
		}
	}
	switch {
	case last.Pattern != "" && last.Name != d.InForce.Name && specificity(last.Pattern) > specificity(d.InForce.Pattern):
		d.InForce, tied = last, nil // A broader policy may admit more, so the name does not fall to it.
	case len(tied) > 0:
	case len(asked) > 0:
		d.InForce, tied = v1alpha1.PolicyInForce{Name: asked[0]}, asked
	case last.Name != "":
		d.InForce = last
	default:
		return d
	}
	if len(tied) > 1 && slices.Contains(tied, req.Last.Name) {
		d.InForce.Name = req.Last.Name // The application stays as it is while the tie lasts.
	}
	if d.Err = s.check(req, d.InForce, tied, asked); d.Err == nil {
		d.Policy = s.byName[d.InForce.Name]
	}
	return d
}

// stillRetained returns the last record, unless someone has unprotected the name.
func (s Set) stillRetained(req Request) (last v1alpha1.PolicyInForce) {
	if req.Last.Name == "" || (req.Last.Pattern == "" && slices.Contains(req.Asked, v1alpha1.NoAccessPolicy)) {
		return last
	}
	for pattern := range PatternsCovering(req.Hostname) {
		if by := s.unprotecting[pattern]; slices.Contains(by, req.Last.Name) || (len(by) > 0 && s.byName[req.Last.Name] == nil) {
			return last
		}
	}
	last, last.Retained = req.Last, true
	return last
}

// check returns why a name that is under a policy cannot be served.
func (s Set) check(req Request, inForce v1alpha1.PolicyInForce, tied, asked []string) error {
	name := cmp.Or(req.Hostname, "the address")
	other := slices.IndexFunc(asked, func(policy string) bool { return policy != inForce.Name })
	switch missing := s.byName[inForce.Name] == nil; {
	case !s.IsReadable():
		return NotFound.Stalled("%s is not served, as the hub may not read AccessPolicies; apply this release's CRDs and roles to the hub, and restart it", name)
	case req.OwnCredential:
		return NotEnforceable.Stalled("%s is not served, as AccessPolicy %s applies only with a ProviderAccount, and not with the spoke's own credential", name, inForce.Name)
	case len(tied) > 1 && inForce.Pattern != "":
		return Conflict.Stalled("%s is not served while AccessPolicies %s all list %s; leave it in one", name, strings.Join(tied, ", "), inForce.Pattern)
	case len(tied) > 1:
		return Conflict.Stalled("%s is not served while its objects ask for different AccessPolicies (%s); name the same in each", name, strings.Join(tied, ", "))
	case missing && inForce.Retained:
		return NotFound.Stalled("%s is not served, as it is under AccessPolicy %s, which the hub does not have; restore that, or %s", name, inForce.Name, HowToUnprotect(inForce))
	case missing:
		return NotFound.Stalled("%s is not served, as the hub has no AccessPolicy %s; correct the annotation %s", name, inForce.Name, v1alpha1.AccessPolicyAnnotation)
	case other >= 0:
		return Conflict.Stalled("%s is not served while the annotation %s names %s, as it is always under AccessPolicy %s; remove the annotation",
			name, v1alpha1.AccessPolicyAnnotation, asked[other], inForce.Name)
	}
	return nil
}

// HowToUnprotect says what makes a retained name public. It completes "to make it public, ".
func HowToUnprotect(inForce v1alpha1.PolicyInForce) string {
	if inForce.Pattern == "" {
		return "set the annotation " + v1alpha1.AccessPolicyAnnotation + " to " + v1alpha1.NoAccessPolicy
	}
	return "list the name in spec.unprotect of an AccessPolicy " + inForce.Name + " on the hub"
}

// mostSpecific returns the most specific pattern that covers a name, and the policies that list it.
func (s Set) mostSpecific(name string) (pattern string, policies []string) {
	if len(s.protecting) == 0 {
		return "", nil
	}
	for pattern := range PatternsCovering(name) {
		if policies := s.protecting[pattern]; len(policies) > 0 {
			return pattern, policies
		}
	}
	return "", nil
}

// PatternsCovering yields every pattern that covers a name, the most specific first.
func PatternsCovering(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if name == "" || !yield(name) {
			return
		}
		for _, parent, found := strings.Cut(strings.TrimPrefix(name, "*."), "."); found; _, parent, found = strings.Cut(parent, ".") {
			if !yield("*." + parent) {
				return
			}
		}
	}
}

// specificity orders the patterns that cover one name: more labels come first, and an exact name before a wildcard. It is zero for no pattern.
func specificity(pattern string) int {
	switch labels := strings.Count(pattern, ".") + 1; {
	case pattern == "":
		return 0
	case hostname.IsWildcard(pattern):
		return 2 * labels
	default:
		return 2*labels + 1
	}
}
