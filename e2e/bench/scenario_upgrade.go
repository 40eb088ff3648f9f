package main

import (
	"context"
	"maps"
	"slices"
	"time"
)

var upgradeScenario = scenario{
	name:   "upgrade",
	method: "for each replica in turn, a new one starts, and as soon as that is ready the old one is sent SIGTERM.",
	run: func(ctx context.Context, b *bench) error {
		return comparePause(ctx, b, "a rolling upgrade", time.Second, replaceEachReplica)
	},
}

func replaceEachReplica(ctx context.Context, f *fleet) error {
	for _, old := range slices.Sorted(maps.Keys(f.replicas)) {
		if err := f.startReplicas(ctx, 1); err != nil {
			return err
		}
		if err := f.terminate(ctx, old); err != nil {
			return err
		}
	}
	return nil
}
