package check

import (
	"cmp"
	"context"
	"slices"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
)

// CheckSignIn tries whether a ProviderAccount's token may read what AccessPolicies need. Whether it may also
// write shows only in a policy's status. A lack is only a warning while no policy has a hostname in the account.
func (c Checker) CheckSignIn(ctx context.Context, stored *v1alpha1.ProviderAccount, token string, policies accesspolicy.Set, found *feature.Findings) {
	api := c.API.Client(cloudflareapi.Credential{Token: token}, c.Since)
	zones, err := api.Zones(ctx)
	if zones = cloudflareapi.ZonesIn(zones, stored.Spec.AccountID); err != nil || len(zones) == 0 {
		return // The check of the credential has reported that.
	}
	access := api.Access(zones[0].Account.ID)
	_, teamErr := access.TeamName(ctx)
	_, appsErr := access.Applications().List(ctx)
	if cmp.Or(teamErr, appsErr) == nil {
		found.Add(feature.CheckAccessPolicies, feature.Passed, "ProviderAccount %s may read Cloudflare Access", stored.Name)
		return
	}
	result := feature.Warning
	if isUsedIn(policies, stored.Name, zones) {
		result = feature.Failed
	}
	for _, err := range []error{teamErr, appsErr} {
		if err != nil {
			found.Add(feature.CheckAccessPolicies, result, "ProviderAccount %s: %v", stored.Name, err)
		}
	}
}

func isUsedIn(policies accesspolicy.Set, account string, zones []cloudflareapi.Zone) bool {
	for _, policy := range policies.All() {
		if slices.ContainsFunc(policy.Status.Cloudflare, func(used v1alpha1.CloudflareAccessStatus) bool { return used.ProviderAccount == account }) {
			return true
		}
	}
	return slices.ContainsFunc(policies.Patterns(), func(pattern string) bool {
		return slices.ContainsFunc(zones, func(zone cloudflareapi.Zone) bool { return hostname.Within(pattern, zone.Name) })
	})
}
