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
	method: fmt.Sprintf("a replica that serves one cluster gains the others and, once they are Ready, loses them. A second replica, of another hub, does so twice in a row, "+
		"since a leak would grow with a second wave and what Go keeps for reuse does not. Each is read %.0f s after its last wave has left.", recoveryWindow.Seconds()),
	run: func(ctx context.Context, b *bench) error {
		return b.withFleet(ctx, warren{}, func(ctx context.Context, once *fleet) error {
			return b.withFleet(ctx, warren{}, func(ctx context.Context, twice *fleet) error {
				return b.measureChurn(ctx, &churn{fleet: once, waves: 1}, &churn{fleet: twice, waves: 2})
			})
		})
	},
}

// churn is one replica's way through some waves of passing clusters.
type churn struct {
	fleet *fleet
	waves int

	before, peak, after usage
	// left is when the last wave was unregistered.
	left time.Time
}

// measureChurn has the two replicas recover side by side, which saves one recoveryWindow.
func (b *bench) measureChurn(ctx context.Context, once, twice *churn) error {
	both := []*churn{once, twice}
	for _, c := range both {
		if err := c.begin(ctx); err != nil {
			return err
		}
		for range c.waves {
			if err := c.passClusters(ctx); err != nil {
				return err
			}
		}
	}
	for _, c := range both {
		if err := c.readAfterRecovery(ctx); err != nil {
			return err
		}
	}
	b.report.add(once.rows()...)
	b.report.add(twice.rows()...)
	return nil
}

func (c *churn) begin(ctx context.Context) (err error) {
	if err := c.fleet.establish(ctx, 1, 1); err != nil {
		return err
	}
	c.before, err = c.fleet.idleUsage(ctx, "before")
	return err
}

// passClusters has clusters come and go.
func (c *churn) passClusters(ctx context.Context) (err error) {
	f := c.fleet
	if err := f.establish(ctx, 0, f.bench.sizes.passingClusters); err != nil {
		return err
	}
	if c.peak, err = f.usage(ctx); err != nil {
		return err
	}
	err = f.unregister(ctx, f.spokes[1:]...)
	c.left = time.Now()
	return err
}

func (c *churn) readAfterRecovery(ctx context.Context) (err error) {
	if err := observe(ctx, recoveryWindow-idleWindow-time.Since(c.left)); err != nil {
		return err
	}
	if c.after, err = c.fleet.idleUsage(ctx, "after"); err != nil {
		return err
	}
	// A replica that had dropped every cluster would look just as lean.
	return c.fleet.checkReady(ctx)
}

func (c *churn) rows() []row {
	when := fmt.Sprintf("before, with and after %d × %d passing clusters", c.waves, c.fleet.bench.sizes.passingClusters)
	return []row{{
		work:    "Resident memory " + when,
		warren:  fmt.Sprintf("%s, %s, %s", c.before.resident, c.peak.resident, c.after.resident),
		target:  fmt.Sprintf("back within %.0f%%", 100*residentMargin),
		verdict: metIf(c.after.residentBackAt(c.before)),
	}, {
		work:   "Live heap " + when,
		warren: fmt.Sprintf("%s, %s, %s", c.before.liveHeap, c.peak.liveHeap, c.after.liveHeap),
	}, {
		work:    "Goroutines " + when,
		warren:  fmt.Sprintf("%d, %d, %d", c.before.goroutines, c.peak.goroutines, c.after.goroutines),
		target:  fmt.Sprintf("back within %.0f%%", 100*goroutineMargin),
		verdict: metIf(c.after.goroutinesBackAt(c.before)),
	}}
}

func (u usage) residentBackAt(start usage) bool {
	return u.resident <= start.resident*(1+residentMargin)
}

func (u usage) goroutinesBackAt(start usage) bool {
	return float64(u.goroutines) <= float64(start.goroutines)*(1+goroutineMargin)
}
