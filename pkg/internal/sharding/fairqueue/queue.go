// Package fairqueue is a work queue in which one cluster cannot crowd out another. Package fleet gives each controller one
// [Queue] for all clusters. Reconcilers use only the functions that read their context. Nothing here returns an error.
package fairqueue

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
)

// backlogEvery is how often a cluster's next request comes from its backlog although changes are waiting. Otherwise, timers
// that fire faster than the cluster is served would keep some objects from ever being reconciled.
const backlogEvery = 8

// Queue serves clusters round-robin, and limits how many workers one cluster can hold. Like any workqueue it holds a
// request once, and never hands the same request to two workers.
type Queue struct {
	perCluster int

	mu       sync.Mutex
	cond     *sync.Cond
	clusters map[multicluster.ClusterName]*clusterQueue
	ready    []*clusterQueue // the clusters that have work and a free worker, next first
	shutDown bool
}

// clusterQueue holds one cluster's requests.
type clusterQueue struct {
	// changes are served before backlog. Either may hold stale copies of requests that have left waiting, which pop skips.
	changes, backlog []mcreconcile.Request
	waiting          map[mcreconcile.Request]QueueInfo
	processing       map[mcreconcile.Request]activeRequest
	served           int
	isReady          bool
}

// activeRequest is a request that a worker holds. again is set if the request was added again meanwhile.
type activeRequest struct{ current, again QueueInfo }

// New returns a Queue that gives one cluster at most perCluster workers.
func New(perCluster int) *Queue {
	q := &Queue{perCluster: perCluster, clusters: map[multicluster.ClusterName]*clusterQueue{}}
	q.cond = sync.NewCond(&q.mu)
	return q
}

// Add queues a request ahead of its cluster's backlog.
func (q *Queue) Add(req mcreconcile.Request) { q.add(req, QueueInfo{urgent: true}) }

// AddChange is Add for a request that a change to an object has prompted, as opposed to a timer.
func (q *Queue) AddChange(req mcreconcile.Request) {
	q.add(req, QueueInfo{urgent: true, Changed: true})
}

// AddBacklog queues a request that nobody is waiting for, such as one from the initial list after a handover.
func (q *Queue) AddBacklog(req mcreconcile.Request) { q.add(req, QueueInfo{}) }

func (q *Queue) add(req mcreconcile.Request, info QueueInfo) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.shutDown {
		return
	}
	c := q.clusters[req.ClusterName]
	if c == nil {
		c = &clusterQueue{waiting: map[mcreconcile.Request]QueueInfo{}, processing: map[mcreconcile.Request]activeRequest{}}
		q.clusters[req.ClusterName] = c
	}
	info.Since = time.Now()
	c.push(req, info)
	q.markReady(c)
}

// Get blocks until there is a request to work on.
func (q *Queue) Get() (req mcreconcile.Request, shutDown bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.ready) == 0 && !q.shutDown {
		q.cond.Wait()
	}
	if q.shutDown {
		return req, true
	}
	c := q.ready[0]
	q.ready, c.isReady = slices.Delete(q.ready, 0, 1), false
	req = c.pop()
	q.markReady(c)
	return req, false
}

// Done ends the work on a request that Get returned.
func (q *Queue) Done(req mcreconcile.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.clusters[req.ClusterName]
	again := c.processing[req].again
	delete(c.processing, req)
	if !again.Since.IsZero() {
		again.urgent = true
		c.push(req, again)
	}
	if len(c.waiting)+len(c.processing) == 0 {
		delete(q.clusters, req.ClusterName)
	}
	q.markReady(c)
}

// Depths counts the requests that wait, for each cluster that has work.
func (q *Queue) Depths() map[multicluster.ClusterName]int {
	q.mu.Lock()
	defer q.mu.Unlock()
	depths := make(map[multicluster.ClusterName]int, len(q.clusters))
	for name, c := range q.clusters {
		depths[name] = len(c.waiting)
	}
	return depths
}

// Len counts the requests that wait.
func (q *Queue) Len() (n int) {
	for _, depth := range q.Depths() {
		n += depth
	}
	return n
}

