package main

import (
	"context"
	"fmt"
)

func balanceRow(c comparison[owners]) row {
	const target = 1.15
	return c.row(fmt.Sprintf("Busiest of %d replicas over the mean, at %d clusters", usualReplicas, len(c.warren)),
		func(o owners) string { return fmt.Sprintf("%.2f", o.imbalance(usualReplicas)) },
		fmt.Sprint("at most ", target), c.warren.imbalance(usualReplicas) <= target)
}

// joinRow adds a fourth replica to a settled fleet.
func (f *fleet) joinRow(ctx context.Context, before owners) (row, error) {
	const target = 1.3
	if err := f.startReplicas(ctx, 1); err != nil {
		return row{}, err
	}
	after, err := f.settle(ctx)
	if err != nil {
		return row{}, err
	}
	moved := after.movedSince(before)
	shares := float64(moved*len(f.replicas)) / float64(len(after))
	return row{
		work:    fmt.Sprintf("Clusters moved when a fourth replica joins, of %d", len(after)),
		warren:  fmt.Sprintf("%d: %.2f times", moved, shares),
		target:  fmt.Sprintf("at most %v times a fair share", target),
		verdict: metIf(shares <= target),
	}, nil
}
