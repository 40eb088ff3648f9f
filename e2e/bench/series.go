package main

import (
	"context"
	"fmt"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// scrape reads every replica's metrics.
func (f *fleet) scrape(ctx context.Context) (all rig.Metrics, err error) {
	for _, replica := range f.replicas {
		metrics, err := f.hub.SecureMetrics(ctx, replica)
		if err != nil {
			return nil, err
		}
		all = append(all, metrics...)
	}
	return all, nil
}

func (f *fleet) seriesRow(ctx context.Context) (row, error) {
	all, err := f.scrape(ctx)
	if err != nil {
		return row{}, err
	}
	ofClusters := 0
	for _, series := range all {
		if series.Metric["cluster"] != "" {
			ofClusters++
		}
	}
	return row{
		work: fmt.Sprintf("Metric series with %d idle clusters", len(f.spokes)),
		warren: fmt.Sprintf("%.1f per cluster, and %d per replica",
			float64(ofClusters)/float64(len(f.spokes)), (len(all)-ofClusters)/len(f.replicas)),
	}, nil
}
