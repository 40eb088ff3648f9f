// Package provideraccount says on each ProviderAccount whether it can be used.
//
// It runs in every replica. All reach the same status from the same objects, so
// the first to write wins and the rest find nothing to do.
package provideraccount

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Controller returns the hub controller.
func Controller(env reconcile.Env, accounts account.Accounts) fleet.Controller {
	return reconcile.Controller(env, reconcile.Definition[*v1alpha1.ProviderAccount]{
		Name:       "provideraccount",
		Kind:       &v1alpha1.ProviderAccount{},
		Conditions: func(a *v1alpha1.ProviderAccount) *[]metav1.Condition { return &a.Status.Conditions },
		Apply: func(ctx context.Context, _ *reconcile.Scope, a *v1alpha1.ProviderAccount) (err error) {
			// The Secret's version in the status is what wakes the account's users after a rotation.
			_, a.Status.SecretVersion, err = accounts.Credential(ctx, a)
			return errors.Join(err, validate(a.Spec))
		},
		Watches: []fleet.Watch{{Object: &corev1.Secret{}, Map: accountsOfSecret}},
	})
}

func validate(spec v1alpha1.ProviderAccountSpec) error {
	if spec.Provider == v1alpha1.ProviderCloudflare {
		return reconcile.Stalled("Unsupported", "tunnels do not use hub credentials; name a Secret in each Tunnel's spec.cloudflare.secret")
	}
	if errs := account.Validate(spec); len(errs) > 0 {
		return reconcile.Stalled("InvalidSpec", "%w", errs.ToAggregate())
	}
	return nil
}

func accountsOfSecret(ctx context.Context, cache client.Reader, secret client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &v1alpha1.ProviderAccountList{}, secret.GetNamespace(),
		func(a *v1alpha1.ProviderAccount) bool { return a.Spec.SecretRef.Name == secret.GetName() })
}
