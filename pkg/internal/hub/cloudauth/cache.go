package cloudauth

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	fetchTimeout = 30 * time.Second
	// The delay after a failed fetch doubles from the first of these to the second.
	firstRetryDelay, maxRetryDelay = time.Second, 30 * time.Second
	// minRefusedAge keeps a cluster that refuses every token from making the hub call the cloud at each request.
	minRefusedAge = time.Minute
)

type token struct {
	value   string
	expires time.Time
}

// cachedToken is the token for one cloudplugin.Request. Halfway through its life the next one is fetched in the background,
// so no request waits for a cloud unless there is no token left to send. It has no timer: a cluster's probes keep it in use.
type cachedToken struct {
	clock clock.PassiveClock
	cloud string
	fetch func(context.Context) (token, error)

	// mu is never held during a fetch.
	mu      sync.Mutex
	current token
	// fetching is closed when the fetch that is under way ends. It is nil if there is none.
	fetching             chan struct{}
	fetchedAt, nextFetch time.Time
	// err and failures describe the fetches since the last one that worked.
	err      error
	failures int
}

// get returns a token that is valid. A fetch outlives a request that gives up on it, so that a slow cloud is still heard.
func (c *cachedToken) get(ctx context.Context) (string, error) {
	value, fetching, err := c.read(true)
	if value != "" || fetching == nil {
		return value, err
	}
	select {
	case <-fetching:
		value, _, err = c.read(false)
		return value, err
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			// A refusal that is slow in coming stays the cause, or a cluster's status would change at each attempt.
			return "", err
		}
		return "", ctx.Err()
	}
}

// read returns the token if it is valid, and otherwise why there is none and any fetch to wait for.
func (c *cachedToken) read(mayFetch bool) (value string, fetching <-chan struct{}, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.clock.Now()
	if mayFetch && c.fetching == nil && !now.Before(c.nextFetch) {
		c.fetching = make(chan struct{})
		go c.renew()
	}
	switch {
	case now.Before(c.current.expires):
		return c.current.value, nil, nil
	case c.err != nil:
		return "", c.fetching, c.err
	}
	return "", c.fetching, noAnswer(c.cloud)
}

func (c *cachedToken) renew() {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	next, err := c.fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.fetching)
	c.fetching = nil
	now := c.clock.Now()
	life := next.expires.Sub(now)
	if err == nil && (life <= 0 || next.value == "") {
		err = refused("%s gave the hub a token that is empty or has expired; check the clock of the hub's node", c.cloud)
	}
	if err != nil {
		if c.failures == 0 && now.Before(c.current.expires) {
			log.Log.Info("Could not renew a token from a cloud; the present one is still valid", "cause", err.Error(), "until", c.current.expires)
		}
		c.err, c.failures = err, c.failures+1
		c.nextFetch = now.Add(wake.Backoff(c.failures, firstRetryDelay, maxRetryDelay))
		return
	}
	// The margin is for a request on its way, and for a clock that is a little behind the cloud's.
	next.expires = next.expires.Add(-min(life/10, time.Minute))
	c.current, c.fetchedAt, c.nextFetch, c.err, c.failures = next, now, now.Add(life/2), nil, 0
}

// onRefused has the token replaced, in case it was revoked. Until then it stays, since other clusters may accept it.
func (c *cachedToken) onRefused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if earliest := c.fetchedAt.Add(minRefusedAge); c.err == nil && earliest.Before(c.nextFetch) {
		c.nextFetch = earliest
	}
}
