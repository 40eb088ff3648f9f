package router

import (
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const (
	plainGET         = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	websocketRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	websocketAnswer  = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

// rawBackend adds an endpoint that takes over the connection once it has read a request's head.
func (f *fixture) rawBackend(service string, serve func(net.Conn, *bufio.Reader)) {
	f.backend(service, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if assert.NoError(f.t, err) {
			defer conn.Close()
			serve(conn, buffered.Reader)
		}
	})
}

// open sends some text on a new connection.
func (f *fixture) open(text string) *net.TCPConn {
	f.t.Helper()
	sent := make(chan struct{})
	close(sent)
	return f.begin(text, sent).(*net.TCPConn)
}

func readToEnd(t *testing.T, from io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(from)
	require.NoError(t, err)
	return string(text)
}

func TestAHalfCloseReachesTheBackendAndItsAnswerTheClient(t *testing.T) {
	f := newFixture(t)
	f.rawBackend("shop", func(conn net.Conn, rest *bufio.Reader) {
		body, _ := io.ReadAll(rest)
		_, _ = io.WriteString(conn, "HTTP/1.1 201 Created\r\nContent-Length: 5\r\n\r\n"+string(body))
	})
	f.serveRules(ruleTo("shop"))

	conn := f.open("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\norder")
	require.NoError(t, conn.CloseWrite())

	assert.Equal(t, "HTTP/1.1 201 Created\r\nContent-Length: 5\r\n\r\norder", readToEnd(t, conn))
}

func TestARequestEndsWhenItsClientLeaves(t *testing.T) {
	for name, test := range map[string]struct {
		h2c, deaf bool
		adjust    func(*Router)
	}{
		"an HTTP/1 backend hears of it at once": {adjust: func(r *Router) { r.stallLimit = time.Hour }},
		"one that takes no notice is left":      {deaf: true, adjust: func(r *Router) { r.stallLimit = 50 * time.Millisecond }},
		"and so is an HTTP/2 backend":           {h2c: true, adjust: func(r *Router) { r.stallLimit, r.unsignalledLimit = time.Hour, time.Millisecond }},
	} {
		t.Run(name, func(t *testing.T) {
			f, rule, arrived := newFixture(t, test.adjust), ruleTo("shop"), make(chan struct{}, 10)
			f.backend("shop", func(_ http.ResponseWriter, r *http.Request) {
				if arrived <- struct{}{}; test.deaf {
					<-t.Context().Done()
				}
				<-r.Context().Done()
				panic(http.ErrAbortHandler)
			})
			rule.Backends[0].Target.H2C, rule.Retry.Attempts = test.h2c, 2
			f.serveRules(rule)

			require.NoError(t, f.begin(plainGET, arrived).Close())

			require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
			assert.Empty(t, arrived, "it is not retried")
			assert.InDelta(t, 1, testutil.ToFloat64(f.metrics.requests.WithLabelValues("web", "route", "0", "")), 0)
		})
	}
}

func TestABackendThatIgnoresExpectStillGetsTheBody(t *testing.T) {
	f := newFixture(t, func(r *Router) { r.continueTimeout = time.Millisecond })
	f.rawBackend("shop", func(conn net.Conn, rest *bufio.Reader) {
		body, _ := rest.Peek(5)
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"+string(body))
	})
	f.serveRules(ruleTo("shop"))
	f.client.Transport, f.client.Timeout = &http.Transport{ExpectContinueTimeout: time.Hour}, waitLimit

	assert.Equal(t, "order", f.send(http.MethodPut, "/", strings.NewReader("order"), "Expect", "100-continue").body)
}

func TestTheRefusalOfAnUploadIsNotLostWhenTheBackendHangsUp(t *testing.T) {
	f := newFixture(t)
	f.rawBackend("shop", func(conn net.Conn, _ *bufio.Reader) {
		_, _ = io.WriteString(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
	})
	f.serveRules(ruleTo("shop"))
	for range 10 {
		conn := f.open("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000000\r\n\r\n")
		go func() { _, _ = conn.Write(make([]byte, 1<<20)) }()
		line, err := bufio.NewReader(conn).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, line, "413")
	}
}

func TestASlowUploadOfKnownLengthIsNotHeldBack(t *testing.T) {
	f, arrived := newFixture(t), make(chan struct{}, 1)
	f.backend("shop", func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadFull(r.Body, make([]byte, 4)); err == nil {
			arrived <- struct{}{}
		}
	})
	f.serveRules(ruleTo("shop"))
	f.open("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nhalf")
	assert.Eventually(t, func() bool { return len(arrived) > 0 }, waitLimit, time.Millisecond)
}

