package rig

import (
	"bytes"
	"context"
	"fmt"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"
)

// Metrics is one scrape.
type Metrics model.Vector

// Metrics scrapes the replica.
func (r *Replica) Metrics(ctx context.Context) (Metrics, error) {
	text, err := fetch(ctx, http.DefaultClient, r.MetricsURL)
	if err != nil {
		return nil, err
	}
	return parseMetrics(r.Name, text)
}

// Metrics scrapes the API server.
func (c *Cluster) Metrics(ctx context.Context) (Metrics, error) {
	client, err := rest.HTTPClientFor(c.admin)
	if err != nil {
		return nil, err
	}
	text, err := fetch(ctx, client, c.admin.Host+"/metrics")
	if err != nil {
		return nil, err
	}
	return parseMetrics(c.Name, text)
}

func parseMetrics(source string, text []byte) (Metrics, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("reading the metrics of %s: %w", source, err)
	}
	var metrics Metrics
	for _, family := range families {
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return nil, fmt.Errorf("reading the metrics of %s: %w", source, err)
		}
		metrics = append(metrics, samples...)
	}
	return metrics, nil
}

// Select returns the series of a metric that have all the given labels.
func (m Metrics) Select(name model.LabelValue, labels model.LabelSet) Metrics {
	var selected Metrics
	for _, sample := range m {
		has := model.LabelSet(sample.Metric)
		if has[model.MetricNameLabel] == name && has.Merge(labels).Equal(has) {
			selected = append(selected, sample)
		}
	}
	return selected
}

// Total adds up the series, which must be counts.
func (m Metrics) Total() int {
	var total model.SampleValue
	for _, sample := range m {
		total += sample.Value
	}
	return int(total)
}
