// Package finalizers takes Warren's finalizers off a cluster's objects when no controller is left
// to do so: `warren cluster remove` calls it, and so does a hub whose feature lacks a CRD. It deletes nothing,
// in the cluster or at a provider. After an error, call it again. A controller that runs again puts its finalizer back.
package finalizers

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/retry"
)

// pageSize keeps each reply small, since every Service and Ingress of a cluster is listed.
const pageSize = 500

var madeByWarren = client.MatchingLabels{reconcile.ManagedByLabel: reconcile.Manager}

// Kind is a kind on whose objects a feature puts a finalizer.
type Kind struct {
	schema.GroupVersionKind

	Finalizer string
	// Inherited is the finalizer of an operator that Warren took over from. It is removed together with Warren's.
	Inherited string
	// Children are the kinds of the children that must outlive an object which is deleted with its CRD.
	Children []schema.GroupVersionKind
	// Detach, if set, cuts a link from child to owner that is not an owner reference, and reports whether there was one.
	Detach        func(child metav1.Object, owner types.NamespacedName) bool
	ClusterScoped bool
}

// Children that several kinds have.
var (
	// Exports are the kinds into which an object's status can be exported.
	Exports = []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("Secret"), corev1.SchemeGroupVersion.WithKind("ConfigMap")}
	// Workload is Exports, and the kinds that run and expose pods.
	Workload = slices.Concat(Exports, []schema.GroupVersionKind{appsv1.SchemeGroupVersion.WithKind("Deployment"), corev1.SchemeGroupVersion.WithKind("Service")})
)

// CredentialCopies are the Secrets that keep a credential for an object's clean-up. A feature that makes them
// lists them last, because their finalizer is what tells them from the other children of its kinds.
var CredentialCopies = Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Finalizer: account.KeptFinalizer}

func (k Kind) isCredentialCopies() bool { return k.Finalizer == CredentialCopies.Finalizer }

// belongsToAnotherFeature reports whether a copy of a credential has an owner whose kind is not among a feature's.
func belongsToAnotherFeature(secret metav1.Object, featureKinds []Kind) bool {
	owner := metav1.GetControllerOfNoCopy(secret)
	return owner != nil && !slices.ContainsFunc(featureKinds, func(k Kind) bool {
		return k.GroupKind() == schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
	})
}

// Removal says where in a cluster to take finalizers off.
type Removal struct {
	// Reader must not be a cache.
	Reader client.Reader
	Writer client.Writer
	// Namespaces limits the removal. If it is empty, all namespaces and the cluster-scoped kinds are covered.
	Namespaces []string
	// Orphan takes the owner references off an object's children first. Without its finalizer the
	// object goes at once if its CRD is deleted, and the garbage collector would stop its traffic.
	Orphan bool
	// SkipUnlistable skips a kind that has a finalizer and may not be listed. Any other refusal is still an error.
	SkipUnlistable bool
	// Skip, if set, reports whether to leave a namespace alone.
	Skip func(namespace string) bool
	// Removed is told of each finalizer that was taken off.
	Removed func(kind string, object metav1.Object, finalizer string)
}

// OfFeature returns what a fleet.Feature needs as its RemoveFinalizers.
func OfFeature(feature string, kinds []Kind) func(context.Context, cluster.Cluster) error {
	return func(ctx context.Context, spoke cluster.Cluster) error {
		member, _ := fleet.MemberFrom(ctx)
		return Removal{
			Reader: spoke.GetAPIReader(), Writer: spoke.GetClient(), Namespaces: member.Spec.Namespaces, Orphan: true,
			SkipUnlistable: true, // Where the hub may not list a kind, the feature cannot have run.
			Removed: func(kind string, object metav1.Object, finalizer string) {
				log.FromContext(ctx).Info("Removed a finalizer, because its feature lacks a CRD", "feature", feature, "kind", kind,
					"object", client.ObjectKey{Namespace: object.GetNamespace(), Name: object.GetName()}.String(), "finalizer", finalizer)
			},
		}.Apply(ctx, kinds)
	}
}

// Apply takes one feature's finalizers off. It goes on past a kind that fails, but then leaves
// the copies of credentials, which an object that still has its finalizer needs for its cleanup.
func (r Removal) Apply(ctx context.Context, featureKinds []Kind) (failed error) {
	for _, k := range featureKinds {
		if (k.ClusterScoped && len(r.Namespaces) > 0) || (k.isCredentialCopies() && failed != nil) {
			continue
		}
		failed = cmp.Or(failed, r.removeFromAll(ctx, k, featureKinds))
	}
	return failed
}

