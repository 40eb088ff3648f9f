// Package keylock has a lock for each key, which costs nothing while unused.
package keylock

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Locks is ready to use as it is. Each lock serves its waiters in order.
type Locks[K comparable] struct {
	mu   sync.Mutex
	held map[K]*lock
}

type lock struct {
	*semaphore.Weighted

	users int
}

// Lock waits for a key's lock, unless ctx ends first.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	joined := l.count(key, 1)
	if err := joined.Acquire(ctx, 1); err != nil {
		l.count(key, -1)
		return nil, err
	}
	return func() {
		joined.Release(1)
		l.count(key, -1)
	}, nil
}

func (l *Locks[K]) count(key K, change int) *lock {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[K]*lock{}
	}
	if l.held[key] == nil {
		l.held[key] = &lock{Weighted: semaphore.NewWeighted(1)}
	}
	found := l.held[key]
	if found.users += change; found.users == 0 {
		delete(l.held, key)
	}
	return found
}
