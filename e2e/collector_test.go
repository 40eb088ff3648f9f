package e2e

import (
	"bytes"
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

const exportOften = "OTEL_BSP_SCHEDULE_DELAY=200"

// collector receives OTLP.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer

	mu    sync.Mutex
	spans spans
}

// collectOverHTTP takes the spans of the replicas that start from now on.
func (s *story) collectOverHTTP() *collector {
	c := &collector{}
	server := httptest.NewServer(c)
	s.t.Cleanup(server.Close)
	s.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + server.URL, exportOften}
	return c
}

func (s *story) collectOverGRPC() *collector {
	s.t.Helper()
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(s.t, err)
	c, server := &collector{}, grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(server.Stop)
	s.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", exportOften}
	return c
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export collectorpb.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err != nil || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	_, _ = c.Export(r.Context(), &export)
}

func (c *collector) Export(_ context.Context, export *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range export.GetResourceSpans() {
		for _, scope := range process.GetScopeSpans() {
			for _, received := range scope.GetSpans() {
				c.spans = append(c.spans, span{received, attributeOf(process.GetResource().GetAttributes(), "service.instance.id")})
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (c *collector) received() spans {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

type span struct {
	*tracepb.Span

	replica string
}

func (s span) traceID() string { return hex.EncodeToString(s.GetTraceId()) }

func attributeOf(attributes []*commonpb.KeyValue, key string) string {
	for _, attribute := range attributes {
		if attribute.GetKey() == key {
			return attribute.GetValue().GetStringValue()
		}
	}
	return ""
}

type spans []span

func (all spans) where(match func(span) bool) spans {
	return slices.DeleteFunc(slices.Clone(all), func(s span) bool { return !match(s) })
}

func (all spans) named(name string) spans {
	return all.where(func(s span) bool { return s.GetName() == name })
}

func (all spans) with(key, value string) spans {
	return all.where(func(s span) bool { return attributeOf(s.GetAttributes(), key) == value })
}

func (all spans) calling(partOfURL string) spans {
	return all.where(func(s span) bool { return strings.Contains(attributeOf(s.GetAttributes(), "url.full"), partOfURL) })
}

// under returns what descends from the parents by an unbroken line.
func (all spans) under(parents spans) spans {
	if len(parents) == 0 {
		return nil
	}
	children := all.where(func(s span) bool {
		return slices.ContainsFunc(parents, func(parent span) bool { return bytes.Equal(parent.GetSpanId(), s.GetParentSpanId()) })
	})
	return append(children, all.under(children)...)
}

func (all spans) linkedFrom(sources spans) spans {
	var links []*tracepb.Span_Link
	for _, source := range sources {
		links = append(links, source.GetLinks()...)
	}
	return all.where(func(s span) bool {
		return slices.ContainsFunc(links, func(link *tracepb.Span_Link) bool { return bytes.Equal(link.GetSpanId(), s.GetSpanId()) })
	})
}

// steps describes each span as "replica: name".
func (all spans) steps() (steps []string) {
	for _, s := range all {
		steps = append(steps, s.replica+": "+s.GetName())
	}
	return steps
}
