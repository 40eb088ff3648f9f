package reconcile

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/fleet"
)

// primaryWatch watches the reconciled kind. It ignores changes of status, or else
// each failure that the skeleton reports would requeue the object and defeat the backoff.
func (s *skeleton[T]) primaryWatch() fleet.Watch {
	return fleet.Watch{
		Object:  s.Kind,
		Changed: BeyondStatus,
		Map: func(_ context.Context, _ client.Reader, obj client.Object) []types.NamespacedName {
			if !s.wanted(obj.(T)) && !s.hasFinalizer(obj) && len(s.checkAnnotations(obj.(T))) == 0 {
				return nil
			}
			return []types.NamespacedName{client.ObjectKeyFromObject(obj)}
		},
	}
}

// BeyondStatus reports whether an update changed more than the object's status.
func BeyondStatus(before, after client.Object) bool {
	same := equality.Semantic.DeepEqual
	metadata := func(o client.Object) []any {
		return []any{o.GetUID(), o.GetGeneration(), o.GetLabels(), o.GetAnnotations(), o.GetFinalizers(), o.GetOwnerReferences(), o.GetDeletionTimestamp()}
	}
	if changed := !same(metadata(before), metadata(after)); changed || after.GetGeneration() != 0 {
		return changed
	}
	// Some kinds, such as Services and Secrets, have no generation.
	was, errBefore := contentOf(before)
	is, errAfter := contentOf(after)
	return errBefore != nil || errAfter != nil || !same(was, is)
}

// Children watches the children of one kind, and requeues their controllers. No other object of that kind is cached,
// and a cluster has no such watch until it has a parent or a child.
func Children(kind client.Object, owner schema.GroupKind) fleet.Watch {
	return fleet.Watch{
		Object:   kind,
		Selector: labels.SelectorFromSet(ChildLabels()),
		Lazy:     true,
		Changed:  BeyondStatus,
		Map:      ToController(owner),
	}
}

// ChildDeployments is Children for an owner whose readiness depends on its pods. A change of a Deployment's status counts too.
func ChildDeployments(owner schema.GroupKind) fleet.Watch {
	watch := Children(&appsv1.Deployment{}, owner)
	watch.Changed = func(before, after client.Object) bool {
		return before.GetResourceVersion() != after.GetResourceVersion()
	}
	return watch
}

// MapFunc names the objects to reconcile when a watched object changes.
type MapFunc = func(context.Context, client.Reader, client.Object) []types.NamespacedName

// ToController maps a child to its controller, if that is of the given kind.
func ToController(owner schema.GroupKind) MapFunc {
	return func(_ context.Context, _ client.Reader, child client.Object) []types.NamespacedName {
		if name, ok := controllerOf(child, owner); ok {
			return []types.NamespacedName{{Namespace: child.GetNamespace(), Name: name}}
		}
		return nil
	}
}

// Matching names the cached objects of a list's kind that match, for a MapFunc. The list stays empty. An empty namespace means all.
func Matching[T client.Object](ctx context.Context, cache client.Reader, list client.ObjectList, namespace string, match func(T) bool) (keys []types.NamespacedName) {
	all, err := ListCached(ctx, cache, list.DeepCopyObject().(client.ObjectList), client.InNamespace(namespace))
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not find what a change affects")
	}
	for _, obj := range all {
		if match(obj.(T)) {
			keys = append(keys, client.ObjectKeyFromObject(obj))
		}
	}
	return keys
}

// ListCached returns the cache's own objects of a list's kind, which must not be changed.
func ListCached(ctx context.Context, cache client.Reader, list client.ObjectList, options ...client.ListOption) (objects []client.Object, err error) {
	if err := cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}

// exportWatches requeue an object when one of its exports changes.
func (s *skeleton[T]) exportWatches() (watches []fleet.Watch) {
	if s.Exports == nil {
		return nil
	}
	prefix := s.kindName() + "/"
	exporters := func(child client.Object) []string {
		if name, found := strings.CutPrefix(child.GetAnnotations()[exporterAnnotation], prefix); found && name != "" {
			return []string{name}
		}
		return nil
	}
	for _, kind := range []client.Object{&corev1.ConfigMap{}, &corev1.Secret{}} {
		watch := Children(kind, schema.GroupKind{})
		watch.Indexes = map[string]client.IndexerFunc{s.exportIndex(): exporters}
		watch.Map = func(ctx context.Context, cache client.Reader, child client.Object) (keys []types.NamespacedName) {
			for _, name := range exporters(child) {
				// The exporter may be cluster-scoped. The cache then ignores the namespace, and returns the right key.
				exporter := clone(s.Kind)
				if cache.Get(ctx, client.ObjectKey{Namespace: child.GetNamespace(), Name: name}, exporter) == nil {
					keys = append(keys, client.ObjectKeyFromObject(exporter))
				}
			}
			return keys
		}
		watches = append(watches, watch)
	}
	return watches
}
