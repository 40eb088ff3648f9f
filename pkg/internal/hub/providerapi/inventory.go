package providerapi

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/keylock"
)

const (
	// idleExpiry is how long an unused listing, backoff or budget stays in memory.
	idleExpiry = 2 * time.Hour

	firstPause, longestPause = 150 * time.Millisecond, 30 * time.Second
)

// Key names an inventory. No two credentials share one, as they may see different things.
type Key struct {
	// Credential is a digest of the credential, never the credential itself.
	Credential string
	// Scope is an account, zone or tunnel.
	Scope string
}

// Inventories remembers what a provider last listed, with this replica's own
// changes since, so that most reconciles make no call. Values are shared and
// must not be modified.
//
// It also remembers failures. Each object retries by itself, so without that a
// hundred of them would repeat one failing call until the account was locked out.
type Inventories[T any] struct {
	clock clock.PassiveClock
	// locks keep a slow listing from overwriting a change that it missed.
	locks keylock.Locks[Key]

	// listings has a listing for each Key, and backoffs a backoff for each operation.
	listings, backoffs *cache.Expiring
}

type listing[T any] struct {
	value T
	asOf  time.Time
}

// operation identifies a call that would fail in the same way for any object. The name of a listing is empty.
type operation struct {
	Key

	name string
}

// backoff is the last failure of an operation, which callers get in place of a call until the pause is over.
type backoff struct {
	err   error
	pause time.Duration
	until time.Time
}

// NewInventories returns empty Inventories.
func NewInventories[T any](clock clock.PassiveClock) *Inventories[T] {
	in := &Inventories[T]{clock: clock, listings: cache.NewExpiring(), backoffs: cache.NewExpiring()}
	in.listings.AllowExpiredGet = true // The expiry only frees memory. It is Read's caller who says how old is too old.
	return in
}

// Read returns an inventory, and lists it first if it is older than since.
func (in *Inventories[T]) Read(ctx context.Context, key Key, since time.Time, list func() (T, error)) (value T, err error) {
	if l, ok := in.get(key); ok && !l.asOf.Before(since) {
		return l.value, nil
	}
	err = in.attempt(ctx, operation{Key: key}, func(l listing[T], known bool) (err error) {
		if value = l.value; known && !l.asOf.Before(since) {
			return nil
		}
		asOf := in.clock.Now()
		if value, err = list(); err == nil {
			in.listings.Set(key, listing[T]{value, asOf}, idleExpiry)
		}
		return err
	})
	return value, err
}

// AsOf returns when an inventory was last listed.
func (in *Inventories[T]) AsOf(key Key) time.Time {
	l, _ := in.get(key)
	return l.asOf
}

// Forget makes the next Read list again.
func (in *Inventories[T]) Forget(key Key) { in.listings.Delete(key) }

// Change makes a write, which returns the inventory as it then is. A write that
// fails may have landed, or shows that the inventory was wrong, so the next Read
// lists again. Writes of the same name share their failures.
func (in *Inventories[T]) Change(ctx context.Context, key Key, name string, write func(current T) (T, error)) error {
	return in.attempt(ctx, operation{key, name}, func(l listing[T], known bool) (err error) {
		switch l.value, err = write(l.value); {
		case err == nil && known:
			in.listings.Set(key, l, idleExpiry-in.clock.Since(l.asOf))
		case !wasRateLimited(err):
			in.listings.Delete(key)
		}
		return err
	})
}

// attempt makes a call under the inventory's lock, unless it has just failed.
func (in *Inventories[T]) attempt(ctx context.Context, op operation, call func(l listing[T], known bool) error) error {
	unlock, err := in.locks.Lock(ctx, op.Key)
	if err != nil {
		return err
	}
	defer unlock()
	stored, _ := in.backoffs.Get(op)
	last, _ := stored.(backoff)
	if in.clock.Now().Before(last.until) {
		return last.err
	}

	err = call(in.get(op.Key))
	failed, ok := errors.AsType[*failure.Error](err)
	if !ok || ctx.Err() != nil || errors.Is(err, fleet.ErrNotOwner) {
		in.backoffs.Delete(op) // The call succeeded, or failed for this caller alone.
		return err
	}
	pause := min(max(firstPause, 2*last.pause), longestPause)
	wait := max(pause, failed.RetryAfter)
	in.backoffs.Set(op, backoff{err: err, pause: pause, until: in.clock.Now().Add(wait)}, wait+idleExpiry)
	return err
}

func (in *Inventories[T]) get(key Key) (listing[T], bool) {
	stored, _ := in.listings.Get(key)
	l, ok := stored.(listing[T])
	return l, ok
}
