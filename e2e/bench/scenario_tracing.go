package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/model"
)

const (
	tracedClasses   = 500
	unchangedWindow = 25 * time.Second
	// Under change the API server takes most of the CPU, and a shorter window varies by as much as the target allows.
	changingWindow = 2 * time.Minute
)

var tracingScenario = scenario{
	name: "tracing",
	method: fmt.Sprintf("two hubs of one replica run side by side, one with tracing off and one exporting over HTTP at the default sampling. "+
		"Each has a cluster with %d classes, which it first compares every second for %s, and which are then changed as fast as the API server allows for %s. "+
		"Throughput is reconciles for each second of the replica's own CPU time.", tracedClasses, unchangedWindow, changingWindow),
	run: measureTracing,
}

func measureTracing(ctx context.Context, b *bench) error {
	var exports atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		exports.Add(1)
	}))
	defer collector.Close()

	return b.withFleet(ctx, warren{}, func(ctx context.Context, plain *fleet) error {
		return b.withFleet(ctx, warren{}, func(ctx context.Context, traced *fleet) error {
			traced.hub.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}
			if err := (pair{plain, traced}).compare(ctx, b); err != nil {
				return err
			}
			if exports.Load() == 0 {
				return errors.New("no span was exported")
			}
			return nil
		})
	})
}

// pair is a fleet without tracing and one with it. Sharing the machine at the same time gives both the same noise.
type pair [2]*fleet

func (p pair) compare(ctx context.Context, b *bench) error {
	classes := max(1, int(tracedClasses*b.sizes.scale))
	for _, f := range p {
		f.hub.Flags = append(f.hub.Flags, "--sync-period=1s")
		spokes, err := f.newSpokes(ctx, 1, b.spokeServers[0])
		if err != nil {
			return err
		}
		if _, err := f.costOfServing(ctx, spokes[0], classes); err != nil {
			return err
		}
	}
	idle, err := p.throughputRow(ctx, "with nothing to change", func() error { return observe(ctx, unchangedWindow) })
	if err != nil {
		return err
	}
	busy, err := p.throughputRow(ctx, "under constant change", func() error {
		for revision, end := 0, time.Now().Add(changingWindow); time.Now().Before(end); revision++ {
			if err := inParallel(ctx, len(p)*classes, func(ctx context.Context, i int) error {
				return p[i%len(p)].spokes[0].revise(ctx, className(i/len(p)), revision)
			}); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		b.report.add(idle, busy)
	}
	return err
}

func (p pair) throughputRow(ctx context.Context, when string, work func() error) (row, error) {
	before, err := p.efforts(ctx)
	if err != nil {
		return row{}, err
	}
	if err := work(); err != nil {
		return row{}, err
	}
	after, err := p.efforts(ctx)
	if err != nil {
		return row{}, err
	}
	plain, traced := after[0].throughputSince(before[0]), after[1].throughputSince(before[1])
	lost := 1 - traced/plain
	return row{
		work:    "Reconciles per CPU second " + when + ", without and with tracing",
		warren:  fmt.Sprintf("%.0f, %.0f (%+.1f%%)", plain, traced, -100*lost),
		target:  "at most 5% fewer",
		verdict: metIf(lost <= 0.05),
	}, nil
}

// effort is what a replica has done and spent so far.
type effort struct{ reconciles, cpuSeconds model.SampleValue }

func (e effort) throughputSince(before effort) float64 {
	return float64((e.reconciles - before.reconciles) / (e.cpuSeconds - before.cpuSeconds))
}

func (p pair) efforts(ctx context.Context) (efforts [2]effort, err error) {
	for i, f := range p {
		metrics, err := f.scrape(ctx)
		if err != nil {
			return efforts, err
		}
		efforts[i].reconciles = model.SampleValue(metrics.Select("warren_reconciles_total", nil).Total())
		for _, sample := range metrics.Select("process_cpu_seconds_total", nil) {
			efforts[i].cpuSeconds += sample.Value
		}
	}
	return efforts, nil
}
