// Package account is what the ngrok controllers share: it finds an object's ngrok account, claims names
// in it under the hub's grants, releases reservations, and keeps the agents' authtokens.
//
// A controller calls Manager.Open before it creates or changes anything, and Manager.CleanUp to
// delete. Both give it a Client for that reconcile. The errors are ready to be shown on the object,
// so return them. One for which IsDenied holds also says that the object must not serve the name.
//
// Nothing that a spoke says proves what it holds. That is known from the claims on
// the hub, and from the marks that Warren puts on what it makes at ngrok.
package account

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/keylock"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// ConditionCredential names the credential that an object uses.
	ConditionCredential = "CredentialResolved"

	// minListingAge is how long any listing is used, so that a short sync period cannot spend the whole budget on listings.
	minListingAge = 3 * time.Second
	// lateWriteWindow is how long after it began a call that creates something may still take effect.
	lateWriteWindow = 35 * time.Second
)

// Manager gives objects access to their ngrok accounts. A replica has one, which is also ngrok's provider.Provider.
type Manager struct {
	provider.Verifier

	Claims   *claim.Claims
	Policies accesspolicy.Policies

	env      reconcile.Env
	hub      hublease.Identity
	accounts account.Accounts
	api      *ngrokapi.API
	// hubClient writes to the hub through the gate, and reads from its API server.
	hubClient client.Client
	// releaseDelay is how long an address or a domain is held after it stops serving.
	releaseDelay time.Duration

	firstListings firstListings
	agentLocks    keylock.Locks[client.ObjectKey]
	// withoutACLs has the digests of the API keys whose plans were found to have no ACLs.
	withoutACLs *cache.Expiring
	// recentMisses has the clusters that have lately named an address that their account lacks.
	recentMisses *cache.Expiring
	// protectionsSeen says since when each holder of a URL is to have its AccessPolicy.
	protectionsSeen *cache.Expiring
}

// NewManager returns a replica's Manager.
func NewManager(hub feature.Hub, api *ngrokapi.API, releaseDelay time.Duration) *Manager {
	return &Manager{
		Verifier: api, Claims: hub.Claims, env: hub.Env, hub: hub.Identity, accounts: hub.Accounts, api: api, hubClient: hub.Replica.HubClient(),
		releaseDelay: releaseDelay, withoutACLs: cache.NewExpiring(), recentMisses: cache.NewExpiring(), firstListings: firstListings{byKey: cache.NewExpiring()},
		Policies: hub.Policies, protectionsSeen: cache.NewExpiring(),
	}
}

// Client is one object's use of one ngrok account, during one reconcile.
type Client struct {
	API    *ngrokapi.Client
	Access account.Access
	Claims *claim.Claims
	// Holder is the object, as its claims name it.
	Holder claim.Holder
	// Scope is nil during a withdrawal, which needs nothing of the spoke.
	Scope *reconcile.Scope
	// GraceWarning is set once a claimed name is found to have lost its grant, and to be in its grace period.
	GraceWarning error

	manager *Manager
}

// Open finds the account in which the reconciled object may have things made, and names
// it in the object's conditions. host is the public hostname that the object wants, if any.
func (m *Manager) Open(ctx context.Context, scope *reconcile.Scope, conditions *[]metav1.Condition, host string) (*Client, error) {
	req := m.credentialRequest(scope)
	req.Hostname = host
	access, err := m.accounts.ForObject(ctx, scope, req)
	if failure.Is(err, account.NotGranted) && !req.HasClaims && m.lastAccountExists(ctx, scope.Object()) {
		err = Deny(err)
	}
	if err != nil {
		return nil, err
	}
	c, err := m.clientFor(scope, access)
	if err != nil {
		return nil, err
	}
	// A change does not wait for other clusters, since someone may be waiting for it.
	if wait := m.firstListings.dueAt(c.Holder.KeyDigest, scope.Member.Since).Sub(m.now()); wait > 0 && !scope.Changed {
		return nil, failure.Defer(wait)
	}
	source := "Secret"
	if access.Hub != nil {
		source = "ProviderAccount"
	}
	scope.SetCondition(conditions, ConditionCredential, true, source, access.String())
	if usedOwnSecret := req.HasClaims && req.InUse == ""; usedOwnSecret && (access.Hub != nil || c.hasClaimsOnlyOfOtherKeys()) {
		return c, nil // The Secret has gone or has another key, so the saved copy may be all that can clean up.
	}
	return c, account.SaveCopy(ctx, scope, access, ngrokapi.APIKeyName)
}

