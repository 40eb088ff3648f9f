package rig

import (
	"context"
	"fmt"
	"time"
)

const (
	// Patience is how long anything may take. It is generous because it only
	// bounds a failure, and a busy machine must not cause one.
	Patience = 90 * time.Second

	// PollInterval is the pause between two looks at a condition.
	PollInterval = 100 * time.Millisecond
)

// Await calls check until it returns nil. If Patience or ctx runs out first, it
// returns check's last complaint.
func Await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, Patience, fmt.Errorf("gave up after %s", Patience))
	defer cancel()
	poll := time.NewTicker(PollInterval)
	defer poll.Stop()

	complaint := check(ctx)
	for complaint != nil {
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), complaint)
		case <-poll.C:
		}
		// A check that the deadline cut short says less than the one before it.
		if err := check(ctx); err == nil || ctx.Err() == nil {
			complaint = err
		}
	}
	return nil
}
