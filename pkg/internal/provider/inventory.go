package provider

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/keylock"
)

// keepFor is how long an inventory that nobody relists stays in memory.
const keepFor = 2 * time.Hour

// Key names an inventory. No two credentials share one, as they may see different things.
type Key struct {
	// Credential is a digest.
	Credential string
	// Scope is an account, zone or tunnel.
	Scope string
}

// Inventories remembers what a provider last listed, with this replica's own
// changes since, so that most reconciles make no call. Values are shared and
// must not be modified.
type Inventories[T any] struct {
	clock clock.PassiveClock
	// locks keep a slow listing from overwriting a change that it missed.
	locks keylock.Locks[Key]

	mu       sync.Mutex
	listings map[Key]listing[T]
}

type listing[T any] struct {
	value T
	asOf  time.Time
}

// NewInventories returns empty Inventories.
func NewInventories[T any](clock clock.PassiveClock) *Inventories[T] {
	return &Inventories[T]{clock: clock, listings: map[Key]listing[T]{}}
}

// Read returns an inventory, and lists it first if it is older than since.
func (in *Inventories[T]) Read(ctx context.Context, key Key, since time.Time, list func() (T, error)) (value T, err error) {
	if l, ok := in.get(key); ok && !l.asOf.Before(since) {
		return l.value, nil
	}
	unlock, err := in.locks.Lock(ctx, key)
	if err != nil {
		return value, err
	}
	defer unlock()
	if l, ok := in.get(key); ok && !l.asOf.Before(since) {
		return l.value, nil
	}
	asOf := in.clock.Now()
	if value, err = list(); err != nil {
		return value, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.DeleteFunc(in.listings, func(_ Key, l listing[T]) bool { return asOf.Sub(l.asOf) > keepFor })
	in.listings[key] = listing[T]{value, asOf}
	return value, nil
}

// Change makes a write, which returns the inventory as it then is. A write that
// fails may have landed, or shows that the inventory was wrong, so the next Read lists again.
func (in *Inventories[T]) Change(ctx context.Context, key Key, write func(current T) (T, error)) error {
	unlock, err := in.locks.Lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	l, known := in.get(key)
	l.value, err = write(l.value)

	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case err == nil && known:
		in.listings[key] = l
	case !HasStatus(err, http.StatusTooManyRequests):
		delete(in.listings, key)
	}
	return err
}

func (in *Inventories[T]) get(key Key) (listing[T], bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l, ok := in.listings[key]
	return l, ok
}
