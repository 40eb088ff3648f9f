package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// recoveryWindow takes in the garbage collection that Go makes after two idle minutes.
	recoveryWindow = 150 * time.Second

	// The starting level varies a little by itself, so it is given these margins.
	residentMargin  = 0.10
	goroutineMargin = 0.05
)

var churnScenario = scenario{
	name: "churn",
	method: fmt.Sprintf("a replica that serves one cluster gains the others and, once they are Ready, loses them. "+
		"No garbage collection is forced: it is read every %s until it is back at its starting level, for at most %s.", idleWindow, recoveryWindow),
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, churn) },
}

func churn(ctx context.Context, f *fleet) error {
	if err := f.establish(ctx, 1, 1); err != nil {
		return err
	}
	before, err := f.idleUsage(ctx, "before")
	if err != nil {
		return err
	}
	if err := f.establish(ctx, 0, f.bench.sizes.passingClusters); err != nil {
		return err
	}
	peak, err := f.usage(ctx)
	if err != nil {
		return err
	}
	if err := f.unregister(ctx, f.spokes[1:]...); err != nil {
		return err
	}
	left := time.Now()
	var after usage
	for {
		if after, err = f.idleUsage(ctx, "after"); err != nil {
			return err
		}
		if (after.residentBackAt(before) && after.goroutinesBackAt(before)) || time.Since(left) >= recoveryWindow {
			break
		}
	}
	when := fmt.Sprintf("before, with and %.0f s after %d passing clusters", time.Since(left).Seconds(), f.bench.sizes.passingClusters)
	f.bench.report.add(row{
		work:    "Resident memory " + when,
		warren:  fmt.Sprintf("%s, %s, %s", before.resident, peak.resident, after.resident),
		target:  fmt.Sprintf("back within %.0f%%", 100*residentMargin),
		verdict: metIf(after.residentBackAt(before)),
	}, row{
		work:   "Live heap " + when,
		warren: fmt.Sprintf("%s, %s, %s", before.liveHeap, peak.liveHeap, after.liveHeap),
	}, row{
		work:    "Goroutines " + when,
		warren:  fmt.Sprintf("%d, %d, %d", before.goroutines, peak.goroutines, after.goroutines),
		target:  fmt.Sprintf("back within %.0f%%", 100*goroutineMargin),
		verdict: metIf(after.goroutinesBackAt(before)),
	})
	// A replica that had dropped every cluster would look just as lean.
	return f.checkReady(ctx)
}

func (u usage) residentBackAt(start usage) bool {
	return u.resident <= start.resident*(1+residentMargin)
}

func (u usage) goroutinesBackAt(start usage) bool {
	return float64(u.goroutines) <= float64(start.goroutines)*(1+goroutineMargin)
}
