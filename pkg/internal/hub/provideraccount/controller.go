// Package provideraccount says on each ProviderAccount whether its credential
// works, what it sees, and who uses it.
//
// Its controller runs in every replica. All reach the same status from the same objects, so
// the first to write wins and the rest find nothing to do. Failures show in the account's conditions.
package provideraccount

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// countEvery is how often the users are counted. Watching claims instead would turn a burst of claims into a burst of status writes.
const countEvery = 5 * time.Second

type controller struct {
	accounts  account.Accounts
	claims    *claim.Claims
	providers provider.ByName
}

// Controller returns the hub controller.
func Controller(env reconcile.Env, accounts account.Accounts, claims *claim.Claims, providers provider.ByName) fleet.Controller {
	return reconcile.Controller(env, reconcile.Definition[*v1alpha1.ProviderAccount]{
		Name:       "provideraccount",
		Kind:       &v1alpha1.ProviderAccount{},
		Conditions: func(a *v1alpha1.ProviderAccount) *[]metav1.Condition { return &a.Status.Conditions },
		Apply:      controller{accounts, claims, providers}.apply,
		Watches:    []fleet.Watch{{Object: &corev1.Secret{}, Map: accountsOfSecret}},
	})
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, a *v1alpha1.ProviderAccount) error {
	accountProvider, known := c.providers[a.Spec.Provider]
	if !known {
		return failure.Stalled("InvalidSpec", "this release of Warren does not know the provider %s", a.Spec.Provider)
	}
	quota := accountProvider.Info().Quota
	a.Status.Budget = &v1alpha1.AccountBudget{
		Window: metav1.Duration{Duration: quota.Window},
		Limit:  int32(quota.Calls), Steady: int32(quota.Steady()), Burst: int32(quota.Burst()), //nolint:gosec // They are small constants.
	}
	a.Status.Users = usersOf(a.Name, c.claims.Counts())
	scope.RequeueAfter(countEvery)

	var specErr error
	if errs := account.Validate(a.Spec); len(errs) > 0 {
		specErr = failure.Stalled("InvalidSpec", "%w", errs.ToAggregate())
	}
	// The Secret's version in the status is what wakes the account's users after a rotation.
	credential, secret, err := c.accounts.Credential(ctx, a)
	rotated := secret.ResourceVersion != a.Status.SecretVersion
	if a.Status.SecretVersion = secret.ResourceVersion; err != nil {
		return errors.Join(specErr, err)
	}
	zones, err := accountProvider.Verify(ctx, a.Spec, credential, scope.FreshSince)
	if err == nil || failure.IsStalled(err) {
		a.Status.Zones = zones
	} else if !rotated && meta.IsStatusConditionTrue(a.Status.Conditions, v1alpha1.ConditionReady) {
		// A passing failure in one replica says nothing about the credential, and the other replicas would write Ready back.
		err = nil
	}
	return errors.Join(specErr, err)
}

func usersOf(name string, counts map[claim.Usage]int) []v1alpha1.AccountUser {
	users := map[string]v1alpha1.AccountUser{}
	for usage, count := range counts {
		if usage.Account != name {
			continue
		}
		user, n := users[usage.Cluster], int32(count) //nolint:gosec // Each is an object in memory.
		switch user.Cluster = usage.Cluster; usage.Type {
		case v1alpha1.ClaimTunnel:
			user.Tunnels += n
		case v1alpha1.ClaimAddress:
			user.Addresses += n
		case v1alpha1.ClaimHostname, v1alpha1.ClaimDomain:
			user.Hostnames += n
		default:
		}
		users[usage.Cluster] = user
	}
	return slices.SortedFunc(maps.Values(users), func(a, b v1alpha1.AccountUser) int { return cmp.Compare(a.Cluster, b.Cluster) })
}

func accountsOfSecret(ctx context.Context, cache client.Reader, secret client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &v1alpha1.ProviderAccountList{}, secret.GetNamespace(),
		func(a *v1alpha1.ProviderAccount) bool { return a.Spec.SecretRef.Name == secret.GetName() })
}
