// Package telemetry declares the hub's metrics and sets up traces and logs. The commands call StartLogging and StartTracing
// once, and any package may record. Only StartTracing can fail, on a bad OTEL_* variable, which should end the program.
package telemetry

import (
	"context"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	factory     = promauto.With(metrics.Registry)
	waitBuckets = []float64{0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60}
)

func newCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func newHistogramVec(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// Ownership.
var (
	Replicas = factory.NewGauge(prometheus.GaugeOpts{
		Name: "warren_replicas",
		Help: "Replicas with a live heartbeat, as this replica sees them. 0 while it cannot renew its own.",
	})
	ClustersUnowned = factory.NewGauge(prometheus.GaugeOpts{
		Name: "warren_clusters_unowned",
		Help: "Registered clusters that no live replica owns, as this replica sees them.",
	})
	ClusterUnowned = newObservedGauge("warren_cluster_unowned",
		"1 for each cluster that no live replica owns.", "cluster")
	ClusterOwned = newObservedGauge("warren_cluster_owned",
		"1 for each cluster that this replica owns.", "cluster")
	ClusterEpoch = newObservedGauge("warren_cluster_epoch",
		"How many times an owned cluster has changed hands.", "cluster")
	Handovers = newCounterVec("warren_handovers_total",
		"Clusters that this replica gained, by cause: handover from a live owner, takeover from none, or registration.", "cause")
	HandoverDuration = newHistogramVec("warren_handover_duration_seconds",
		"Time from preparing for a cluster to owning it. A live owner serves for most of it.", waitBuckets, "cause")
	WritesRefused = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_writes_refused_total",
		Help: "Writes that the gate did not let out.",
	})
)

// Spokes.
var (
	ClusterReady = newObservedGauge("warren_cluster_ready",
		"1 if an owned cluster's MemberCluster is Ready and 0 if not, with that condition's reason.", "cluster", "reason")
	ClusterProbe = newObservedGauge("warren_cluster_probe_duration_seconds",
		"Time that a served cluster's API server took over its latest probe.", "cluster")
	TokenFailing = newObservedGauge("warren_cluster_token_renewal_failing",
		"1 if the hub cannot renew an owned cluster's token and 0 if it can. A token that it is not asked to renew has no series.", "cluster")
	TokenExpiry = newObservedGauge("warren_cluster_token_expiration_timestamp_seconds",
		"When the token expires that the hub renews for an owned cluster, in Unix time.", "cluster")
)

// Spokes that dial out.
var (
	RelayConnected = newObservedGauge("warren_relay_connected",
		"1 if a relay of an owned cluster answers, on whichever replica, and 0 if none does. It is absent until the relay has joined.", "cluster")
	RelayLastSeen = newObservedGauge("warren_relay_last_seen_timestamp_seconds",
		"When a relay of an owned cluster last answered.", "cluster")
	RelaySessions = newObservedGauge("warren_relay_sessions",
		"Relay pods that are connected to this replica.", "cluster")
	RelayRefusals = newCounterVec("warren_relay_refusals_total",
		"Connections that the relay listener ended, by cause: handshake, credential, overload or protocol.", "cause")
)

// Queues and reconciles.
var (
	QueueDepth = newObservedGauge("warren_queue_depth",
		"Objects that wait for a worker, over all controllers.", "cluster")
	QueueWait = newHistogramVec("warren_queue_wait_seconds",
		"Time that an object waited for a worker.", waitBuckets, "controller")
	ObjectsNotReady = newObservedGauge("warren_objects_not_ready",
		"Objects whose last reconcile ended as stalled, waiting or transient. The hub's own have no cluster.", "cluster", "kind", "outcome", "reason")
	Reconciles = newCounterVec("warren_reconciles_total",
		"Reconciles by outcome: success, stalled, waiting, transient or interrupted.", "cluster", "controller", "outcome")
	ReconcileDuration = newHistogramVec("warren_reconcile_duration_seconds",
		"Time that a reconcile took.", prometheus.DefBuckets, "controller")
)

