package router

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// The differential test sends each generated request to a backend twice, directly and through the proxy, and compares what
// the backend and the client saw. It forgives only what "What the proxy changes" in docs/proxy.md lists.

const scriptsPerRoute = 20

// routeKind is a rule that only selects requests, with the edit that makes a request meet it.
type routeKind struct {
	name  string
	match snapshot.Match
	fit   func(*script)
	// adjust may add a setting that must not change a request either.
	adjust func(*snapshot.Rule)
}

func routeKinds() []routeKind {
	exactly := func(value string) snapshot.Text { return snapshot.Text{Value: value} }
	like := func(value string) snapshot.Text { return snapshot.Text{Value: value, Regex: true} }
	under := func(prefix string) func(*script) { return func(s *script) { s.path = prefix + s.path } }
	at := func(path string) func(*script) { return func(s *script) { s.path = path } }
	withHeader := func(s *script) { s.header["X-Group"] = []string{"a", "b"} }
	withParameter := func(s *script) { s.query = "?x=%zz;y&gr%6fup=a+b&" + strings.TrimPrefix(s.query, "?") }
	return []routeKind{
		{name: "any path"},
		{name: "prefix", match: snapshot.Match{Prefix: "/~files"}, fit: under("/%7efil%65s")},
		{name: "exact path", match: snapshot.Match{Path: exactly("/a%2Fb/c")}, fit: at("/a%2fb/%63")},
		{name: "path expression", match: snapshot.Match{Path: like("/v[0-9]/.*")}, fit: under("/v%31")},
		{name: "pattern", match: snapshot.Match{Pattern: "/api(/|$)(.*)"}, fit: under("/API")},
		{name: "method", match: snapshot.Match{Method: http.MethodPut}, fit: func(s *script) { s.method = http.MethodPut }},
		{name: "header", match: snapshot.Match{Headers: []snapshot.Field{{Name: "x-group", Text: exactly("a,b")}}}, fit: withHeader},
		{name: "header expression", match: snapshot.Match{Headers: []snapshot.Field{{Name: "x-group", Text: like("a.*")}}}, fit: withHeader},
		{name: "query", match: snapshot.Match{Query: []snapshot.Field{{Name: "group", Text: exactly("a b")}}}, fit: withParameter},
		{name: "query expression", match: snapshot.Match{Query: []snapshot.Field{{Name: "group", Text: like("a.b")}}}, fit: withParameter},
		{name: "gRPC method", match: snapshot.Match{Service: exactly("shop.Cart"), Procedure: like("Get.*")}, fit: at("/shop.Cart/GetItem")},
		{name: "not through the tunnel", match: snapshot.Match{Direct: true}},
		{name: "canary", adjust: func(r *snapshot.Rule) { r.Canary = &snapshot.Canary{Header: "X-List", Cookie: "a"} }},
		{name: "retries", adjust: func(r *snapshot.Rule) { r.Retry = snapshot.Retry{Attempts: 1, Codes: []int{http.StatusBadGateway}} }},
		{name: "mirror", adjust: func(r *snapshot.Rule) { r.Filters.Mirrors = []snapshot.Mirror{{Target: targetOf("audit"), Share: 1}} }},
		{name: "limits", adjust: func(r *snapshot.Rule) {
			r.Timeout, r.TryTimeout, r.MaxBody = time.Hour, time.Hour, 1<<30
			r.BackendTimeouts = &snapshot.BackendTimeouts{Send: time.Hour, Read: time.Hour}
		}},
	}
}

func TestTheProxyChangesOnlyWhatTheManualSays(t *testing.T) {
	for seed, hops := range []struct{ client, backend int }{{1, 1}, {1, 2}, {2, 1}, {2, 2}} {
		t.Run(fmt.Sprintf("HTTP%d to HTTP%d", hops.client, hops.backend), func(t *testing.T) {
			f := newFixture(t, func(r *Router) { r.continueTimeout, r.unsignalledLimit = time.Hour, time.Hour })
			f.backend("audit", func(http.ResponseWriter, *http.Request) {})
			stage := newStage(t, f)
			random := rand.New(rand.NewPCG(uint64(seed), 0)) //nolint:gosec // A seed is small.
			for _, kind := range routeKinds() {
				rule := ruleTo("shop")
				rule.Matches, rule.Backends[0].Target.H2C = []snapshot.Match{kind.match}, hops.backend == 2
				if kind.adjust != nil {
					kind.adjust(&rule)
				}
				f.serveRules(rule)
				for i := range scriptsPerRoute {
					s := generateScript(random, hops.client, kind.fit)
					want, got := stage.play(s, stage.address), stage.play(s, f.address)
					about := fmt.Sprintf("request %d through the route %q: %s", i, kind.name, s)
					require.Equal(t, s.method, want.Request.Method, about)
					require.Equal(t, s.broken, want.Broken, about) //nolint:testifylint // The script says what the direct request must show.

					want.Request.Header["X-Forwarded-For"] = []string{"127.0.0.1"}
					want.Request.Header["X-Forwarded-Host"] = []string{s.host}
					want.Request.Header["X-Forwarded-Proto"] = []string{"http"}
					want.dropConnectionHeaders()
					if hops.client != hops.backend {
						want.dropProtocolDifferences(s)
						got.dropProtocolDifferences(s)
					}
					require.Equal(t, want, got, about)
				}
			}
		})
	}
}

func (o *outcome) dropConnectionHeaders() {
	for _, name := range []string{"Connection", "Keep-Alive", "X-Hop"} {
		o.Request.Header.Del(name)
	}
}

// dropProtocolDifferences removes what depends on the protocol that the backend is spoken to in, with or without a proxy.
func (o *outcome) dropProtocolDifferences(s *script) {
	if cookies := o.Request.Header["Cookie"]; cookies != nil {
		o.Request.Header["Cookie"] = []string{strings.Join(cookies, "; ")}
	}
	// Go's HTTP/2 server hides Expect, and the 100 shows whether it came.
	o.Request.Header.Del("Expect")
	if len(s.body) == 0 || len(s.trailer) > 0 {
		o.Request.Header.Del("Content-Length")
	}
	if len(o.Response.Body) == 0 || len(s.reply.trailer) > 0 {
		o.Response.Header.Del("Content-Length")
	}
	if o.Response.Status == http.StatusNotModified {
		o.Response.Header.Del("Content-Type") // Go's HTTP/1 server drops it.
	}
}
