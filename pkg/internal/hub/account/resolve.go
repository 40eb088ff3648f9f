package account

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// NamespaceSecret holds the credentials of a namespace's objects that name none.
const NamespaceSecret = "warren-credentials"

// Request is how the reconciled object asks for a credential.
type Request struct {
	Provider v1alpha1.Provider
	// HasClaims says that the object holds something at the provider, and InUse is the ProviderAccount through
	// which it does, if any. Both must come from InUseBy, since a spoke could forge a status.
	HasClaims bool
	InUse     string

	// Secret is the Secret that the object's spec names. If it is empty, the credential-from annotation counts.
	Secret string
	// Keys, if set, replace the provider's usual keys for a credential in a spoke's Secret.
	Keys []string

	// AccountID, Hostname and Domain tell apart accounts that all have a grant for the namespace. Each may be empty.
	AccountID string
	// Hostname is a clean name that the grant should cover.
	Hostname string
	// Domain is a clean name at or below which the grant should cover something.
	Domain string
}

// InUseBy returns the ProviderAccount that a holder's claims name, which is empty for a credential
// of the spoke's own. A claim that merely awaits release does not count.
func InUseBy(holder claim.Holder, claims []*claim.Spec) (name string, hasClaims bool) {
	for _, spec := range claims {
		if entry := claim.Find(spec, holder); entry != nil && !claim.AwaitsRelease(*entry) {
			name, hasClaims = cmp.Or(name, entry.Account), true
		}
	}
	return name, hasClaims
}

// ForObject finds the reconciled object's credential: its FleetGateway's account, the Secret
// that it names, its namespace's Secret, or a ProviderAccount, in that order.
//
// The account that is in use is returned even if it grants nothing any more, except to a
// discovered cluster. So the caller must ask the Grants before it takes each new name.
func (a Accounts) ForObject(ctx context.Context, scope *reconcile.Scope, req Request) (Access, error) {
	access, choices, err := a.find(ctx, scope, req)
	if err != nil || choices < 2 || !req.HasClaims {
		return access, err
	}
	// Should the claims be lost, only this annotation says in which of the accounts the object's resources are.
	return access, scope.EditMetadata(ctx, func(object client.Object) {
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{v1alpha1.LastProviderAccountAnnotation: access.Hub.Name}))
	})
}

// ForCleanup finds the credential with which to delete what the reconciled object made. That takes
// no grant, except in a discovered cluster. It prefers the ProviderAccount that is in use, then the
// object's Secret, and then the copy of a Secret that has gone; see SaveCopy.
func (a Accounts) ForCleanup(ctx context.Context, scope *reconcile.Scope, req Request) (Access, error) {
	if req.InUse != "" {
		inUse, err := a.Get(ctx, req.InUse)
		if err != nil {
			return Access{}, err
		}
		if inUse != nil && inUse.Spec.Provider == req.Provider {
			return a.openToCleanUp(ctx, inUse, scope)
		}
	}
	access, _, err := a.find(ctx, scope, req)
	if ownSecretIsGone := req.InUse == "" && (err != nil || access.Hub != nil); ownSecretIsGone {
		if saved, found, err := SavedCopy(ctx, scope); found || err != nil {
			return saved, err
		}
	}
	return access, err
}

// find also returns how many ProviderAccounts there were to choose from, which is zero if a spoke's Secret applies.
func (a Accounts) find(ctx context.Context, scope *reconcile.Scope, req Request) (_ Access, choices int, _ error) {
	if scope.Object().GetAnnotations()[v1alpha1.FleetGatewayAnnotation] != "" {
		access, err := a.forFleetGateway(ctx, scope, req)
		return access, 1, err
	}
	if secret, err := a.spokeSecret(ctx, scope, req); secret != nil || err != nil {
		return Access{Secret: secret}, 0, err
	}
	all, err := a.list(ctx, req.Provider)
	if err != nil {
		return Access{}, 0, err
	}
	annotations := scope.Object().GetAnnotations()
	chosen, err := choose(all, selection{
		Request: req, cluster: scope.Member.Name, clusterLabels: scope.Member.Labels, namespace: scope.Object().GetNamespace(),
		named: strings.TrimSpace(annotations[v1alpha1.ProviderAccountAnnotation]), last: annotations[v1alpha1.LastProviderAccountAnnotation],
	})
	if err != nil {
		return Access{}, 0, err
	}
	access, err := a.openForObject(ctx, chosen, scope)
	return access, len(all), err
}