// Provider calls.
var (
	ProviderRequests = newCounterVec("warren_provider_requests_total",
		`Requests to a provider by HTTP status, which is "none" if no reply came.`, "provider", "method", "route", "code")
	ProviderRequestDuration = newHistogramVec("warren_provider_request_duration_seconds",
		"Time until a provider's reply began.", prometheus.DefBuckets, "provider", "method", "route")
)

// Budgets, claims, failover and rollouts.
var (
	BudgetWait = newHistogramVec("warren_provider_budget_wait_seconds",
		"Time that a call waited for its turn within a credential's budget.", waitBuckets, "provider")
	BudgetLeft = newObservedGauge("warren_provider_budget_remaining_ratio",
		"What is left of this replica's burst for its busiest credential. At 0, calls wait or are put off.", "provider")
	CredentialsRefused = newObservedGauge("warren_provider_credentials_refused",
		"Credentials in use whose latest call was answered with 401 or 403.", "provider")
	Claims = newObservedGauge("warren_claims",
		"The hub's FleetClaims, as this replica sees them.", "type")
	ClaimConflicts = factory.NewCounter(prometheus.CounterOpts{
		Name: "warren_claim_conflicts_total",
		Help: "Writes to a FleetClaim that lost to another write, and were decided again.",
	})
	SharedHostnames = newObservedGauge("warren_shared_hostnames",
		"Hostnames that can fail over, as this replica sees them. It is absent if there are none.")
	HostnameUnhealthy = newObservedGauge("warren_shared_hostname_unhealthy",
		"1 for each shared hostname that has no healthy cluster to point at.", "hostname")
	ClaimWrites = newCounterVec("warren_claim_writes_total",
		"FleetClaims that this replica created or changed.", "type")
	Failovers = newCounterVec("warren_failovers_total",
		"Shared hostnames that this replica moved, by cause: failure, failback, drain or leaving.", "cause")
	RolloutsFailed = newCounterVec("warren_rollout_failures_total",
		"Deployments that did not come up with a new default image, which stops its rollout.", "workload")
)

// Exports' expressions.
var (
	ExpressionCacheLookups = newCounterVec("warren_expression_cache_lookups_total",
		"Lookups of compiled export expressions by result: hit or miss.", "result")
	ExpressionCompileDuration = factory.NewHistogram(prometheus.HistogramOpts{
		Name:    "warren_expression_compile_duration_seconds",
		Help:    "Time that compiling an export expression took.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 4, 7),
	})
	ExpressionFailures = newCounterVec("warren_expression_failures_total",
		"Export expressions that gave no value, by cause: invalid, limit, missing or evaluation.", "cause")
)

// The failover counters start at zero, because rate() does not see the increment that creates a series.
func init() {
	for _, cause := range []string{"failure", "failback", "drain", "leaving"} {
		Failovers.WithLabelValues(cause)
	}
}

// ForgetCluster drops the counters of a cluster that has left this replica.
func ForgetCluster(name string) {
	Reconciles.DeletePartialMatch(prometheus.Labels{"cluster": name})
}

// ObserveDuration adds to a histogram. If the trace of ctx is sampled, it becomes the exemplar.
func ObserveDuration(ctx context.Context, histogram prometheus.Observer, took time.Duration) {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		histogram.(prometheus.ExemplarObserver).ObserveWithExemplar(took.Seconds(), prometheus.Labels{"trace_id": span.TraceID().String()})
		return
	}
	histogram.Observe(took.Seconds())
}

// WithExemplars has a manager offer OpenMetrics, since the older text format has no room for exemplars.
// A filter is the only way in which controller-runtime lets its handler be replaced.
func WithExemplars(options metricsserver.Options) metricsserver.Options {
	guarded := options.FilterProvider
	options.FilterProvider = func(config *rest.Config, client *http.Client) (_ metricsserver.Filter, err error) {
		guard := func(_ logr.Logger, next http.Handler) (http.Handler, error) { return next, nil }
		if guarded != nil {
			guard, err = guarded(config, client)
		}
		return func(logger logr.Logger, next http.Handler) (http.Handler, error) {
			routes := http.NewServeMux()
			routes.Handle("/", next)
			routes.Handle("/metrics", promhttp.HandlerFor(metrics.Registry, promhttp.HandlerOpts{EnableOpenMetrics: true}))
			return guard(logger, routes)
		}, err
	}
	return options
}
