package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/rig"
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

func TestObjectsCountAsNotReadyUntilMendedAndAllSeriesGoWithTheirCluster(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	east := s.join("east", eastServer)
	mended, broken := s.newTunnel("mended"), s.newTunnel("broken")
	mended.Spec.Cloudflare.Secret, broken.Spec.Cloudflare.Secret = "wrong", "wrong"
	east.create(secretWith("wrong", "CLOUDFLARE_API_TOKEN", strings.Repeat("w", 40)), mended, broken)
	awaitRefused := func(count int) {
		eventually(t, func(c *assert.CollectT) {
			metrics := s.metrics(c)
			assert.Equal(c, count, metrics.Select("warren_objects_not_ready", model.LabelSet{
				"cluster": "east", "kind": "Tunnel", "outcome": "stalled", "reason": "CredentialRefused",
			}).Total())
			assert.Equal(c, 1, metrics.Select("warren_provider_credentials_refused", model.LabelSet{"provider": "cloudflare"}).Total())
		})
	}
	awaitRefused(2)

	east.edit(mended, func() { mended.Spec.Cloudflare.Secret = cloudflareSecret })
	awaitRefused(1)

	s.hub.delete(secret("east"), memberCluster("east"))
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, slices.DeleteFunc(s.metrics(c), func(series *model.Sample) bool { return series.Metric["cluster"] != "east" }))
	})
}

func TestAChangeIsTracedFromTheQueueToEachCall(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	collector := s.collectOverHTTP()
	s.startReplicas("a")
	s.addNgrokAccount()
	east := s.join("east", eastServer)

	east.deployOneOfEach()

	for name, servers := range map[string][]string{
		"reconcile tunnel":          {east.account.Server, s.Cloudflare.URL},
		"reconcile binding":         {east.account.Server},
		"reconcile serviceendpoint": {east.account.Server, s.Ngrok.URL},
		"reconcile placeholder":     {east.account.Server},
	} {
		eventually(t, func(c *assert.CollectT) {
			all := collector.received()
			within := all.under(all.named(name))
			require.NotEmpty(c, within.named("wait in queue"), name)
			for _, server := range servers {
				require.NotEmpty(c, within.calling(server), "%s made no call to %s", name, server)
			}
		})
	}

	// The tunnel writes the routes of all its bindings, so only links can tie that to one binding's change.
	eventually(t, func(c *assert.CollectT) {
		all := collector.received()
		syncs := all.linkedFrom(all.named("reconcile binding")).named("reconcile tunnel")
		require.NotEmpty(c, all.linkedFrom(syncs).named("reconcile binding"))
		require.NotEmpty(c, all.under(syncs).named("wait for budget"))
		require.NotEmpty(c, all.under(syncs).calling("/dns_records/batch"))
		assert.Contains(c, s.logOf(s.Replicas()[0]), `"traceID":"`+syncs[0].traceID()+`"`)
	})
	for _, span := range collector.received() {
		s.expectNoCredential(span.String(), "span "+span.GetName())
	}
}

func TestATakeoverIsTracedOverGRPCAndTheStandardSamplerIsObeyed(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	collector := s.collectOverGRPC()
	traced := s.Env
	s.Env = append(slices.Clone(traced), "OTEL_TRACES_SAMPLER=always_off")
	s.startReplicas("silent")
	east := s.join("east", eastServer)
	east.expectServed()

	s.kill("silent")
	s.Env = traced
	s.startReplicas("heir")

	eventually(t, func(c *assert.CollectT) {
		all := collector.received()
		move := all.named("handover").with("warren.cause", "takeover")
		require.Len(c, move, 1)
		assert.Subset(c, all.under(move).steps(), []string{"heir: take lease", "heir: start controllers"})
	})
	assert.Empty(t, collector.received().where(func(s span) bool { return s.replica == "silent" }))
}

func TestACollectorThatNeverAnswersHoldsNothingUp(t *testing.T) {
	t.Parallel()
	var exports atomic.Int32
	dead := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		exports.Add(1)
		<-t.Context().Done()
	}))
	t.Cleanup(dead.Close)
	s := openStory(t, hubServer)
	// The first export outlasts the test, and the queue behind it fills at once.
	s.Env = []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + dead.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_BSP_MAX_QUEUE_SIZE=2", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1",
	}
	s.startReplicas("a")
	east := s.join("east", eastServer)
	require.Eventually(t, func() bool { return exports.Load() > 0 }, rig.Patience, rig.PollInterval)

	east.expectServed()
	s.terminate("a")
}
