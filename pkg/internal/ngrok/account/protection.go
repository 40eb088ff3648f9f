package account

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/ngrok/accessrules"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Protection is what AccessPolicies ask of an endpoint. The zero value asks nothing.
type Protection struct {
	accessrules.Result

	// InForce is the policy that the whole URL is under, if any.
	InForce v1alpha1.PolicyInForce
	// Err is why the endpoint must serve nothing.
	Err error

	// parts are the names below a wildcard that are under a policy.
	parts []accessrules.Part
}

// Apply returns a traffic policy with the protection's rules, in place of those of any earlier one.
func (p Protection) Apply(policy trafficpolicy.Policy) (trafficpolicy.Policy, error) {
	if p.Err != nil {
		return nil, p.Err
	}
	protected, err := policy.WithAccess(p.Rules)
	if err != nil {
		return nil, accesspolicy.NotEnforceable.Stalled("nothing is served, as an AccessPolicy applies and %w", err)
	}
	return protected, nil
}

// Describe says, for a condition, which policies apply and which names below a wildcard are closed. It is empty if none applies.
func (p Protection) Describe() string {
	var sentences, names []string
	if p.InForce.Name != "" {
		sentences = append(sentences, "AccessPolicy "+p.InForce.Name+" is in force")
	}
	for _, part := range p.parts {
		if part.InForce.Name != p.InForce.Name {
			names = append(names, fmt.Sprintf("%s (%s)", part.Pattern, part.InForce.Name))
		}
	}
	if len(names) > 0 {
		sentences = append(sentences, "names with an AccessPolicy of their own are "+conditions.ListSome(names))
	}
	for _, err := range p.Closed {
		sentences = append(sentences, err.Error())
	}
	return strings.Join(sentences, "; ")
}

// protectionFacts are all that decides how one holder serves a URL.
type protectionFacts struct {
	policies accesspolicy.Set
	url      EndpointURL
	// claim is the one on the URL. It is empty if the holder has none, as on a hub that is being rebuilt.
	claim  *claim.Spec
	holder claim.Holder
	// asked is what the holder's annotation asks for, and reported the policy that its status last named for the URL.
	asked, reported string
	// beside are the claims on the same public hostname under other schemes, and below those on the URLs below a wildcard.
	beside, below []*claim.Spec
}

func (f protectionFacts) decide() Protection {
	req := accesspolicy.Request{Asked: []string{f.asked}, Last: v1alpha1.PolicyInForce{Name: f.reported}}
	if !f.url.IsAddress() {
		req.Hostname = f.url.Host
	}
	if entry := claim.Find(f.claim, f.holder); entry != nil {
		req.Last, req.OwnCredential = cmp.Or(entry.AccessPolicy, req.Last), entry.Account == ""
	}
	// ngrok runs the traffic policy of whichever member of a pool it picks, so the pool is only as closed as its most open member.
	// A visitor can pick the scheme, so the same goes for a hostname's endpoints.
	for _, spec := range append([]*claim.Spec{f.claim}, f.beside...) {
		for _, peer := range spec.Holders {
			if req.Last = cmp.Or(req.Last, peer.AccessPolicy); !claim.Is(f.holder)(peer) {
				req.Asked = append(req.Asked, askedBy(peer))
			}
		}
	}
	whole := f.policies.Decide(req)
	if whole.InForce.Pattern == "" && !whole.IsPublic() {
		// A member that only follows its pool must not count as asking, or none could ever take the policy back.
		whole.InForce.Retained = f.asked != whole.InForce.Name
	}
	p := Protection{InForce: whole.InForce}
	if hostname.IsWildcard(f.url.Host) && !req.OwnCredential {
		p.parts = f.decideParts()
	}
	p.Result, p.Err = accessrules.Build(f.url.URL, whole, p.parts)
	return p
}

// askedBy returns the policy that a holder's annotation asked for when its record was made.
func askedBy(h claim.Holder) string {
	if h.AccessPolicy.Pattern != "" || h.AccessPolicy.Retained {
		return ""
	}
	return h.AccessPolicy.Name
}

