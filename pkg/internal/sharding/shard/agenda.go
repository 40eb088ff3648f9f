package shard

import (
	"container/heap"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// agenda says which clusters need a decision, so that a step can leave all others alone. A cluster that is on it
// needlessly costs only time, because deciding again from the same facts changes nothing.
type agenda struct {
	// changed has the clusters to decide in the next step.
	changed sets.Set[string]
	// backlog has the clusters that wait for their turn to write, oldest first. inBacklog has the same names.
	backlog   []string
	inBacklog sets.Set[string]
	// deadlines has the time at which a cluster's decision changes with no event. byTime orders them, and may also have
	// deadlines that were since replaced or cancelled.
	deadlines map[string]time.Time
	byTime    deadlineHeap
}

func newAgenda() agenda {
	return agenda{changed: sets.New[string](), inBacklog: sets.New[string](), deadlines: map[string]time.Time{}}
}

func (a *agenda) add(cluster string) { a.changed.Insert(cluster) }

// takeDue returns, in order, the clusters that changed or whose deadline has passed.
func (a *agenda) takeDue(now time.Time) []string {
	for at := a.nextDeadline(); !at.IsZero() && !now.Before(at); at = a.nextDeadline() {
		cluster := a.byTime[0].cluster
		a.cancelDeadline(cluster)
		a.add(cluster)
	}
	if len(a.changed) == 0 {
		return nil
	}
	due := sets.List(a.changed)
	a.changed = sets.New[string]() // A cleared map would stay as slow to range over as when it was full.
	return due
}

func (a *agenda) setDeadline(cluster string, at time.Time) {
	if !a.deadlines[cluster].Equal(at) {
		a.deadlines[cluster] = at
		heap.Push(&a.byTime, deadline{cluster, at})
	}
}

func (a *agenda) cancelDeadline(cluster string) { delete(a.deadlines, cluster) }

// nextDeadline returns the zero time if no cluster has a deadline.
func (a *agenda) nextDeadline() time.Time {
	for len(a.byTime) > 0 {
		if first := a.byTime[0]; a.deadlines[first.cluster].Equal(first.at) {
			return first.at
		}
		heap.Pop(&a.byTime)
	}
	return time.Time{}
}

func (a *agenda) pushBacklog(cluster string) {
	if !a.inBacklog.Has(cluster) {
		a.inBacklog.Insert(cluster)
		a.backlog = append(a.backlog, cluster)
	}
}

func (a *agenda) popBacklog() string {
	cluster := a.backlog[0]
	a.backlog = a.backlog[1:]
	a.inBacklog.Delete(cluster)
	return cluster
}

type deadline struct {
	cluster string
	at      time.Time
}

// deadlineHeap implements heap.Interface, with the earliest deadline first.
type deadlineHeap []deadline

func (h *deadlineHeap) Len() int           { return len(*h) }
func (h *deadlineHeap) Less(i, j int) bool { return (*h)[i].at.Before((*h)[j].at) }
func (h *deadlineHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *deadlineHeap) Push(d any)         { *h = append(*h, d.(deadline)) }

func (h *deadlineHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
