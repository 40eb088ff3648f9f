package servicetoken

import (
	"cmp"
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// locate returns a client for the account that has a token or is to have it, and the record with that account filled in.
func (r issuer) locate(ctx context.Context, spec v1alpha1.ServiceToken, kept record) (*cloudflareapi.Client, record, error) {
	hubAccount, err := r.providerAccount(ctx, cmp.Or(kept.ProviderAccount, strings.TrimSpace(spec.ProviderAccount)))
	if err != nil {
		return nil, kept, err
	}
	_, secret, err := r.Accounts.Credential(ctx, hubAccount)
	if err != nil {
		return nil, kept, err
	}
	api := r.API.HubClient(secret, r.Env.Clock.Now().Add(-r.Env.SyncPeriod/2))
	if kept.ProviderAccount = hubAccount.Name; kept.AccountID != "" {
		return api.ForServiceTokens(), kept, nil
	}
	zones, err := api.Zones(ctx)
	if err != nil {
		return nil, kept, err
	}
	ids := sets.New[string]()
	for _, zone := range cloudflareapi.ZonesIn(zones, hubAccount.Spec.AccountID) {
		ids.Insert(zone.Account.ID)
	}
	if ids.Len() != 1 {
		return nil, kept, account.Ambiguous.Stalled("ProviderAccount %s sees zones in %d accounts, and a token is in one; set its spec.accountId", hubAccount.Name, ids.Len())
	}
	kept.AccountID, _ = ids.PopAny()
	return api.ForServiceTokens(), kept, nil
}

// providerAccount returns the Cloudflare account with a name, or with no name the hub's only one.
func (r issuer) providerAccount(ctx context.Context, name string) (*v1alpha1.ProviderAccount, error) {
	var suitable []*v1alpha1.ProviderAccount
	all, err := reconcile.ListCached(ctx, r.Accounts.Hub, &v1alpha1.ProviderAccountList{}, client.InNamespace(r.Accounts.Namespace))
	for _, obj := range all {
		if candidate := obj.(*v1alpha1.ProviderAccount); candidate.Spec.Provider == v1alpha1.ProviderCloudflare && (name == "" || candidate.Name == name) {
			suitable = append(suitable, candidate)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case len(suitable) == 1:
		return suitable[0], nil
	case len(suitable) > 1:
		return nil, account.Ambiguous.Stalled("the hub has several ProviderAccounts for Cloudflare; name one in the token's providerAccount")
	case name != "":
		return nil, account.Missing.Stalled("the hub has no ProviderAccount %s for Cloudflare; create or restore it", name)
	}
	return nil, account.Missing.Stalled("the hub has no ProviderAccount for Cloudflare; create one")
}
