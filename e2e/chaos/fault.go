package main

import (
	"context"
	"slices"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// catalogue is every kind of fault.
var catalogue = slices.Concat(replicaFaults, hubFaults, spokeFaults, deletionFaults, cloudflareFaults)

// fault is a kind of fault.
type fault struct {
	name string
	// weight is how often it comes, beside the others.
	weight int
	// part and the target say what it breaks. Faults that break the same thing take turns.
	part    string
	targets []string
	// outlastsLease makes it last long enough for clusters to be taken over.
	outlastsLease bool
	inject        injector
}

// injector breaks something, and returns nil if there is nothing to mend afterwards.
type injector func(ctx context.Context, w *world, target string) (mend, error)

type mend func(context.Context) error

func impair(impairment rig.Impairment, proxies ...*rig.Proxy) mend {
	var lifts []func()
	for _, proxy := range proxies {
		lifts = append(lifts, proxy.Impair(impairment))
	}
	return undo(lifts...)
}

func undo(steps ...func()) mend {
	return func(context.Context) error {
		for _, step := range steps {
			step()
		}
		return nil
	}
}

func killServer(_ context.Context, w *world, name string) (mend, error) {
	server := w.servers.byName[name]
	return server.Start, server.Kill()
}
