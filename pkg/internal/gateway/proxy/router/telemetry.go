package router

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	spancodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

type metrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec

	lostMirrors, lostLogLines, avoided prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, active func() int64) *metrics {
	factory := promauto.With(registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "warren_proxy_active_requests", Help: "Requests, streams and WebSockets under way.",
	}, func() float64 { return float64(active()) })
	return &metrics{
		requests: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "warren_proxy_requests_total", Help: "Finished requests. The code is 0 if the client left before any answer.",
		}, []string{"listener", "route", "code", "grpc_status"}),
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "warren_proxy_request_duration_seconds", Help: "Time from a request's header to the end of its response.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2.5, 12),
		}, []string{"listener"}),
		lostMirrors: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_proxy_lost_mirrors_total", Help: "Copies of requests that failed, or were dropped so as not to delay the original.",
		}),
		lostLogLines: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_proxy_lost_access_log_lines_total", Help: "Lines of the access log that were dropped because its reader fell behind.",
		}),
		avoided: factory.NewCounter(prometheus.CounterOpts{
			Name: "warren_proxy_avoided_endpoints_total", Help: "Times that an endpoint was taken out of turn because it kept failing.",
		}),
	}
}

// report counts and logs a finished request.
func (r *Router) report(ctx context.Context, x *exchange, began time.Time) {
	m, took := r.metrics, time.Since(began)
	m.requests.WithLabelValues(x.listener, x.route(), strconv.Itoa(x.status), grpcLabel(x.grpcStatus())).Inc()
	telemetry.ObserveDuration(ctx, m.durations.WithLabelValues(x.listener), took)
	if x.avoided > 0 {
		m.avoided.Add(float64(x.avoided))
	}
	r.accessLog.record(ctx, x, began, took)
}

// grpcLabel maps a gRPC status to a known code's name, so that a backend cannot invent label values.
func grpcLabel(status string) string {
	if status == "" {
		return ""
	}
	code, err := strconv.ParseUint(status, 10, 32)
	if err != nil || codes.Code(code) > codes.Unauthenticated {
		return codes.Unknown.String()
	}
	return codes.Code(code).String()
}

func (x *exchange) route() string {
	if x.match == nil {
		return ""
	}
	return x.match.rule.route
}

// endSpan records no path or query, which may hold secrets.
func endSpan(span trace.Span, x *exchange) {
	span.SetAttributes(
		attribute.String("http.request.method", x.Method),
		attribute.String("server.address", x.host),
		attribute.Int("http.response.status_code", x.status),
		attribute.String("warren.listener", x.listener),
		attribute.String("warren.route", x.route()),
	)
	if x.grpc {
		span.SetAttributes(attribute.String("rpc.response.status_code", grpcLabel(x.grpcStatus())))
	}
	if x.status >= http.StatusInternalServerError {
		span.SetStatus(spancodes.Error, http.StatusText(x.status))
	}
	span.End()
}
