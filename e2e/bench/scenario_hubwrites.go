package main

import (
	"context"
	"fmt"
	"time"
)

const (
	// steadyWindow is one round of stock's renewals.
	steadyWindow  = 10 * time.Second
	renewalPeriod = time.Second
)

var hubWritesScenario = scenario{
	name: "hub-writes",
	method: fmt.Sprintf("every write by a settled fleet's replicas in %s of the hub's audit log, before and after the fleet triples. "+
		"Warren renews every %s, and the window's edges may take in one more renewal each.", steadyWindow, renewalPeriod),
	run: func(ctx context.Context, b *bench) error {
		return compare(ctx, b, hubWritesAsFleetTriples, func(c comparison[[]steadyWrites]) {
			for i, ours := range c.warren {
				r := ours.row()
				if c.stock != nil {
					r.stock = (*c.stock)[i].String()
				}
				b.report.add(r)
			}
		})
	},
}

type steadyWrites struct {
	clusters, writes int
}

func (w steadyWrites) String() string {
	return fmt.Sprintf("%.1f a second", float64(w.writes)/steadyWindow.Seconds())
}

func (w steadyWrites) row() row {
	return row{
		work:    fmt.Sprintf("Steady hub writes (%d clusters, %d replicas)", w.clusters, usualReplicas),
		warren:  w.String(),
		target:  "one per replica per renewal",
		verdict: metIf(w.writes <= renewalsWithin(steadyWindow, renewalPeriod, usualReplicas)),
	}
}

func hubWritesAsFleetTriples(ctx context.Context, f *fleet) ([]steadyWrites, error) {
	if err := f.startReplicas(ctx, usualReplicas); err != nil {
		return nil, err
	}
	var counts []steadyWrites
	for _, more := range []int{f.bench.sizes.clusters, 2 * f.bench.sizes.clusters} {
		if err := f.establish(ctx, 0, more); err != nil {
			return nil, err
		}
		count, err := f.countSteadyWrites(ctx)
		if err != nil {
			return nil, err
		}
		counts = append(counts, count)
	}
	return counts, nil
}

func (f *fleet) countSteadyWrites(ctx context.Context) (steadyWrites, error) {
	count, from := steadyWrites{clusters: len(f.spokes)}, time.Now()
	if err := observe(ctx, steadyWindow); err != nil {
		return count, err
	}
	events, err := f.hub.Cluster.Writes()
	for _, event := range events {
		if into := event.RequestReceivedTimestamp.Sub(from); event.User.Username == f.hub.Account.User && into >= 0 && into < steadyWindow {
			count.writes++
		}
	}
	if err == nil && count.writes == 0 {
		err = fmt.Errorf("the hub's audit log has no write by %s", f.hub.Account.User)
	}
	return count, err
}
