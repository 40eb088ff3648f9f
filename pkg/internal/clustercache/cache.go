package clustercache

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

// Kind identifies an informer. Typed, unstructured and metadata-only objects of one kind are cached apart.
type Kind struct {
	schema.GroupVersionKind

	goType reflect.Type
}

// KindOf returns the Kind of an object, which may be empty.
func KindOf(obj runtime.Object, scheme *runtime.Scheme) (Kind, error) {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	return Kind{gvk, reflect.TypeOf(obj)}, err
}

func (k Kind) newObject() client.Object {
	obj := reflect.New(k.goType.Elem()).Interface().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	return obj
}

// Options configure a Cache.
type Options struct {
	// Client must read from the API server.
	Client client.WithWatch
	Clock  clock.WithTickerAndDelayedExecution
	// Namespaces are the only ones cached, if there are any.
	Namespaces []string
	// Selectors limit what is cached of some kinds.
	Selectors map[Kind]labels.Selector
	// Indexes apply to all clusters. Only indexes that are there when a kind's informer starts apply to it.
	Indexes *Indexes
	// Transform returns what to cache of an object. It may change the object.
	Transform func(client.Object) client.Object
	// ReaderFailOnMissingInformer makes a read fail with cache.ErrResourceNotCached if its kind has no informer, or is
	// forbidden or not served. Otherwise a read starts the informer that it needs.
	ReaderFailOnMissingInformer bool
	// CacheMemory counts the cached objects. TotalMemory, its parent, also counts those that a new listing is about to replace.
	CacheMemory, TotalMemory *memlimit.Limit
	// OnChange is called when Retain or an informer's Status may have another result. It gets the error, if a request failed.
	OnChange func(error)
	// OnLargeListing is called after a listing that has left much garbage.
	OnLargeListing func()
}

// Cache holds the informers of one cluster.
type Cache struct {
	options Options
	// ctx is the parent of every informer's context.
	ctx context.Context

	mu        sync.Mutex
	informers map[Kind]*Informer
	// onDemand has the kinds whose informers a read or GetInformer started. Retain leaves those running.
	onDemand map[Kind]bool
	// indexes are those that were added to this cluster alone.
	indexes Indexes
}

var _ cache.Cache = &Cache{}

// New returns a Cache with no informers, which runs until ctx ends.
func New(ctx context.Context, options Options) *Cache {
	return &Cache{options: options, ctx: ctx, informers: map[Kind]*Informer{}, onDemand: map[Kind]bool{}}
}

// Start waits until ctx ends. The informers need not wait for it.
func (c *Cache) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// Ensure returns a kind's informer, which it starts if there is none. The informer stays lazy while every caller allows that.
func (c *Cache) Ensure(kind Kind, lazy bool) *Informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ensure(kind, lazy)
}

func (c *Cache) ensure(kind Kind, lazy bool) *Informer {
	informer := c.informers[kind]
	if informer == nil {
		informer = c.NewInformer(Selection{Kind: kind, Namespaces: c.options.Namespaces, Label: c.options.Selectors[kind], Lazy: lazy})
		c.informers[kind] = informer
		indexers := c.options.Indexes.of(kind)
		maps.Copy(indexers, c.indexes.of(kind))
		_ = informer.AddIndexers(indexers) // It fails only for a name that is taken.
	}
	if !lazy {
		informer.Wake()
	}
	return informer
}

// Informer returns a kind's informer, or nil if there is none.
func (c *Cache) Informer(kind Kind) *Informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.informers[kind]
}

// Retain stops the informers that Ensure started, unless their kind is wanted or they still have an event handler.
func (c *Cache) Retain(wanted map[Kind]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for kind, informer := range c.informers {
		if !wanted[kind] && !c.onDemand[kind] && !informer.hasHandlers() {
			informer.stop()
			delete(c.informers, kind)
		}
	}
}

// Replay shows every cached object to every event handler again.
func (c *Cache) Replay() {
	for _, informer := range c.all() {
		informer.replayToAll()
	}
}

func (c *Cache) all() []*Informer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.informers))
}

type noWaitKey struct{}

// WithoutWaiting returns a context under which GetInformer and WaitForCacheSync return at once, and leave a lazy informer
// as it is. multicluster-runtime calls them while it holds a lock that all clusters share.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWaitKey{}, true)
}

func mayWait(ctx context.Context) bool { return ctx.Value(noWaitKey{}) == nil }

// GetInformer implements cache.Informers.
func (c *Cache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	kind, err := KindOf(obj, c.options.Client.Scheme())
	if err != nil {
		return nil, err
	}
	informer, err := c.informerFor(ctx, kind, true)
	if err != nil || !mayWait(ctx) {
		return informer, err
	}
	options := cache.InformerGetOptions{BlockUntilSynced: new(true)}
	for _, apply := range opts {
		apply(&options)
	}
	if informer.Wake(); *options.BlockUntilSynced {
		err = informer.WaitForSync(ctx)
	}
	return informer, err
}

// GetInformerForKind implements cache.Informers.
func (c *Cache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	obj, err := c.newTyped(gvk)
	if err != nil {
		return nil, err
	}
	return c.GetInformer(ctx, obj, opts...)
}

func (c *Cache) newTyped(gvk schema.GroupVersionKind) (client.Object, error) {
	empty, err := c.options.Client.Scheme().New(gvk)
	if err != nil {
		return nil, err
	}
	if obj, ok := empty.(client.Object); ok {
		return obj, nil
	}
	return nil, errors.New(gvk.Kind + " has no object metadata")
}

func (c *Cache) informerFor(ctx context.Context, kind Kind, mayStart bool) (*Informer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.informers[kind] != nil:
		return c.informers[kind], nil
	case !mayStart:
		return nil, &cache.ErrResourceNotCached{GVK: kind.GroupVersionKind}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	c.onDemand[kind] = true
	return c.ensure(kind, false), nil
}

// RemoveInformer implements cache.Informers. An informer that Retain still wants goes on running.
func (c *Cache) RemoveInformer(_ context.Context, obj client.Object) error {
	kind, err := KindOf(obj, c.options.Client.Scheme())
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.onDemand, kind)
	c.options.OnChange(nil)
	return err
}

// WaitForCacheSync waits until each informer can be read, or has failed.
func (c *Cache) WaitForCacheSync(ctx context.Context) bool {
	if !mayWait(ctx) {
		return true
	}
	for _, informer := range c.all() {
		_ = informer.await(ctx, func(s Status) bool { return s.Ready }) // A read reports an informer's failure.
	}
	return ctx.Err() == nil
}
