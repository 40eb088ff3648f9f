package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

// provider holds a worker for each cluster that this replica owns or is about to own. It is the manager's
// multicluster.Provider and the shard driver's shard.Runtime.
type provider struct {
	fleet *Fleet
	// ctx is the parent of every worker's context. It is set before the first Assign.
	ctx context.Context

	mu      sync.RWMutex
	workers map[string]*clusterWorker
}

// Get returns a cluster only while this replica serves it.
func (p *provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	e := p.engagement(name.String())
	if e == nil {
		return nil, fmt.Errorf("%w: this replica does not serve %s", multicluster.ErrClusterNotFound, name)
	}
	return e.conn.Cluster, nil
}

// IndexField adds an index to a kind, in every cluster.
func (p *provider) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	if p.fleet.started.Load() {
		return errors.New("indexes must be added before the fleet runs")
	}
	kind, err := p.fleet.kindOf(obj)
	if err != nil {
		return err
	}
	return p.fleet.indexes.Add(kind, field, extract)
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

// count returns how many clusters are assigned to this replica.
func (p *provider) count() int {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return len(p.workers)
}

// Cluster implements shard.Runtime.
func (p *provider) Cluster(name string) (c shard.Cluster, registered bool) {
	c.Epoch, registered = p.fleet.registry.epochOf(name)
	if w := p.worker(name); w != nil && registered {
		c.Caches = *w.cacheState.Load()
	}
	return c, registered
}

// Assign implements shard.Runtime.
func (p *provider) Assign(name string, term *gate.LeaseTerm) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[name]; w != nil {
		w.term.Store(term)
		w.wake.Send()
	} else {
		p.workers[name] = startWorker(p.ctx, p.fleet, name, term)
	}
}

// Unassign implements shard.Runtime.
func (p *provider) Unassign(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[name]; w != nil {
		w.stop()
		delete(p.workers, name)
		p.fleet.memory.onClusterChange(len(p.workers))
		p.fleet.driver.Wake(name) // Its caches are cold again.
	}
}

func (p *provider) onRegistryChange(name string) {
	if w := p.worker(name); w != nil {
		w.wake.Send()
	}
	p.fleet.driver.Wake(name)
	if _, registered := p.fleet.registry.epochOf(name); !registered {
		p.fleet.held.forget(name)
	}
}
