package access

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// use is one tunnel's rules for a hostname.
type use struct {
	// inForce is empty if the tunnel serves the hostname to everybody.
	inForce v1alpha1.PolicyInForce
	// holdsClaim says that the hostname's DNS record is the tunnel's, alone or with others.
	holdsClaim bool
}

// entitles reports whether the use is reason enough to put an application in front of the hostname. An application
// meets every request for the hostname, wherever that is served, so an annotation counts only with the hostname's claim.
func (u use) entitles() bool {
	return u.inForce.Pattern != "" || (u.inForce.Name != "" && u.holdsClaim)
}

// demand is what the claims say of the tunnels that use a hub's credential in one account.
type demand struct {
	uses map[string][]use
	// policies are the names of those that some hostname is under, and credentials those of the ProviderAccounts of its tunnels.
	policies, credentials sets.Set[string]
	// accounts are the ProviderAccounts of all the tunnels, and zoneIDs has the zones in which each has records.
	accounts sets.Set[string]
	zoneIDs  map[string]sets.Set[string]
}

// demandOf reads tunnels' claims. hostnamesOf returns a holder's claims on hostnames.
func demandOf(accountID string, tunnels []*claim.Spec, hostnamesOf func(claim.Holder) []*claim.Spec) demand {
	d := demand{uses: map[string][]use{}, policies: sets.New[string](), credentials: sets.New[string](), accounts: sets.New[string](), zoneIDs: map[string]sets.Set[string]{}}
	for _, spec := range slices.SortedFunc(slices.Values(tunnels), func(a, b *claim.Spec) int { return cmp.Compare(a.Name, b.Name) }) {
		if spec.Scope != accountID || len(spec.Holders) == 0 || spec.Holders[0].Account == "" {
			continue
		}
		account := spec.Holders[0].Account
		if !d.accounts.Has(account) {
			d.accounts.Insert(account)
			d.zoneIDs[account] = sets.New[string]()
		}
		held := sets.New[string]()
		for _, hostname := range hostnamesOf(spec.Holders[0]) {
			held.Insert(hostname.Name)
			d.zoneIDs[account].Insert(hostname.Scope)
		}
		for _, rule := range spec.Rules {
			if u := (use{rule.AccessPolicy, held.Has(rule.Hostname)}); rule.Hostname != "" && !slices.Contains(d.uses[rule.Hostname], u) {
				d.uses[rule.Hostname] = append(d.uses[rule.Hostname], u)
			}
			if rule.AccessPolicy.Name != "" {
				d.policies.Insert(rule.AccessPolicy.Name)
				d.credentials.Insert(account)
			}
		}
	}
	return d
}

// winner returns the record by which a hostname gets an application, which is empty if it gets none.
// Tunnels disagree only for a moment, or while one of them serves nothing. A policy's own hostnames then come first.
func (d demand) winner(name string) (best v1alpha1.PolicyInForce) {
	precedence := func(inForce v1alpha1.PolicyInForce) (rank int) {
		if inForce.Pattern == "" {
			rank += 2
		}
		if inForce.Retained {
			rank++
		}
		return rank
	}
	for _, u := range d.uses[name] {
		if u.entitles() && (best.Name == "" || cmp.Or(cmp.Compare(precedence(u.inForce), precedence(best)), cmp.Compare(u.inForce.Name, best.Name)) < 0) {
			best = u.inForce
		}
	}
	return best
}

// hasLeft reports whether the claims show that a hostname is no longer under a policy. It is false for
// a hostname that they say nothing of, since its claims may have been lost, or its tunnel detached and left running.
func (d demand) hasLeft(name, policy string) bool {
	if winner := d.winner(name).Name; winner != "" {
		return winner != policy
	}
	isUnder := func(u use) bool { return u.inForce.Name == policy }
	stillListed := slices.ContainsFunc(d.uses[name], isUnder)
	return slices.ContainsFunc(d.uses[name], func(u use) bool { return !isUnder(u) && (u.holdsClaim || !stillListed) })
}

// hostnamesByPolicy returns, in order, the hostnames that some tunnel has under each policy.
func (d demand) hostnamesByPolicy() map[string][]string {
	byPolicy := map[string][]string{}
	for name, uses := range d.uses {
		for _, u := range uses {
			if u.inForce.Name != "" {
				byPolicy[u.inForce.Name] = append(byPolicy[u.inForce.Name], name)
			}
		}
	}
	for policy, names := range byPolicy {
		slices.Sort(names)
		byPolicy[policy] = slices.Compact(names)
	}
	return byPolicy
}