// openForObject refuses a discovered cluster that has no grant for the object's namespace, whatever claims the object holds.
// Claims go by the ID that an API server reports, and whoever wrote the cluster's Secret chose that server.
func (a Accounts) openForObject(ctx context.Context, account *v1alpha1.ProviderAccount, scope *reconcile.Scope) (Access, error) {
	if grants := GrantsOf(account, scope.Member.Name, scope.Member.Labels); grants.IsDiscovered() {
		if err := grants.Allows(scope.Object().GetNamespace(), ""); err != nil {
			return Access{}, err
		}
	}
	return a.Open(ctx, account, scope.Member)
}

// openToCleanUp is openForObject, except that what a FleetGateway made beside its proxy goes with a grant for any namespace, as it came.
func (a Accounts) openToCleanUp(ctx context.Context, account *v1alpha1.ProviderAccount, scope *reconcile.Scope) (Access, error) {
	access, err := a.openForObject(ctx, account, scope)
	if !failure.Is(err, NotGranted) || GrantsOf(account, scope.Member.Name, scope.Member.Labels).Allows("", "") != nil {
		return access, err
	}
	if besideProxy, readErr := a.holdsProxy(ctx, scope.Member.Name, scope.Object().GetNamespace()); !besideProxy {
		return access, cmp.Or(readErr, err)
	}
	return a.Open(ctx, account, scope.Member)
}

// spokeSecret returns the Secret in the spoke that applies to the object, or nil if none does.
func (a Accounts) spokeSecret(ctx context.Context, scope *reconcile.Scope, req Request) (*corev1.Secret, error) {
	annotated, isAnnotated := scope.Object().GetAnnotations()[v1alpha1.CredentialFromAnnotation]
	if name := cmp.Or(strings.TrimSpace(req.Secret), strings.TrimSpace(annotated)); name != "" || isAnnotated {
		return NamedSecret(ctx, scope, name)
	}
	secret := &corev1.Secret{}
	if err := scope.Lookup(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: NamespaceSecret}, secret); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	keys := req.Keys
	if len(keys) == 0 {
		keys = a.credentialKeys(req.Provider)
	}
	// A Secret with no key that Warren knows is probably a typo, and must not lead to the hub's account in silence.
	isForAnotherProvider := !hasAnyKey(secret, keys) &&
		slices.ContainsFunc(a.Providers, func(info providerapi.Info) bool { return hasAnyKey(secret, info.CredentialKeys) })
	if isForAnotherProvider {
		return nil, nil
	}
	return secret, nil
}

// NamedSecret reads a Secret that the reconciled object names, in the namespace of its children.
func NamedSecret(ctx context.Context, scope *reconcile.Scope, name string) (*corev1.Secret, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		// The name is not quoted, because people paste tokens there.
		return nil, failure.Stalled("InvalidSpec", "a Secret is named by something that cannot be a Secret's name; name one in namespace %s, without the namespace", scope.Namespace)
	}
	secret := &corev1.Secret{}
	err := scope.Lookup(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: name}, secret)
	if apierrors.IsNotFound(err) {
		return nil, failure.SecretMissing.Waiting("Secret %s does not exist; create it in namespace %s", name, scope.Namespace)
	}
	return secret, err
}

func hasAnyKey(secret *corev1.Secret, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		_, found := secret.Data[key]
		return found
	})
}
