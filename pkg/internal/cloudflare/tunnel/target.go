package tunnel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

var (
	zoneNotFound   = &failure.Cause{Reason: "ZoneNotFound"}
	accountChanged = &failure.Cause{Reason: "AccountChanged"}
)

// WantsNew reports whether an object asks Warren to create its tunnel.
func WantsNew(spec v1alpha2.TunnelSpec) bool {
	return spec.NewTunnel != nil && strings.TrimSpace(spec.NewTunnel.Name) != ""
}

// Validate returns the mistakes in a tunnel's spec that its schema lets through.
func Validate(spec v1alpha2.TunnelSpec) error {
	var errs []error
	wantsExisting := spec.ExistingTunnel != nil && strings.TrimSpace(spec.ExistingTunnel.ID+spec.ExistingTunnel.Name) != ""
	if WantsNew(spec) == wantsExisting {
		errs = append(errs, failure.Stalled("InvalidSpec", "set either spec.newTunnel.name, or spec.existingTunnel with an id or a name, and not both"))
	}
	if _, err := hostname.Clean(spec.Cloudflare.Domain); err != nil {
		errs = append(errs, failure.Stalled("InvalidSpec", "spec.cloudflare.domain: %w", err))
	}
	return errors.Join(errs...)
}

// tunnelClaims returns the object's claims on tunnels. It has two only while it changes from one to another.
func (r *reconciler) tunnelClaims() []*claim.Spec {
	return slices.DeleteFunc(r.Claims.HeldBy(r.holder, v1alpha1.ClaimTunnel), claim.IsIntent)
}

func (r *reconciler) credentialRequest() account.Request {
	details := r.object.Spec.Cloudflare
	req := account.Request{
		Provider: v1alpha1.ProviderCloudflare, Secret: details.Secret, Keys: []string{details.APITokenKey, details.APIKeyKey},
		AccountID: strings.TrimSpace(details.AccountID),
	}
	req.Domain, _ = hostname.Clean(details.Domain)
	req.InUse, req.HasClaims = account.InUseBy(r.holder, r.Claims.HeldBy(r.holder, v1alpha1.ClaimTunnel))
	return req
}

// checkStandIn lets a hub's account stand in for a Secret that the spoke has lost, but only if it grants every rule.
func (r *reconciler) checkStandIn(access account.Access) error {
	if r.credentialRequest().InUse != "" {
		return nil
	}
	for _, held := range r.tunnelClaims() {
		for _, rule := range held.Rules {
			if err := access.Allows(rule.Grantee(), rule.Hostname); err != nil {
				return failure.SecretMissing.Waiting("the tunnel has no Secret any more, and the hub's account cannot stand in: %s", err.Error())
			}
		}
	}
	return nil
}

// Client returns a client with the credential in a tunnel's Secret.
func Client(api *cloudflareapi.API, secret *corev1.Secret, details v1alpha2.CloudflareDetails, since time.Time) (*cloudflareapi.Client, error) {
	credential := cloudflareapi.Credential{Token: providerapi.Credential(secret.Data[details.APITokenKey])}
	if credential.Token == "" {
		credential = cloudflareapi.Credential{Key: providerapi.Credential(secret.Data[details.APIKeyKey]), Email: providerapi.Credential([]byte(details.Email))}
		if credential.Key == "" || credential.Email == "" {
			return nil, failure.Stalled("SecretInvalid",
				"Secret %s has no usable credential; store an API token under %s, or a global key under %s and set cloudflare.email",
				secret.Name, details.APITokenKey, details.APIKeyKey)
		}
	}
	return api.Client(credential, since), nil
}

// newTarget returns a Target with a client and with the zones that the client sees, but with no Domain or Tunnel.
func (r *reconciler) newTarget(ctx context.Context, access account.Access) (t routing.Target, err error) {
	if err := r.checkStandIn(access); err != nil {
		return t, err
	}
	t = routing.Target{Holder: access.Attribute(r.holder), Grants: access.Grants, TakeOverFrom: r.takeOverFrom()}
	if access.Hub != nil {
		t.API = r.API.HubClient(access.Secret, r.scope.FreshSince) // The spoke does not get to choose a key of the hub's Secret.
	} else if t.API, err = Client(r.API, access.Secret, r.object.Spec.Cloudflare, r.scope.FreshSince); err != nil {
		return t, err
	}
	inUse := sets.New[string]()
	for _, held := range r.Claims.HeldBy(r.holder, v1alpha1.ClaimHostname) {
		inUse.Insert(held.Scope)
	}
	t.Zones, err = t.API.ZonesWith(ctx, sets.List(inUse))
	return t, err
}

// targetWithDomain is newTarget, limited to the account that has the object's domain.
func (r *reconciler) targetWithDomain(ctx context.Context, access account.Access) (routing.Target, error) {
	t, err := r.newTarget(ctx, access)
	if err != nil {
		return t, err
	}
	if access.Hub != nil {
		t.Zones = cloudflareapi.ZonesIn(t.Zones, access.Hub.Spec.AccountID)
	}
	if t.Domain, err = Domain(t.Zones, r.object.Spec.Cloudflare); err != nil {
		return t, err
	}
	t.Zones = cloudflareapi.ZonesIn(t.Zones, t.Domain.Account.ID)
	if was := r.accountID(); was != "" && was != t.Domain.Account.ID {
		return t, accountChanged.Stalled("the tunnel is in account %s and cannot move; change the account back, or use another %s", was, r.ref.Kind())
	}
	return t, nil
}

// accountID returns the account of the tunnel that the object has had so far.
func (r *reconciler) accountID() string {
	if held := r.tunnelClaims(); len(held) > 0 {
		return held[0].Scope
	}
	return r.object.Status.AccountID
}

// Domain finds a tunnel's domain in its account: by the account's ID, failing that by its name, and with neither in any.
func Domain(zones []cloudflareapi.Zone, details v1alpha2.CloudflareDetails) (cloudflareapi.Zone, error) {
	id, name := strings.TrimSpace(details.AccountID), strings.TrimSpace(details.AccountName)
	domain, err := hostname.Clean(details.Domain)
	if err != nil {
		return cloudflareapi.Zone{}, failure.Stalled("InvalidSpec", "spec.cloudflare.domain: %w", err)
	}
	zones = slices.DeleteFunc(slices.Clone(zones), func(zone cloudflareapi.Zone) bool { return zone.Name != domain })
	matches := cloudflareapi.ZonesIn(zones, id)
	if name != "" && (id == "" || len(matches) == 0) {
		matches = slices.DeleteFunc(zones, func(zone cloudflareapi.Zone) bool { return zone.Account.Name != name })
	}
	switch len(matches) {
	case 1:
		return matches[0], nil
	case 0:
		return cloudflareapi.Zone{}, zoneNotFound.Stalled(
			"the credential sees no zone %s in %s; check spec.cloudflare, and that the token may edit that zone's DNS",
			domain, strings.TrimSpace("the account "+cmp.Or(name, id)))
	}
	return cloudflareapi.Zone{}, failure.Stalled("InvalidSpec", "the credential sees zone %s in several accounts; set spec.cloudflare.accountId", domain)
}
