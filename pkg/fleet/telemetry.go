package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// registerMetrics reports the state of the owned clusters at each scrape, until ctx ends.
func (f *Fleet) registerMetrics(ctx context.Context) {
	for gauge, collect := range map[*telemetry.ObservedGauge]func(telemetry.Report){
		telemetry.ClusterOwned: f.forEachOwned(func(report telemetry.Report, term *gate.LeaseTerm) { report(1, term.Cluster) }),
		telemetry.ClusterEpoch: f.forEachOwned(func(report telemetry.Report, term *gate.LeaseTerm) { report(float64(term.Epoch), term.Cluster) }),
		telemetry.ClusterReady: f.forEachOwned(f.reportReadiness),
		telemetry.ClusterProbe: f.forEachOwned(f.reportProbe),
		telemetry.TokenFailing: f.forEachOwned(f.reportTokenRenewal),
		telemetry.TokenExpiry:  f.forEachOwned(f.reportTokenExpiry),
		telemetry.QueueDepth:   f.reportQueues,
	} {
		context.AfterFunc(ctx, gauge.Observe(collect))
	}
}

func (f *Fleet) forEachOwned(collect func(telemetry.Report, *gate.LeaseTerm)) func(telemetry.Report) {
	return func(report telemetry.Report) {
		f.provider.mu.RLock()
		workers := slices.Collect(maps.Values(f.provider.workers))
		f.provider.mu.RUnlock()
		for _, w := range workers {
			if term := w.activeTerm(); term != nil {
				collect(report, term)
			}
		}
	}
}

// reportReadiness repeats the MemberCluster's condition, so that an alert and kubectl agree. A suspended cluster is
// reported as Suspended even while it is down, so that planned work raises no alert.
func (f *Fleet) reportReadiness(report telemetry.Report, term *gate.LeaseTerm) {
	cluster := cmp.Or(f.registry.get(term.Cluster).memberCluster, &v1alpha1.MemberCluster{})
	switch ready := cmp.Or(readyCondition(cluster), &metav1.Condition{Reason: v1alpha1.ReasonConnecting}); {
	case cluster.Spec.Suspend:
		report(0, term.Cluster, v1alpha1.ReasonSuspended)
	case ready.Status == metav1.ConditionTrue:
		report(1, term.Cluster, ready.Reason)
	default:
		report(0, term.Cluster, ready.Reason)
	}
}

func (f *Fleet) reportProbe(report telemetry.Report, term *gate.LeaseTerm) {
	if e := f.provider.engagement(term.Cluster); e != nil {
		report(time.Duration(e.conn.probeDuration.Load()).Seconds(), term.Cluster)
	}
}

func (f *Fleet) reportQueues(report telemetry.Report) {
	// An owned cluster has a series even while its queues are empty.
	f.forEachOwned(func(report telemetry.Report, term *gate.LeaseTerm) { report(0, term.Cluster) })(report)
	for _, feature := range f.features {
		for _, c := range feature.controllers {
			if c.queue == nil {
				continue // The controller has a queue of its own, which controller-runtime reports.
			}
			for cluster, depth := range c.queue.Depths() {
				if f.provider.engagement(cluster.String()) != nil {
					report(float64(depth), cluster.String())
				}
			}
		}
	}
}

// traceStart adds the last span to the trace of a change of owner, once controllers run under the new lease term.
func (w *clusterWorker) traceStart(ctx context.Context, term *gate.LeaseTerm) {
	if w.tracedTerm == term || !term.Move.IsValid() {
		return
	}
	w.tracedTerm = term
	_, span := telemetry.Tracer.Start(trace.ContextWithSpanContext(ctx, term.Move), "start controllers", trace.WithTimestamp(term.Since))
	span.End()
}
