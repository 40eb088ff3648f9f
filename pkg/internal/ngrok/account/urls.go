package account

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

const (
	// forwardPrefix begins the name of a claim on a host that a policy forwards to. The
	// claim keeps other clusters off the host for as long as the policy could reach them there.
	forwardPrefix = "forward://"
	// hubScopePrefix begins the scope of the private names in a ProviderAccount.
	hubScopePrefix = globalScope + "/hub"
	// missTTL is how long a cluster that has named an unknown address gets no new listing.
	missTTL = 15 * time.Second
)

// DomainNotReserved is the cause when an endpoint's host waits for its Domain.
var DomainNotReserved = &failure.Cause{Reason: "DomainCreating"}

func isForward(spec *claim.Spec) bool { return strings.HasPrefix(spec.Name, forwardPrefix) }

// URLKey returns the key of the claim on an endpoint's URL.
func (c *Client) URLKey(url EndpointURL) claim.Key {
	if url.Binding == Public {
		return KeyOf(v1alpha1.ClaimURL, url.String())
	}
	return c.privateKey(url.String())
}

// privateKey returns the key for a name that is unique only in its account. ProviderAccounts
// count as one account unless their accountIds differ, as two may well have keys to the same one.
func (c *Client) privateKey(name string) claim.Key {
	scope := globalScope + "/key/" + c.Holder.KeyDigest
	if c.Access.Hub != nil {
		scope = hubScope(c.Access.Hub)
	}
	return claim.Key{Type: v1alpha1.ClaimURL, Scope: scope, Name: name}
}

func hubScope(hubAccount *v1alpha1.ProviderAccount) string {
	return strings.TrimSuffix(hubScopePrefix+"/"+strings.TrimSpace(hubAccount.Spec.AccountID), "/")
}

// CheckGrant denies a URL that is new to the object and outside its grants. It does not call ngrok.
func (c *Client) CheckGrant(url EndpointURL) error {
	if url.IsAddress() {
		c.Claims.Subscribe(c.Scope, AddressKey(url.Address()))
	}
	spec := c.Claims.Get(c.URLKey(url))
	if claim.Find(spec, c.Holder) != nil {
		return nil
	}
	return Deny(c.Access.Allows(c.Holder.Namespace, c.manager.grantedHost(spec, c.Holder)))
}

// CouldClaim reports whether the object holds a URL, or its grants cover the URL and neither the URL
// nor its reservation is another cluster's. It claims nothing, and does not call ngrok.
func (c *Client) CouldClaim(ctx context.Context, url EndpointURL) bool {
	if c.Holds(c.URLKey(url)) {
		return true
	}
	var holders []claim.Holder
	if url.IsAddress() {
		holders = c.Claims.Subscribe(c.Scope, AddressKey(url.Address())).Holders
	} else if url.NeedsDomain() {
		holders = c.Claims.Subscribe(c.Scope, DomainKey(url.Host)).Holders
	}
	reservationIsFree := len(holders) == 0 || hasHolderInCluster(holders, c.Holder)
	return reservationIsFree && c.CheckClaim(ctx, c.URLKey(url), ClaimOptions{}) == nil
}

// ClaimURL claims a URL for an endpoint, once the account is known to have its address or domain.
func (c *Client) ClaimURL(ctx context.Context, url EndpointURL) error {
	options, err := c.PoolingOptions(ctx), c.CheckGrant(url)
	switch {
	case err != nil:
	case url.IsAddress():
		err = c.checkAddress(ctx, url)
	case url.NeedsDomain():
		err = c.checkDomain(ctx, url)
	case c.Access.Hub != nil && hostname.IsWildcard(url.Host):
		err = Deny(account.NotGranted.Stalled("%s would take in other clusters' internal endpoints; name one host", url))
	default:
		options.NoResourceYet, err = c.checkPrivate(ctx, url)
	}
	if err == nil {
		err = c.checkNotServedForOthers(ctx, url)
	}
	if err == nil && c.Access.Hub != nil && !c.Holds(c.URLKey(url)) {
		err = c.confirmPolicies(ctx)
	}
	if err != nil {
		return err
	}
	return c.Claim(ctx, c.URLKey(url), options)
}

