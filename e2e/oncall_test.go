//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// night is a fleet with something of everything, under the eyes of Prometheus and a collector.
type night struct {
	*story

	prometheus *prometheus
	collector  *collector
	east, west *candidate
	toWest     *rig.Proxy
}

func TestOnCallSeesEachFaultInAlertsTracesAndDashboards(t *testing.T) {
	n := startNight(t)
	n.serveTraffic()
	n.makeMistakes()
	n.loseBothClustersOfAHostname()
	n.handOver()
	n.loseSightOfWest()

	n.expectExemplars()
	n.expectDataInEveryPanel()
	n.expectAllInTheReference()

	n.terminate("a")
	n.prometheus.awaitFiring("WarrenNoReplicaAlive", "")
}

func TestOnCallHasARunbookAndARuleTestForEachAlert(t *testing.T) {
	runbooks, cases := readFile(t, "docs/runbooks.md"), readFile(t, "observability/alerts_test.yaml")
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readFile(t, "observability/alerts.yaml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		assert.Contains(t, runbooks, "\n## "+alert[1]+"\n")
		assert.Contains(t, cases, "runbooks.md#"+strings.ToLower(alert[1])+"\n")
	}
}

func startNight(t *testing.T) *night {
	n := &night{story: openStory(t, hubServer), prometheus: startPrometheus(t)}
	n.collector = n.collectOverHTTP()
	n.Flags = []string{"--sync-period=10s"}
	server := startServer(t)
	require.NoError(t, server.ApplyDriverManifests(t.Context(), rig.ClassCRDManifest, rig.MountCRDManifest, rig.CSIDriverManifest))
	installGatewayAPI(t, server)
	n.startReplicas("a", "b")
	for _, replica := range n.Replicas() {
		n.prometheus.scrape(replica.Name, replica.MetricsURL)
	}
	n.grantCloudflare("main", warrenv1alpha1.Grant{AllowSharing: true})

	east := n.joinWholeServer(server)
	west, toWest := n.joinThroughProxy("west", westServer)
	_, err := n.AwaitPlacement(t.Context(), 2)
	require.NoError(t, err)
	n.east, n.west, n.toWest = east.addCandidate("1"), west.addCandidate("2"), toWest
	n.west.awaitRole(roleStandby, "NotPreferred")
	return n
}

// serveTraffic keeps good and bad requests flowing through a proxy and an agent.
func (n *night) serveTraffic() {
	gateway := newGatewayFixture(n.t, n.east.server, webListener)
	gateway.runBackend("shop")
	gateway.route(gateway.place, "HTTPRoute", "shop", "name: shop, port: 80")
	gateway.route(gateway.place, "HTTPRoute", "broken", "name: missing, port: 80", "hostnames: [broken.example.com]")
	n.prometheus.scrape("proxy", gateway.proxy.MetricsURL)

	site := newAgentFixture(n.t)
	n.prometheus.scrape("agent", site.start("agent").MetricsURL)
	closed, err := fleet.ReservePort()
	require.NoError(n.t, err)
	good, bad := site.toAddress("tcp://"+site.greeter("hello")), site.toAddress("tcp://"+closed.String())
	site.admit("good", good)
	site.admit("bad", bad)
	site.awaitGreeting(good.URL, "hello")
	site.awaitOnline(bad.URL, 1)
	site.awaitGreeting(bad.URL, "")
	edge := site.dial(n.t, good.URL)
	require.NoError(n.t, edge.Close())

	var clients sync.WaitGroup
	n.t.Cleanup(clients.Wait)
	clients.Go(func() {
		wait.UntilWithContext(n.t.Context(), func(ctx context.Context) {
			gateway.ask(gateway.a, "")
			gateway.ask(gateway.a, "broken.example.com")
			if conn, err := new(net.Dialer).DialContext(ctx, "tcp", edge.RemoteAddr().String()); err == nil {
				_ = conn.Close()
			}
		}, 500*time.Millisecond)
	})
}

func (n *night) makeMistakes() {
	refused, mistyped := n.newTunnel("refused"), n.newTunnel("mistyped")
	refused.Spec.Cloudflare.Secret = "wrong"
	mistyped.Annotations = map[string]string{warrenv1alpha1.ReconcilePolicyAnnotation: "mangle"}
	n.east.create(secretWith("wrong", "CLOUDFLARE_API_TOKEN", strings.Repeat("w", 40)), refused, mistyped)
	broken := &warrenv1alpha1.OperatorSpec{ConfigMapExpressions: []warrenv1alpha1.DestinationExpression{{Name: "broken", Key: "value", Value: "self.status."}}}
	n.east.edit(n.east.tunnel, func() { n.east.tunnel.Spec.OperatorSpec = broken })

	n.east.askForRenewal("soon")
	n.west.askForRenewal("3650d")

	vault := vaultSpoke{spoke: n.east.spoke}
	vault.create(serviceAccount("default", nil), tlsClass("tls"))
	vault.mount(vault.schedulePod("tls"), "1")
	vault.syncSecret("tls", time.Now().AddDate(0, 0, 3))

	n.prometheus.awaitFiring("WarrenCredentialRefused", `cluster="east", kind="Tunnel"`)
	n.prometheus.awaitFiring("WarrenObjectsStalled", `cluster="east", reason="InvalidPolicy"`)
	n.prometheus.awaitFiring("WarrenCertificateExpiring", `cluster="east", secret="tls"`)
	n.prometheus.awaitFiring("WarrenTokenNotRenewed", `cluster="east"`)
}

