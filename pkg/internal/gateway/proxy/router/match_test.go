package router

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

type namedMatch struct {
	name, hostname string
	snapshot.Match
}

func tableOf(tb testing.TB, matches ...namedMatch) *Table {
	tb.Helper()
	s := &snapshot.Snapshot{Listeners: []snapshot.Listener{{Port: 80}}}
	for i, m := range matches {
		s.Routes = append(s.Routes, snapshot.Route{Name: m.name, Rules: []snapshot.Rule{{Matches: []snapshot.Match{m.Match}}}})
		s.Listeners[0].Attachments = append(s.Listeners[0].Attachments, snapshot.Attachment{Route: i, Hostnames: []string{m.hostname}})
	}
	table, err := NewTable(s, nil)
	require.NoError(tb, err)
	return table
}

func lookUp(table *Table, req *http.Request) string {
	x := newExchange(nil, req, 80, table)
	table.route(x)
	return x.route()
}

func TestTheMostSpecificMatchWins(t *testing.T) {
	literal := func(value string) snapshot.Text { return snapshot.Text{Value: value} }
	table := tableOf(t,
		namedMatch{"root", "", snapshot.Match{Prefix: "/"}},
		namedMatch{"younger root", "", snapshot.Match{Prefix: "/"}},
		namedMatch{"prefix", "", snapshot.Match{Prefix: "/a/"}},
		namedMatch{"query", "", snapshot.Match{Prefix: "/a", Query: []snapshot.Field{{Name: "q", Text: literal("1")}}}},
		namedMatch{"header", "", snapshot.Match{Prefix: "/a", Headers: []snapshot.Field{{Name: "x-canary", Text: literal("on")}}}},
		namedMatch{"method", "", snapshot.Match{Prefix: "/a", Method: "PUT"}},
		namedMatch{"longer", "", snapshot.Match{Prefix: "/a/b"}},
		namedMatch{"regex", "", snapshot.Match{Path: snapshot.Text{Value: "/a/b/[0-9]+", Regex: true}}},
		namedMatch{"exact", "", snapshot.Match{Path: literal("/a/b/1")}},
		namedMatch{"wildcard", "*.example.com", snapshot.Match{Prefix: "/w"}},
		namedMatch{"deeper wildcard", "*.eu.example.com", snapshot.Match{Prefix: "/w"}},
		namedMatch{"host", "shop.example.com", snapshot.Match{Prefix: "/w/h"}},
		namedMatch{"procedure", "", snapshot.Match{Procedure: literal("Get")}},
		namedMatch{"service", "", snapshot.Match{Prefix: "/shop.Cart", Service: literal("shop.Cart")}},
	)
	for line, want := range map[string]string{
		"GET http://any/":                         "root",
		"GET http://any/ab":                       "root",
		"GET http://any/a":                        "prefix",
		"GET http://any/a?q=1&q=2":                "query",
		"GET http://any/a?q=1 on":                 "header",
		"PUT http://any/a?q=1 on":                 "method",
		"PUT http://any/a/b/x on":                 "longer",
		"GET http://any/a/b/12":                   "regex",
		"GET http://any/a/b/1":                    "exact",
		"GET http://any/x/%2E%2e/%61/./b/1":       "exact",
		"GET http://any/a%2Fb":                    "root",
		"GET http://example.com/w":                "root",
		"GET http://a.b.example.com/w":            "wildcard",
		"GET http://a.eu.example.com/w":           "deeper wildcard",
		"GET http://SHOP.example.com.:8080/w/h":   "host",
		"GET http://shop.example.com/w/elsewhere": "wildcard",
		"POST http://any/shop.Stock/Get":          "procedure",
		"POST http://any/shop.Cart/Get":           "service",
		"GET http://" + strings.Repeat("a.", 200): "",
	} {
		fields := strings.Fields(line)
		req := httptest.NewRequestWithContext(t.Context(), fields[0], fields[1], nil)
		if len(fields) > 2 {
			req.Header.Set("X-Canary", fields[2])
		}
		assert.Equal(t, want, lookUp(table, req), line)
	}
}

func FuzzNormalPath(f *testing.F) {
	for _, seed := range []string{"/", "/a/../..", "/%2e%2E/a", "/a/./b/", "//a", "/%", "/%%32e/", "/a%2fb", "/.well-known"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		normal := normalPath("/" + path)
		require.Equal(t, normal, normalPath(normal))
		require.True(t, strings.HasPrefix(normal, "/"))
		for segment := range strings.SplitSeq(normal, "/") {
			plain, err := url.PathUnescape(segment)
			require.NoError(t, err)
			require.NotContains(t, []string{".", ".."}, plain)
		}
	})
}

func BenchmarkLookup(b *testing.B) {
	for _, routes := range []int{10, 5000} {
		b.Run(fmt.Sprint(routes), func(b *testing.B) {
			// Half differ by hostname, and half by path under one hostname.
			var matches []namedMatch
			for i := range routes / 2 {
				matches = append(matches,
					namedMatch{"by host", fmt.Sprintf("site-%04d.example.com", i), snapshot.Match{Prefix: "/"}},
					namedMatch{"by path", "shop.example.com", snapshot.Match{Prefix: fmt.Sprintf("/api/%04d", i)}})
			}
			var requests []*request
			for i := range routes / 2 {
				requests = append(requests,
					&request{host: fmt.Sprintf("site-%04d.example.com", i), path: "/index.html"},
					&request{host: "shop.example.com", path: fmt.Sprintf("/api/%04d/items/7", i)})
			}
			p := tableOf(b, matches...).ports[80]
			for i := 0; b.Loop(); i++ {
				r := requests[i%len(requests)]
				if m, _ := p.listeners.best(r.host).route(r); m == nil {
					b.Fatal("no route matches", r.host, r.path)
				}
			}
		})
	}
}
