package account

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/ngrok/accessrules"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

const (
	// ownReconcileWait is how long an endpoint's own reconcile has to apply a change of protection, before the hub acts without the spoke.
	ownReconcileWait = 3 * time.Second
	// protectionMemory is how long the hub remembers when it first saw a protection.
	protectionMemory = time.Hour
)

// enforceProtection is Withdraw for a URL that has come under an AccessPolicy while its cluster is out of reach, or its object
// paused or detached. It returns when to look again, or zero. A cloud endpoint gets the rules. An agent's bind cannot be
// changed from here, so its authtoken loses the right to bind the URL until the endpoint is reconciled.
func (m *Manager) enforceProtection(ctx context.Context, w provider.Withdrawal) (next time.Time, _ error) {
	spec := m.Claims.Get(claim.KeyOf(w.Claim))
	entry := claim.Find(spec, w.Holder)
	url, isURL := urlIn(spec)
	if entry == nil || !isURL {
		return next, nil
	}
	facts, err := m.readProtectionFacts(ctx, url, spec, *entry)
	if err != nil {
		return next, err
	}
	facts.asked = askedBy(*entry)
	p := facts.decide()
	if (len(p.Rules) == 0 && p.Err == nil) || (entry.Kind == AgentEndpointKind && p.isRecordedIn(spec, *entry)) {
		return next, nil
	}
	due := m.firstSeen(spec, *entry, p).Add(ownReconcileWait)
	if m.now().Before(due) {
		return due, nil
	}
	access, err := w.Open(ctx)
	if err != nil {
		return next, err
	}
	c, err := m.newClient(access, *entry, due.Add(-ownReconcileWait))
	if err != nil {
		return next, err
	}
	if entry.Kind == AgentEndpointKind {
		return next, c.forbidBind(ctx, claim.KeyOf(spec), p)
	}
	if err := m.editAsHolder(ctx, claim.KeyOf(spec), *entry, func(spec *claim.Spec) { p.record(spec, *entry) }); err != nil {
		return next, err
	}
	return next, c.protectCloudEndpoints(ctx, url, p)
}

// urlIn returns the URL that a claim is on, unless the claim is of another kind.
func urlIn(spec *claim.Spec) (_ EndpointURL, found bool) {
	if spec.Type != v1alpha1.ClaimURL || isForward(spec) {
		return EndpointURL{}, false
	}
	binding := Public
	if isInternal(hostOf(spec)) {
		binding = Internal
	} else if spec.Scope != globalScope {
		binding = Kubernetes
	}
	url, err := ParseEndpointURL(spec.Name, binding)
	return url, err == nil
}

// isRecordedIn reports whether the holder's reconcile has seen which policies apply.
func (p Protection) isRecordedIn(spec *claim.Spec, entry claim.Holder) bool {
	recorded := map[string]string{"": entry.AccessPolicy.Name}
	for _, derived := range spec.DerivedRules {
		recorded[derived.Hostname] = derived.AccessPolicy.Name
	}
	for _, part := range p.parts {
		if part.InForce.Pattern == part.Pattern && recorded[part.Pattern] != part.InForce.Name {
			return false
		}
	}
	return recorded[""] == p.InForce.Name
}

// firstSeen returns when this replica first found that a holder is to have a protection.
func (m *Manager) firstSeen(spec *claim.Spec, h claim.Holder, p Protection) time.Time {
	key := names.Digest(spec.Scope, spec.Name, claim.Describe(h), p.InForce.Name, p.Rules.String())
	seen, known := m.protectionsSeen.Get(key)
	if !known {
		seen = m.now()
		m.protectionsSeen.Set(key, seen, protectionMemory)
	}
	return seen.(time.Time)
}

func (c *Client) forbidBind(ctx context.Context, key claim.Key, p Protection) error {
	unlock, err := c.manager.LockAgents(ctx, c.Holder)
	if err != nil {
		return err
	}
	defer unlock()
	// The endpoint's own reconcile may have come meanwhile. If it comes later, it puts the rule back.
	spec := c.Claims.Get(key)
	if entry := claim.Find(spec, c.Holder); entry == nil || p.isRecordedIn(spec, *entry) {
		return nil
	}
	return c.removeRuleFromNamespace(ctx, ruleOf(spec), key)
}

// protectCloudEndpoints gives the object's cloud endpoints at a URL their rules, or else rules that turn everybody away.
func (c *Client) protectCloudEndpoints(ctx context.Context, url EndpointURL, p Protection) error {
	outdated := func(e ngrokapi.Endpoint) (want trafficpolicy.Policy, isOutdated bool) {
		have, _ := trafficpolicy.Parse([]byte(e.TrafficPolicy))
		want, err := p.Apply(have)
		if err != nil {
			want = accessrules.Closed(url.URL, p.InForce.Name)
			if withOwnRules, err := have.WithAccess(want); err == nil {
				want = withOwnRules // They serve again once the policy can be enforced.
			}
		}
		return want, URLOf(e) == url && have.LacksAccess(want)
	}
	all, err := c.API.Endpoints(ctx)
	if err != nil {
		return err
	}
	for _, listed := range Owned(c, all) {
		if _, isOutdated := outdated(listed); !isOutdated {
			continue
		}
		// The listing may be older than the user's last edit, which must not be undone.
		endpoint, exists, err := ngrokapi.Refresh(ctx, c.API, listed)
		if want, isOutdated := outdated(endpoint); err == nil && exists && isOutdated {
			log.FromContext(ctx).Info("Protecting a cloud endpoint that its cluster has not", "url", url.String())
			_, err = ngrokapi.Update(ctx, c.API, endpoint, ngrokapi.EndpointSettings{Notes: endpoint.Notes, TrafficPolicy: want.String()})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
