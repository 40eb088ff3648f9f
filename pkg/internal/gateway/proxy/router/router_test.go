package router

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const waitLimit = 30 * time.Second

func TestARequestArrivesAsItWasSent(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))

	got := f.send(http.MethodPost, "/a%2Fb//c%20d?x=1;y=%zz", strings.NewReader("order"))

	req := <-seen
	assert.Equal(t, "order", got.body)
	assert.Equal(t, "/a%2Fb//c%20d?x=1;y=%zz", req.RequestURI)
	assert.Equal(t, "shop.example.com", req.Host)
	assert.NotContains(t, req.Header, "Accept-Encoding")
}

func TestAnOfferOfH2CIsNotPassedOn(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))

	// As curl --http2 and Java's client send it.
	got := f.get("/", "Connection", "Upgrade, HTTP2-Settings", "Upgrade", "h2c", "HTTP2-Settings", "AAMAAABk")

	assert.Equal(t, http.StatusOK, got.status)
	assert.NotContains(t, (<-seen).Header, "Upgrade")
}

func TestATargetWithNoPathIsRefused(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))

	assert.Contains(t, f.sendRaw("GET x:http://a/admin HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"), "400 Bad Request")
	assert.Empty(t, seen)
}

func TestNoContentTypeIsGuessed(t *testing.T) {
	f := newFixture(t)
	f.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		_, _ = io.WriteString(w, "<html>")
	})
	f.serveRules(ruleTo("shop"))
	assert.NotContains(t, f.get("/").header, "Content-Type")
}

func TestForwardingHeadersAreTrustedOnlyFromTheTunnel(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	s := snapshotOf(ruleTo("shop"))
	s.Tunnel.Peers = []snapshot.Source{{Service: "connectors"}}
	s.Tunnel.Cloudflare = true
	f.load(s)
	claims := []string{"X-Forwarded-For", "203.0.113.7", "X-Forwarded-Proto", "https", "CF-Connecting-IP", "203.0.113.7", "X-Forwarded-Host", "bank.example.com"}

	f.pools["connectors"].Set([]string{"192.0.2.1:9"})
	f.get("/", claims...)
	header := (<-seen).Header
	assert.Equal(t, "127.0.0.1", header.Get("X-Forwarded-For"))
	assert.Equal(t, "http", header.Get("X-Forwarded-Proto"))
	assert.Empty(t, header.Get("CF-Connecting-IP"))

	f.pools["connectors"].Set([]string{"127.0.0.1:9"})
	f.get("/", claims...)
	header = (<-seen).Header
	assert.Equal(t, "203.0.113.7, 127.0.0.1", header.Get("X-Forwarded-For"))
	assert.Equal(t, "https", header.Get("X-Forwarded-Proto"))
	assert.Equal(t, "203.0.113.7", header.Get("CF-Connecting-IP"))
	assert.Equal(t, "shop.example.com", header.Get("X-Forwarded-Host"), "a tunnel passes on a visitor's own")

	s.Routes[0].Rules[0].Filters.Redirect = &snapshot.Redirect{Status: http.StatusFound, Rewrite: snapshot.Rewrite{Prefix: new("/new")}}
	f.load(s)
	assert.Equal(t, "https://shop.example.com/new/a?b", f.get("/a?b", claims...).header.Get("Location"))
}

func TestATunnelIsTrustedOnlyForTheHeadersThatItsEdgeWrites(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	s := snapshotOf(ruleTo("shop"))
	s.Tunnel.Peers = []snapshot.Source{{Service: "carriers"}}
	f.pool(s.Tunnel.Peers[0]).Set([]string{"127.0.0.1:9"})
	for _, s.Tunnel.Cloudflare = range []bool{false, true} {
		f.load(s)
		f.get("/", "X-Forwarded-Proto", "https", "Cf-Access-Authenticated-User-Email", "a@example.com", "True-Client-Ip", "203.0.113.7", "X-Forwarded-Prefix", "/a")
		header := (<-seen).Header
		assert.Equal(t, "https", header.Get("X-Forwarded-Proto"))
		assert.Equal(t, s.Tunnel.Cloudflare, header.Get("Cf-Access-Authenticated-User-Email") != "")
		assert.NotContains(t, header, "True-Client-Ip")
		assert.NotContains(t, header, "X-Forwarded-Prefix")
	}
}

