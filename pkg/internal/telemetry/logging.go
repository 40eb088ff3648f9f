package telemetry

import (
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// StartLogging makes one JSON logger the process's, for its libraries too.
func StartLogging(out io.Writer, level slog.Level) logr.Logger {
	// From verbosity 8, client-go logs request bodies, and so Secrets.
	level = max(level, slog.LevelDebug)
	logger := logr.FromSlogHandler(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level}))
	log.SetLogger(logger)
	klog.SetLoggerWithOptions(logger.V(1), klog.ContextualLogger(true))
	return logger
}
