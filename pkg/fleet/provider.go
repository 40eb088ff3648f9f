package fleet

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

// Memory is returned to the system freeMemoryDelay after a replica has lost at least manyClusters, and half of all it had.
const (
	manyClusters    = 10
	freeMemoryDelay = 15 * time.Second
)

// provider holds a worker for each cluster that this replica owns or is about to own. It is the manager's
// multicluster.Provider and the shard driver's shard.Runtime.
type provider struct {
	fleet *Fleet
	// ctx is the parent of every worker's context. It is set before the first Assign.
	ctx context.Context

	mu      sync.RWMutex
	workers map[string]*clusterWorker
	indexes []index
	// peak is the highest number of workers since memory was last returned.
	peak int
}

type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
}

// Get returns a cluster only while this replica serves it.
func (p *provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	e := p.engagement(name.String())
	if e == nil {
		return nil, fmt.Errorf("%w: this replica does not serve %s", multicluster.ErrClusterNotFound, name)
	}
	return e.conn.Cluster, nil
}

// IndexField adds an index to a kind, in every cluster where a feature watches the kind.
func (p *provider) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.workers) > 0 {
		return errors.New("indexes must be added before the fleet runs")
	}
	p.indexes = append(p.indexes, index{obj, field, extract})
	return nil
}

// worker returns nil if the cluster is not assigned to this replica.
func (p *provider) worker(name string) *clusterWorker {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.workers[name]
}

// engagement returns nil if this replica does not serve the cluster.
func (p *provider) engagement(name string) *engagement {
	if w := p.worker(name); w != nil {
		if e := w.engagement.Load(); e != nil && e.ctx.Err() == nil {
			return e
		}
	}
	return nil
}

// Cluster implements shard.Runtime.
func (p *provider) Cluster(name string) (c shard.Cluster, registered bool) {
	c, registered = p.fleet.registry.cluster(name)
	if w := p.worker(name); w != nil {
		c.Caches = *w.cacheState.Load()
	}
	return c, registered
}

// Assign implements shard.Runtime.
func (p *provider) Assign(name string, term *gate.LeaseTerm) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers[name] == nil {
		p.workers[name] = startWorker(p.ctx, p.fleet, name)
	}
	p.workers[name].term.Store(term)
	p.workers[name].wake.Send()
	p.peak = max(p.peak, len(p.workers))
}

// Unassign implements shard.Runtime.
func (p *provider) Unassign(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers[name].stop()
	delete(p.workers, name)
	if lost := p.peak - len(p.workers); lost >= manyClusters && lost >= len(p.workers) {
		// An idle process allocates too little for Go to return the memory of the lost caches any time soon.
		p.peak = len(p.workers)
		p.fleet.clock.AfterFunc(freeMemoryDelay, debug.FreeOSMemory)
	}
}

func (p *provider) onRegistryChange(name string) {
	if w := p.worker(name); w != nil {
		w.wake.Send()
	}
	p.fleet.driver.Wake(name)
}
