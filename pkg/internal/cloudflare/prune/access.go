package prune

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/leftover"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/access"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

const applicationKind, policyKind = "Access application", "Access policy"

// accessDetails are the Details of an application or a reusable policy.
type accessDetails struct {
	accountID string
	// uris are those that it stands in front of.
	uris []string
}

// policiesInUse returns the AccessPolicies that a claim has hostnames under. Their applications are the hub's to keep or delete.
func policiesInUse(object client.Object) (names []string) {
	if held, isClaim := object.(*v1alpha1.FleetClaim); isClaim {
		for _, rule := range held.Spec.Rules {
			if rule.AccessPolicy.Name != "" {
				names = append(names, rule.AccessPolicy.Name)
			}
		}
	}
	return names
}

// accessResource returns an application or a reusable policy as a Resource, which has the name of its AccessPolicy.
func accessResource(hubID, kind, id, name string, details accessDetails) (_ leftover.Resource, ours bool) {
	policy, ours := access.MadeFor(hubID, name)
	r := leftover.Resource{
		Kind: kind, Name: policy, ID: id, Referable: true, Target: strings.Join(details.uris, " "), Details: details,
		Owner: leftover.Owner{Unnamed: "AccessPolicy " + policy, OnHub: true},
		// A record goes before the application that protects it, and an application before its policies.
		DeletionOrder: 1,
	}
	if kind == policyKind {
		r.DeletionOrder, r.Target = 2, ""
	}
	return r, ours
}

// listAccess returns the hub's applications and reusable policies in the accounts of some zones.
func (a cloudflareAccount) listAccess(ctx context.Context, hubID string, zones []cloudflareapi.Zone) (marked []leftover.Resource, failed error) {
	accountIDs := sets.New[string]()
	for _, zone := range zones {
		accountIDs.Insert(zone.Account.ID)
	}
	add := func(r leftover.Resource, ours bool) {
		if ours {
			marked = append(marked, r)
		}
	}
	for _, id := range sets.List(accountIDs) {
		apps, err := a.api.Access(id).Applications().List(ctx)
		if failure.IsStalled(err) {
			continue // A credential or an account without Access has marked nothing there.
		}
		policies, policiesErr := a.api.Access(id).Policies().List(ctx)
		if failed = cmp.Or(failed, err, policiesErr); err != nil {
			continue
		}
		for _, app := range apps {
			add(accessResource(hubID, applicationKind, app.ID, app.Name, accessDetails{id, app.URIs}))
		}
		for _, policy := range policies {
			add(accessResource(hubID, policyKind, policy.ID, policy.Name, accessDetails{id, urisWith(policy.ID, apps)}))
		}
	}
	return marked, failed
}

func urisWith(policyID string, apps []cloudflareapi.Application) (uris []string) {
	for _, app := range apps {
		if slices.Contains(app.PolicyIDs, policyID) {
			uris = append(uris, app.URIs...)
		}
	}
	return uris
}

func (a cloudflareAccount) getAccess(ctx context.Context, hubID string, r leftover.Resource, details accessDetails) (leftover.Resource, bool, error) {
	var name string
	var err error
	if api := a.api.Access(details.accountID); r.Kind == applicationKind {
		var app cloudflareapi.Application
		app, _, err = api.Applications().Get(ctx, r.ID)
		name, details.uris = app.Name, app.URIs
	} else {
		var policy cloudflareapi.AccessPolicy
		policy, _, err = api.Policies().Get(ctx, r.ID)
		name = policy.Name
	}
	now, ours := accessResource(hubID, r.Kind, r.ID, name, details)
	return now, ours, err
}

// accessUsage looks for a proxied record that the sign-in stands in front of.
func (a cloudflareAccount) accessUsage(ctx context.Context, details accessDetails, since time.Time) leftover.Usage {
	zones, err := a.api.Zones(ctx)
	if err != nil {
		return leftover.UnknownUsage(err)
	}
	for _, uri := range details.uris {
		name, _, _ := strings.Cut(uri, "/")
		zone, found := cloudflareapi.ZoneOf(name, zones)
		if !found {
			return leftover.Usage{Serves: true, Detail: "perhaps: the credential does not see the zone of " + name}
		}
		records, err := a.api.Since(since).Records(ctx, zone.ID)
		if err != nil {
			return leftover.UnknownUsage(err)
		}
		if slices.ContainsFunc(records, func(record cloudflareapi.Record) bool { return record.Proxied && hostname.Covers(name, record.Name) }) {
			return leftover.Usage{Serves: true, Detail: "yes: it protects " + name}
		}
	}
	return leftover.Usage{Detail: "no: none of its hostnames has a record"}
}

func (a cloudflareAccount) deleteAccess(ctx context.Context, r leftover.Resource, details accessDetails) error {
	if r.Kind == applicationKind {
		return a.api.Access(details.accountID).Applications().Delete(ctx, r.ID)
	}
	return a.api.Access(details.accountID).Policies().Delete(ctx, r.ID)
}