func TestEscapesSurviveBesideBytesThatLackThem(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))
	for sent, want := range map[string]string{
		"/files/a%2Fb|c": "/files/a%2Fb|c", "/open/..%2Fclosed/^": "/open/..%2Fclosed/%5E", "/é%2f(a)": "/%C3%A9%2F(a)",
	} {
		require.Contains(t, f.sendRaw("GET "+sent+" HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"), "200 OK")
		assert.Equal(t, want, (<-seen).RequestURI)
	}
}

func TestEachFailureHasItsAnswerInHTTPAndInGRPC(t *testing.T) {
	f := newFixture(t)
	f.backend("dead", nil).Close()
	f.backend("slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	invalid, slow := ruleTo(""), ruleTo("slow")
	invalid.Backends[0].Target, slow.Timeout = nil, 10*time.Millisecond

	for name, test := range map[string]struct {
		rule   snapshot.Rule
		status int
		code   string
	}{
		"no match":     {snapshot.Rule{}, 404, "12"},
		"invalid":      {invalid, 500, "14"},
		"unreachable":  {ruleTo("dead"), 502, "14"},
		"no endpoints": {ruleTo("empty"), 503, "14"},
		"timeout":      {slow, 504, "4"},
	} {
		f.serveRules(test.rule)
		assert.Equal(t, test.status, f.get("/").status, name)
		got := f.get("/", "Content-Type", "application/grpc+proto")
		assert.Equal(t, http.StatusOK, got.status, name)
		assert.Equal(t, test.code, got.header.Get("Grpc-Status"), name)
	}
}

func TestAnInvalidBackendFailsOnlyItsShare(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	rule := ruleTo("shop")
	rule.Backends[0].Weight = 3
	rule.Backends = append(rule.Backends, snapshot.Backend{Weight: 1}, snapshot.Backend{Target: new(targetOf("empty"))})
	f.serveRules(rule)

	counts := map[int]int{}
	for range 800 {
		counts[f.get("/").status]++
	}
	assert.InDelta(t, 200, counts[500], 80) // Six standard deviations.
	assert.Equal(t, 800, counts[200]+counts[500])
}

func TestAnEndpointThatCannotBeDialledCostsNoRequest(t *testing.T) {
	f := newFixture(t)
	dead := f.backend("shop", nil)
	f.echo("shop")
	dead.Close()
	f.serveRules(ruleTo("shop"))
	for range 4 {
		assert.Equal(t, "order", f.send(http.MethodPost, "/", io.MultiReader(strings.NewReader("order"))).body)
	}
}

func TestOnlyABodyThatWasKeptIsRetried(t *testing.T) {
	f := newFixture(t)
	var tries atomic.Int32
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			_, _ = w.Write(body)
		}
	})
	rule := ruleTo("shop")
	rule.Retry = snapshot.Retry{Attempts: 2, Codes: []int{503}}
	f.serveRules(rule)

	assert.Equal(t, "order", f.send(http.MethodPost, "/", strings.NewReader("order")).body)

	tries.Store(0)
	assert.Equal(t, 503, f.send(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", maxReplayed+1))).status)
	assert.EqualValues(t, 1, tries.Load())
}

func TestAMirrorGetsTheBodyAndNeverHoldsUpTheRequest(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	copies := f.echo("audit")
	f.backend("stuck", func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })
	rule := ruleTo("shop")
	rule.Filters.Mirrors = []snapshot.Mirror{{Target: targetOf("stuck"), Share: 1}, {Target: targetOf("audit"), Share: 1}}
	f.serveRules(rule)

	assert.Equal(t, "order", f.send(http.MethodPost, "/", io.MultiReader(strings.NewReader("order"))).body)
	copied, err := io.ReadAll((<-copies).Body)
	require.NoError(t, err)
	assert.Equal(t, "order", string(copied))

	const large = 16 << 20
	assert.Equal(t, large, len(f.send(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", large))).body)) //nolint:testifylint // Len would print it.
}

func TestHTTP1StreamsBothWaysAtOnce(t *testing.T) {
	f := newFixture(t)
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			_, _ = io.WriteString(w, lines.Text()+"\n")
			_ = control.Flush()
		}
	})
	f.serveRules(ruleTo("shop"))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.address)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(waitLimit)))

	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
	require.NoError(t, err)
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer res.Body.Close()
	_, err = io.WriteString(conn, "4\r\ntwo\n\r\n0\r\n\r\n")
	require.NoError(t, err)
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	assert.Equal(t, "one\ntwo\n", string(body))
}

