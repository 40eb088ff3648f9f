package tunnelroute

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Client returns a client with a Tunnel's credential.
func (r *Router) Client(ctx context.Context, scope *reconcile.Scope, tunnel *v1alpha2.Tunnel) (*cloudflare.Client, error) {
	details := tunnel.Spec.Cloudflare
	secret, err := readSecret(ctx, scope, tunnel, "cloudflare.secret", details.Secret)
	if err != nil {
		return nil, err
	}
	credential := cloudflare.Credential{Token: provider.Credential(secret.Data[details.APITokenKey])}
	if credential.Token == "" {
		credential = cloudflare.Credential{Key: provider.Credential(secret.Data[details.APIKeyKey]), Email: provider.Credential([]byte(details.Email))}
		if credential.Key == "" || credential.Email == "" {
			return nil, reconcile.Stalled("SecretInvalid",
				"Secret %s has no usable credential; store an API token under %s, or a global key under %s and set cloudflare.email",
				secret.Name, details.APITokenKey, details.APIKeyKey)
		}
	}
	return r.api.Client(credential, scope.FreshSince)
}

// readSecret asks the API server, as users' Secrets are never cached.
func readSecret(ctx context.Context, scope *reconcile.Scope, tunnel *v1alpha2.Tunnel, field, name string) (*corev1.Secret, error) {
	if name == "" {
		return nil, reconcile.Stalled("InvalidSpec", "Tunnel %s has no spec.%s; set it to the name of a Secret", tunnel.Name, field)
	}
	secret := &corev1.Secret{}
	err := scope.Live.Get(ctx, client.ObjectKey{Namespace: tunnel.Namespace, Name: name}, secret)
	if apierrors.IsNotFound(err) {
		return nil, reconcile.Waiting("SecretMissing", "Secret %s, which Tunnel %s names in spec.%s, does not exist; create it in namespace %s",
			name, tunnel.Name, field, tunnel.Namespace)
	}
	return secret, err
}

// Zone finds a Tunnel's domain in its account, by the account's ID and failing that by its name.
func Zone(ctx context.Context, api *cloudflare.Client, details v1alpha2.CloudflareDetails) (cloudflare.Zone, error) {
	id, name := strings.TrimSpace(details.AccountID), strings.TrimSpace(details.AccountName)
	if id == "" && name == "" {
		return cloudflare.Zone{}, reconcile.Stalled("InvalidSpec", "spec.cloudflare names no account; set accountId or accountName")
	}
	domain, err := Hostname(details.Domain)
	if err != nil {
		return cloudflare.Zone{}, reconcile.Stalled("InvalidSpec", "spec.cloudflare.domain: %w", err)
	}
	zones, err := api.Zones(ctx, domain)
	if err != nil {
		return cloudflare.Zone{}, err
	}
	var byID, byName cloudflare.Zone
	for _, zone := range zones {
		zone.Name = domain
		if id != "" && cmp.Or(zone.AccountID, id) == id {
			byID, byID.AccountID = zone, id
		} else if name != "" && zone.AccountName == name {
			byName = zone
		}
	}
	if zone := cmp.Or(byID, byName); zone.ID != "" {
		return zone, nil
	}
	return cloudflare.Zone{}, reconcile.Stalled("ZoneNotFound",
		"the credential sees no zone %s in account %q; check spec.cloudflare, and that the token may edit that zone's DNS", domain, cmp.Or(name, id))
}
