package fleet

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	syncTimeout = 2 * time.Minute
	// establishTimeout is how long a CRD that exists may take to be served.
	establishTimeout = 10 * time.Second
)

// informers shares a cluster's informers among its features, and stops each
// when the last feature lets go of it.
type informers struct {
	link *link
	// failures counts the link's failed lists and watches.
	failures atomic.Int64

	mu    sync.Mutex
	users map[informerKey]int
}

// informerKey tells typed, unstructured and metadata-only watches of a kind apart.
type informerKey struct {
	goType reflect.Type
	kind   schema.GroupVersionKind
}

func keyOf(obj client.Object) informerKey {
	return informerKey{reflect.TypeOf(obj), obj.GetObjectKind().GroupVersionKind()}
}

func newInformers(l *link) *informers {
	return &informers{link: l, users: map[informerKey]int{}}
}

// acquire fills the caches of some kinds side by side, and returns when all are full.
func (in *informers) acquire(ctx context.Context, kinds []client.Object) (release func(), err error) {
	var held []client.Object
	letGo := func() {
		for _, kind := range held {
			in.release(kind)
		}
	}
	failures := in.failures.Load()
	// An informer that another feature holds counts as full even if it has since frozen.
	if failures > 0 {
		if err := in.checkAccess(ctx, kinds); err != nil {
			return nil, err
		}
	}
	var filling []cache.Informer
	for _, kind := range kinds {
		informer, err := in.holdOnceServed(ctx, kind)
		if err != nil {
			letGo()
			return nil, err
		}
		held, filling = append(held, kind), append(filling, informer)
	}

	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err = poll(ctx, func() (bool, error) {
		filling = slices.DeleteFunc(filling, cache.Informer.HasSynced)
		if now := in.failures.Load(); len(filling) > 0 && now != failures {
			failures = now
			return false, in.checkAccess(ctx, kinds)
		}
		return len(filling) == 0, nil
	})
	if err != nil {
		letGo()
		return nil, err
	}
	return letGo, nil
}

func (in *informers) holdOnceServed(ctx context.Context, kind client.Object) (informer cache.Informer, err error) {
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, establishTimeout, true, func(ctx context.Context) (bool, error) {
		informer, err = in.hold(ctx, kind)
		return !meta.IsNoMatchError(err), nil
	})
	return informer, err
}

func (in *informers) hold(ctx context.Context, kind client.Object) (cache.Informer, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	key, spoke := keyOf(kind), in.link.GetCache()
	informer, err := spoke.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	for _, index := range in.link.fleet.provider.indexes {
		if in.users[key] > 0 || keyOf(index.object) != key {
			continue
		}
		if err := spoke.IndexField(ctx, kind, index.field, index.extract); err != nil {
			return nil, errors.Join(err, spoke.RemoveInformer(ctx, kind))
		}
	}
	in.users[key]++
	return informer, nil
}

func (in *informers) release(kind client.Object) {
	in.mu.Lock()
	defer in.mu.Unlock()
	key := keyOf(kind)
	if in.users[key]--; in.users[key] == 0 {
		// This fails only for a kind that the scheme lacks, which hold would have refused.
		_ = in.link.GetCache().RemoveInformer(in.link.ctx, kind)
	}
}

// checkAccess finds out whose watch failed and why, which informers do not say.
func (in *informers) checkAccess(ctx context.Context, kinds []client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	c := in.link.GetClient()
	for _, kind := range kinds {
		gvk, err := c.GroupVersionKindFor(kind)
		if err != nil {
			return err
		}
		namespaces := in.link.target.Namespaces
		if len(namespaces) == 0 {
			namespaces = []string{metav1.NamespaceAll}
		}
		for _, namespace := range namespaces {
			list := &metav1.PartialObjectMetadataList{}
			list.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
			// A kind that is not found is a new CRD, for which the informer will try again.
			if err := in.link.GetAPIReader().List(ctx, list, client.InNamespace(namespace), client.Limit(1)); err != nil && !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
				return err
			}
		}
	}
	return nil
}

// selectors returns what narrows the cache of each kind.
func (f *Fleet) selectors() map[client.Object]cache.ByObject {
	narrowed, seen := map[client.Object]cache.ByObject{}, map[informerKey]bool{}
	for _, feature := range f.features {
		for _, c := range feature.controllers {
			for _, w := range c.Watches {
				if w.Selector != nil && !w.OnHub && !seen[keyOf(w.Object)] {
					narrowed[w.Object], seen[keyOf(w.Object)] = cache.ByObject{Label: w.Selector}, true
				}
			}
		}
	}
	return narrowed
}

func crdMetadata() *metav1.PartialObjectMetadata {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	return crd
}

// trim keeps out of caches what is large and never read.
func trim(item any) (any, error) {
	if obj, ok := item.(metav1.Object); ok {
		obj.SetManagedFields(nil)
	}
	if partial, ok := item.(*metav1.PartialObjectMetadata); ok {
		delete(partial.Annotations, "kubectl.kubernetes.io/last-applied-configuration")
	}
	return item, nil
}
