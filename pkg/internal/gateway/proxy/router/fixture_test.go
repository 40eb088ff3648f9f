package router

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// fixture is a router that serves port 80 of its table on some port of loopback.
type fixture struct {
	*Router

	t       *testing.T
	pools   map[string]*Pool
	address string
	client  *http.Client
}

func newFixture(t *testing.T, adjust ...func(*Router)) *fixture {
	t.Helper()
	f := &fixture{Router: New(logr.Discard(), prometheus.NewRegistry(), nil), t: t, pools: map[string]*Pool{}}
	for _, change := range adjust {
		change(f.Router)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := f.Server(80)
	go func() { _ = server.Serve(f.WrapListener(listener, 80)) }()
	t.Cleanup(func() { _ = server.Close() })
	f.address = listener.Addr().String()
	f.client = &http.Client{
		Transport:     &http.Transport{DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return f
}

func (f *fixture) pool(source snapshot.Source) *Pool {
	if f.pools[source.Service] == nil {
		f.pools[source.Service] = &Pool{}
	}
	return f.pools[source.Service]
}

// backend adds an endpoint to a Service. It speaks HTTP/1.1 and h2c.
func (f *fixture) backend(service string, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	f.t.Cleanup(server.Close)
	pool := f.pool(snapshot.Source{Service: service})
	pool.Set(append(pool.Addresses(), server.Listener.Addr().String()))
	return server
}

// echo adds an endpoint that answers with the request's body, and passes on the request.
func (f *fixture) echo(service string) <-chan *http.Request {
	seen := make(chan *http.Request, 1000)
	f.backend(service, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r = r.Clone(r.Context())
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		seen <- r
		_, _ = w.Write(body)
	})
	return seen
}

func (f *fixture) load(s *snapshot.Snapshot) {
	f.t.Helper()
	table, err := NewTable(s, f.pool)
	require.NoError(f.t, err)
	f.Use(table)
}

func (f *fixture) serveRules(rules ...snapshot.Rule) {
	f.t.Helper()
	f.load(snapshotOf(rules...))
}

func snapshotOf(rules ...snapshot.Rule) *snapshot.Snapshot {
	return &snapshot.Snapshot{
		Listeners: []snapshot.Listener{{Name: "web", Port: 80, Attachments: []snapshot.Attachment{{Hostnames: []string{""}}}}},
		Routes:    []snapshot.Route{{Name: "route", Rules: rules}},
	}
}

func targetOf(service string) snapshot.Target {
	return snapshot.Target{Source: snapshot.Source{Service: service}}
}

func ruleTo(service string) snapshot.Rule {
	return snapshot.Rule{Matches: []snapshot.Match{{Prefix: "/"}}, Backends: []snapshot.Backend{{Weight: 1, Target: new(targetOf(service))}}}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes headers as names and values in turn.
func (f *fixture) send(method, path string, body io.Reader, headers ...string) reply {
	f.t.Helper()
	req, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address+path, body)
	require.NoError(f.t, err)
	req.Host = "shop.example.com"
	for header := range slices.Chunk(headers, 2) {
		req.Header.Add(header[0], header[1])
	}
	res, err := f.client.Do(req)
	require.NoError(f.t, err)
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	require.NoError(f.t, err)
	return reply{res.StatusCode, res.Header, string(content)}
}

func (f *fixture) get(path string, headers ...string) reply {
	f.t.Helper()
	return f.send(http.MethodGet, path, nil, headers...)
}

// sendRaw writes to a new connection, and returns all that comes before the proxy closes it.
func (f *fixture) sendRaw(text string) string {
	f.t.Helper()
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", f.address)
	require.NoError(f.t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, text)
	require.NoError(f.t, err)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}
