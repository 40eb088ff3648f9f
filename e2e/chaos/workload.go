package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// changeEvery is the pause between a workload's changes in one spoke.
const changeEvery = 300 * time.Millisecond

var workloads = []workload{placeholders{}, ingresses{}, services{}, bindings{}, sharing{}, steady{}, fleetIngresses{}, protection{}}

// workload plays the user of one kind of object.
type workload interface {
	// prepare runs before the spoke is registered.
	prepare(ctx context.Context, s *spoke) error
	// change makes the user's turn-th change.
	change(ctx context.Context, s *spoke, turn int, random *rand.Rand) error
	// inspect compares what Warren has made with what the user's objects ask for now.
	inspect(ctx context.Context, s *spoke) (defects, error)
}

// establisher is a workload with objects that can be made only once the hub serves the spoke.
type establisher interface {
	establish(ctx context.Context, s *spoke) error
}

func (w *world) establish(ctx context.Context) error {
	for _, load := range workloads {
		for _, name := range spokeNames {
			if load, ok := load.(establisher); ok {
				if err := load.establish(ctx, w.spokes[name]); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *world) keepChanging(ctx context.Context, seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var users sync.WaitGroup
	var stream uint64
	for _, load := range workloads {
		for _, name := range spokeNames {
			stream++
			random := rand.New(rand.NewPCG(seed, stream))
			users.Go(func() {
				for turn := 0; pause(ctx, changeEvery) == nil; turn++ {
					// A change fails if its server is down or its object gone. Only what took effect is judged.
					_ = load.change(ctx, w.spokes[name], turn, random)
				}
			})
		}
	}
	return func() {
		cancel()
		users.Wait()
	}
}