func (n *night) loseBothClustersOfAHostname() {
	n.east.setReady(false)
	n.west.awaitTraffic()
	eventually(n.t, func(c *assert.CollectT) {
		all := n.collector.received()
		failover := all.under(all.named("failover"))
		assert.NotEmpty(c, failover.named("update fleetclaims"))
		assert.NotEmpty(c, failover.calling("/dns_records/batch"))
		assert.Subset(c, failover.steps(), []string{"a: reconcile tunnel", "b: reconcile tunnel"})
	})

	n.west.setReady(false)
	n.prometheus.awaitFiring("WarrenHostnameUnhealthy", fmt.Sprintf("hostname=%q", hostnameOf("shop")))
	n.west.setReady(true)
	n.prometheus.awaitCleared("WarrenHostnameUnhealthy")
}

func (n *night) handOver() {
	began := uint64(time.Now().UnixNano())
	n.terminate("b")
	eventually(n.t, func(c *assert.CollectT) {
		all := n.collector.received()
		handover := all.named("handover").where(func(s span) bool { return s.GetEndTimeUnixNano() > began })
		require.Len(c, handover, 1)
		assert.Subset(c, all.under(handover).steps(),
			[]string{"a: warm caches", "a: announce successor", "b: drain", "b: reassign lease", "a: start controllers"})
	})
}

func (n *night) loseSightOfWest() {
	n.prometheus.awaitCleared("WarrenClusterUnreachable")
	lift := n.toWest.Impair(rig.Impairment{Drop: true})
	n.prometheus.awaitFiring("WarrenClusterUnreachable", `cluster="west"`)
	lift()
	n.prometheus.awaitCleared("WarrenClusterUnreachable")
}

func (n *night) expectExemplars() {
	for _, histogram := range []string{
		"warren_queue_wait_seconds", "warren_reconcile_duration_seconds", "warren_handover_duration_seconds",
		"warren_provider_request_duration_seconds", "warren_provider_budget_wait_seconds",
	} {
		traces := n.prometheus.exemplars(n.t, histogram)
		assert.NotEmpty(n.t, n.collector.received().where(func(s span) bool { return slices.Contains(traces, s.traceID()) }),
			"no exemplar of %s leads to a trace", histogram)
	}
}

func (n *night) expectDataInEveryPanel() {
	// The cluster is All where a dashboard allows that, and east where not.
	variables := strings.NewReplacer(`=~"$cluster"`, `=~".*"`, "$cluster", "east", "$__rate_interval", "10s", "$__range", "5m")
	for _, name := range []string{"fleet", "cluster", "providers", "traffic"} {
		var dashboard struct {
			Panels []struct {
				Title, Type string
				Targets     []struct{ Expr string }
			}
		}
		require.NoError(n.t, json.Unmarshal([]byte(readFile(n.t, "observability/dashboards/"+name+".json")), &dashboard))
		require.NotEmpty(n.t, dashboard.Panels)
		for _, panel := range dashboard.Panels {
			assert.True(n.t, panel.Type == "row" || len(panel.Targets) > 0, "%s: %q has no query", name, panel.Title)
			for _, target := range panel.Targets {
				assert.True(n.t, n.prometheus.hasData(n.t, variables.Replace(target.Expr)), "%s: %q is empty: %s", name, panel.Title, target.Expr)
			}
		}
	}
}

func (n *night) expectAllInTheReference() {
	reference := readFile(n.t, "docs/reference/metrics.md")
	types := ask[map[string][]struct{ Type string }](n.t, n.prometheus, "metadata", "limit", "10000")
	all := ask[[]model.Metric](n.t, n.prometheus, "series", "match[]", `{__name__=~"warren_.*", __name__!~".*_(bucket|sum)"}`)
	require.NotEmpty(n.t, all)
	for _, series := range all {
		name := strings.TrimSuffix(string(series[model.MetricNameLabel]), "_count")
		row := regexp.MustCompile("(?m)^\\| `" + name + "` \\| (\\w+) \\| ([^|]*)\\|").FindStringSubmatch(reference)
		require.NotNil(n.t, row, "%s is not in the reference", name)
		// OpenMetrics names a counter without its suffix.
		for _, served := range slices.Concat(types[name], types[strings.TrimSuffix(name, "_total")]) {
			assert.Equal(n.t, served.Type, row[1], name)
		}
		for label := range series {
			if !slices.Contains([]model.LabelName{model.MetricNameLabel, "job", "instance", "cluster"}, label) {
				assert.Contains(n.t, row[2], "`"+label+"`", name)
			}
		}
	}
}
