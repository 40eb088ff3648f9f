package reconcile

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"sigs.k8s.io/controller-runtime/pkg/log"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// observe gives a reconcile its span and log fields, and returns what ends and counts it.
func (s *skeleton[T]) observe(ctx context.Context, req mcreconcile.Request, kind string) (context.Context, func(Failure)) {
	began := s.Clock.Now()
	ctx, span := telemetry.Tracer.Start(ctx, "reconcile "+s.Name, trace.WithAttributes(
		attribute.String("k8s.cluster.name", req.ClusterName.String()),
		attribute.String("k8s.namespace.name", req.Namespace),
		attribute.String("warren.object.kind", kind),
		attribute.String("warren.object.name", req.Name),
	))
	logger := log.FromContext(ctx).WithValues("kind", kind)
	if span.SpanContext().IsSampled() {
		logger = logger.WithValues("traceID", span.SpanContext().TraceID().String())
	}
	return log.IntoContext(ctx, logger), func(f Failure) {
		span.SetAttributes(attribute.String("warren.outcome", string(f.Outcome)))
		switch f.Outcome {
		case OutcomeTransient:
			logger.Error(f.Err, "Reconcile failed; will retry")
			span.SetStatus(codes.Error, f.Error())
		case OutcomeStalled:
			span.SetStatus(codes.Error, f.Error())
		default:
			logger.V(1).Info("Reconciled", "outcome", f.Outcome, "error", f.Err)
		}
		span.End()
		telemetry.ReconcileDuration.WithLabelValues(s.Name).Observe(s.Clock.Since(began).Seconds())
		// A cluster that has left must not get its series back.
		if !errors.Is(ctx.Err(), context.Canceled) {
			telemetry.Reconciles.WithLabelValues(req.ClusterName.String(), s.Name, string(f.Outcome)).Inc()
		}
	}
}
