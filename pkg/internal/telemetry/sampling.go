package telemetry

import (
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

// Trigger is why a trace began. Give it to the root span as it starts, for the default sampler to see.
type Trigger string

// The triggers.
const (
	// Move is a handover or a failover.
	Move Trigger = "move"
	// Change is news from a watch or from another controller. A root span with no Trigger counts as one.
	Change Trigger = "change"
	// Routine is a retry, a periodic comparison or the first look after a start.
	Routine Trigger = "routine"
)

const triggerKey attribute.Key = "warren.trigger"

// Attribute returns the Trigger as a span's attribute.
func (t Trigger) Attribute() attribute.KeyValue { return triggerKey.String(string(t)) }

// rationed is the default sampler of root spans. A ratio would lose most of a quiet
// fleet's few changes and still be costly in a busy one, so it limits rates instead.
type rationed struct {
	changes, routine *rate.Limiter
}

func newRationed() rationed {
	return rationed{changes: rate.NewLimiter(10, 100), routine: rate.NewLimiter(1, 50)}
}

func (r rationed) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result := sdktrace.SamplingResult{Decision: sdktrace.Drop, Tracestate: trace.SpanContextFromContext(p.ParentContext).TraceState()}
	if r.admits(p.Attributes) {
		result.Decision = sdktrace.RecordAndSample
	}
	return result
}

func (r rationed) admits(attributes []attribute.KeyValue) bool {
	for _, a := range attributes {
		switch a {
		case Move.Attribute():
			return true
		case Routine.Attribute():
			return r.routine.Allow()
		}
	}
	return r.changes.Allow()
}

func (rationed) Description() string { return "WarrenRationed" }
