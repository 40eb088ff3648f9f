// Package wake lets a loop sleep until it has work: until it is signalled, or a
// delay has passed. The fleet, the agent and the proxy use it. Nothing in it fails.
package wake

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

// Forever is the timeout of a Wait that has none.
const Forever = time.Duration(math.MaxInt64)

// Signal wakes one goroutine. Sends that pile up before the goroutine receives count as one.
type Signal chan struct{}

// NewSignal returns a Signal with no send pending.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when the signal is sent, the timeout passes or ctx ends.
func (s Signal) Wait(ctx context.Context, c clock.Clock, timeout time.Duration) {
	timer := c.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C():
	case <-s:
	}
}

// Backoff returns the delay after a number of failures in a row. It doubles from first up to longest, plus jitter.
func Backoff(failures int, first, longest time.Duration) time.Duration {
	const doublings, jitter = 16, 0.2
	return wait.Jitter(min(first<<min(failures-1, doublings), longest), jitter)
}

// Sleep waits until a delay has passed, and returns false if ctx ends first.
func Sleep(ctx context.Context, c clock.Clock, delay time.Duration) bool {
	Signal(nil).Wait(ctx, c, delay)
	return ctx.Err() == nil
}
