package cloudauth

import (
	"context"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// fetchAKS trades the hub's projected ServiceAccount token for an Entra one.
func fetchAKS(ctx context.Context, request cloudplugin.AKS) (token, error) {
	calls := &exchange{cloud: request.Cloud(), remedy: "check the tenant, the client ID, and that identity's federated credential for the hub's ServiceAccount"}
	credential, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
		TenantID: request.TenantID, ClientID: request.ClientID,
		// The authority is the hub's own, so there is no need to ask Azure's public cloud whether it can be trusted.
		DisableInstanceDiscovery: true,
		// cachedToken does the retrying.
		ClientOptions: policy.ClientOptions{Transport: calls.client(), Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	if err != nil {
		return token{}, calls.explain(err)
	}
	granted, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{cloudplugin.AKSServerID + "/.default"}})
	if err != nil {
		return token{}, calls.explain(err)
	}
	return token{value: granted.Token, expires: granted.ExpiresOn}, nil
}
