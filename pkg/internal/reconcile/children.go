package reconcile

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// ManagedByLabel says which program made an object.
	ManagedByLabel = "app.kubernetes.io/managed-by"
	// Manager is the value of ManagedByLabel on what Warren made, and Warren's field manager.
	Manager = "warren"
	// reservedAnnotation names, as KIND/NAME, the only object that may own a child which has no owner reference.
	reservedAnnotation = "warren.dev/reserved-for"
)

// ChildLabels returns the labels that put an object in the cache of children. Apply adds them by itself.
func ChildLabels() labels.Set { return labels.Set{ManagedByLabel: Manager} }

// Reserve marks a child for ApplyCrossNamespace as the reconciled object's alone. Without
// the mark, any object that wants a child of that name would take it for its own restored one.
func (s *Scope) Reserve(child metav1.Object) {
	child.SetAnnotations(labels.Merge(child.GetAnnotations(), labels.Set{reservedAnnotation: s.exporter()}))
}

// Owns reports whether a child is the reconciled object's. That includes a child that Warren made for an earlier
// object of the same name, as after a restore from backup. It excludes exports, which only the skeleton may touch.
func (s *Scope) Owns(child metav1.Object) bool { return !isExport(child) && s.ownsOrExports(child) }

func (s *Scope) ownsOrExports(child metav1.Object) bool {
	for _, key := range []string{exporterAnnotation, reservedAnnotation} {
		if owner := child.GetAnnotations()[key]; owner != "" && owner != s.exporter() {
			return false
		}
	}
	managed := child.GetLabels()[ManagedByLabel] == Manager
	if metav1.GetControllerOfNoCopy(child) == nil {
		return managed
	}
	return s.Controls(child) && (managed || metav1.IsControlledBy(child, s.object))
}

// Controls reports whether a child's controller has the reconciled object's kind and name, whatever its UID.
func (s *Scope) Controls(child metav1.Object) bool {
	name, ok := controllerOf(child, s.kind.GroupKind())
	return ok && name == s.object.GetName()
}

// Child reads from the API server into child, whose name must be set. It reports whether the reconciled object owns such a child.
func (s *Scope) Child(ctx context.Context, child client.Object) (bool, error) {
	err := s.APIReader.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: child.GetName()}, child)
	return err == nil && s.Owns(child), client.IgnoreNotFound(err)
}

// Controlled returns the cached objects of the lists' kinds that the reconciled object controls. They must not be changed.
func (s *Scope) Controlled(ctx context.Context, lists ...client.ObjectList) ([]client.Object, error) {
	return s.listControlled(ctx, lists)
}

func (s *Scope) listControlled(ctx context.Context, lists []client.ObjectList, options ...client.ListOption) (children []client.Object, err error) {
	for _, list := range lists {
		found, err := ListCached(ctx, s.Client, list, append(options, client.InNamespace(s.object.GetNamespace()))...)
		if err != nil {
			return nil, err
		}
		children = append(children, found...)
	}
	return slices.DeleteFunc(children, func(child client.Object) bool { return !s.Controls(child) }), nil
}

// Remove deletes a child, whose name must be set, if the reconciled object controls it.
func (s *Scope) Remove(ctx context.Context, child client.Object) error {
	if found, err := s.Child(ctx, child); !found || !s.Controls(child) {
		return err
	}
	return s.delete(ctx, child, nil)
}

// RemoveRestored is Remove for a child that may have lost its owner reference in a restore from backup.
func (s *Scope) RemoveRestored(ctx context.Context, child client.Object) error {
	if found, err := s.Child(ctx, child); !found {
		return err
	}
	return s.delete(ctx, child, nil)
}

// RemoveCached deletes children that were read from the cache, in any namespace. It fails for a child that has changed since.
func (s *Scope) RemoveCached(ctx context.Context, children ...client.Object) (err error) {
	for _, child := range children {
		err = errors.Join(err, s.delete(ctx, clone(child), new(child.GetResourceVersion())))
	}
	return err
}

func (s *Scope) delete(ctx context.Context, child client.Object, resourceVersion *string) error {
	if child.GetDeletionTimestamp() != nil {
		return nil
	}
	err := s.Client.Delete(ctx, child, client.Preconditions{UID: new(child.GetUID()), ResourceVersion: resourceVersion})
	return logWrite(ctx, "delete", child, client.IgnoreNotFound(err))
}

// Orphan lets a child, whose name must be set, outlive the reconciled object.
func (s *Scope) Orphan(ctx context.Context, child client.Object) error {
	if found, err := s.Child(ctx, child); !found || !s.Controls(child) {
		return err
	}
	return s.orphan(ctx, child)
}

// orphan fails for a child that has changed since it was read.
func (s *Scope) orphan(ctx context.Context, children ...client.Object) (err error) {
	for _, child := range children {
		orphaned := clone(child)
		RemoveController(orphaned)
		err = errors.Join(err, logWrite(ctx, "orphan", child, client.IgnoreNotFound(s.Client.Patch(ctx, orphaned, lockedPatch(child)))))
	}
	return err
}

// RemoveController removes the controller from an object's owner references.
func RemoveController(obj metav1.Object) {
	obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) }))
}

func controllerOf(child metav1.Object, kind schema.GroupKind) (name string, ok bool) {
	ref := metav1.GetControllerOfNoCopy(child)
	if ref == nil || schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() != kind {
		return "", false
	}
	return ref.Name, true
}

// logWrite logs a write that succeeded, or adds the child to the error of one that failed.
func logWrite(ctx context.Context, verb string, child client.Object, err error) error {
	if err != nil {
		return fmt.Errorf("could not %s %s: %w", verb, describe(child), err)
	}
	log.FromContext(ctx).Info("Wrote a child", "verb", verb, "child", describe(child))
	return nil
}

func describe(obj client.Object) string { return kindNameOf(obj) + " " + obj.GetName() }

// kindNameOf needs no scheme, because a kind has the name of its Go type. A test in package features keeps that so.
func kindNameOf(obj client.Object) string { return reflect.TypeOf(obj).Elem().Name() }

func emptyLike(obj client.Object) client.Object {
	return reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
}
