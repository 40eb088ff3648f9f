// Package fairqueue is a work queue in which one cluster cannot crowd out another.
package fairqueue

import (
	"slices"
	"sync"

	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
)

// Queue serves clusters in turn and caps the workers that one can hold. Like
// any workqueue it holds a request once, and never hands it to two workers.
type Queue struct {
	perCluster int

	mu       sync.Mutex
	changed  *sync.Cond
	lanes    map[multicluster.ClusterName]*lane
	turns    []*lane // lanes that can be served now, next first
	shutDown bool
}

// lane is one cluster's work.
type lane struct {
	// changes go before backlog. Either may hold requests that no longer wait there.
	changes, backlog []mcreconcile.Request
	waiting          map[mcreconcile.Request]urgency
	// working says, of each request that a worker holds, whether it came again.
	working map[mcreconcile.Request]bool
	hasTurn bool
}

type urgency int

const (
	backlog urgency = iota + 1
	change
)

// New returns a Queue that gives one cluster at most perCluster workers.
func New(perCluster int) *Queue {
	q := &Queue{perCluster: perCluster, lanes: map[multicluster.ClusterName]*lane{}}
	q.changed = sync.NewCond(&q.mu)
	return q
}

// Add queues a request ahead of its cluster's backlog.
func (q *Queue) Add(req mcreconcile.Request) { q.add(req, change) }

// AddBacklog queues a request that nobody is waiting for, such as one from the
// first listing after a handover.
func (q *Queue) AddBacklog(req mcreconcile.Request) { q.add(req, backlog) }

func (q *Queue) add(req mcreconcile.Request, u urgency) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.shutDown {
		return
	}
	l := q.lanes[req.ClusterName]
	if l == nil {
		l = &lane{waiting: map[mcreconcile.Request]urgency{}, working: map[mcreconcile.Request]bool{}}
		q.lanes[req.ClusterName] = l
	}
	l.push(req, u)
	q.offer(l)
}

// Get blocks until there is a request to work on.
func (q *Queue) Get() (req mcreconcile.Request, shutDown bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.turns) == 0 && !q.shutDown {
		q.changed.Wait()
	}
	if q.shutDown {
		return req, true
	}
	l := q.turns[0]
	q.turns, l.hasTurn = slices.Delete(q.turns, 0, 1), false
	req = l.pop()
	q.offer(l)
	return req, false
}

// Done ends the work on a request that Get returned.
func (q *Queue) Done(req mcreconcile.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[req.ClusterName]
	again := l.working[req]
	delete(l.working, req)
	if again {
		l.push(req, change)
	}
	if len(l.waiting)+len(l.working) == 0 {
		delete(q.lanes, req.ClusterName)
	}
	q.offer(l)
}

// Len counts the requests that wait.
func (q *Queue) Len() (n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		n += len(l.waiting)
	}
	return n
}

// ShutDown makes Get return. What still waits is the next owner's work.
func (q *Queue) ShutDown() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shutDown = true
	q.changed.Broadcast()
}

// ShutDownWithDrain is ShutDown: a cluster's work is drained by its handover.
func (q *Queue) ShutDownWithDrain() { q.ShutDown() }

// ShuttingDown says whether ShutDown was called.
func (q *Queue) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.shutDown
}

// offer gives a lane a turn, if it has work and room for it.
func (q *Queue) offer(l *lane) {
	if !l.hasTurn && len(l.waiting) > 0 && len(l.working) < q.perCluster {
		q.turns, l.hasTurn = append(q.turns, l), true
		q.changed.Signal()
	}
}

func (l *lane) push(req mcreconcile.Request, u urgency) {
	if _, ok := l.working[req]; ok {
		l.working[req] = true
		return
	}
	if l.waiting[req] >= u {
		return
	}
	l.waiting[req] = u
	if u == change {
		l.changes = append(l.changes, req)
	} else {
		l.backlog = append(l.backlog, req)
	}
}

func (l *lane) pop() mcreconcile.Request {
	for {
		from := &l.changes
		if len(l.changes) == 0 {
			from = &l.backlog
		}
		req := (*from)[0]
		*from = (*from)[1:]
		if l.waiting[req] != 0 {
			delete(l.waiting, req)
			l.working[req] = false
			return req
		}
	}
}