// ShutDown makes Get return. Waiting requests are dropped, since each cluster's next owner reconciles everything.
func (q *Queue) ShutDown() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shutDown = true
	q.cond.Broadcast()
}

// ShutDownWithDrain is the same as ShutDown, because a cluster's handover waits for its running reconciles.
func (q *Queue) ShutDownWithDrain() { q.ShutDown() }

// ShuttingDown reports whether ShutDown was called.
func (q *Queue) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.shutDown
}

// markReady puts a cluster at the end of the line, if it has waiting requests and is below its limit of workers.
func (q *Queue) markReady(c *clusterQueue) {
	if !c.isReady && len(c.waiting) > 0 && len(c.processing) < q.perCluster {
		q.ready, c.isReady = append(q.ready, c), true
		q.cond.Signal()
	}
}

func (c *clusterQueue) push(req mcreconcile.Request, info QueueInfo) {
	if w, ok := c.processing[req]; ok {
		c.processing[req] = activeRequest{w.current, w.again.merge(info)}
		return
	}
	before, wasWaiting := c.waiting[req]
	c.waiting[req] = before.merge(info)
	if info.urgent && !before.urgent {
		c.changes = append(c.changes, req)
	} else if !wasWaiting {
		c.backlog = append(c.backlog, req)
	}
}

func (c *clusterQueue) pop() mcreconcile.Request {
	c.served++
	for {
		from := &c.changes
		if len(c.changes) == 0 || (len(c.backlog) > 0 && c.served%backlogEvery == 0) {
			from = &c.backlog
		}
		req := (*from)[0]
		*from = (*from)[1:]
		if info, ok := c.waiting[req]; ok {
			delete(c.waiting, req)
			c.processing[req] = activeRequest{current: info}
			return req
		}
	}
}

// QueueInfo says when and why a request was queued.
type QueueInfo struct {
	// Since is when the request was first added.
	Since time.Time
	// Changed is true if a change to an object queued the request, and false if only a timer or an initial list did.
	Changed bool
	// urgent puts the request ahead of its cluster's backlog.
	urgent bool
}

// merge combines two additions of the same request. The zero value stands for no addition.
func (t QueueInfo) merge(later QueueInfo) QueueInfo {
	if t.Since.IsZero() {
		return later
	}
	return QueueInfo{Since: t.Since, Changed: t.Changed || later.Changed, urgent: t.urgent || later.urgent}
}

type (
	queueInfoKey struct{}
	enqueueKey   struct{}
)

// IntoContext returns the context for reconciling a request that Get has returned and that is not yet Done.
func (q *Queue) IntoContext(ctx context.Context, req mcreconcile.Request) context.Context {
	q.mu.Lock()
	defer q.mu.Unlock()
	ctx = context.WithValue(ctx, queueInfoKey{}, q.clusters[req.ClusterName].processing[req].current)
	return q.WithEnqueueFunc(ctx, req.ClusterName)
}

// WithEnqueueFunc returns a context in which EnqueueFuncFrom queues the objects of a cluster.
func (q *Queue) WithEnqueueFunc(ctx context.Context, cluster multicluster.ClusterName) context.Context {
	return context.WithValue(ctx, enqueueKey{}, func(key types.NamespacedName) {
		q.AddChange(mcreconcile.Request{ClusterName: cluster, Request: reconcile.Request{NamespacedName: key}})
	})
}

// QueueInfoFrom returns when and why a reconcile's request was queued, or the zero value if it came from no Queue.
func QueueInfoFrom(ctx context.Context) QueueInfo {
	info, _ := ctx.Value(queueInfoKey{}).(QueueInfo)
	return info
}

// EnqueueFuncFrom returns a function that queues an object for the same controller and cluster as the reconcile, or the
// call of a controller's Initial, that ctx belongs to. The function never blocks, and may be kept after that call has ended.
func EnqueueFuncFrom(ctx context.Context) func(types.NamespacedName) {
	if enqueue, ok := ctx.Value(enqueueKey{}).(func(types.NamespacedName)); ok {
		return enqueue
	}
	return func(types.NamespacedName) {}
}
