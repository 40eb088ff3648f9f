package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// catalogue is every kind of fault.
var catalogue = slices.Concat(replicaFaults, hubFaults, spokeFaults, relayFaults, deletionFaults, cloudflareFaults, accessFaults, listingFaults, restoreFaults, copyFaults)

// chooseKinds returns the kinds whose names match a regular expression in any case. It always
// includes a restart, because the checker refuses a run in which no cluster changed hands.
func chooseKinds(pattern string) ([]fault, error) {
	chosen, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("--kinds: %w", err)
	}
	var names []string
	for _, kind := range catalogue {
		names = append(names, kind.name)
	}
	if !slices.ContainsFunc(names, chosen.MatchString) {
		return nil, fmt.Errorf("--kinds matches none of these:\n%s", strings.Join(names, "\n"))
	}
	return slices.DeleteFunc(slices.Clone(catalogue), func(kind fault) bool { return !chosen.MatchString(kind.name) && kind.name != restarted.name }), nil
}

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

// awaitWarren is rig.Await for a fault that waits for Warren to do something. It is three times as
// patient, because other faults go on meanwhile, and several in a row can keep Warren from working.
func awaitWarren(ctx context.Context, check func(context.Context) error) (err error) {
	const rounds = 3
	for range rounds {
		if err = rig.Await(ctx, check); err == nil || ctx.Err() != nil {
			return err
		}
	}
	return fmt.Errorf("%d times: %w", rounds, err)
}

func killServer(_ context.Context, w *world, name string) (mend, error) {
	server := w.servers.byName[name]
	return server.Start, server.Kill()
}