// confirmPolicies keeps a new URL from being claimed while the hub may have an AccessPolicy that the cache lacks.
func (c *Client) confirmPolicies(ctx context.Context) error {
	loaded, err := c.manager.Policies.Load(ctx)
	if err != nil {
		return err
	}
	return c.manager.Policies.Confirm(ctx, loaded)
}

// checkPrivate lets only an API key that ngrok accepts claim a private URL. Such a URL has no reservation, so after a change
// of credential only the agent's token or the cloud endpoint shows that the account is the same. noResource is set if there is neither.
func (c *Client) checkPrivate(ctx context.Context, url EndpointURL) (noResource bool, _ error) {
	tokens, err := c.namespaceTokens(ctx)
	if err != nil {
		return false, err
	}
	if err := c.checkNotReservedDomain(ctx, url); err != nil {
		return false, err
	}
	if noResource = len(tokens) == 0; c.Holder.Kind != AgentEndpointKind {
		all, err := c.API.Endpoints(ctx)
		if err != nil {
			return false, err
		}
		noResource = len(Owned(c, all)) == 0
	}
	for _, spec := range c.HeldClaims(v1alpha1.ClaimURL) {
		if err := c.CheckSameAccount(spec); noResource && err != nil && spec.Name == url.String() {
			return true, err
		}
	}
	return noResource, nil
}

// checkNotReservedDomain keeps the binding kubernetes off a ProviderAccount's domains, as a token's ACL would allow them in public too.
func (c *Client) checkNotReservedDomain(ctx context.Context, url EndpointURL) error {
	if c.Access.Hub == nil || url.Binding != Kubernetes || c.Holds(c.URLKey(url)) {
		return nil
	}
	_, reserved, err := c.API.Domain(ctx, url.Host)
	if err == nil && !reserved {
		// It may have been reserved by hand, or by another replica, since the last listing.
		_, reserved, err = c.API.Since(c.manager.now()).Domain(ctx, url.Host)
	}
	if reserved {
		return Deny(claim.HeldByOther.Stalled("%s is a reserved domain in the account of %s; give the binding kubernetes another host", url.Host, c.Access))
	}
	return err
}

// checkDomain lets an endpoint use a domain that is reserved in the account, and that its cluster holds.
func (c *Client) checkDomain(ctx context.Context, url EndpointURL) error {
	domain := c.Claims.Subscribe(c.Scope, DomainKey(url.Host))
	if !c.Holds(c.URLKey(url)) && !hasHolderInCluster(domain.Holders, c.Holder) {
		return DomainNotReserved.Waiting("domain %s is not yet reserved", url.Host)
	}
	reserved, found, err := c.FindDomainOrWildcard(ctx, url.Host)
	if found && c.LostToOtherHub(claim.KeyOf(domain), reserved.Record) {
		return c.ExplainOwner(url.Host, reserved.Mark())
	}
	if err == nil && !found {
		err = cmp.Or(c.CheckSameAccount(c.Claims.Get(c.URLKey(url))), DomainNotReserved.Waiting("domain %s is not reserved in the account of %s", url.Host, c.Access))
	}
	return err
}

// checkAddress lets an endpoint use the address of the Service that controls it, or one that no Service holds.
func (c *Client) checkAddress(ctx context.Context, url EndpointURL) error {
	key := AddressKey(url.Address())
	spec := c.Claims.Subscribe(c.Scope, key)
	address, err := c.FindAddress(ctx, url, c.Claims.Get(c.URLKey(url)))
	if err != nil || c.Holds(c.URLKey(url)) {
		return err
	}
	service := c.Holder
	service.Kind, service.Name = "Service", ServiceOf(c.Scope.Object())
	switch {
	case claim.Find(spec, service) != nil:
		return nil
	case len(spec.Holders) > 0:
		return Deny(errHeldBy(spec, spec.Holders[0]))
	case service.Name != "":
		return failure.Waiting("Pending", "Service %s does not hold %s", service.Name, url.Address())
	}
	return c.CheckAvailable(ctx, key, address.Record)
}

