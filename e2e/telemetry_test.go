package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

func TestMetricsCountOwnershipReconcilesAndProviderCalls(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.Ngrok.Inject(sim.Fault{Method: http.MethodPost, Status: http.StatusServiceUnavailable})

	deployed := s.join("east", eastServer).deployOneOfEach()

	eventually(t, func(c *assert.CollectT) {
		metrics := s.metrics(c)
		assert.Equal(c, []string{"east"}, ownedClusters(metrics))
		assert.Len(c, metrics.Select("warren_clusters_unowned", nil), 1)
		for _, controller := range controllers {
			assert.Positive(c, metrics.Select("warren_reconciles_total", model.LabelSet{"cluster": "east", "controller": controller}).Total(), controller)
			assert.Positive(c, metrics.Select("warren_reconcile_duration_seconds_count", model.LabelSet{"controller": controller}).Total(), controller)
		}
		calls := metrics.Select("warren_provider_requests_total", nil)
		assert.Len(c, s.Cloudflare.Calls(), calls.Select("warren_provider_requests_total", model.LabelSet{"provider": "cloudflare"}).Total())
		assert.Equal(c, 1, calls.Select("warren_provider_requests_total", model.LabelSet{"provider": "ngrok", "method": "POST", "code": "503"}).Total())
		for _, series := range calls {
			assert.NotContains(c, series.Metric["route"], deployed.tunnel.Status.TunnelID, "an ID in a label makes series without end")
		}
	})
}

// spanReceiver is an OTLP/HTTP endpoint.
type spanReceiver struct {
	mu    sync.Mutex
	spans []*tracepb.Span
}

func (r *spanReceiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	// This has the same wire form as an export request.
	var traces tracepb.TracesData
	body, err := io.ReadAll(request.Body)
	if err != nil || proto.Unmarshal(body, &traces) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range traces.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
}

func (r *spanReceiver) received() []*tracepb.Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// callsUnder returns the URLs of the HTTP calls that descend from spans of that name.
func callsUnder(spans []*tracepb.Span, name string) []string {
	var urls []string
	var descend func(parent *tracepb.Span)
	descend = func(parent *tracepb.Span) {
		for _, attribute := range parent.GetAttributes() {
			if attribute.GetKey() == "url.full" {
				urls = append(urls, attribute.GetValue().GetStringValue())
			}
		}
		for _, span := range spans {
			if bytes.Equal(span.GetParentSpanId(), parent.GetSpanId()) {
				descend(span)
			}
		}
	}
	for _, span := range spans {
		if span.GetName() == name {
			descend(span)
		}
	}
	return urls
}

func TestCallsAreTracedUnderTheirReconcile(t *testing.T) {
	t.Parallel()
	receiver := &spanReceiver{}
	collector := httptest.NewServer(receiver)
	t.Cleanup(collector.Close)
	s := openStory(t, hubServer)
	s.Env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=200"}
	s.startReplicas("a")
	s.addNgrokAccount()
	east := s.join("east", eastServer)

	east.deployOneOfEach()

	for span, servers := range map[string][]string{
		"reconcile tunnel":          {east.account.Server, s.Cloudflare.URL},
		"reconcile binding":         {east.account.Server, s.Cloudflare.URL},
		"reconcile serviceendpoint": {east.account.Server, s.Ngrok.URL},
		"reconcile placeholder":     {east.account.Server},
	} {
		eventually(t, func(c *assert.CollectT) {
			calls := strings.Join(callsUnder(receiver.received(), span), "\n")
			for _, server := range servers {
				require.Contains(c, calls, server, span)
			}
		})
	}
	for _, span := range receiver.received() {
		s.expectNoCredential(span.String(), "span "+span.GetName())
	}
}
