package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

//go:embed spoke.yaml
var spokeManifests []byte

// bench is what the scenarios share.
type bench struct {
	options

	hubServer    *rig.Cluster
	spokeServers []*rig.Cluster
	// stock is nil if the baseline is left out.
	stock  system
	report report

	// scenario names the one that is running.
	scenario string
	// fleets counts those made so far.
	fleets int
}

func newBench(ctx context.Context, programs *rig.Rig, options options) (*bench, error) {
	b := &bench{options: options, scenario: "set-up"}
	if b.withStock {
		program, err := programs.Build(ctx, "./e2e/bench/stock", os.Stderr)
		if err != nil {
			return nil, err
		}
		b.stock = stock{program: program}
	}
	fmt.Fprintln(os.Stderr, "Starting the API servers")
	servers, err := programs.StartClusters(ctx, "hub", "east", "west")
	if err != nil {
		return nil, err
	}
	b.hubServer, b.spokeServers = servers[0], servers[1:]
	for _, server := range b.spokeServers {
		if err := errors.Join(server.ApplyYAML(ctx, "", rig.SecretProviderClassCRD), server.ApplyYAML(ctx, "", spokeManifests)); err != nil {
			return nil, err
		}
	}
	if err := b.installCRDs(ctx); err != nil {
		return nil, fmt.Errorf("having Warren install its CRDs: %w", err)
	}
	return b, b.describeSetting(ctx, programs)
}

// installCRDs keeps that one-off job out of whichever scenario comes first.
func (b *bench) installCRDs(ctx context.Context) error {
	return b.withFleet(ctx, warren{}, func(ctx context.Context, f *fleet) error {
		return f.establish(ctx, 1, len(b.spokeServers))
	})
}

// comparison holds one experiment's results. Stock's is nil if it has none.
type comparison[Result any] struct {
	warren Result
	stock  *Result
}

// compare runs an experiment on Warren and then on the baseline, each in a fleet
// of its own, and reports Warren's result even if the baseline fails.
func compare[Result any](ctx context.Context, b *bench, experiment func(context.Context, *fleet) (Result, error), report func(comparison[Result])) error {
	ours, err := measure(ctx, b, warren{}, experiment)
	if err != nil {
		return err
	}
	results := comparison[Result]{warren: ours}
	if b.stock != nil {
		var theirs Result
		if theirs, err = measure(ctx, b, b.stock, experiment); err == nil {
			results.stock = &theirs
		}
	}
	report(results)
	return err
}

func measure[Result any](ctx context.Context, b *bench, s system, experiment func(context.Context, *fleet) (Result, error)) (result Result, err error) {
	err = b.withFleet(ctx, s, func(ctx context.Context, f *fleet) (err error) {
		result, err = experiment(ctx, f)
		return err
	})
	return result, err
}

// row shows the same figure for both.
func (c comparison[Result]) row(work string, figure func(Result) string, target string, reached bool) row {
	r := row{work: work, warren: figure(c.warren), target: target, verdict: metIf(reached)}
	if c.stock != nil {
		r.stock = figure(*c.stock)
	}
	return r
}
