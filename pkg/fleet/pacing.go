package fleet

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	newConnectionsPerSecond = 25
	warmingAtOnce           = 8
	longestTurn             = 10 * time.Second
)

// pacing spreads out a cold start. Hundreds of clusters that connected at once
// would starve each other until their probes failed, and then all begin again.
type pacing struct {
	connections *rate.Limiter
	turns       *semaphore.Weighted
}

func newPacing() pacing {
	return pacing{rate.NewLimiter(newConnectionsPerSecond, newConnectionsPerSecond), semaphore.NewWeighted(warmingAtOnce)}
}

// awaitTurn lets a few clusters fill their caches at a time. Only one that has
// answered takes a turn, and one that is slow keeps it no longer than longestTurn.
func (l *link) awaitTurn() error {
	if err := l.fleet.pacing.turns.Acquire(l.ctx, 1); err != nil {
		return err
	}
	go func() {
		defer l.fleet.pacing.turns.Release(1)
		ctx, cancel := context.WithTimeout(l.ctx, longestTurn)
		defer cancel()
		_ = poll(ctx, func() (bool, error) {
			return !slices.ContainsFunc(l.features, func(c *featureCaches) bool { return c.state.Load().starting() }), nil
		})
	}()
	return nil
}