// lastAccountExists tells an object whose grant was taken away from one whose ProviderAccount is missing, as on
// a hub that is being rebuilt. An object records its account only if the hub has several, so without a record any counts.
func (m *Manager) lastAccountExists(ctx context.Context, obj client.Object) bool {
	last := cmp.Or(strings.TrimSpace(obj.GetAnnotations()[v1alpha1.ProviderAccountAnnotation]), obj.GetAnnotations()[v1alpha1.LastProviderAccountAnnotation])
	return len(reconcile.Matching(ctx, m.accounts.Hub, &v1alpha1.ProviderAccountList{}, m.accounts.Namespace, func(a *v1alpha1.ProviderAccount) bool {
		return a.Spec.Provider == v1alpha1.ProviderNgrok && (last == "" || a.Name == last)
	})) > 0
}

// hasClaimsOnlyOfOtherKeys reports whether all of the object's names were claimed with another API key, which may be another account's.
func (c *Client) hasClaimsOnlyOfOtherKeys() bool {
	digests := sets.New[string]()
	for _, spec := range c.HeldClaims(claimTypes...) {
		digests.Insert(claim.Find(spec, c.Holder).KeyDigest)
	}
	return digests.Delete("").Len() > 0 && !digests.Has(c.Holder.KeyDigest)
}

// openForCleanUp returns a Client for the ProviderAccount that a claim names, or with no name for the object's own credential.
// That takes no grant. If the account is gone another may be used in its place: see Client.CheckSameAccount.
func (m *Manager) openForCleanUp(ctx context.Context, scope *reconcile.Scope, accountName string) (*Client, error) {
	access, err := m.accounts.ForCleanup(ctx, scope, account.Request{Provider: v1alpha1.ProviderNgrok, HasClaims: true, InUse: accountName})
	if err != nil {
		return nil, err
	}
	return m.clientFor(scope, access)
}

// CleanUp runs clean, which deletes resources of one claim type, in the account that has the reconciled object's resources.
// An object that holds no claim may still have left a mark, so clean runs for it too, but it never waits for a credential.
func (m *Manager) CleanUp(ctx context.Context, scope *reconcile.Scope, of v1alpha1.ClaimType, clean func(*Client) error) error {
	req := m.credentialRequest(scope)
	access, err := m.accounts.ForCleanup(ctx, scope, req)
	if err == nil {
		err = m.cleanWith(ctx, scope, access, of, clean)
	}
	if req.InUse == "" && failure.Is(err, account.Missing) {
		// The object's Secret has another account's key, and the saved copy may have the former one.
		if saved, found, readErr := account.SavedCopy(ctx, scope); readErr != nil {
			err = readErr
		} else if found {
			err = m.cleanWith(ctx, scope, saved, of, clean)
		}
	}
	switch {
	case !failure.NeedsUser(err):
		return err
	case !req.HasClaims:
		return nil
	}
	return reconcile.WithDetachHint(err)
}

// cleanWith runs clean and ends the object's intent. While a call whose outcome is
// unknown may still create something, it returns an error, so that clean runs again.
func (m *Manager) cleanWith(ctx context.Context, scope *reconcile.Scope, access account.Access, of v1alpha1.ClaimType, clean func(*Client) error) error {
	c, err := m.clientFor(scope, access)
	if err != nil {
		return err
	}
	var wait time.Duration
	if since, recorded := m.Claims.IntentSince(intentOf(c.Holder, of)); recorded {
		wait, c.API = since.Add(lateWriteWindow).Sub(m.now()), c.API.Since(m.now().Add(-minListingAge))
	}
	if err := clean(c); err != nil {
		return err
	}
	if wait > 0 {
		scope.RequeueAfter(wait)
		return failure.Waiting("Terminating", "a call to ngrok went unanswered, and may yet take effect")
	}
	return c.EndIntent(ctx, of)
}

// HoldsClaims reports whether the reconciled object has a claim or an intent, besides claims that await release.
func (m *Manager) HoldsClaims(scope *reconcile.Scope) bool {
	return m.credentialRequest(scope).HasClaims
}

