package account

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// KeptFinalizer holds the copy of a credential until its object has cleaned up.
	KeptFinalizer = "warren.dev/needed-for-cleanup"

	// deletedCopyWait is how long a deleted copy waits to see whether its object is being deleted too.
	deletedCopyWait = 30 * time.Second
)

func copyFor(scope *reconcile.Scope) *corev1.Secret {
	name := scope.Object().GetName() + copySuffix(scope.Kind().Kind)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: scope.Namespace, Name: names.Fit(name, validation.DNS1123SubdomainMaxLength)}}
}

// SaveCopy copies some keys of a spoke's own credential into a child Secret that a finalizer holds.
// An object needs its credential to clean up, but a namespace that is deleted loses its Secrets
// first. Only deletions use the copy, and a hub's credential is never copied.
//
// The controller must watch Secrets with WatchSecrets, and call DeleteCopy when it
// is done with the object, also from its Gone function.
func SaveCopy(ctx context.Context, scope *reconcile.Scope, access Access, keys ...string) error {
	if access.Hub != nil {
		return DeleteCopy(ctx, scope)
	}
	if deleted, err := ReleaseDeletedCopy(ctx, scope); deleted || err != nil {
		return err
	}
	saved := copyFor(scope)
	saved.Finalizers, saved.Type, saved.Data = []string{KeptFinalizer}, corev1.SecretTypeOpaque, maps.Clone(access.Secret.Data)
	maps.DeleteFunc(saved.Data, func(key string, _ []byte) bool { return !slices.Contains(keys, key) })
	return scope.Apply(ctx, saved)
}

// ReleaseDeletedCopy lets go of a copy that someone deleted while its object stays. SaveCopy
// calls it; a controller that has no credential to save calls it itself.
func ReleaseDeletedCopy(ctx context.Context, scope *reconcile.Scope) (deleted bool, err error) {
	saved := copyFor(scope)
	if err := scope.Client.Get(ctx, client.ObjectKeyFromObject(saved), saved); err != nil || saved.DeletionTimestamp == nil {
		return false, client.IgnoreNotFound(err)
	}
	if wait := deletedCopyWait - scope.Now().Sub(saved.DeletionTimestamp.Time); wait > 0 {
		scope.RequeueAfter(wait)
		return true, nil
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return true, err
	}
	return true, DeleteCopy(ctx, scope)
}

// SavedCopy returns the copy of the object's credential, if there is one.
func SavedCopy(ctx context.Context, scope *reconcile.Scope) (_ Access, found bool, err error) {
	saved := copyFor(scope)
	found, err = scope.Child(ctx, saved)
	return Access{Secret: saved}, found, err
}

// DeleteCopy deletes the copy of the object's credential, if there is one.
func DeleteCopy(ctx context.Context, scope *reconcile.Scope) error {
	saved := copyFor(scope)
	// A copy that the cache has yet to show causes another reconcile when it appears.
	if err := scope.Client.Get(ctx, client.ObjectKeyFromObject(saved), saved); err != nil || !scope.Owns(saved) {
		return client.IgnoreNotFound(err)
	}
	if controllerutil.RemoveFinalizer(saved, KeptFinalizer) {
		if err := scope.Client.Update(ctx, saved); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
	if saved.DeletionTimestamp != nil {
		return nil
	}
	return client.IgnoreNotFound(scope.Client.Delete(ctx, saved, client.Preconditions{UID: &saved.UID}))
}

// WatchSecrets watches the child Secrets of one kind of owner. A restore from backup leaves a copy of
// a credential with no owner reference. When such a copy is deleted, its name says which object
// to reconcile, so that its finalizer comes off even if that object is gone or was never restored.
func WatchSecrets(owner schema.GroupKind) fleet.Watch {
	watch := reconcile.Children(&corev1.Secret{}, owner)
	watch.Lazy = false // Such a copy may arrive in a cluster with no owner, and would hold up the deletion of its namespace.
	toController := watch.Map
	watch.Map = func(ctx context.Context, cache client.Reader, secret client.Object) []types.NamespacedName {
		name, isCopy := strings.CutSuffix(secret.GetName(), copySuffix(owner.Kind))
		if isCopy && secret.GetDeletionTimestamp() != nil && metav1.GetControllerOfNoCopy(secret) == nil {
			return []types.NamespacedName{{Namespace: secret.GetNamespace(), Name: name}}
		}
		return toController(ctx, cache, secret)
	}
	return watch
}

func copySuffix(kind string) string { return "-" + strings.ToLower(kind) + "-cleanup" }
