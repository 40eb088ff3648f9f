package telemetry

import "github.com/prometheus/client_golang/prometheus"

// Exports' expressions.
var (
	ExpressionCacheLookups = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_expression_cache_lookups_total",
		Help: "Lookups of compiled export expressions by result: hit or miss.",
	}, []string{"result"})
	ExpressionCompileDuration = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    "warren_expression_compile_duration_seconds",
		Help:    "Time that compiling an export expression took.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 4, 7),
	})
	ExpressionFailures = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_expression_failures_total",
		Help: "Export expressions that gave no value, by cause: invalid, limit, missing or evaluation.",
	}, []string{"cause"})
)
