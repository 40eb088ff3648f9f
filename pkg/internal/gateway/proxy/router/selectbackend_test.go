package router

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// named adds an endpoint that answers with a name.
func (f *fixture) named(service, name string) {
	f.backend(service, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
}

func TestASessionKeepsItsEndpointUntilItsLifetimeEnds(t *testing.T) {
	f := newFixture(t)
	f.named("old", "a")
	f.named("old", "b")
	f.named("new", "c")
	for name, affinity := range map[string]*snapshot.Affinity{"Cookie": {Cookie: "session"}, "X-Session": {Header: "X-Session"}} {
		affinity.OutlastsWeight, affinity.Lifetime = true, time.Hour
		rule := ruleTo("old")
		rule.Affinity = affinity
		f.serveRules(rule)
		tokenIn := func(r reply) string {
			token, _, _ := strings.Cut(r.header.Get("Set-Cookie")+r.header.Get("X-Session"), ";")
			return token
		}
		first := f.get("/")

		rule.Backends = []snapshot.Backend{{Target: new(targetOf("old"))}, {Weight: 1, Target: new(targetOf("new"))}}
		f.serveRules(rule)
		for range 4 {
			again := f.get("/", name, tokenIn(first))
			assert.Equal(t, first.body, again.body, name)
			assert.Empty(t, tokenIn(again), "a session is not prolonged")
		}

		endpoint, _, _ := strings.Cut(tokenIn(first), ".")
		expired := f.get("/", name, endpoint+"."+strconv.FormatInt(time.Now().Add(-time.Hour).UnixMilli(), 36))
		assert.Equal(t, "c", expired.body, name)
		assert.NotEmpty(t, tokenIn(expired), name)
	}
}

func TestAnHTTPRouteAndAGRPCRouteShareAHostname(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"pages", "calls", "control"} {
		f.named(name, name)
	}
	control := ruleTo("control")
	control.Matches = []snapshot.Match{{Prefix: "/mesh.Control", Service: snapshot.Text{Value: "mesh.Control"}}}
	serve := func(pagesHostname string, tunnel snapshot.Tunnel) {
		f.load(&snapshot.Snapshot{
			Tunnel: tunnel,
			Listeners: []snapshot.Listener{{Port: 80, Attachments: []snapshot.Attachment{
				{Route: 0, Hostnames: []string{pagesHostname}}, {Route: 1, Hostnames: []string{"shop.example.com"}},
			}}},
			Routes: []snapshot.Route{
				{Name: "HTTPRoute/shop/pages", Rules: []snapshot.Rule{ruleTo("pages")}}, {Name: "GRPCRoute/shop/calls", Rules: []snapshot.Rule{ruleTo("calls"), control}},
			},
		})
	}
	call := func(path string) string { return f.get(path, "Content-Type", "application/grpc").body }

	for _, hostname := range []string{"shop.example.com", "*.example.com", ""} {
		serve(hostname, snapshot.Tunnel{})
		assert.Equal(t, []string{"pages", "calls", "control"}, []string{f.get("/a/b").body, call("/a/b"), call("/mesh.Control/Join")}, hostname)
	}

	serve("other.example.com", snapshot.Tunnel{})
	assert.Equal(t, "calls", f.get("/a/b").body, "a GRPCRoute with a hostname to itself takes any request")

	connectors := snapshot.Source{Service: "connectors"}
	f.pool(connectors).Set([]string{"127.0.0.1:2000"})
	serve("shop.example.com", snapshot.Tunnel{Cloudflare: true, Peers: []snapshot.Source{connectors}})
	assert.Equal(t, "pages", call("/mesh.Control/Join"), "publishing the pages through Cloudflare does not publish the calls")
}
