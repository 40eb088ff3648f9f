// Package account finds the credential that an object uses, and what the hub's grants allow it.
//
// The controllers of every provider call Accounts.ForObject before they create or change
// anything, and Accounts.ForCleanup before they delete. The errors are ready to be shown on
// the object: return them from the reconcile. An object is woken when its Secret changes, and
// through Watch when a ProviderAccount does.
package account

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// The causes of failure that callers tell apart.
var (
	// NotGranted says that no grant allows the cluster, the namespace or the name.
	NotGranted = &failure.Cause{Reason: "NotGranted"}
	// Ambiguous says that several ProviderAccounts would do.
	Ambiguous = &failure.Cause{Reason: "AmbiguousAccount"}
	// Missing says that the account in which an object has its resources can no longer be reached.
	Missing = &failure.Cause{Reason: "AccountMissing"}
)

// Accounts reads ProviderAccounts, their Secrets and FleetGateways from the hub's cache.
type Accounts struct {
	// Hub is the cache, and HubAPI reads from the API server.
	Hub, HubAPI client.Reader
	Namespace   string
	// ReadsFleetGateways is false on a hub that lacks their CRD, or the permission to read them.
	ReadsFleetGateways bool
	Providers          []providerapi.Info
	// Grace is how long a name is still served after losing its grant.
	Grace time.Duration
}

// Access is a credential and what may be done with it.
type Access struct {
	Grants

	// Secret holds the credential. If Hub is set, the Secret is on the hub and must never reach a spoke.
	Secret *corev1.Secret
	// Hub is nil for a credential of the spoke's own.
	Hub *v1alpha1.ProviderAccount
}

// String says where the credential is, for a status.
func (a Access) String() string {
	if a.Hub != nil {
		return "ProviderAccount " + a.Hub.Name
	}
	return "Secret " + a.Secret.Name
}

// Get returns the ProviderAccount with a name, or nil if there is none.
func (a Accounts) Get(ctx context.Context, name string) (*v1alpha1.ProviderAccount, error) {
	account := &v1alpha1.ProviderAccount{}
	if err := a.Hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: name}, account); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return account, nil
}

// Open returns a cluster's access to a ProviderAccount.
func (a Accounts) Open(ctx context.Context, account *v1alpha1.ProviderAccount, member fleet.Member) (Access, error) {
	_, secret, err := a.Credential(ctx, account)
	if err != nil {
		return Access{}, err
	}
	return Access{Grants: GrantsOf(account, member.Name, member.Labels), Hub: account, Secret: secret}, nil
}

// Credential returns an account's API key or token, and the Secret that holds it.
// It returns a Secret even with an error, so that the version of an unusable one is known.
func (a Accounts) Credential(ctx context.Context, account *v1alpha1.ProviderAccount) (credential string, _ *corev1.Secret, _ error) {
	secret, name, keys := &corev1.Secret{}, account.Spec.SecretRef.Name, a.credentialKeys(account.Spec.Provider)
	if len(keys) == 0 {
		return "", secret, failure.Stalled("InvalidSpec", "ProviderAccount %s is for %s, which this release of Warren does not know", account.Name, account.Spec.Provider)
	}
	if err := a.Hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: name}, secret); apierrors.IsNotFound(err) {
		return "", secret, failure.SecretMissing.Stalled("ProviderAccount %s names Secret %s, which the hub lacks; create it there", account.Name, name)
	} else if err != nil {
		return "", secret, err
	}
	if credential = providerapi.Credential(secret.Data[keys[0]]); credential == "" {
		return "", secret, failure.Stalled("SecretInvalid",
			"Secret %s of ProviderAccount %s has no usable %s; store the credential under that key on the hub", name, account.Name, keys[0])
	}
	return credential, secret, nil
}

func (a Accounts) credentialKeys(provider v1alpha1.Provider) []string {
	for _, info := range a.Providers {
		if info.Name == provider {
			return info.CredentialKeys
		}
	}
	return nil
}

func (a Accounts) list(ctx context.Context, provider v1alpha1.Provider) ([]v1alpha1.ProviderAccount, error) {
	list := &v1alpha1.ProviderAccountList{}
	if err := a.Hub.List(ctx, list, client.InNamespace(a.Namespace)); err != nil {
		return nil, fmt.Errorf("listing ProviderAccounts: %w", err)
	}
	return slices.DeleteFunc(list.Items, func(account v1alpha1.ProviderAccount) bool { return account.Spec.Provider != provider }), nil
}

// Watch reconciles the objects that toObjects names when a ProviderAccount's grants or credential change.
func Watch(toObjects reconcile.MapFunc) fleet.Watch {
	return fleet.Watch{Object: &v1alpha1.ProviderAccount{}, OnHub: true, Map: toObjects, Changed: func(before, after client.Object) bool {
		return before.GetGeneration() != after.GetGeneration() ||
			before.(*v1alpha1.ProviderAccount).Status.SecretVersion != after.(*v1alpha1.ProviderAccount).Status.SecretVersion
	}}
}
