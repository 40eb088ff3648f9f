package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

var upgradeScenario = scenario{
	name:   "upgrade",
	method: fmt.Sprintf("for each of %d replicas in turn, a new one starts, and as soon as that is ready the old one is sent SIGTERM.", usualReplicas),
	run: func(ctx context.Context, b *bench) error {
		return b.measurePauses(ctx, disturbance{name: "a rolling upgrade", replicas: usualReplicas, target: handoverTarget, cause: replaceEachReplica})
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