// FindAddress returns the reservation of a tcp:// URL. held is the claim by which the object has had it, if it has.
func (c *Client) FindAddress(ctx context.Context, url EndpointURL, held *claim.Spec) (ngrokapi.Address, error) {
	c.API = c.API.Expecting(c.Claims.Get(AddressKey(url.Address())).ProviderID)
	address, found, err := c.lookUpAddress(ctx, url.Address())
	if err == nil && !found {
		err = cmp.Or(c.CheckSameAccount(held), failure.Stalled("TCPAddrNotReserved", "%s is not reserved in the account of %s; reserve an address at ngrok and name that", url.Address(), c.Access))
	}
	return address, err
}

// lookUpAddress finds an address. To be sure that there is none costs a new listing, which a cluster gets once in missTTL.
func (c *Client) lookUpAddress(ctx context.Context, addr string) (ngrokapi.Address, bool, error) {
	cluster := [2]string{c.Holder.Cluster, c.Holder.KeyDigest}
	if _, missedLately := c.manager.recentMisses.Get(cluster); !missedLately {
		address, found, err := c.API.Address(ctx, addr)
		if err == nil && !found {
			c.manager.recentMisses.Set(cluster, nil, missTTL)
		}
		return address, found, err
	}
	all, err := c.API.Addresses(ctx)
	if i := slices.IndexFunc(all, func(a ngrokapi.Address) bool { return a.Addr == addr }); i >= 0 {
		return all[i], true, nil
	}
	c.Scope.RequeueAfter(missTTL)
	return ngrokapi.Address{}, false, err
}

// ClaimAddress claims an address that a Service names.
func (c *Client) ClaimAddress(ctx context.Context, url EndpointURL) error {
	key, options := AddressKey(url.Address()), c.PoolingOptions(ctx)
	spec := c.Claims.Subscribe(c.Scope, key)
	isNewHolder := claim.Find(spec, c.Holder) == nil
	if err := c.Access.Allows(c.Holder.Namespace, url.Host); err != nil && isNewHolder {
		return err
	}
	address, err := c.FindAddress(ctx, url, spec)
	if err != nil {
		return err
	}
	if isNewHolder {
		// An endpoint that someone wrote by hand may be serving it.
		onURL := ClaimOptions{Share: options.Share, AllowsLocalHolder: AnyHolder}
		if err := cmp.Or(c.CheckAvailable(ctx, key, address.Record), c.CheckClaim(ctx, c.URLKey(url), onURL)); err != nil {
			return err
		}
		if err := c.checkNotServedForOthers(ctx, url); err != nil {
			return err
		}
	}
	options.Record = c.RecordResource(address.Record)
	return c.Claim(ctx, key, options)
}

// ClaimPolicyTargets is for a policy under a ProviderAccount. It claims the hosts that the policy forwards to, and denies what could reach other clusters' resources.
func (c *Client) ClaimPolicyTargets(ctx context.Context, policy trafficpolicy.Policy) (claimed []claim.Key, _ error) {
	if c.Access.Hub == nil {
		return nil, nil
	}
	deny := func(format string, args ...any) error {
		return Deny(failure.Stalled("TrafficPolicyError", "under %s a traffic policy may not "+format, append([]any{c.Access}, args...)...))
	}
	references := policy.References()
	switch {
	case references.Vault:
		return nil, deny("read the account's vault; put the value in the policy, or use a credential of your own")
	case references.PolicySession:
		return nil, deny("compute an auth_id, or have one that begins with %s, as those of AccessPolicies do; write out another", trafficpolicy.AuthIDPrefix)
	case references.Computed:
		return nil, deny("compute the endpoint that it forwards to or the IP policy that it names; write each out")
	}
	for _, id := range references.IPPolicies {
		spec := c.Claims.Subscribe(c.Scope, KeyOf(v1alpha1.ClaimIPPolicy, id))
		if slices.ContainsFunc(slices.Concat(spec.Holders, spec.Released), func(other claim.Holder) bool { return !sameCluster(other, c.Holder) }) {
			return nil, deny("name IP policy %s, which is another cluster's", id)
		}
	}
	for _, target := range references.Forwards {
		url, err := contract.ParseURL(target)
		if err != nil || hostname.IsWildcard(url.Host) || !isInternal(url.Host) {
			return nil, deny("forward to %.100q, which is not the URL of one internal endpoint", target)
		}
		key := c.privateKey(forwardPrefix + url.Host)
		if err := c.Claim(ctx, key, ClaimOptions{Share: true, AllowsLocalHolder: AnyHolder}); err != nil {
			return nil, err
		}
		claimed = append(claimed, key)
	}
	return claimed, nil
}

