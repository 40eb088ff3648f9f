package main

import (
	"context"
	"time"
)

var sigtermScenario = scenario{
	name:   "sigterm",
	method: "the busiest replica is sent SIGTERM and is not replaced.",
	run: func(ctx context.Context, b *bench) error {
		return comparePause(ctx, b, "SIGTERM", time.Second, terminateBusiest)
	},
}

var sigkillScenario = scenario{
	name:   "sigkill",
	method: "the busiest replica is sent SIGKILL and is not replaced.",
	run: func(ctx context.Context, b *bench) error {
		return comparePause(ctx, b, "SIGKILL", 7*time.Second, killBusiest)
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
