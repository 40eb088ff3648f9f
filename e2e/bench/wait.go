package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// patience is far beyond every target, so that slowness shows as a miss and not as an error.
	patience = 4 * time.Minute

	// pollInterval is the resolution of the times that await is used for. It polls caches, never a server.
	pollInterval = 20 * time.Millisecond

	setUpConcurrency = 16
)

// await calls check until it returns nil, or returns its last complaint.
func await(ctx context.Context, check func() error) error {
	var complaint error
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(context.Context) (bool, error) {
		complaint = check()
		return complaint == nil, nil
	}); err != nil {
		return errors.Join(err, complaint)
	}
	return nil
}

// observe lets a window of measurement pass.
func observe(ctx context.Context, window time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(window):
		return nil
	}
}

// inParallel does a set-up step for each number below count.
func inParallel(ctx context.Context, count int, step func(ctx context.Context, i int) error) error {
	steps, ctx := errgroup.WithContext(ctx)
	steps.SetLimit(setUpConcurrency)
	for i := range count {
		steps.Go(func() error { return step(ctx, i) })
	}
	return steps.Wait()
}
