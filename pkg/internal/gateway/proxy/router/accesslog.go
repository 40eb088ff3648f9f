package router

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// maxLogBacklog is how many bytes of the access log may wait to be written. Lines past that are dropped, so that no request waits.
	maxLogBacklog = 1 << 20
	// maxLoggedText bounds the fields that a client chooses.
	maxLoggedText = 1024
)

// LogAccess turns the access log on or off.
func (r *Router) LogAccess(on bool) { r.accessLog.on.Store(on) }

// FlushAccessLog returns once the lines of all finished requests are written, or ctx has ended.
func (r *Router) FlushAccessLog(ctx context.Context) { r.accessLog.backlog.flush(ctx) }

type accessLog struct {
	on      atomic.Bool
	lines   slog.Handler
	backlog *backlog
}

func newAccessLog(out io.Writer, lost prometheus.Counter) *accessLog {
	b := &backlog{out: out, lost: lost}
	return &accessLog{backlog: b, lines: slog.NewJSONHandler(b, nil)}
}

// record logs a finished request. It leaves out the query, the path's parameters (such as ;jsessionid) and all headers, which may hold credentials.
func (l *accessLog) record(ctx context.Context, x *exchange, began time.Time, took time.Duration) {
	if !l.on.Load() {
		return
	}
	var visitor string
	if address := x.visitor(); address.IsValid() {
		visitor = address.String()
	}
	line := slog.NewRecord(began.UTC(), slog.LevelInfo, "request", 0)
	line.AddAttrs(
		slog.String("visitor", visitor),
		slog.String("method", clip(x.Method)),
		slog.String("host", clip(x.host)),
		slog.String("path", withoutParameters(clip(x.path))),
		slog.String("protocol", x.Proto),
		slog.String("listener", x.listener),
		slog.String("route", x.route()),
		slog.String("backend", x.backendName()),
		slog.String("endpoint", x.endpoint),
		slog.Int("status", x.status),
		slog.Float64("durationSeconds", took.Round(time.Microsecond).Seconds()),
	)
	if status := x.grpcStatus(); status != "" {
		line.AddAttrs(slog.String("grpcStatus", grpcLabel(status)))
	}
	_ = l.lines.Handle(ctx, line) // A backlog never fails.
}

func clip(text string) string { return text[:min(len(text), maxLoggedText)] }

// backendName is KIND/NAMESPACE/NAME, or empty if the request was not meant for a valid backend.
func (x *exchange) backendName() string {
	if x.target.pool == nil {
		return ""
	}
	rule := x.match.rule
	for i := range rule.backends {
		if rule.backends[i].target.pool != x.target.pool {
			continue
		}
		source := rule.Backends[i].Target.Source
		if source.Import != "" {
			return "ServiceImport/" + source.Namespace + "/" + source.Import
		}
		return "Service/" + source.Namespace + "/" + source.Service
	}
	return ""
}

// backlog takes whole lines without waiting, and writes them on a goroutine that runs only while there are some.
type backlog struct {
	out  io.Writer
	lost prometheus.Counter

	mu      sync.Mutex
	pending []byte
	// drained is nil unless the goroutine runs, and is closed when it ends.
	drained chan struct{}
}

func (b *backlog) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.pending)+len(line) > maxLogBacklog {
		b.lost.Inc()
		return len(line), nil
	}
	b.pending = append(b.pending, line...)
	if b.drained == nil {
		b.drained = make(chan struct{})
		go b.drain()
	}
	return len(line), nil
}

func (b *backlog) drain() {
	for lines := b.take(); len(lines) > 0; lines = b.take() {
		_, _ = b.out.Write(lines)
	}
}

func (b *backlog) take() (lines []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if lines, b.pending = b.pending, nil; len(lines) == 0 {
		close(b.drained)
		b.drained = nil
	}
	return lines
}

func (b *backlog) flush(ctx context.Context) {
	b.mu.Lock()
	drained := b.drained
	b.mu.Unlock()
	if drained != nil {
		select {
		case <-drained:
		case <-ctx.Done():
		}
	}
}
