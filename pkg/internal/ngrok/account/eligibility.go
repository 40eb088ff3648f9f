package account

import (
	"cmp"
	"context"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// serviceHost matches the internal host that is generated for a Service. It begins with a UID, which no other cluster can foresee.
var serviceHost = regexp.MustCompile(`^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\.[^.]+\.([^.]+)\.internal$`)

// eligibility is what, beside the claim itself, decides whether a holder may have a name. All of it comes from the hub.
type eligibility struct {
	grants account.Grants
	// host is what the grants must cover. It is empty for a name that Warren or ngrok chose for the holder.
	host string
	// rivals hold other URLs on an overlapping host in the same account. An authtoken's
	// ACL knows hosts and not URLs, so a host is one cluster's under every scheme and port.
	rivals []rival
}

type rival struct {
	claim  *claim.Spec
	holder claim.Holder
}

// readEligibility reads the hub's cache. If there is a scope, its object is reconciled again when a rival's claim changes.
func (m *Manager) readEligibility(ctx context.Context, scope *reconcile.Scope, spec *claim.Spec, h claim.Holder, grants account.Grants) eligibility {
	e, host := eligibility{grants: grants, host: m.grantedHost(spec, h)}, hostOf(spec)
	if spec.Type != v1alpha1.ClaimURL || addressOf(spec) != "" {
		return e
	}
	for _, other := range m.Claims.OfType(v1alpha1.ClaimURL) {
		if otherHost := hostOf(other); claim.KeyOf(other) == claim.KeyOf(spec) || !hostname.Covers(host, otherHost) && !hostname.Covers(otherHost, host) {
			continue
		}
		if scope != nil {
			m.Claims.Subscribe(scope, claim.KeyOf(other))
		}
		for _, holder := range other.Holders {
			if other.Scope == spec.Scope || m.isHeldInAccount(ctx, other, holder, spec.Scope) || m.isHeldInAccount(ctx, spec, h, other.Scope) {
				e.rivals = append(e.rivals, rival{other, holder})
			}
		}
	}
	return e
}

// isHeldInAccount reports whether a public name is held through a ProviderAccount that has the given scope for its private names, or may have.
func (m *Manager) isHeldInAccount(ctx context.Context, spec *claim.Spec, h claim.Holder, privateScope string) bool {
	if spec.Scope != globalScope || h.Account == "" || !strings.HasPrefix(privateScope, hubScopePrefix) {
		return false
	}
	hubAccount, _ := m.accounts.Get(ctx, h.Account) // An account that cannot be read may be the same.
	return hubAccount == nil || hubScope(hubAccount) == privateScope
}

// grantedHost returns the hostname that a holder's grant must cover, or "" for a name that was chosen for the holder.
func (m *Manager) grantedHost(spec *claim.Spec, h claim.Holder) string {
	host := hostOf(spec)
	var chosenForHolder bool
	switch {
	case spec.Type == v1alpha1.ClaimIPPolicy, spec.Type == v1alpha1.ClaimAddress && spec.ProviderID != "":
		chosenForHolder = true
	case addressOf(spec) != "":
		address := m.Claims.Get(AddressKey(addressOf(spec)))
		chosenForHolder = address.ProviderID != "" && hasHolderInCluster(address.Holders, h)
	default:
		match := serviceHost.FindStringSubmatch(host)
		chosenForHolder = match != nil && match[1] == h.Namespace
	}
	if chosenForHolder {
		return ""
	}
	return host
}

// check returns why the grants or another cluster keep a holder, present or would-be, from a name.
func (e eligibility) check(spec *claim.Spec, h claim.Holder) error {
	if err := e.grants.Allows(h.Namespace, e.host); err != nil {
		return err
	}
	shares := h.Shared && e.grants.Shares(h.Namespace, e.host)
	excludes := func(other claim.Holder) bool { return !sameCluster(other, h) && (!other.Shared || !shares) }
	if i := slices.IndexFunc(earlierHolders(spec, h), excludes); i >= 0 {
		return errHeldBy(spec, spec.Holders[i])
	}
	for _, r := range e.rivals {
		if excludes(r.holder) && cameFirst(r.holder, h) {
			return errHeldBy(r.claim, r.holder)
		}
	}
	return nil
}

// checkSharing returns an error if a name has an earlier holder that h's own options do not let it share with.
func checkSharing(spec *claim.Spec, h claim.Holder, options ClaimOptions) error {
	for _, other := range earlierHolders(spec, h) {
		allowed := options.Share
		if sameCluster(other, h) {
			allowed = options.AllowsLocalHolder != nil && options.AllowsLocalHolder(other)
		}
		if !allowed {
			return errHeldBy(spec, other)
		}
	}
	return nil
}

// join adds a holder to a claim if it is eligible, or brings its entry up to date.
func (e eligibility) join(spec *claim.Spec, h claim.Holder, options ClaimOptions, now time.Time) error {
	h.Shared = options.Share && e.grants.Shares(h.Namespace, e.host)
	if options.NoResourceYet {
		h.KeyDigest = ""
	}
	// A name that awaits release can go back to its own namespace, but only as it would to a new holder.
	spec.Holders = slices.DeleteFunc(spec.Holders, func(other claim.Holder) bool { return claim.AwaitsRelease(other) && sameNamespace(other, h) })
	if entry := claim.Find(spec, h); entry != nil {
		// Only a holder that stays with its account gets a grace period.
		if err := e.grants.Allows(h.Namespace, e.host); err != nil && entry.Account != h.Account {
			return err
		}
		h.Since, h.WithdrawAt, h.ResourceID, h.AccessPolicy = entry.Since, entry.WithdrawAt, entry.ResourceID, entry.AccessPolicy
		*entry = h
		return nil
	}
	if err := cmp.Or(e.check(spec, h), checkSharing(spec, h, options)); err != nil {
		return Deny(err)
	}
	h.Since = new(metav1.NewTime(now).Rfc3339Copy())
	spec.Holders = append(slices.DeleteFunc(spec.Holders, claim.AwaitsRelease), h)
	return nil
}

// review returns why a holder may no longer have a name, and sets when it loses the name. A holder that itself stops sharing gets no grace period.
func (e eligibility) review(spec *claim.Spec, entry *claim.Holder, options ClaimOptions, now time.Time, grace time.Duration) error {
	denial := checkSharing(spec, *entry, options)
	if denial != nil {
		grace = 0
	} else {
		denial = e.check(spec, *entry)
	}
	entry.WithdrawAt = account.WithdrawAt(entry.WithdrawAt, denial == nil, now, grace)
	return denial
}

// earlierHolders returns the holders before h. A later holder never displaces them.
func earlierHolders(spec *claim.Spec, h claim.Holder) []claim.Holder {
	if i := slices.IndexFunc(spec.Holders, claim.Is(h)); i >= 0 {
		return spec.Holders[:i]
	}
	return spec.Holders
}

func cameFirst(a, b claim.Holder) bool {
	return b.Since == nil || a.Since.Before(b.Since) || a.Since.Equal(b.Since) && a.Cluster < b.Cluster
}

// sameCluster compares the names of the registrations, since two of them may share an API server.
// A namespace of one API server also counts as the same, so that a registration can be renamed.
func sameCluster(a, b claim.Holder) bool { return a.Cluster == b.Cluster || sameNamespace(a, b) }

func sameNamespace(a, b claim.Holder) bool {
	return a.ClusterID == b.ClusterID && a.Namespace == b.Namespace
}

func hasHolderInCluster(holders []claim.Holder, h claim.Holder) bool {
	return slices.ContainsFunc(holders, func(other claim.Holder) bool { return sameCluster(other, h) })
}

func errHeldBy(spec *claim.Spec, other claim.Holder) error {
	name := strings.TrimPrefix(spec.Name, forwardPrefix)
	if claim.AwaitsRelease(other) {
		return claim.HeldByOther.Stalled("%s is held for %s until %s, in case that returns", name, claim.Describe(other), other.ReleaseAt.UTC().Format(time.RFC3339))
	}
	return claim.HeldByOther.Stalled("%s is held by %s; it passes to this object once it is free. To share it, both must enable pooling, and across clusters their grants need allowSharing",
		name, claim.Describe(other))
}

// hostOf returns the host in a claim's name, without a scheme or a port.
func hostOf(spec *claim.Spec) string {
	name := spec.Name
	if _, rest, isURL := strings.Cut(name, "://"); isURL {
		name = rest
	}
	if strings.Contains(name, ":") {
		name, _, _ = net.SplitHostPort(name)
	}
	return name
}

// addressOf returns the public TCP address in a claim on a URL, if it has one.
func addressOf(spec *claim.Spec) string {
	if address, isTCP := strings.CutPrefix(spec.Name, "tcp://"); isTCP && spec.Scope == globalScope {
		return address
	}
	return ""
}
