// Package prune finds and deletes the DNS records and Access applications that have a hub's mark, for admin/leftover, which decides
// what may be deleted. A tunnel has no field for a mark, so tunnels are never pruned.
package prune

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/check"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/tunnel"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// Provider describes Cloudflare to admin/leftover. clusterNamespace has the Secrets of ClusterTunnels.
// Access is searched only if withAccess is set, and only with the hub's credentials.
func Provider(api *cloudflareapi.API, since time.Time, clusterNamespace string, withAccess bool) *leftover.Provider {
	return &leftover.Provider{
		Info: cloudflareapi.Info, Kinds: check.TunnelKinds,
		Owners:     func(object claim.Holder) []leftover.OwnerID { return []leftover.OwnerID{leftover.IDOf(object)} },
		References: policiesInUse,
		Open: func(spec v1alpha1.ProviderAccountSpec, token string) leftover.Account {
			return cloudflareAccount{api.Client(cloudflareapi.Credential{Token: token}, since), spec.AccountID, withAccess}
		},
		SecretOf: func(object client.Object) leftover.SecretRef {
			details := check.AsTunnel(object).Spec.Cloudflare
			key, named := check.SecretOf(check.AsTunnel(object), clusterNamespace)
			keys := v1alpha2.CloudflareDetails{APITokenKey: details.APITokenKey, APIKeyKey: details.APIKeyKey, Email: details.Email}
			return leftover.SecretRef{ObjectKey: key, Keys: keys, Optional: !named}
		},
		OpenSecret: func(secret *corev1.Secret, keys any) (leftover.Account, error) {
			details, given := keys.(v1alpha2.CloudflareDetails)
			if !given {
				details.APITokenKey = cloudflareapi.TokenKey
			}
			opened, err := tunnel.Client(api, secret, details, since)
			return cloudflareAccount{api: opened}, err
		},
	}
}

type cloudflareAccount struct {
	api *cloudflareapi.Client
	// id, if set, leaves out the zones of other accounts that the credential sees.
	id         string
	withAccess bool
}

func (a cloudflareAccount) List(ctx context.Context, hubID string) (marked []leftover.Resource, failed error) {
	zones, err := a.api.Zones(ctx)
	if err != nil {
		return nil, err
	}
	if zones = cloudflareapi.ZonesIn(zones, a.id); a.withAccess {
		marked, failed = a.listAccess(ctx, hubID, zones)
	}
	for _, zone := range zones {
		records, err := a.api.Records(ctx, zone.ID)
		if err != nil {
			// A credential that may not list a zone has marked nothing there.
			if !providerapi.CredentialRefused(err) {
				failed = cmp.Or(failed, err)
			}
			continue
		}
		for _, record := range records {
			if r, ours := recordResource(hubID, zone.ID, zone.Account.ID, record); ours {
				marked = append(marked, r)
			}
		}
	}
	return marked, failed
}

// recordResource returns a record as a Resource, whose Details are the ID of the zone's account.
func recordResource(hubID, zoneID, accountID string, record cloudflareapi.Record) (_ leftover.Resource, ours bool) {
	mark, marked := routing.ParseMark(record.Comment)
	return leftover.Resource{
		Kind: "DNS record", Name: record.Name, ID: record.ID, Target: record.Content, Details: accountID,
		Owner: leftover.Owner{ID: leftover.OwnerID{Cluster: mark.Cluster, Object: mark.Owner}, Unnamed: "a tunnel"},
		Claim: claim.Key{Type: v1alpha1.ClaimHostname, Scope: zoneID, Name: record.Name},
	}, marked && mark.Hub == hubID
}

func (a cloudflareAccount) Get(ctx context.Context, hubID string, r leftover.Resource) (leftover.Resource, bool, error) {
	if details, isAccess := r.Details.(accessDetails); isAccess {
		return a.getAccess(ctx, hubID, r, details)
	}
	record, err := a.api.Record(ctx, r.Claim.Scope, r.ID)
	now, ours := recordResource(hubID, r.Claim.Scope, r.Details.(string), record)
	return now, ours, err
}

func (a cloudflareAccount) Usage(ctx context.Context, r leftover.Resource, since time.Time) leftover.Usage {
	if details, isAccess := r.Details.(accessDetails); isAccess {
		return a.accessUsage(ctx, details, since)
	}
	id := cloudflareapi.Record{Content: r.Target}.TunnelID()
	if id == "" {
		return leftover.Usage{Serves: true, Detail: "perhaps: it was changed to lead to " + r.Target}
	}
	switch t, err := a.api.Since(since).Tunnel(ctx, r.Details.(string), id); {
	case err != nil:
		return leftover.UnknownUsage(err)
	case t.ID == "":
		return leftover.Usage{Detail: "no: its tunnel is deleted"}
	case t.Connected:
		return leftover.Usage{Serves: true, Detail: "yes: tunnel " + t.Name + " is connected", Detached: true}
	default:
		return leftover.Usage{Detail: "no: tunnel " + t.Name + " has no connector", Detached: true}
	}
}

func (a cloudflareAccount) Delete(ctx context.Context, r leftover.Resource) error {
	if details, isAccess := r.Details.(accessDetails); isAccess {
		return a.deleteAccess(ctx, r, details)
	}
	return a.api.ChangeRecords(ctx, r.Claim.Scope, cloudflareapi.Batch{Delete: []string{r.ID}})
}
