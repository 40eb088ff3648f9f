package clustercache

import (
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Store holds the objects of one kind, and tells its event handlers of each change. Handlers are called one at a time, by
// whoever makes the change, and may read any Store.
type Store struct {
	objects toolscache.Indexer

	// delivering is held while the objects change and while handlers run, so that each handler sees one order of events.
	delivering sync.Mutex
	// listedVersion is the resource version of the last listing.
	listedVersion string
	// incomplete holds events back until every namespace has been listed. A handler that read the kind before then would
	// wait for a listing that waits for the handler.
	incomplete bool

	mu       sync.Mutex
	handlers sets.Set[*Registration]
	// awaitingReplay has the handlers that are to be shown every object before any further change.
	awaitingReplay sets.Set[*Registration]
	// indexers is a copy of those of objects, which gives no safe way to read them.
	indexers toolscache.Indexers
}

// NewStore returns an empty Store.
func NewStore() *Store {
	return &Store{
		objects:  toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, toolscache.Indexers{toolscache.NamespaceIndex: toolscache.MetaNamespaceIndexFunc}),
		handlers: sets.New[*Registration](), indexers: toolscache.Indexers{},
	}
}

// Get returns the stored object, which must not be changed, or nil.
func (s *Store) Get(namespace, name string) client.Object {
	item, _, _ := s.objects.GetByKey(toolscache.NewObjectName(namespace, name).String()) // An indexer's lookup never fails.
	obj, _ := item.(client.Object)
	return obj
}

// Objects returns the stored objects, which must not be changed.
func (s *Store) Objects() (all []client.Object) {
	for _, item := range s.objects.List() {
		all = append(all, item.(client.Object))
	}
	return all
}

// Put adds or updates an object.
func (s *Store) Put(obj client.Object) {
	s.change(func(handlers []*Registration) {
		before := s.Get(obj.GetNamespace(), obj.GetName())
		_ = s.objects.Update(obj) // Every client.Object has a key.
		notify(handlers, before, obj, false)
	})
}

// Remove deletes an object, whose last state is given.
func (s *Store) Remove(obj client.Object) {
	s.change(func(handlers []*Registration) {
		if s.Get(obj.GetNamespace(), obj.GetName()) != nil {
			_ = s.objects.Delete(obj) // Every client.Object has a key.
			notify(handlers, obj, nil, false)
		}
	})
}

// replace stores a listing of one namespace, or of all. Then, before any handler runs, it asks whether every namespace has
// been listed.
func (s *Store) replace(namespace string, listed []any, version string, complete func() bool) {
	s.change(func(handlers []*Registration) {
		old, _ := s.objects.ByIndex(toolscache.NamespaceIndex, namespace) // That index always exists.
		if namespace == "" {
			old = s.objects.List()
		}
		gone := sets.New[client.Object]()
		for _, item := range old {
			gone.Insert(item.(client.Object))
		}
		before := make([]client.Object, len(listed))
		for n, item := range listed {
			obj := item.(client.Object)
			before[n] = s.Get(obj.GetNamespace(), obj.GetName())
			gone.Delete(before[n])
			_ = s.objects.Update(obj)
		}
		for obj := range gone {
			_ = s.objects.Delete(obj)
		}
		s.listedVersion = version
		if s.incomplete {
			if s.incomplete = !complete(); !s.incomplete {
				s.replayToAll()
			}
			return
		}
		for n, item := range listed {
			notify(handlers, before[n], item.(client.Object), false)
		}
		for obj := range gone {
			notify(handlers, obj, nil, false)
		}
	})
}

// change runs a change of the objects, once every handler has seen them as they are.
func (s *Store) change(apply func([]*Registration)) {
	s.delivering.Lock()
	defer s.delivering.Unlock()
	s.mu.Lock()
	handlers, behind := s.handlers.UnsortedList(), s.awaitingReplay.UnsortedList()
	s.awaitingReplay = nil
	s.mu.Unlock()
	if s.incomplete {
		handlers, behind = nil, nil
	}
	s.replay(behind)
	apply(handlers)
}

// replay shows every object to some handlers. An object that has changed since it was listed does not count as part of the
// initial list, so that after a handover the changes that the last owner may have missed are reconciled first.
func (s *Store) replay(handlers []*Registration) {
	if len(handlers) == 0 {
		return
	}
	for _, obj := range s.Objects() {
		order, err := resourceversion.CompareResourceVersion(obj.GetResourceVersion(), s.listedVersion)
		notify(handlers, nil, obj, err != nil || order <= 0)
	}
}

func notify(handlers []*Registration, before, after client.Object, initial bool) {
	for _, r := range handlers {
		switch {
		case r.removed.Load():
		case before == nil:
			r.handler.OnAdd(after, initial)
		case after == nil:
			r.handler.OnDelete(before)
		default:
			r.handler.OnUpdate(before, after)
		}
	}
}

// Registration is an event handler of a Store.
type Registration struct {
	store   *Store
	handler toolscache.ResourceEventHandler
	removed atomic.Bool
}

// AddHandler adds an event handler, which is first shown every stored object. It does not wait for that.
func (s *Store) AddHandler(handler toolscache.ResourceEventHandler) *Registration {
	r := &Registration{store: s, handler: handler}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers.Insert(r)
	s.scheduleReplay(r)
	return r
}

// Replay shows every stored object to the handler again.
func (r *Registration) Replay() {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.store.scheduleReplay(r)
}

// Remove stops the handler's events. It does not wait for one that is being delivered.
func (r *Registration) Remove() {
	r.removed.Store(true)
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.store.handlers.Delete(r)
}

func (s *Store) replayToAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scheduleReplay(s.handlers.UnsortedList()...)
}

func (s *Store) scheduleReplay(handlers ...*Registration) {
	if s.awaitingReplay == nil {
		s.awaitingReplay = sets.New[*Registration]()
		go s.change(func([]*Registration) {})
	}
	s.awaitingReplay.Insert(handlers...)
}

func (s *Store) hasHandlers() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.handlers) > 0
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
