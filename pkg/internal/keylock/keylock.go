// Package keylock has a lock for each key, which costs nothing while unused.
package keylock

import (
	"context"
	"sync"
)

// Locks is ready to use as it is.
type Locks[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{}
}

// Lock waits for a key's lock, unless ctx ends first.
func (l *Locks[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	for {
		released, mine := l.try(key)
		if mine {
			return func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				delete(l.held, key)
				close(released)
			}, nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (l *Locks[K]) try(key K) (released chan struct{}, mine bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if released, taken := l.held[key]; taken {
		return released, false
	}
	if l.held == nil {
		l.held = map[K]chan struct{}{}
	}
	l.held[key] = make(chan struct{})
	return l.held[key], true
}
