package servicetoken

import (
	"context"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// lock names the one process that may get a new secret for a token. Two replicas may both take themselves
// for the writer, and Cloudflare honours only the latest two secrets, so a second rotation would end the one in use.
type lock struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// shortestLock leaves time for the calls of a rotation.
const shortestLock = 15 * time.Second

// lockTime is as long as a reconcile may take, unless the secret in use could then expire behind the lock of a process that has crashed.
func lockTime(spec v1alpha1.ServiceToken) time.Duration {
	_, overlap := lifetimeOf(spec)
	return min(timeout, max(shortestLock, overlap/2))
}

// lock takes a token's lock for at least a given time, unless a secret has been issued since the record was read.
// A holder whose try fails keeps the lock and seldom renews it, as each write to the record starts another try at once.
func (r records) lock(ctx context.Context, read record, holder string, now time.Time, atLeast time.Duration) error {
	var refused error
	_, err := r.edit(ctx, read.Policy, read.Name, func(stored *record) {
		refused = nil
		switch held := stored.Lock; {
		case stored.AccountID != read.AccountID || stored.ClientSecret != read.ClientSecret:
			refused = failure.ErrStale
		case held.Holder != holder && now.Before(held.Until):
			refused = failure.Waiting("Pending", "another replica is issuing the token's secret, and has until %s", held.Until.Format(time.RFC3339))
		case held.Until.Before(now.Add(atLeast)):
			stored.Lock = lock{holder, now.Add(atLeast + atLeast/4).UTC()}
		}
	})
	if err != nil {
		return err
	}
	return refused
}
