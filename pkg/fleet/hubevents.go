package fleet

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
)

// hubEvents passes the events of the hub's informers on to the controllers of all clusters. It has one listener on each
// informer, since every listener there costs two goroutines and a buffer.
type hubEvents struct {
	// kinds has an empty object for each of stores. Both are filled before the Fleet runs.
	kinds  map[clustercache.Kind]client.Object
	stores map[clustercache.Kind]*clustercache.Store

	mu       sync.Mutex
	handlers map[multicluster.ClusterName]sets.Set[*clustercache.Registration]
}

func newHubEvents() *hubEvents {
	return &hubEvents{
		kinds: map[clustercache.Kind]client.Object{}, stores: map[clustercache.Kind]*clustercache.Store{},
		handlers: map[multicluster.ClusterName]sets.Set[*clustercache.Registration]{},
	}
}

// declare makes listen follow a watch's kind.
func (h *hubEvents) declare(w *watch) {
	h.kinds[w.kind], h.stores[w.kind] = w.Object, clustercache.NewStore()
}

// listen adds the listeners, and returns once they have seen everything that exists.
func (h *hubEvents) listen(ctx context.Context, hub cache.Cache) error {
	for kind, store := range h.stores {
		err := subscribe(ctx, hub, h.kinds[kind], func(before, after client.Object, _ bool) {
			if after == nil {
				store.Remove(before)
			} else {
				store.Put(after)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// addHandler shows a handler the hub's objects of a kind and their changes, on behalf of a cluster, until ctx ends.
func (h *hubEvents) addHandler(ctx context.Context, cluster multicluster.ClusterName, kind clustercache.Kind, handler changeHandler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	registration := h.stores[kind].AddHandler(handler)
	if h.handlers[cluster] == nil {
		h.handlers[cluster] = sets.New[*clustercache.Registration]()
	}
	h.handlers[cluster].Insert(registration)
	context.AfterFunc(ctx, func() {
		registration.Remove()
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.handlers[cluster].Delete(registration).Len() == 0 {
			delete(h.handlers, cluster)
		}
	})
}

// replay shows a cluster's handlers every object again.
func (h *hubEvents) replay(cluster multicluster.ClusterName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for registration := range h.handlers[cluster] {
		registration.Replay()
	}
}
