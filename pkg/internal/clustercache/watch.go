package clustercache

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/memlimit"
	"github.com/warren-operator/warren/pkg/internal/relist"
)

const (
	// steadyAfter is how long a watch must last for its end to count as a first failure.
	steadyAfter = 2 * time.Minute
	// largeListingBytes is the size, before Transform, from which a listing is worth a call of OnLargeListing.
	largeListingBytes = 4 * memlimit.MiB
)

// namespaceWatch is the part of an informer that lists and watches one namespace, or all. It is both the source and the
// store of a reflector.
type namespaceWatch struct {
	informer  *Informer
	namespace string

	// mu guards the counts, because a reflector that stops does not wait for its listing.
	mu sync.Mutex
	// cachedBytes count against CacheMemory. Those of a listing count as its pages arrive, since a hostile spoke may never end it.
	cachedBytes int64
	// replacedBytes are those of the last complete listing while the next arrives. They count only against TotalMemory,
	// so that a nearly full cache can still be listed again.
	replacedBytes int64
	// receivedBytes is the size of the present listing before Transform.
	receivedBytes int64
	listing       bool
}

func (w *namespaceWatch) run() {
	i, clock := w.informer, w.informer.cache.options.Clock
	defer w.releaseAll()
	// The informer's Status reports failures, so the reflector's own complaints are only for debugging.
	ctx := log.IntoContext(i.ctx, log.FromContext(i.ctx).V(1))
	source := relist.AfterInterruption(&toolscache.ListWatch{ListWithContextFunc: w.list, WatchFuncWithContext: w.watch}, clock)
	reflector := toolscache.NewReflectorWithOptions(source, i.selection.Kind.newObject(), w, toolscache.ReflectorOptions{Name: i.selection.Kind.Kind})
	for failures := 1; ctx.Err() == nil; failures++ {
		began := clock.Now()
		_ = reflector.ListAndWatchWithContext(ctx) // list and watch have recorded the error.
		if clock.Since(began) > steadyAfter {
			failures = 1
		}
		i.backOff(failures)
	}
}

func (w *namespaceWatch) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	i := w.informer
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	page, err := i.cache.newList(i.selection.Kind)
	if err == nil {
		err = i.cache.options.Client.List(ctx, page, i.listOptions(w.namespace, options))
	}
	if err != nil {
		// A success is recorded only for the watch that follows, which needs a permission of its own.
		return nil, i.record(w.namespace, err)
	}
	var kept []runtime.Object
	var receivedBytes, keptBytes int64
	_ = meta.EachListItem(page, func(item runtime.Object) error {
		receivedBytes += cachedSize(item)
		if obj := w.admit(item); obj != nil {
			kept, keptBytes = append(kept, obj), keptBytes+cachedSize(obj)
		}
		return nil
	})
	if err := w.countPage(options.Continue == "", receivedBytes, keptBytes); err != nil {
		return nil, err
	}
	return page, meta.SetList(page, kept)
}

func (w *namespaceWatch) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	i := w.informer
	list, err := i.cache.newList(i.selection.Kind)
	if err != nil {
		return nil, err
	}
	events, err := i.cache.options.Client.Watch(ctx, list, i.listOptions(w.namespace, options))
	if err == nil {
		i.hasWatched.Store(true)
	}
	return events, i.record(w.namespace, err)
}

// admit returns what to cache of an object that has arrived, or nil.
func (w *namespaceWatch) admit(item any) client.Object {
	selection, obj := w.informer.selection, item.(client.Object)
	// An object of another namespace, which only a hostile spoke sends, would outlive every listing of this one.
	if (w.namespace != "" && obj.GetNamespace() != w.namespace) || (len(selection.Names) > 0 && !selection.Names.Has(obj.GetName())) {
		return nil
	}
	if transform := w.informer.cache.options.Transform; transform != nil {
		obj = transform(obj)
	}
	obj.GetObjectKind().SetGroupVersionKind(selection.Kind.GroupVersionKind)
	return obj
}

// Add implements toolscache.ReflectorStore.
func (w *namespaceWatch) Add(item any) error { return w.Update(item) }

// Update implements toolscache.ReflectorStore.
func (w *namespaceWatch) Update(item any) error {
	// Past the limit the connection closes, so there is no error to report.
	if obj := w.admit(item); obj != nil && w.countEvent(cachedSize(obj)-w.storedSize(obj)) {
		w.informer.Put(obj)
	}
	return nil
}

// Delete implements toolscache.ReflectorStore.
func (w *namespaceWatch) Delete(item any) error {
	if obj := w.admit(item); obj != nil {
		w.countEvent(-w.storedSize(obj))
		w.informer.Remove(obj)
	}
	return nil
}

// Replace implements toolscache.ReflectorStore.
func (w *namespaceWatch) Replace(listed []any, version string) error {
	w.informer.replace(w.namespace, listed, version, func() bool { return w.informer.onListed(w.namespace) })
	if w.endListing() >= largeListingBytes {
		w.informer.cache.options.OnLargeListing()
	}
	return nil
}

// Resync implements toolscache.ReflectorStore. The reflector has no resync period.
func (w *namespaceWatch) Resync() error { return nil }

func (w *namespaceWatch) storedSize(obj client.Object) int64 {
	if stored := w.informer.Get(obj.GetNamespace(), obj.GetName()); stored != nil {
		return cachedSize(stored)
	}
	return 0
}

func cachedSize(obj runtime.Object) int64 {
	// indexEntryBytes allows for the object's key and its entries in the store and the indexes.
	const indexEntryBytes = 256
	return memlimit.SizeOf(obj) + indexEntryBytes
}

// countEvent reports whether the cache stays within its limit.
func (w *namespaceWatch) countEvent(growth int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cachedBytes += growth
	return w.informer.cache.options.CacheMemory.Add(growth) == nil
}

// countPage fails past a limit. Like the reflector, it forgets a listing that was never completed when the next begins.
func (w *namespaceWatch) countPage(first bool, receivedBytes, keptBytes int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.informer.ctx.Err(); err != nil {
		return err
	}
	options := w.informer.cache.options
	if first {
		options.CacheMemory.Release(w.cachedBytes)
		if !w.listing {
			w.listing, w.replacedBytes = true, w.cachedBytes
			_ = options.TotalMemory.Add(w.replacedBytes) // The same bytes were released just now.
		}
		w.cachedBytes, w.receivedBytes = 0, 0
	}
	w.cachedBytes, w.receivedBytes = w.cachedBytes+keptBytes, w.receivedBytes+receivedBytes
	return options.CacheMemory.Add(keptBytes)
}

func (w *namespaceWatch) endListing() (receivedBytes int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.informer.cache.options.TotalMemory.Release(w.replacedBytes)
	w.listing, w.replacedBytes = false, 0
	return w.receivedBytes
}

func (w *namespaceWatch) releaseAll() {
	w.endListing()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.informer.cache.options.CacheMemory.Release(w.cachedBytes)
	w.cachedBytes = 0
}