// ClaimNames returns the names that serving a URL with a policy can need claims on. The URL is first.
func ClaimNames(url string, policy trafficpolicy.Policy) []string {
	claimed := []string{url}
	for _, target := range policy.References().Forwards {
		if parsed, err := contract.ParseURL(target); err == nil {
			claimed = append(claimed, forwardPrefix+parsed.Host)
		}
	}
	return claimed
}

// ClaimNamesOf is ClaimNames for an endpoint as ngrok has it.
func ClaimNamesOf(endpoint ngrokapi.Endpoint) []string {
	policy, _ := trafficpolicy.Parse([]byte(endpoint.TrafficPolicy))
	return ClaimNames(URLOf(endpoint).String(), policy)
}

// ExplainURLInUse adds to an ngrokapi.URLInUse error which cloud endpoint is at the URL, if one is, and returns other errors as
// they are. It leaves out the endpoint's ID, with which a cluster that may adopt could take the endpoint over.
func (c *Client) ExplainURLInUse(ctx context.Context, url EndpointURL, refusal error) error {
	if !failure.Is(refusal, ngrokapi.URLInUse) {
		return refusal
	}
	all, _ := c.API.Since(c.manager.now().Add(-time.Minute)).Endpoints(ctx) // Without a listing the refusal is only vaguer.
	for _, other := range all {
		if URLOf(other) != url {
			continue
		}
		if mark := other.Mark(); mark.Hub != "" {
			return errHeldByEndpoint(url, mark, refusal)
		}
		return fmt.Errorf("%s is held by a cloud endpoint that Warren did not make: %w", url, refusal)
	}
	return refusal
}

var errURLInUse = ngrokapi.URLInUse.Waiting("delete that endpoint at ngrok, or choose another URL")

func errHeldByEndpoint(url EndpointURL, m ngrokapi.Mark, refusal error) error {
	return fmt.Errorf("%s is held by the cloud endpoint that was made for %s: %w", url, claim.Describe(holderOf(m)), refusal)
}

// Pool says whether an endpoint shares its URL with other clusters.
type Pool struct {
	// Shared is set if other clusters serve the URL, or may.
	Shared bool
	// ServedElsewhere is set if another cluster serves the URL, and is not drained.
	ServedElsewhere bool
}

// Pool describes a URL that the reconciled endpoint holds.
func (c *Client) Pool(ctx context.Context, url EndpointURL) (pool Pool, err error) {
	for _, h := range c.Claims.Get(c.URLKey(url)).Holders {
		if sameCluster(h, c.Holder) {
			pool.Shared = pool.Shared || h.Shared && claim.Is(h)(c.Holder)
			continue
		}
		member, err := c.manager.memberCluster(ctx, h.Cluster)
		if client.IgnoreNotFound(err) != nil {
			return pool, err
		}
		pool.Shared, pool.ServedElsewhere = true, pool.ServedElsewhere || err == nil && !member.Spec.Drain
	}
	return pool, nil
}

// SetResourceID notes in the claim on a URL which cloud endpoint or authtoken serves
// it, so that the hub can find that without the spoke and without a listing.
func (c *Client) SetResourceID(ctx context.Context, url EndpointURL, id string) error {
	c.API = c.API.Expecting(id)
	return c.manager.editAsHolder(ctx, c.URLKey(url), c.Holder, func(spec *claim.Spec) { claim.Find(spec, c.Holder).ResourceID = id })
}

// FindDomain returns the reservation of a host, whoever holds it.
func (c *Client) FindDomain(ctx context.Context, host string) (ngrokapi.Domain, bool, error) {
	c.API = c.API.Expecting(c.Claims.Get(DomainKey(host)).ProviderID)
	return c.API.Domain(ctx, host)
}
