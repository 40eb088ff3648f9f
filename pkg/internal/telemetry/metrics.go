// Package telemetry holds Warren's metrics and sets up its traces and logs.
package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var factory = promauto.With(metrics.Registry)

// Ownership.
var (
	Replicas = factory.NewGauge(prometheus.GaugeOpts{
		Name: "warren_replicas",
		Help: "Replicas with a live heartbeat, as this replica sees them.",
	})
	ClustersUnowned = factory.NewGauge(prometheus.GaugeOpts{
		Name: "warren_clusters_unowned",
		Help: "Registered clusters that no live replica owns, as this replica sees them.",
	})
	ClusterOwned = factory.NewGaugeVec(prometheus.GaugeOpts{
		Name: "warren_cluster_owned",
		Help: "1 for each cluster that this replica owns.",
	}, []string{"cluster"})
	Tenures = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_cluster_acquisitions_total",
		Help: "Times that this replica became the owner of a cluster.",
	})
	WritesRefused = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_writes_refused_total",
		Help: "Writes that the gate did not let out.",
	})
)

// Reconciles.
var (
	Reconciles = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_reconciles_total",
		Help: "Reconciles by outcome: success, stalled, waiting, transient or interrupted.",
	}, []string{"cluster", "controller", "outcome"})
	ReconcileDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "warren_reconcile_duration_seconds",
		Help: "Time that a reconcile took.",
	}, []string{"controller"})
)

// Provider calls.
var (
	ProviderRequests = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_provider_requests_total",
		Help: `Requests to a provider by HTTP status, which is "none" if no reply came.`,
	}, []string{"provider", "method", "route", "code"})
	ProviderRequestDuration = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name: "warren_provider_request_duration_seconds",
		Help: "Time until a provider's reply began.",
	}, []string{"provider", "method", "route"})
)

// Budgets, claims, failover and rollouts.
var (
	BudgetWait = factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "warren_provider_budget_wait_seconds",
		Help:    "Time that a call waited for its turn within a credential's budget.",
		Buckets: []float64{0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60},
	}, []string{"provider"})
	ClaimWrites = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_claim_writes_total",
		Help: "FleetClaims that this replica created or changed.",
	}, []string{"type"})
	Failovers = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_failovers_total",
		Help: "Shared hostnames that this replica moved, by cause: failure, failback, drain or leaving.",
	}, []string{"cause"})
	RolloutsFailed = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_rollout_failures_total",
		Help: "Deployments that did not come up with a new default image, which stops its rollout.",
	}, []string{"workload"})
)

// ForgetCluster drops the series of a cluster that has left this replica.
func ForgetCluster(name string) {
	cluster := prometheus.Labels{"cluster": name}
	ClusterOwned.DeletePartialMatch(cluster)
	Reconciles.DeletePartialMatch(cluster)
}