func (r Removal) removeFromAll(ctx context.Context, k Kind, featureKinds []Kind) error {
	var selector client.MatchingLabels
	if k.isCredentialCopies() {
		selector = madeByWarren
	}
	return eachPage(ctx, r, &metav1.PartialObjectMetadataList{}, k.GroupVersionKind, selector, func(page *metav1.PartialObjectMetadataList) (err error) {
		finalized := slices.DeleteFunc(page.Items, func(object metav1.PartialObjectMetadata) bool {
			skipped := r.Skip != nil && r.Skip(object.Namespace)
			foreignCopy := k.isCredentialCopies() && belongsToAnotherFeature(&object, featureKinds)
			return skipped || foreignCopy || !slices.Contains(object.Finalizers, k.Finalizer)
		})
		if r.Orphan && len(finalized) > 0 {
			if err := r.orphanChildren(ctx, k, finalized); err != nil {
				return err
			}
		}
		for i := range finalized {
			err = cmp.Or(err, r.removeFrom(ctx, k, &finalized[i]))
		}
		return err
	})
}

// eachPage lists a kind in each of the Removal's namespaces, and goes on past a page that handle fails on.
func eachPage[List client.ObjectList](
	ctx context.Context, r Removal, empty List, of schema.GroupVersionKind, selector client.MatchingLabels, handle func(List) error,
) (failed error) {
	namespaces := r.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		for next, more := "", true; more; more = next != "" {
			page := empty.DeepCopyObject().(List)
			page.GetObjectKind().SetGroupVersionKind(of.GroupVersion().WithKind(of.Kind + "List"))
			switch err := r.Reader.List(ctx, page, client.InNamespace(namespace), selector, client.Limit(pageSize), client.Continue(next)); {
			case apierrors.IsNotFound(err), meta.IsNoMatchError(err):
				return failed // The kind has no CRD, and so no objects.
			case apierrors.IsForbidden(err) && r.SkipUnlistable:
				next = ""
				continue
			case err != nil:
				return fmt.Errorf("listing objects of kind %s: %w", of.Kind, err)
			}
			failed, next = cmp.Or(failed, handle(page)), page.GetContinue()
		}
	}
	return failed
}

func (r Removal) removeFrom(ctx context.Context, k Kind, object *metav1.PartialObjectMetadata) error {
	object.SetGroupVersionKind(k.GroupVersionKind)
	err := retry.OnConflict(func() error {
		edited := object.DeepCopy()
		if !controllerutil.RemoveFinalizer(edited, k.Finalizer) {
			return nil
		}
		controllerutil.RemoveFinalizer(edited, k.Inherited)
		// A merge patch replaces the whole list, so the lock keeps it from dropping someone else's new finalizer.
		err := r.Writer.Patch(ctx, edited, client.MergeFromWithOptions(object, client.MergeFromWithOptimisticLock{}))
		if err == nil {
			r.Removed(k.Kind, object, k.Finalizer)
		} else if apierrors.IsConflict(err) {
			return cmp.Or(r.Reader.Get(ctx, client.ObjectKeyFromObject(object), object), err)
		}
		return err
	})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("taking the finalizer %s off %s %s: %w", k.Finalizer, k.Kind, client.ObjectKeyFromObject(object), err)
	}
	return nil
}

// orphanChildren lets what Warren made for some objects of a kind outlive them.
func (r Removal) orphanChildren(ctx context.Context, k Kind, owners []metav1.PartialObjectMetadata) error {
	r.SkipUnlistable = false // A child that cannot be seen would go with its owner.
	orphanPage := func(page *unstructured.UnstructuredList) error {
		for i := range page.Items {
			child := &page.Items[i]
			if !slices.ContainsFunc(owners, func(owner metav1.PartialObjectMetadata) bool { return orphan(child, k, &owner) }) {
				continue
			}
			// Not every feature may patch its children, but each may update them.
			if err := r.Writer.Update(ctx, child); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("orphaning %s %s: %w", child.GetKind(), client.ObjectKeyFromObject(child), err)
			}
		}
		return nil
	}
	for _, childKind := range k.Children {
		// Every namespace is listed, because a child may be in another namespace than its owner.
		if err := eachPage(ctx, r, &unstructured.UnstructuredList{}, childKind, madeByWarren, orphanPage); err != nil {
			return err
		}
	}
	return nil
}

// orphan cuts a child's links to an owner, and says whether it had any. A copy of a credential
// keeps its link, since nothing else would ever delete it.
func orphan(child client.Object, k Kind, owner client.Object) bool {
	if controllerutil.ContainsFinalizer(child, CredentialCopies.Finalizer) {
		return false
	}
	controlled := metav1.IsControlledBy(child, owner)
	if controlled {
		child.SetOwnerReferences(slices.DeleteFunc(child.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() }))
	}
	detached := k.Detach != nil && k.Detach(child, client.ObjectKeyFromObject(owner))
	return controlled || detached
}
