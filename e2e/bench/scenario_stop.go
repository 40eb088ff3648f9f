package main

import (
	"context"
	"fmt"
	"time"
)

// crashTarget is the longest pause allowed when a replica's Leases have to run out.
const crashTarget = 5400 * time.Millisecond

var sigtermScenario = scenario{
	name:   "sigterm",
	method: fmt.Sprintf("the busiest of %d replicas is sent SIGTERM and is not replaced.", usualReplicas),
	run: func(ctx context.Context, b *bench) error {
		return b.measurePauses(ctx, disturbance{name: "SIGTERM", replicas: usualReplicas, target: handoverTarget, cause: terminateBusiest})
	},
}

var sigkillScenario = scenario{
	name:   "sigkill",
	method: fmt.Sprintf("the busiest of %d replicas is sent SIGKILL and is not replaced.", usualReplicas),
	run: func(ctx context.Context, b *bench) error {
		return b.measurePauses(ctx, disturbance{name: "SIGKILL", replicas: usualReplicas, target: crashTarget, cause: killBusiest, abrupt: true})
	},
}

func terminateBusiest(ctx context.Context, f *fleet) error {
	now, err := f.convergedOwners(ctx)
	if err != nil {
		return err
	}
	busiest, _ := now.busiest()
	return f.terminate(ctx, busiest)
}

func killBusiest(ctx context.Context, f *fleet) error {
	now, err := f.convergedOwners(ctx)
	if err != nil {
		return err
	}
	busiest, _ := now.busiest()
	return f.kill(busiest)
}
