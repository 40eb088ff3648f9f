package main

import (
	"context"
	"fmt"
	"time"
)

// pauseProbePeriod is a quarter of the shortest target.
const pauseProbePeriod = 250 * time.Millisecond

// waitsThrough probes every cluster from before a disturbance until the fleet has settled again.
func (f *fleet) waitsThrough(ctx context.Context, disturb func(context.Context) error) (waits, error) {
	probes, err := placeProbes(ctx, 1, f.spokes...)
	if err != nil {
		return nil, err
	}
	return probes.during(ctx, pauseProbePeriod, func(ctx context.Context) error {
		if err := observe(ctx, 2*pauseProbePeriod); err != nil {
			return err
		}
		if err := disturb(ctx); err != nil {
			return err
		}
		_, err := f.settle(ctx)
		return err
	})
}

// comparePause runs a scenario that disturbs a settled fleet of the usual size.
func comparePause(ctx context.Context, b *bench, event string, target time.Duration, disturb func(context.Context, *fleet) error) error {
	return compare(ctx, b, func(ctx context.Context, f *fleet) (waits, error) {
		if err := f.establish(ctx, usualReplicas, b.sizes.clusters); err != nil {
			return nil, err
		}
		return f.waitsThrough(ctx, func(ctx context.Context) error { return disturb(ctx, f) })
	}, func(c comparison[waits]) {
		work := fmt.Sprintf("Pause on %s (%d clusters, %d replicas)", event, b.sizes.clusters, usualReplicas)
		b.report.add(c.row(work, showPause, fmt.Sprintf("at most %v s", target.Seconds()), c.warren.longest() <= target))
	})
}

func showPause(w waits) string {
	return fmt.Sprintf("%s in %d changes", inSeconds(w.longest()), len(w))
}
