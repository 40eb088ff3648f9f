package account

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// Finalizer is ngrok-operator's.
	Finalizer = "k8s.ngrok.com/finalizer"
	// newerFinalizer is the finalizer that later releases of ngrok-operator write. Warren removes it.
	newerFinalizer = "ngrok.com/finalizer"
)

// Annotation returns an annotation of ngrok-operator's, under either of its prefixes. The key is empty if the object has none.
func Annotation(obj metav1.Object, suffix string) (key, value string) {
	return annotations.Ngrok(obj.GetAnnotations(), suffix)
}

// WantsPooling reports whether a Service or an endpoint asks to share its URL.
func WantsPooling(obj metav1.Object) bool {
	if cloud, isCloud := obj.(*ngrokv1alpha1.CloudEndpoint); isCloud {
		return ptr.Deref(cloud.Spec.PoolingEnabled, false)
	}
	_, value := Annotation(obj, "pooling-enabled")
	return strings.EqualFold(value, "true")
}

// InheritedKeys are the annotations by which a generated object gets its parent's credential and grants, and takes resources over along with it.
var InheritedKeys = []string{
	v1alpha1.CredentialFromAnnotation, v1alpha1.ProviderAccountAnnotation, v1alpha1.TakeOverAnnotation, v1alpha1.FleetGatewayAnnotation, v1alpha1.OnBehalfOfAnnotation,
}

// InheritedAnnotations returns an object's annotations with InheritedKeys.
func InheritedAnnotations(from metav1.Object) labels.Set {
	inherited := labels.Set{}
	for _, key := range InheritedKeys {
		if value, ok := from.GetAnnotations()[key]; ok {
			inherited[key] = value
		}
	}
	return inherited
}

// ServiceOf names the Service that controls an object, if one does.
func ServiceOf(obj metav1.Object) string {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.APIVersion == "v1" && ref.Kind == "Service" {
		return ref.Name
	}
	return ""
}

// ServiceLabel names the Service that an endpoint was made for.
const ServiceLabel = "warren.dev/service"

// FormerService names the Service that Warren made an endpoint for, if the endpoint has lost its owner reference, as in a restore.
func FormerService(obj metav1.Object) string {
	if metav1.GetControllerOfNoCopy(obj) != nil || obj.GetLabels()[reconcile.ManagedByLabel] != reconcile.Manager {
		return ""
	}
	return obj.GetLabels()[ServiceLabel]
}

// Controller adds what all of ngrok's kinds have in common to a definition: ngrok-operator's finalizers, the saved copy of a spoke's
// own key, the release delay, a watch on ProviderAccounts, and a reconcile of each holder of a claim, even one that is gone.
// A definition without Detach or Gone frees the object's claims in their place.
func Controller[T client.Object](m *Manager, kind schema.GroupKind, list client.ObjectList, def reconcile.Definition[T]) fleet.Controller {
	apply := def.Apply
	def.Apply = func(ctx context.Context, scope *reconcile.Scope, obj T) error {
		if err := removeNewerFinalizer(ctx, scope); err != nil {
			return err
		}
		if _, err := account.ReleaseDeletedCopy(ctx, scope); err != nil {
			return err
		}
		return apply(ctx, scope, obj)
	}
	def.ObeysAnnotations, def.Finalizer = true, Finalizer
	def.Finalize, def.Detach, def.Gone = withCleanup(m, def.Finalize, true), withCleanup(m, def.Detach, false), withCleanup(m, def.Gone, true)
	def.Watches = append(def.Watches,
		account.WatchSecrets(kind),
		account.Watch(func(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
			return reconcile.Matching(ctx, cache, list, metav1.NamespaceAll, func(obj T) bool { return def.Wanted == nil || def.Wanted(obj) })
		}))
	def.Initial = m.Claims.ReconcileHolders(kind.Kind)
	return reconcile.Controller(m.env, def)
}

type step[T client.Object] = func(context.Context, *reconcile.Scope, T) error

// withCleanup wraps Finalize, Detach or Gone, and afterwards deletes the object's saved credential. If releases is set and the
// finalizer is off, it also releases the addresses and domains that are due, and requeues the object while others await release.
func withCleanup[T client.Object](m *Manager, end step[T], releases bool) step[T] {
	if end == nil {
		end = func(ctx context.Context, scope *reconcile.Scope, _ T) error { return m.FreeClaims(ctx, scope) }
	}
	return func(ctx context.Context, scope *reconcile.Scope, obj T) error {
		if err := end(ctx, scope, obj); err != nil {
			return err
		}
		if err := account.DeleteCopy(ctx, scope); err != nil {
			return err
		}
		if err := removeNewerFinalizer(ctx, scope); err != nil || !releases || controllerutil.ContainsFinalizer(obj, Finalizer) {
			return err
		}
		if err := m.ReleaseDue(ctx, scope); err != nil || len(m.awaitingRelease(claim.HolderOf(scope))) == 0 {
			return err
		}
		return failure.Defer(time.Hour) // ReleaseDue has asked for an earlier reconcile, if one is needed.
	}
}

func removeNewerFinalizer(ctx context.Context, scope *reconcile.Scope) error {
	return client.IgnoreNotFound(scope.EditMetadata(ctx, func(o client.Object) { controllerutil.RemoveFinalizer(o, newerFinalizer) }))
}
