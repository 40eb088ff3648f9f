package main

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"
)

// idleWindow is how long a fleet is left alone before it counts as idle.
const idleWindow = 5 * time.Second

// usage is what a fleet's replicas hold between them.
type usage struct {
	resident mebibytes
	// liveHeap is as of the last garbage collection.
	liveHeap   mebibytes
	goroutines int
}

// idleUsage saves heap profiles under the label, if they are wanted.
func (f *fleet) idleUsage(ctx context.Context, label string) (usage, error) {
	if err := observe(ctx, idleWindow); err != nil {
		return usage{}, err
	}
	total, err := f.usage(ctx)
	if err != nil {
		return usage{}, err
	}
	return total, f.saveHeapProfiles(ctx, label)
}

func (f *fleet) usage(ctx context.Context) (usage, error) {
	const resident, liveHeap, goroutines = "process_resident_memory_bytes", "go_gc_heap_live_bytes", "go_goroutines"
	totals := map[model.LabelValue]int{resident: 0, liveHeap: 0, goroutines: 0}
	for _, replica := range f.replicas {
		metrics, err := f.hub.SecureMetrics(ctx, replica)
		if err != nil {
			return usage{}, err
		}
		for name := range totals {
			series := metrics.Select(name, nil)
			if len(series) == 0 {
				return usage{}, fmt.Errorf("%s has no metric %s", replica.Name, name)
			}
			totals[name] += series.Total()
		}
	}
	const mebibyte = 1 << 20
	return usage{
		resident:   mebibytes(totals[resident]) / mebibyte,
		liveHeap:   mebibytes(totals[liveHeap]) / mebibyte,
		goroutines: totals[goroutines],
	}, nil
}

// countSpokeWatches counts everyone's, the API servers' own included.
func (b *bench) countSpokeWatches(ctx context.Context) (watches int, err error) {
	for _, server := range b.spokeServers {
		metrics, err := server.Metrics(ctx)
		if err != nil {
			return 0, err
		}
		watches += metrics.Select("apiserver_longrunning_requests", model.LabelSet{"verb": "WATCH"}).Total()
	}
	return watches, nil
}
