package inspect

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

// checkAccessPolicies reports the policies that are not ready, and tries each account's credential. With no policy it calls no provider.
func (f Fleet) checkAccessPolicies(ctx context.Context, accounts []v1alpha1.ProviderAccount, found *feature.Findings) {
	ctx, cancel := context.WithTimeout(ctx, f.Timeout)
	defer cancel()
	var list v1alpha1.AccessPolicyList
	if err := f.Hub.List(ctx, &list, client.InNamespace(f.Hub.Namespace)); err != nil && !apierrors.IsNotFound(err) {
		found.Add(feature.CheckAccessPolicies, feature.Skipped, "cannot list AccessPolicies: %v", err)
	}
	if len(list.Items) == 0 {
		return
	}
	for _, policy := range list.Items {
		if ready := readyOf(policy.Status.Conditions); ready.Status != metav1.ConditionTrue {
			found.Add(feature.CheckAccessPolicies, feature.Failed, "AccessPolicy %s: %s", policy.Name, ready.Message)
		}
	}
	credentials := account.Accounts{Hub: f.Hub, Namespace: f.Hub.Namespace, Providers: f.Features.Providers()}
	for _, stored := range accounts {
		credential, _, err := credentials.Credential(ctx, &stored)
		if check := f.Admins[string(stored.Spec.Provider)].CheckSignIn; check != nil && err == nil {
			check(ctx, &stored, credential, accesspolicy.NewSet(list.Items...), found)
		}
	}
}