// decideParts returns the protected names below a wildcard. ngrok gives the wildcard their requests while they have no endpoint online.
func (f protectionFacts) decideParts() (parts []accessrules.Part) {
	last := map[string]v1alpha1.PolicyInForce{}
	for _, pattern := range f.policies.PatternsBelow(f.url.Host) {
		last[pattern] = v1alpha1.PolicyInForce{}
	}
	for _, derived := range f.claim.DerivedRules {
		last[derived.Hostname] = derived.AccessPolicy
	}
	for _, spec := range f.below {
		for _, h := range spec.Holders {
			if h.AccessPolicy.Name != "" {
				last[hostOf(spec)] = cmp.Or(last[hostOf(spec)], h.AccessPolicy)
			}
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(last)) {
		if d := f.policies.Decide(accesspolicy.Request{Hostname: pattern, Last: last[pattern]}); !d.IsPublic() {
			parts = append(parts, accessrules.Part{Decision: d, Pattern: pattern})
		}
	}
	return parts
}

// record writes the protection into the claim on its URL, so that it outlasts the policy and the annotation.
// A name below a wildcard that asked for its policy has a claim of its own for that.
func (p Protection) record(spec *claim.Spec, h claim.Holder) {
	claim.Find(spec, h).AccessPolicy, spec.DerivedRules = p.InForce, nil
	for _, part := range p.parts {
		if part.InForce.Pattern == part.Pattern {
			spec.DerivedRules = append(spec.DerivedRules, v1alpha1.DerivedRule{Hostname: part.Pattern, AccessPolicy: part.InForce})
		}
	}
}

// keysBeside returns the keys of the claims on a URL's public hostname under the other schemes.
func keysBeside(url EndpointURL) (keys []claim.Key) {
	for _, scheme := range []string{"https", "http", "tls"} {
		if url.NeedsDomain() && scheme != url.Scheme {
			keys = append(keys, KeyOf(v1alpha1.ClaimURL, url.withScheme(scheme).String()))
		}
	}
	return keys
}

// subscribeToOptIns wakes the reconciled endpoint when one in any cluster asks for a policy that bears on the URL.
func (m *Manager) subscribeToOptIns(scope *reconcile.Scope, url EndpointURL) {
	for _, key := range keysBeside(url) {
		m.Claims.Subscribe(scope, key)
	}
	if hostname.IsWildcard(url.Host) {
		m.Claims.SubscribeToAccessPolicies(scope, v1alpha1.ClaimURL)
	}
}

func (m *Manager) readProtectionFacts(ctx context.Context, url EndpointURL, spec *claim.Spec, h claim.Holder) (f protectionFacts, err error) {
	f = protectionFacts{url: url, claim: spec, holder: h}
	for _, key := range keysBeside(url) {
		f.beside = append(f.beside, m.Claims.Get(key))
	}
	if hostname.IsWildcard(url.Host) {
		for _, other := range m.Claims.OfType(v1alpha1.ClaimURL) {
			if host := hostOf(other); host != url.Host && hostname.Covers(url.Host, host) {
				f.below = append(f.below, other)
			}
		}
		slices.SortFunc(f.below, func(a, b *claim.Spec) int { return cmp.Compare(a.Name, b.Name) })
	}
	f.policies, err = m.Policies.Load(ctx)
	return f, err
}

// Protect returns how the reconciled endpoint may serve a URL, once that is recorded in its claim.
// reported is the policy that the endpoint's status names for that URL, which counts only if the claims have been lost.
func (m *Manager) Protect(ctx context.Context, scope *reconcile.Scope, url EndpointURL, reported string) Protection {
	holder, held, spec := claim.HolderOf(scope), m.HeldClaims(scope, v1alpha1.ClaimURL), &claim.Spec{}
	i := slices.IndexFunc(held, func(spec *claim.Spec) bool { return spec.Name == url.String() })
	if i >= 0 {
		spec = held[i]
	}
	m.subscribeToOptIns(scope, url)
	facts, err := m.readProtectionFacts(ctx, url, spec, holder)
	if err != nil {
		return Protection{Err: err}
	}
	facts.asked, facts.reported = accesspolicy.Asked(scope.Object().GetAnnotations()), reported
	p := facts.decide()
	if i >= 0 {
		p.Err = cmp.Or(p.Err, m.editAsHolder(ctx, claim.KeyOf(spec), holder, func(spec *claim.Spec) { p.record(spec, holder) }))
	}
	return p
}
