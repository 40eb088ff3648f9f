package telemetry

import (
	"context"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// LogTrace has ctx's logger name a span's trace, if that can be looked up.
func LogTrace(ctx context.Context, span trace.SpanContext) context.Context {
	if !span.IsSampled() {
		return ctx
	}
	return log.IntoContext(ctx, log.FromContext(ctx).WithValues("traceID", span.TraceID().String()))
}

// StartLogging makes one JSON logger the process's, for its libraries too.
func StartLogging(out io.Writer, level slog.Level) logr.Logger {
	// From verbosity 8, client-go logs request bodies, and so Secrets.
	level = max(level, slog.LevelDebug)
	logger := logr.FromSlogHandler(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level}))
	log.SetLogger(logger)
	klog.SetLoggerWithOptions(logger.V(1), klog.ContextualLogger(true))
	return logger
}