func (m *Manager) credentialRequest(scope *reconcile.Scope) account.Request {
	req, holder := account.Request{Provider: v1alpha1.ProviderNgrok}, claim.HolderOf(scope)
	req.InUse, req.HasClaims = account.InUseBy(holder, m.claimsOf(holder, claimTypes...))
	return req
}

// clientFor returns a Client for the reconciled object.
func (m *Manager) clientFor(scope *reconcile.Scope, access account.Access) (*Client, error) {
	since := scope.FreshSince
	if newest := m.now().Add(-minListingAge); since.After(newest) {
		since = newest
	}
	c, err := m.newClient(access, claim.HolderOf(scope), since)
	if err == nil {
		c.Scope, c.API = scope, c.API.Since(scope.Member.Since).Expecting(recordedIDs(scope.Object())...)
	}
	return c, err
}

// newClient returns a Client whose listings are no older than since.
func (m *Manager) newClient(access account.Access, holder claim.Holder, since time.Time) (*Client, error) {
	key := providerapi.Credential(access.Secret.Data[ngrokapi.APIKeyName])
	if key == "" {
		return nil, failure.Stalled("SecretInvalid", "%s has no usable %s; store an ngrok API key under that name", access, ngrokapi.APIKeyName)
	}
	holder = access.Attribute(holder)
	holder.KeyDigest = names.Digest(key)
	api := m.api.Client(key, since).Expecting(m.claimedIDs(holder)...)
	if access.Hub != nil {
		api = api.Spending(access.Hub.Spec.AccountID)
	}
	return &Client{API: api, Access: access, Claims: m.Claims, Holder: holder, manager: m}, nil
}

func (m *Manager) now() time.Time { return m.env.Clock.Now() }

// CheckSameAccount is to be called when the account lacks something that the object has a claim on. It returns
// an error if the claim was taken with another credential: the thing may then still exist, in another account.
func (c *Client) CheckSameAccount(spec *claim.Spec) error {
	switch entry := claim.Find(spec, c.Holder); {
	case entry == nil:
	case entry.Account != c.Holder.Account:
		former := "a Secret of its own"
		if entry.Account != "" {
			former = "ProviderAccount " + entry.Account
		}
		return account.Missing.Stalled("%s was had through %s, and is not in the account of %s; restore the former", spec.Name, former, c.Access)
	case entry.KeyDigest != "" && entry.KeyDigest != c.Holder.KeyDigest:
		return account.Missing.Stalled("%s was had with another API key, and is not in the account of the one now in %s; use a key of the former account", spec.Name, c.Access)
	}
	return nil
}

type deniedError struct{ error }

func (d deniedError) Unwrap() error { return d.error }

// Deny marks an error as saying that an object may not have a name, as opposed to that this could not be found out.
func Deny(err error) error {
	if err == nil {
		return nil
	}
	return deniedError{err}
}

// IsDenied reports whether an error was marked by Deny.
func IsDenied(err error) bool {
	_, denied := errors.AsType[deniedError](err)
	return denied
}

// claimedIDs returns ngrok's IDs of what a holder has claims on. Every Client
// expects them, so that no decision rests on their absence from a listing.
func (m *Manager) claimedIDs(h claim.Holder) (ids []string) {
	for _, spec := range m.claimsOf(h, claimTypes...) {
		ids = append(ids, spec.ProviderID, claim.Find(spec, h).ResourceID)
		if spec.Type == v1alpha1.ClaimIPPolicy {
			ids = append(ids, spec.Name)
		}
	}
	return ids
}

// AddressIDsAnnotation lists the IDs of a Service's addresses, for which its status has no place.
// Each of the Service's endpoints has the ID for its own port.
const AddressIDsAnnotation = "warren.dev/address-ids"

// recordedIDs returns the IDs that are stored on an object, and so outlast the loss of its
// claims. They say where to look, and never whose a resource is.
func recordedIDs(obj client.Object) []string {
	switch typed := obj.(type) {
	case *corev1.Service:
		ids := strings.Split(typed.Annotations[AddressIDsAnnotation], ",")
		return ids[:min(len(ids), len(typed.Spec.Ports))] // Each ID can cost a call, and the spoke can write any number.
	case *ngrokv1alpha1.CloudEndpoint:
		return []string{typed.Status.ID}
	case *ingressv1alpha1.Domain:
		return []string{typed.Status.ID, typed.Status.WildcardID}
	case *ingressv1alpha1.IPPolicy:
		return []string{typed.Status.ID}
	}
	return nil
}
