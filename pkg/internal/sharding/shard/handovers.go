package shard

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// How a replica comes to own a cluster.
const (
	causeHandover     = "handover"
	causeTakeover     = "takeover"
	causeRegistration = "registration"
)

// handoverTracker traces and counts changes of owner, by cluster, and has no influence on them. The replica that first
// writes a Lease for a handover begins its trace, and the Lease carries the trace to the other replica.
type handoverTracker map[string]*handover

// handover is this replica's part in one change of owner.
type handover struct {
	cluster string
	// role is Prepare or Drain, and since is when the replica took that role.
	role  Role
	since time.Time
	cause string
	// parent identifies the handover's root span. root is set too if this replica started that span.
	parent trace.SpanContext
	root   trace.Span
	// ready is true once the replica has synced its caches, or has drained.
	ready bool
}

func newHandoverTracker() handoverTracker {
	for _, cause := range []string{causeHandover, causeTakeover, causeRegistration} {
		// The series start at zero, because rate() does not see the increment that creates one.
		telemetry.Handovers.WithLabelValues(cause)
		telemetry.HandoverDuration.WithLabelValues(cause)
	}
	return handoverTracker{}
}

// assign ends and begins a cluster's handover to match its new assignment. A handover that made this replica the owner is
// ended by complete.
func (t handoverTracker) assign(ctx context.Context, now time.Time, cluster string, assignment Assignment, lease *Lease) {
	if h := t[cluster]; h != nil {
		h.end(ctx, h.role == Drain)
		delete(t, cluster)
	}
	if assignment.Role != Prepare && assignment.Role != Drain {
		return
	}
	h := &handover{cluster: cluster, role: assignment.Role, since: now, cause: causeHandover}
	if assignment.Role == Drain && lease != nil && lease.Annotations[successorAnnotation] != "" {
		h.parent = telemetry.Extract(&lease.ObjectMeta)
	}
	t[cluster] = h
}

func (t handoverTracker) endAll(ctx context.Context) {
	for _, h := range t {
		h.end(ctx, h.role == Drain)
	}
	clear(t)
}

// traceWrite puts a handover's trace on a Write that is a step of the handover, and returns the span of that step.
func (t handoverTracker) traceWrite(ctx context.Context, w Write, self string) trace.Span {
	h := t[w.Lease.Annotations[clusterAnnotation]]
	var step string
	switch {
	case h == nil || w.Delete:
	case h.role == Drain:
		h.markReady(ctx, "drain")
		step = "reassign lease"
	case w.Lease.Annotations[successorAnnotation] == self:
		h.markReady(ctx, "warm caches")
		step = "announce successor"
	case holderOf(w.Lease) == self:
		if h.cause = causeTakeover; epochOf(w.Lease) == 1 {
			h.cause = causeRegistration
		}
		step = "take lease"
	}
	if step == "" {
		return trace.SpanFromContext(context.Background())
	}
	ctx = h.withRootSpan(ctx)
	telemetry.Inject(ctx, &w.Lease.ObjectMeta)
	_, span := telemetry.Tracer.Start(ctx, step, trace.WithSpanKind(trace.SpanKindClient))
	return span
}

// complete ends the handover that has made this replica a cluster's owner, and returns its root span.
func (t handoverTracker) complete(ctx context.Context, now time.Time, cluster string, lease *Lease) trace.SpanContext {
	h := t[cluster]
	delete(t, cluster)
	if h == nil {
		h = &handover{since: now, cause: causeHandover}
	}
	// The trace on the Lease wins over this replica's own, since the last owner may have reassigned the Lease without
	// waiting.
	parent := telemetry.Extract(&lease.ObjectMeta)
	h.end(ctx, h.role == Drain || parent.TraceID() == h.parent.TraceID())
	telemetry.Handovers.WithLabelValues(h.cause).Inc()
	telemetry.ObserveDuration(trace.ContextWithSpanContext(ctx, parent), telemetry.HandoverDuration.WithLabelValues(h.cause), now.Sub(h.since))
	return parent
}

// withRootSpan returns ctx under the handover's root span, which it starts if no replica has.
func (h *handover) withRootSpan(ctx context.Context) context.Context {
	if !h.parent.IsValid() && h.root == nil {
		_, h.root = telemetry.Tracer.Start(ctx, "handover", trace.WithNewRoot(), trace.WithTimestamp(h.since),
			trace.WithAttributes(telemetry.Move.Attribute(), telemetry.ClusterKey.String(h.cluster)))
		h.parent = h.root.SpanContext()
	}
	return trace.ContextWithSpanContext(ctx, h.parent)
}

func (h *handover) markReady(ctx context.Context, spanName string) {
	if !h.ready {
		h.ready = true
		_, span := telemetry.Tracer.Start(h.withRootSpan(ctx), spanName, trace.WithTimestamp(h.since))
		span.End()
	}
}

func (h *handover) end(ctx context.Context, completed bool) {
	// An owner that quits only revokes its heartbeat, so traceWrite has not recorded its drain.
	if h.role == Drain && h.parent.IsValid() {
		h.markReady(ctx, "drain")
	}
	if h.root == nil {
		return
	}
	h.root.SetAttributes(attribute.String("warren.cause", h.cause))
	if !completed {
		h.root.SetStatus(codes.Error, "the cluster did not come to this replica")
	}
	h.root.End()
}
