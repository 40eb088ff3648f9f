package fleet

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// newLimitedInformer returns an informer whose objects count towards the connection's limit until it stops.
func (c *connection) newLimitedInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	meter := newCacheMeter(source, c.cacheMemory, c.totalMemory)
	metered := &toolscache.ListWatch{ListWithContextFunc: meter.list, WatchFuncWithContext: meter.watch}
	return meteredInformer{newInformer(metered, kind, resync, indexers), meter}
}

type meteredInformer struct {
	toolscache.SharedIndexInformer

	meter *cacheMeter
}

func (i meteredInformer) Run(stop <-chan struct{}) {
	defer i.meter.reset()
	i.SharedIndexInformer.Run(stop)
}

func (i meteredInformer) RunWithContext(ctx context.Context) {
	defer i.meter.reset()
	i.SharedIndexInformer.RunWithContext(ctx)
}

// cacheMeter measures one informer's objects as they arrive. Measuring the informer's store would be too late: the informer
// first gathers a whole list, which a hostile spoke may never end.
type cacheMeter struct {
	source      toolscache.ListerWatcherWithContext
	cacheMemory *memoryLimit
	totalMemory *memoryLimit

	mu    sync.Mutex
	sizes map[types.NamespacedName]int64
	// listing is true from the start of a list until its last page.
	listing bool
	// previousListBytes is the size of the last complete list, which the informer keeps until it has the next. It counts
	// only against totalMemory, so that a nearly full cache can still be relisted.
	previousListBytes int64
}

func newCacheMeter(source toolscache.ListerWatcher, cacheMemory, totalMemory *memoryLimit) *cacheMeter {
	return &cacheMeter{source: toolscache.ToListerWatcherWithContext(source), cacheMemory: cacheMemory, totalMemory: totalMemory, sizes: map[types.NamespacedName]int64{}}
}

func (m *cacheMeter) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	page, err := m.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	if options.Continue == "" {
		m.beginList()
	}
	err = meta.EachListItem(page, func(item runtime.Object) error {
		// Sizes add up, because the informer holds an object once for each page that repeats it.
		return m.resize(item, func(before int64) int64 { return before + cachedSize(item) })
	})
	if list, ok := page.(metav1.ListInterface); ok && list.GetContinue() == "" {
		m.endList()
	}
	return page, err
}

func (m *cacheMeter) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	events, err := m.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	return watch.Filter(events, func(event watch.Event) (_ watch.Event, keep bool) {
		switch event.Type {
		case watch.Added, watch.Modified:
			return event, m.resize(event.Object, func(int64) int64 { return cachedSize(event.Object) }) == nil
		case watch.Deleted:
			return event, m.resize(event.Object, func(int64) int64 { return 0 }) == nil
		default:
			return event, true
		}
	}), nil
}

func (m *cacheMeter) resize(item runtime.Object, size func(before int64) int64) error {
	var key types.NamespacedName
	if obj, ok := item.(metav1.Object); ok {
		key = types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.sizes[key]
	after := size(before)
	if m.sizes[key] = after; after == 0 {
		delete(m.sizes, key)
	}
	return m.cacheMemory.add(after - before)
}

// beginList starts counting a new list. Like the informer, it forgets a list that was never completed.
func (m *cacheMeter) beginList() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var total int64
	for _, size := range m.sizes {
		total += size
	}
	clear(m.sizes)
	_ = m.cacheMemory.add(-total) // Releasing cannot fail.
	if !m.listing {
		m.listing, m.previousListBytes = true, total
		_ = m.totalMemory.add(total) // Past the limit the connection closes.
	}
}

func (m *cacheMeter) endList() {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.totalMemory.add(-m.previousListBytes) // Releasing cannot fail.
	m.listing, m.previousListBytes = false, 0
}

// reset releases all bytes, as an empty list would.
func (m *cacheMeter) reset() {
	m.beginList()
	m.endList()
}

// cachedSize strips the object now, as the cache would later, so that only what is kept counts.
func cachedSize(item runtime.Object) int64 {
	// indexEntryBytes allows for the object's key and its entries in the store, the indexes and the meter.
	const indexEntryBytes = 256
	_, _ = stripUnusedFields(item) // It never fails.
	return memorySize(item) + indexEntryBytes
}
