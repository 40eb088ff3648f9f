package claim

import (
	"context"
	"sync"

	"github.com/warren-operator/warren/pkg/internal/keylock"
)

// Room returns a LimitReached error if a cluster may hold no more claims of a type.
func (c *Claims) Room(usage Usage, limit int) error {
	if c.Count(usage) < limit {
		return nil
	}
	return limitReached(usage, limit)
}

func limitReached(usage Usage, limit int) error {
	return LimitReached.Stalled("cluster %s has reached its limit of %d for claims of type %s in ProviderAccount %s; raise the grant's limits on the hub",
		usage.Cluster, limit, usage.Type, usage.Account)
}

// reservations let claims be written concurrently under a limit. Each write in progress has a reservation, which counts as
// if the claim were stored. They need to be known to one replica only, because only a cluster's owner writes its claims.
type reservations struct {
	// queue makes writers that wait for room take it in the order in which they came.
	queue keylock.Locks[Usage]

	mu   sync.Mutex
	held map[Usage]int
	// released has a channel for the first writer in a queue, which is closed when a reservation ends.
	released map[Usage]chan struct{}
}

// reserve makes room for one more claim, or returns a LimitReached error. The caller releases
// the reservation when its write has ended, by when a claim that it stored is in the index.
//
// If only reservations fill the limit, reserve waits for them. Their writes may yet fail, and that would wake no object that was refused.
func (r *reservations) reserve(ctx context.Context, usage Usage, limit int, stored func(Usage) int) (release func(), err error) {
	unlock, err := r.queue.Lock(ctx, usage)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for {
		released, err := r.tryReserve(usage, limit, stored)
		if err != nil {
			return nil, err
		} else if released == nil {
			return func() { r.release(usage) }, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// tryReserve returns a channel to wait on if it could neither reserve nor refuse. It counts the stored
// claims under the lock, so that a write which ends meanwhile counts as stored or as reserved, or as both.
func (r *reservations) tryReserve(usage Usage, limit int, stored func(Usage) int) (released <-chan struct{}, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil {
		r.held, r.released = map[Usage]int{}, map[Usage]chan struct{}{}
	}
	switch count := stored(usage); {
	case count >= limit:
		return nil, limitReached(usage, limit)
	case count+r.held[usage] >= limit:
		r.released[usage] = make(chan struct{})
		return r.released[usage], nil
	}
	r.held[usage]++
	return nil, nil
}

func (r *reservations) release(usage Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[usage]--; r.held[usage] == 0 {
		delete(r.held, usage)
	}
	if released, awaited := r.released[usage]; awaited {
		close(released)
		delete(r.released, usage)
	}
}
