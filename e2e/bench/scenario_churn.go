package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// recoveryWindow outlasts the 90 s for which Go's HTTP/2 client keeps a closed
	// connection, and takes in the garbage collection that follows two idle minutes.
	recoveryWindow = 150 * time.Second
	// The starting level varies a little by itself, so it is given these margins.
	residentMargin  = 0.10
	goroutineMargin = 0.05
)

var churnScenario = scenario{
	name: "churn",
	method: fmt.Sprintf("a replica that serves one cluster gains the others and, once they are Ready, loses them; then it does so again. "+
		"It is read %.0f s after each wave has left.", recoveryWindow.Seconds()),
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
	peak, after, err := f.passClusters(ctx)
	if err != nil {
		return err
	}
	// A leak would grow with a second wave. What Go keeps for reuse does not.
	_, again, err := f.passClusters(ctx)
	if err != nil {
		return err
	}

	when := fmt.Sprintf("before, with and after %d passing clusters, and after as many again", f.bench.sizes.passingClusters)
	f.bench.report.add(row{
		work:    "Resident memory " + when,
		warren:  fmt.Sprintf("%s, %s, %s, %s", before.resident, peak.resident, after.resident, again.resident),
		target:  fmt.Sprintf("back within %.0f%%", 100*residentMargin),
		verdict: metIf(after.residentBackAt(before) && again.residentBackAt(before)),
	}, row{
		work:   "Live heap " + when,
		warren: fmt.Sprintf("%s, %s, %s, %s", before.liveHeap, peak.liveHeap, after.liveHeap, again.liveHeap),
	}, row{
		work:    "Goroutines " + when,
		warren:  fmt.Sprintf("%d, %d, %d, %d", before.goroutines, peak.goroutines, after.goroutines, again.goroutines),
		target:  fmt.Sprintf("back within %.0f%%", 100*goroutineMargin),
		verdict: metIf(after.goroutinesBackAt(before) && again.goroutinesBackAt(before)),
	})
	// A replica that had dropped every cluster would look just as lean.
	return f.checkReady(ctx)
}

// passClusters has clusters come and go.
func (f *fleet) passClusters(ctx context.Context) (peak, after usage, err error) {
	if err := f.establish(ctx, 0, f.bench.sizes.passingClusters); err != nil {
		return peak, after, err
	}
	if peak, err = f.usage(ctx); err != nil {
		return peak, after, err
	}
	if err := f.unregister(ctx, f.spokes[1:]...); err != nil {
		return peak, after, err
	}
	if err := observe(ctx, recoveryWindow-idleWindow); err != nil {
		return peak, after, err
	}
	after, err = f.idleUsage(ctx, "after")
	return peak, after, err
}

func (u usage) residentBackAt(start usage) bool {
	return u.resident <= start.resident*(1+residentMargin)
}

func (u usage) goroutinesBackAt(start usage) bool {
	return float64(u.goroutines) <= float64(start.goroutines)*(1+goroutineMargin)
}