func TestTimeoutsBoundOnlyTheHandshakeOfAWebSocket(t *testing.T) {
	f, socket, silent := newFixture(t), ruleTo("chat"), ruleTo("silent")
	f.rawBackend("chat", func(conn net.Conn, rest *bufio.Reader) {
		_, _ = io.WriteString(conn, websocketAnswer+"hello ")
		_, _ = io.Copy(conn, rest)
		_, _ = io.WriteString(conn, "bye")
	})
	f.backend("silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	socket.Timeout, socket.TryTimeout, silent.Timeout = time.Second, time.Second, time.Second
	silent.Matches[0].Prefix = "/silent"
	f.serveRules(socket, silent)

	conn := f.open(websocketRequest + "early ")
	greeting := make([]byte, len(websocketAnswer+"hello early "))
	_, err := io.ReadFull(conn, greeting)
	require.NoError(t, err)
	require.Equal(t, websocketAnswer+"hello early ", string(greeting))

	// Once a later handshake has timed out, the open socket's time has passed too.
	require.Equal(t, http.StatusGatewayTimeout, f.get("/silent", "Connection", "Upgrade", "Upgrade", "websocket").status)
	_, err = io.WriteString(conn, "late ")
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	assert.Equal(t, "late bye", readToEnd(t, conn))
}

func TestBodiesAndWebSocketsPassOverTLS(t *testing.T) {
	f, chat := newFixture(t), ruleTo("chat")
	f.echo("shop")
	f.rawBackend("chat", func(conn net.Conn, rest *bufio.Reader) {
		_, _ = io.WriteString(conn, websocketAnswer)
		_, _ = io.Copy(conn, rest)
	})
	chat.Matches[0].Method = http.MethodGet
	s := snapshotOf(ruleTo("shop"), chat)
	certificate, key, err := cert.GenerateSelfSignedCertKey("a", nil, nil)
	require.NoError(t, err)
	s.Listeners[0].Certificates = []snapshot.KeyPair{{Certificate: string(certificate), Key: string(key)}}
	f.load(s)
	config := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // The certificate is not what is tested.

	socket := tls.Client(f.open(""), config)
	_, err = io.WriteString(socket, websocketRequest+"ping")
	require.NoError(t, errors.Join(err, socket.CloseWrite()))
	assert.Equal(t, websocketAnswer+"ping", readToEnd(t, socket))

	large := strings.Repeat("0123456789", 10*maxBatch)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+f.address, strings.NewReader(large))
	require.NoError(t, err)
	res, err := (&http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}).RoundTrip(req)
	require.NoError(t, err)
	defer res.Body.Close()
	assert.Equal(t, 2, res.ProtoMajor)
	assert.Equal(t, sha256.Sum256([]byte(large)), sha256.Sum256([]byte(readToEnd(t, res.Body))))
}

func TestASwitchOfProtocolsThatIsNotDueIsAFailure(t *testing.T) {
	f := newFixture(t)
	f.rawBackend("chat", func(conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, websocketAnswer) })
	f.serveRules(ruleTo("chat"))
	for _, request := range []string{
		plainGET,
		strings.Replace(websocketRequest, "websocket", "other", 1),
		strings.Replace(websocketRequest, "Host: a", "Host: a\r\nContent-Length: 10", 1),
	} {
		line, err := bufio.NewReader(f.open(request)).ReadString('\n')
		require.NoError(t, err)
		assert.Contains(t, line, "502", request)
	}
}

