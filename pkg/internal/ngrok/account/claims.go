package account

import (
	"cmp"
	"context"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// globalScope is the scope of names that are unique in all of ngrok. An ngrok account has
// no ID to serve as a scope, so such a name is claimed only once it has been seen in the account.
const globalScope = "ngrok"

var claimTypes = []v1alpha1.ClaimType{v1alpha1.ClaimAddress, v1alpha1.ClaimDomain, v1alpha1.ClaimURL, v1alpha1.ClaimIPPolicy}

// KeyOf returns the key of the claim on an address, a domain, a public URL or an IP policy's ID.
func KeyOf(of v1alpha1.ClaimType, name string) claim.Key {
	return claim.Key{Type: of, Scope: globalScope, Name: name}
}

// AddressKey returns the key of the claim on a TCP address.
func AddressKey(addr string) claim.Key { return KeyOf(v1alpha1.ClaimAddress, addr) }

// DomainKey returns the key of the claim on a reserved domain.
func DomainKey(host string) claim.Key { return KeyOf(v1alpha1.ClaimDomain, host) }

// claimsOf returns all of a holder's claims of some types, including intents and claims that await release.
func (m *Manager) claimsOf(h claim.Holder, of ...v1alpha1.ClaimType) (all []*claim.Spec) {
	for _, claimType := range of {
		all = append(all, m.Claims.HeldBy(h, claimType)...)
	}
	return all
}

// HeldClaims returns the reconciled object's claims of some types, and has the object
// reconciled when they change. Intents and claims that await release are left out.
func (m *Manager) HeldClaims(scope *reconcile.Scope, of ...v1alpha1.ClaimType) (held []*claim.Spec) {
	holder := claim.HolderOf(scope)
	for _, spec := range m.claimsOf(holder, of...) {
		if !claim.IsIntent(spec) && !claim.AwaitsRelease(*claim.Find(spec, holder)) {
			m.Claims.Subscribe(scope, claim.KeyOf(spec))
			held = append(held, spec)
		}
	}
	return held
}

// HeldClaims is Manager.HeldClaims for the client's object.
func (c *Client) HeldClaims(of ...v1alpha1.ClaimType) []*claim.Spec {
	return c.manager.HeldClaims(c.Scope, of...)
}

// Holds reports whether the object is among a claim's holders.
func (c *Client) Holds(key claim.Key) bool { return claim.Find(c.Claims.Get(key), c.Holder) != nil }

// IsExpired reports whether the reconciled object's grace period for one of its claims is over.
func IsExpired(spec *claim.Spec, scope *reconcile.Scope) bool {
	return account.GraceIsOver(claim.Find(spec, claim.HolderOf(scope)).WithdrawAt, scope.Now())
}

// ClaimOptions say how an object wants to hold a name.
type ClaimOptions struct {
	// Share lets other clusters hold the name too, where grants allow.
	Share bool
	// AllowsLocalHolder reports whether another object of the same cluster may hold the name too. If it is nil, none may.
	AllowsLocalHolder func(claim.Holder) bool
	// Counted is set if the name has already been counted against the cluster's limit.
	Counted bool
	// NoResourceYet is set if the account has nothing for the name yet, so that a change to another API key would lose nothing.
	NoResourceYet bool
	// Record, if set, writes into the claim what is known of the name's resource. It runs before the object joins.
	Record func(*claim.Spec)
}

// AnyHolder is a ClaimOptions.AllowsLocalHolder that allows all.
func AnyHolder(claim.Holder) bool { return true }

// PoolingOptions lets the object share a name with other clusters, and with other objects of its own, if each asks for pooling.
func (c *Client) PoolingOptions(ctx context.Context) ClaimOptions {
	if !WantsPooling(c.Scope.Object()) {
		return ClaimOptions{}
	}
	return ClaimOptions{Share: true, AllowsLocalHolder: func(h claim.Holder) bool {
		other, err := ReadHolder(ctx, c.Scope.Client, h)
		return err == nil && WantsPooling(other)
	}}
}

// CheckClaim returns the error with which Claim would refuse the name, and claims nothing.
func (c *Client) CheckClaim(ctx context.Context, key claim.Key, options ClaimOptions) error {
	_, err := c.join(ctx, c.Claims.Subscribe(c.Scope, key).DeepCopy(), options)
	return err
}

// Claim claims a name, or keeps it. A name that the object holds but may no longer have
// is kept for a grace period, during which Claim sets the client's GraceWarning.
func (c *Client) Claim(ctx context.Context, key claim.Key, options ClaimOptions) error {
	limit := claim.NoLimit
	if known := c.Claims.Subscribe(c.Scope, key); !options.Counted && !c.isCountedAwaitingRelease(known) {
		limit = c.Access.Limit(key.Type, c.Holder.Namespace, c.manager.grantedHost(known, c.Holder))
	}
	if err := c.CheckClaim(ctx, key, options); err != nil {
		return err
	}
	var denial error
	spec, err := c.Claims.EditWithinLimit(ctx, key, c.Holder, limit, func(spec *claim.Spec) error {
		e, err := c.join(ctx, spec, options)
		if err == nil {
			denial = e.review(spec, claim.Find(spec, c.Holder), options, c.manager.now(), c.manager.accounts.Grace)
		}
		return err
	})
	if err != nil || denial == nil {
		return c.subscribeIfAtLimit(key.Type, err)
	}
	end := claim.Find(spec, c.Holder).WithdrawAt.Time
	if left := end.Sub(c.manager.now()); left > 0 {
		c.Scope.RequeueAfter(left)
		c.GraceWarning = cmp.Or(c.GraceWarning, failure.Stalled("GrantWithdrawn", "%v; %s is served until %s", denial, key.Name, end.UTC().Format(time.RFC3339)))
		return nil
	}
	return Deny(denial)
}

func (c *Client) join(ctx context.Context, spec *claim.Spec, options ClaimOptions) (eligibility, error) {
	if options.Record != nil {
		options.Record(spec)
	}
	e := c.manager.readEligibility(ctx, c.Scope, spec, c.Holder, c.Access.Grants)
	return e, e.join(spec, c.Holder, options, c.manager.now())
}

// subscribeIfAtLimit returns err. If that is the cluster's limit, the object is reconciled again when there is room.
func (c *Client) subscribeIfAtLimit(of v1alpha1.ClaimType, err error) error {
	if failure.Is(err, claim.LimitReached) {
		c.Claims.SubscribeToUsage(c.Scope, claim.Usage{Account: c.Holder.Account, Cluster: c.Holder.Cluster, Type: of})
	}
	return err
}

func intentOf(h claim.Holder, of v1alpha1.ClaimType) claim.Intent {
	return claim.Intent{Provider: v1alpha1.ProviderNgrok, Type: of, Holder: h}
}

// Create runs create under a claim.Intent, if the grants and the object's annotations allow one more resource. create makes it at
// ngrok and claims it as Counted. Of the existing resources, those that the cluster has left behind count towards its limit.
func Create[T ngrokapi.Resource](ctx context.Context, c *Client, of v1alpha1.ClaimType, host string, existing []T, key func(T) claim.Key, create func() error) error {
	if err := cmp.Or(c.Scope.Annotations.Err(), Deny(c.Access.Allows(c.Holder.Namespace, host))); err != nil {
		return err
	}
	limit, leftBehind := c.Access.Limit(of, c.Holder.Namespace, host), 0
	for _, item := range existing {
		if m := item.Identity().Mark(); c.isOfThisCluster(m) && !m.Adopted && len(c.Claims.Get(key(item)).Holders) == 0 {
			leftBehind++
		}
	}
	if limit != claim.NoLimit && leftBehind > 0 {
		if limit -= leftBehind; c.Claims.Count(claim.Usage{Account: c.Holder.Account, Cluster: c.Holder.Cluster, Type: of}) >= limit {
			return c.subscribeIfAtLimit(of, claim.LimitReached.Stalled(
				"cluster %s has reached its limit of %d for claims of type %s in %s, counting %d that it left at ngrok; release those there, or raise the grant's limits on the hub",
				c.Holder.Cluster, limit+leftBehind, of, c.Access, leftBehind))
		}
	}
	return c.subscribeIfAtLimit(of, c.Claims.Create(ctx, intentOf(c.Holder, of), limit, c.manager.now(), create))
}

// EndIntent removes the object's intent to create something, if it has one. Call it once all that may have been created is claimed.
func (c *Client) EndIntent(ctx context.Context, of v1alpha1.ClaimType) error {
	return c.Claims.EndIntent(ctx, intentOf(c.Holder, of))
}

// ClaimAndEndIntent runs claimFound, which claims what an earlier call may have created. The intent stays unless that succeeds.
func (c *Client) ClaimAndEndIntent(ctx context.Context, of v1alpha1.ClaimType, claimFound func() error) error {
	if err := claimFound(); err != nil {
		return err
	}
	return c.EndIntent(ctx, of)
}

// FreeClaims gives up the reconciled object's claims and intents, and leaves their resources at ngrok for good.
func (m *Manager) FreeClaims(ctx context.Context, scope *reconcile.Scope) (err error) {
	h := claim.HolderOf(scope)
	for _, held := range m.claimsOf(h, claimTypes...) {
		if err == nil && !claim.AwaitsRelease(*claim.Find(held, h)) {
			err = m.editAsHolder(ctx, claim.KeyOf(held), h, func(spec *claim.Spec) {
				spec.Created = false // The holders that remain must not release what this one wanted kept.
				removeHolder(spec, h)
			})
		}
	}
	return err
}

// leave gives up a claim whose resource stays at ngrok.
func (m *Manager) leave(ctx context.Context, key claim.Key, h claim.Holder) error {
	return m.editAsHolder(ctx, key, h, func(spec *claim.Spec) { removeHolder(spec, h) })
}

// editAsHolder changes a claim, if h is among its holders.
func (m *Manager) editAsHolder(ctx context.Context, key claim.Key, h claim.Holder, change func(*claim.Spec)) error {
	_, err := m.Claims.Edit(ctx, key, func(spec *claim.Spec) error {
		if claim.Find(spec, h) != nil {
			change(spec)
		}
		return nil
	})
	return err
}

// leaveToOthers gives up a claim whose resource stays at ngrok for its other holders. If
// those have just left too, it returns failure.ErrStale, so that the last holder releases the resource.
func (c *Client) leaveToOthers(ctx context.Context, key claim.Key) error {
	_, err := c.Claims.Edit(ctx, key, func(spec *claim.Spec) error {
		if len(spec.Holders) == 1 && claim.Is(c.Holder)(spec.Holders[0]) {
			return failure.ErrStale
		}
		removeHolder(spec, c.Holder)
		return nil
	})
	return err
}

// removeHolder takes a holder off a claim. If the resource has this hub's mark, the claim records that the next holder may replace the mark.
func removeHolder(spec *claim.Spec, h claim.Holder) {
	if spec.ProviderID == "" {
		claim.Leave(spec, h)
	} else {
		claim.Free(spec, h)
	}
}

// RecordResource returns a ClaimOptions.Record that notes a resource's ID, and whether its holders may release it.
// Only the cluster that it was made for, and those that held it together with that cluster, may.
func (c *Client) RecordResource(resource ngrokapi.Record) func(*claim.Spec) {
	mark, id := resource.Mark(), ""
	if c.isMarkedByThisHub(resource) {
		id = resource.ID
	}
	return func(spec *claim.Spec) {
		if len(spec.Holders) == 0 || spec.ProviderID != id {
			spec.Created = c.isOfThisCluster(mark) && !mark.Adopted && (spec.Type != v1alpha1.ClaimAddress || c.Owns(resource))
		}
		spec.ProviderID = id
	}
}