func TestLargeHeadersAndSlowClientsAreCutOff(t *testing.T) {
	f := newFixture(t)
	f.serveRules(ruleTo("shop"))
	assert.Equal(t, http.StatusRequestHeaderFieldsTooLarge, f.get("/", "Cookie", strings.Repeat("x", 2*maxHeaderBytes)).status)

	f = newFixture(t, func(r *Router) { r.headerTimeout = 50 * time.Millisecond })
	assert.NotContains(t, f.sendRaw("GET / HTTP/1.1\r\nHost: a\r\n"), "200")

	f = newFixture(t, func(r *Router) { r.stallLimit = 500 * time.Millisecond })
	const halfSent = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nhalf"
	f.serveRules()
	f.sendRaw(halfSent) // sendRaw returns only if the proxy hangs up.
	f.echo("shop")
	f.serveRules(ruleTo("shop"))
	assert.Contains(t, f.sendRaw(halfSent), "408")

	cut := make(chan struct{})
	f.backend("endless", func(w http.ResponseWriter, _ *http.Request) {
		defer close(cut)
		for chunk := make([]byte, 1<<16); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	f.serveRules(ruleTo("endless"))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", f.address)
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	require.NoError(t, err)
	select {
	case <-cut:
	case <-time.After(waitLimit):
		t.Error("a client that reads nothing kept its backend")
	}
}

func TestTLSFollowsTheServerName(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	s := snapshotOf(ruleTo("shop"))
	s.Tunnel.ServerName = "gateway.shop.svc"
	plain := s.Listeners[0]
	s.Listeners = nil
	for _, hostname := range []string{"other.example.com", "shop.example.com"} {
		certificate, key, err := cert.GenerateSelfSignedCertKey(hostname, nil, nil)
		require.NoError(t, err)
		l := plain
		l.Hostname, l.Certificates = hostname, []snapshot.KeyPair{{Certificate: string(certificate), Key: string(key)}}
		s.Listeners = append(s.Listeners, l)
	}
	f.load(s)
	ask := func(serverName string) (status int, certified string) {
		transport := &http.Transport{TLSClientConfig: &tls.Config{ServerName: serverName, InsecureSkipVerify: true}} //nolint:gosec // The test checks the certificate itself.
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+f.address, nil)
		require.NoError(t, err)
		req.Host = "shop.example.com"
		res, err := transport.RoundTrip(req)
		if err != nil {
			return 0, ""
		}
		defer res.Body.Close()
		return res.StatusCode, res.TLS.PeerCertificates[0].DNSNames[0]
	}

	for serverName, want := range map[string]int{"shop.example.com": 200, "other.example.com": 421, "gateway.shop.svc": 200, "unknown.example.com": 0} {
		status, certified := ask(serverName)
		assert.Equal(t, want, status, serverName)
		if want != 0 && serverName != s.Tunnel.ServerName {
			assert.Equal(t, serverName, certified)
		}
	}
}

func TestAPlainConnectionIsRefusedOnceItsPortSpeaksTLS(t *testing.T) {
	f := newFixture(t)
	f.echo("shop")
	s := snapshotOf(ruleTo("shop"))
	f.load(s)
	require.Equal(t, http.StatusOK, f.get("/").status)

	certificate, key, err := cert.GenerateSelfSignedCertKey("shop.example.com", nil, nil)
	require.NoError(t, err)
	s.Listeners[0].Certificates = []snapshot.KeyPair{{Certificate: string(certificate), Key: string(key)}}
	f.load(s)
	assert.Equal(t, http.StatusMisdirectedRequest, f.get("/").status)
}

func TestRequestsAreCountedAndTraced(t *testing.T) {
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	spans := tracetest.NewSpanRecorder()
	f := newFixture(t, func(r *Router) {
		r.tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("test")
	})
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))

	f.get("/", "Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")

	require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
	require.Len(t, spans.Ended(), 1)
	span := spans.Ended()[0]
	assert.Equal(t, "00f067aa0ba902b7", span.Parent().SpanID().String())
	assert.Equal(t, "00-"+traceID+"-"+span.SpanContext().SpanID().String()+"-01", (<-seen).Header.Get("Traceparent"))
	assert.InDelta(t, 1, testutil.ToFloat64(f.metrics.requests.WithLabelValues("web", "route", "200", "")), 0)

	f.load(&snapshot.Snapshot{})
	assert.Zero(t, testutil.CollectAndCount(f.metrics.requests), "a route's series go with it")
}