func TestAPathIsNormalisedOnlyWhereItsSpellingCouldMislead(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	arrives := func(sent string) string {
		require.Contains(t, f.sendRaw("GET "+sent+" HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"), "200 OK")
		return (<-seen).RequestURI
	}
	f.serveRules(ruleTo("shop"))
	for sent, want := range map[string]string{
		"/%7ea//b": "/%7ea//b", "//%7ea": "//%7ea", "//a|b": "//a%7Cb", "http://a/%7e?b": "/%7e?b",
		"/a/../%7eb": "/~b", "/a/%2e%2E/b": "/b", `/a/..\b`: "/a/..%5Cb", "/a#/b": "/a%23/b", "/a\xa0": "/a%A0",
	} {
		assert.Equal(t, want, arrives(sent), sent)
	}

	protected := ruleTo("shop")
	protected.Matches[0].Prefix, protected.Protection = "/admin", &snapshot.Protection{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
	f.serveRules(ruleTo("shop"), protected)
	assert.Equal(t, "/~a%7C", arrives("/%7ea|"))
}

func TestAQueryMatchReadsTheFirstValueHoweverOdd(t *testing.T) {
	table := tableOf(t, namedMatch{"one", "", snapshot.Match{Query: []snapshot.Field{{Name: "v", Text: snapshot.Text{Value: "1"}}}}})
	for query, want := range map[string]string{"a=%zz;b&v=%31": "one", "v=%zz&v=1": "", "v=2;x&v=1": "", "a;v=1": "", strings.Repeat("a&", 20_000) + "v=1": "one"} {
		assert.Equal(t, want, lookUp(table, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?"+query, nil)), query)
	}
}

// Go's own server would not write these responses, so the differential test cannot ask for them.
func TestResponsesOfOtherServers(t *testing.T) {
	for sent, want := range map[string]string{
		"304 Not Modified\r\nContent-Length: 5\r\nContent-Type: a/b\r\n\r\n":                          "304 Not Modified\r\ncontent-length: 5\r\ncontent-type: a/b\r\n\r\n",
		"426 Upgrade Required\r\nConnection: Upgrade\r\nContent-Length: 0\r\nUpgrade: a\r\n\r\n":      "426 Upgrade Required\r\nConnection: Upgrade\r\nContent-Length: 0\r\nUpgrade: a\r\n\r\n",
		"102 Processing\r\n\r\nHTTP/1.1 200 Fine\r\nx-b: 1\r\nX-A: 2\r\nContent-Length: 0\r\n\r\n":    "102 Processing\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 0\r\nX-A: 2\r\nX-B: 1\r\n\r\n",
		"200 OK\r\nConnection: x-a\r\nX-A: 1\r\nKeep-Alive: timeout=5\r\nPragma: no-cache\r\n\r\nend": "200 OK\r\nCache-Control: no-cache\r\nPragma: no-cache\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nend\r\n0\r\n\r\n",
	} {
		f := newFixture(t)
		f.rawBackend("shop", func(conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, "HTTP/1.1 "+sent) })
		f.serveRules(ruleTo("shop"))
		conn := f.open(plainGET)
		require.NoError(t, conn.CloseWrite())
		assert.Equal(t, "HTTP/1.1 "+want, readToEnd(t, conn))
	}
}

func TestAnHTTP10ClientGetsNoInterimResponse(t *testing.T) {
	f := newFixture(t)
	f.backend("shop", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusEarlyHints) })
	f.serveRules(ruleTo("shop"))
	assert.Regexp(t, "^HTTP/1.0 200 OK", f.sendRaw("GET / HTTP/1.0\r\nHost: a\r\n\r\n"))
}

func TestTrailersThatAreHardToForward(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Trailer", "X-Echo")
		if r.ProtoMajor == 2 {
			w.Header().Set("Content-Length", "1")
		}
		_, _ = w.Write(body)
		w.Header().Set("X-Echo", "got "+r.Trailer.Get("X-Sum"))
	})
	const request = "POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-Sum: 7\r\n\r\n"
	f.serveRules(rule)
	assert.Contains(t, f.sendRaw(request), "0\r\nX-Echo: got 7\r\n", "those of a request, not announced")

	rule.Backends[0].Target.H2C = true
	f.serveRules(rule)
	assert.Contains(t, f.sendRaw(request), "0\r\nX-Echo: got", "those of an HTTP/2 response that has a length")
}

// The requests are made by hand, since Go's client would refuse them.
func TestAnHTTP2RequestReachesAnHTTP1BackendOnlyAsItWasMatched(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))
	serve := func(edit func(*http.Request)) int {
		req, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://a/", nil), httptest.NewRecorder()
		req.ProtoMajor, req.ProtoMinor = 2, 0
		edit(req)
		f.serve(recorder, req, 80)
		return recorder.Code
	}
	assert.Equal(t, http.StatusBadRequest, serve(func(r *http.Request) { r.Method = "GET /other" }))
	assert.Equal(t, http.StatusBadRequest, serve(func(r *http.Request) { r.URL.RawQuery = "a b" }))
	assert.Equal(t, http.StatusBadRequest, serve(func(r *http.Request) { r.Host = "a b" }))
	require.Equal(t, http.StatusOK, serve(func(r *http.Request) { r.Header.Set("Host", "other") }))
	assert.Equal(t, "a", (<-seen).Host)
}
