package account

import (
	"cmp"
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Info implements provider.Provider.
func (*Manager) Info() providerapi.Info { return ngrokapi.Info }

// Withdraw implements provider.Provider.
func (m *Manager) Withdraw(ctx context.Context, w provider.Withdrawal) (time.Time, error) {
	if w.Suspended {
		return time.Time{}, nil
	}
	graceEnds, withdrawErr := m.withdrawUngranted(ctx, w)
	next, protectErr := m.enforceProtection(ctx, w)
	if next.IsZero() || (!graceEnds.IsZero() && graceEnds.Before(next)) {
		next = graceEnds
	}
	return next, cmp.Or(withdrawErr, protectErr)
}

// withdrawUngranted deletes the cloud endpoint or the ACL entry that
// serves a name without a grant, and frees the claim on a URL or a domain. Reservations stay at ngrok, and
// an address or an IP policy also keeps its claim.
func (m *Manager) withdrawUngranted(ctx context.Context, w provider.Withdrawal) (next time.Time, _ error) {
	if !slices.Contains(claimTypes, w.Claim.Type) {
		return next, nil
	}
	now, granted := m.now(), true
	spec, err := m.Claims.Edit(ctx, claim.KeyOf(w.Claim), func(spec *claim.Spec) error {
		entry := claim.Find(spec, w.Holder)
		if entry == nil || entry.Account != w.Holder.Account {
			return failure.ErrStale // The index of claims and the watch that brought w differ for a moment.
		}
		// If the grant returns after the deadline, WithdrawAt stays set: only the holder's own reconcile clears one that has passed.
		granted = m.readEligibility(ctx, nil, spec, *entry, w.Grants).check(spec, *entry) == nil
		if !granted || !account.GraceIsOver(entry.WithdrawAt, now) {
			entry.WithdrawAt = account.WithdrawAt(entry.WithdrawAt, granted, now, m.accounts.Grace)
		}
		return nil
	})
	if err != nil || granted {
		return next, err
	}
	end := claim.Find(spec, w.Holder).WithdrawAt
	if !account.GraceIsOver(end, now) {
		return end.Time, nil
	}
	access, err := w.Open(ctx)
	if err != nil {
		return next, err
	}
	c, err := m.newClient(access, w.Holder, end.Time) // Names that are withdrawn together share one listing.
	if err != nil {
		return next, err
	}
	c.API = c.API.Since(now.Add(-minListingAge))
	return next, c.withdraw(ctx, spec)
}

func (c *Client) withdraw(ctx context.Context, spec *claim.Spec) (err error) {
	switch {
	case spec.Type == v1alpha1.ClaimURL:
		err = c.releaseURL(ctx, spec, "")
	case spec.Type == v1alpha1.ClaimDomain, len(earlierHolders(spec, c.Holder)) > 0:
		err = c.manager.leave(ctx, claim.KeyOf(spec), c.Holder)
	default:
		return nil // An address or an IP policy stays its cluster's.
	}
	if err == nil {
		log.FromContext(ctx).Info("Withdrew a name that has lost its grant", "claimed", spec.Name, "holder", claim.Describe(c.Holder))
	}
	return err
}

// ReleaseURLs gives up claims of the reconciled endpoint, each in the account that it was taken in. keepID names a cloud endpoint that stays.
func (m *Manager) ReleaseURLs(ctx context.Context, scope *reconcile.Scope, claims []*claim.Spec, keepID string) error {
	holder := claim.HolderOf(scope)
	for _, spec := range claims {
		accountName := claim.Find(spec, holder).Account
		c, err := m.openForCleanUp(ctx, scope, accountName)
		if err == nil {
			err = c.releaseURL(ctx, spec, keepID)
		}
		// The rule in an ACL may stay if a spoke's own key is unusable, as that spoke could mint another token anyway.
		if accountName == "" && holder.Kind == AgentEndpointKind && failure.NeedsUser(err) {
			err = m.Claims.Release(ctx, claim.KeyOf(spec), holder)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// releaseURL stops an endpoint from serving a name, and only then releases
// its claim: the next holder must not find another cluster able to serve the name.
func (c *Client) releaseURL(ctx context.Context, spec *claim.Spec, keepID string) (err error) {
	if c.Holder.Kind == CloudEndpointKind {
		err = c.deleteEndpointsAt(ctx, spec.Name, keepID)
	} else if !isForward(spec) {
		// The lock outlasts the claim, or another endpoint of the namespace would put the rule back.
		unlock, lockErr := c.manager.LockAgents(ctx, c.Holder)
		if lockErr != nil {
			return lockErr
		}
		defer unlock()
		err = c.removeRuleFromNamespace(ctx, ruleOf(spec), claim.KeyOf(spec))
	}
	if err != nil {
		return err
	}
	return c.Claims.Release(ctx, claim.KeyOf(spec), c.Holder)
}

// deleteEndpointsAt deletes the object's cloud endpoints that need a claim on a name, except the one to keep.
func (c *Client) deleteEndpointsAt(ctx context.Context, name, keepID string) error {
	all, err := c.API.Endpoints(ctx)
	for _, endpoint := range Owned(c, all) {
		if err == nil && endpoint.ID != keepID && slices.Contains(ClaimNamesOf(endpoint), name) {
			err = c.API.Delete(ctx, endpoint)
		}
	}
	return err
}

// HasEndpointAt reports whether ngrok has a cloud endpoint of the reconciled object that needs one of its claims.
func (m *Manager) HasEndpointAt(ctx context.Context, scope *reconcile.Scope, spec *claim.Spec) (bool, error) {
	entry := claim.Find(spec, claim.HolderOf(scope))
	c, err := m.openForCleanUp(ctx, scope, entry.Account)
	if err != nil {
		return false, err
	}
	all, err := c.API.Expecting(m.claimedIDs(*entry)...).Endpoints(ctx)
	return slices.ContainsFunc(all, func(endpoint ngrokapi.Endpoint) bool {
		return endpoint.ID == entry.ResourceID || (c.Owns(endpoint.Record) && slices.Contains(ClaimNamesOf(endpoint), spec.Name))
	}), cmp.Or(err, c.CheckSameAccount(spec))
}

// DeleteVanishedEndpoints deletes the cloud endpoints at the reconciled Service's addresses whose CloudEndpoint went
// without being finalized, as in a restore to before it was made. Such an endpoint would stay online, and keep its
// address from being released. nameAt returns the name that the Service gives its CloudEndpoint at a URL.
func (m *Manager) DeleteVanishedEndpoints(ctx context.Context, scope *reconcile.Scope, nameAt func(EndpointURL) string) error {
	if scope.Policy != reconcile.Manage {
		return nil
	}
	service := claim.HolderOf(scope)
	for _, address := range m.Claims.HeldBy(service, v1alpha1.ClaimAddress) {
		url, err := ParseEndpointURL("tcp://" + address.Name)
		if err != nil {
			continue // An intent has no address.
		}
		endpoint := service
		endpoint.Kind, endpoint.Name = CloudEndpointKind, nameAt(url)
		if err := m.deleteIfVanished(ctx, scope, endpoint); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) deleteIfVanished(ctx context.Context, scope *reconcile.Scope, endpoint claim.Holder) error {
	held := m.Claims.HeldBy(endpoint, v1alpha1.ClaimURL)
	if len(held) == 0 {
		return nil
	}
	for _, reader := range []client.Reader{scope.Client, scope.APIReader} {
		if _, err := ReadHolder(ctx, reader, endpoint); !apierrors.IsNotFound(err) {
			return err
		}
	}
	if err := scope.ConfirmDeletion(ctx, "cloudendpoints."+ngrokv1alpha1.GroupVersion.Group); err != nil {
		return err
	}
	for _, spec := range held {
		entry := *claim.Find(spec, endpoint)
		c, err := m.openForCleanUp(ctx, scope, entry.Account)
		if err != nil {
			return err
		}
		c.Holder, c.API = entry, c.API.Expecting(m.claimedIDs(entry)...)
		if err := c.releaseURL(ctx, spec, ""); err != nil {
			return err
		}
	}
	return nil
}

// MustStopServing reports whether an endpoint has lost one of the names that it serves, given why its
// reconcile failed. A claim that is merely missing, as on a rebuilt hub, withdraws nothing.
// The endpoint's own URL must come first in served, as ClaimNames has it.
func (m *Manager) MustStopServing(scope *reconcile.Scope, served []string, failed error) bool {
	holder, held, usesOwnKey := claim.HolderOf(scope), m.HeldClaims(scope, v1alpha1.ClaimURL), false
	for _, name := range served {
		i := slices.IndexFunc(held, func(spec *claim.Spec) bool { return spec.Name == name })
		if i < 0 {
			// With a key of its own an endpoint claims only its URL, and not the hosts that it forwards to.
			if IsDenied(failed) && !usesOwnKey {
				return true
			}
			continue
		}
		entry := claim.Find(held[i], holder)
		if usesOwnKey = entry.Account == ""; IsExpired(held[i], scope) {
			return true
		} else if entry.WithdrawAt != nil {
			scope.RequeueAfter(entry.WithdrawAt.Sub(m.now()))
		}
	}
	return false
}
