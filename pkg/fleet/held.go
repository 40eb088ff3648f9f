package fleet

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
)

// heldRequests keeps the requests of the builder's controllers for clusters in which they do not run here, until they do.
// Such a request may come from a watch on the hub or from a raw source, which would not repeat it after a handover.
type heldRequests struct {
	mu        sync.Mutex
	byCluster map[string]map[*runnable]sets.Set[mcreconcile.Request]
}

// holdIf keeps a request if shouldHold says so. No release comes between the two.
func (h *heldRequests) holdIf(r *runnable, req mcreconcile.Request, shouldHold func() bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !shouldHold() {
		return
	}
	cluster := req.ClusterName.String()
	if h.byCluster == nil {
		h.byCluster = map[string]map[*runnable]sets.Set[mcreconcile.Request]{}
	}
	if h.byCluster[cluster] == nil {
		h.byCluster[cluster] = map[*runnable]sets.Set[mcreconcile.Request]{}
	}
	if h.byCluster[cluster][r] == nil {
		h.byCluster[cluster][r] = sets.New[mcreconcile.Request]()
	}
	h.byCluster[cluster][r].Insert(req)
}

// release queues a controller's requests for a cluster again.
func (h *heldRequests) release(r *runnable, cluster string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for req := range h.byCluster[cluster][r] {
		r.queue.Add(req)
	}
	delete(h.byCluster[cluster], r)
}

func (h *heldRequests) forget(cluster string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byCluster, cluster)
}
