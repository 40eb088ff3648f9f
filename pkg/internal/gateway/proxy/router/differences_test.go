package router

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// These tests cover the entries of "What the proxy changes" in docs/proxy.md that the generated requests keep clear of.

func TestRequestsThatTheProxyAnswersItself(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))
	for head, status := range map[string]string{
		"CONNECT a:443 HTTP/1.1":              "400",
		"GET /100% HTTP/1.1":                  "400",
		"GET http://bücher.example/ HTTP/1.1": "400",
		`GET http://a"b/ HTTP/1.1`:            "400",
		"OPTIONS * HTTP/1.1":                  "200",
		"GET / HTTP/1.1\r\nExpect: more":      "417",
	} {
		assert.Regexp(t, "^HTTP/1.1 "+status, f.sendRaw(head+"\r\nHost: a\r\nConnection: close\r\n\r\n"), head)
	}
	assert.Empty(t, seen)
}

func TestRequestHeadersThatChange(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(ruleTo("shop"))
	for sent, want := range map[string]http.Header{
		"Proxy-Connection: keep-alive\r\nProxy-Authorization: Basic YQ==\r\nTE: gzip\r\nUpgrade: a": {},
		"TE: gzip, trailers":             {"Te": {"trailers"}},
		"User-Agent: a\r\nUser-Agent: b": {"User-Agent": {"a"}},
		"User-Agent: \r\nUser-Agent: b":  {},
	} {
		require.Contains(t, f.sendRaw("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n"+sent+"\r\n\r\n"), "200 OK")
		got := (<-seen).Header
		removeHeaders(got, forwardingHeaders)
		assert.Equal(t, want, got, sent)
	}

	f.sendRaw("GET / HTTP/1.0\r\n\r\n")
	assert.Equal(t, f.pools["shop"].Addresses()[0], (<-seen).Host)
}

func TestResponseHeadersThatChange(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	f.rawBackend("shop", func(conn net.Conn, _ *bufio.Reader) {
		_, _ = io.WriteString(conn, "HTTP/1.1 103 Early Hints\r\nX-A: 1\r\n\r\n"+
			"HTTP/1.1 204 No Content\r\nContent-Length: 0\r\nProxy-Authenticate: Basic\r\nUpgrade: a\r\nX-A: 1\r\n\r\n")
	})
	rule.Filters.Response.Set = []snapshot.Header{{Name: "X-A", Value: "2"}}
	f.serveRules(rule)
	conn := f.open(plainGET)
	require.NoError(t, conn.CloseWrite())
	assert.Equal(t, "HTTP/1.1 103 Early Hints\r\nX-A: 1\r\n\r\nHTTP/1.1 204 No Content\r\nX-A: 2\r\n\r\n", readToEnd(t, conn))
}

func TestUnannouncedTrailersDoNotFitAnHTTP1ResponseWithALength(t *testing.T) {
	f := newFixture(t)
	f.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "2")
		_, _ = io.WriteString(w, "ok")
		w.Header().Set(http.TrailerPrefix+"X-Sum", "7")
	})
	f.serveRules(h2cRuleToShop())
	assert.Regexp(t, "\r\n\r\nok$", f.sendRaw("GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"))
}

func TestARequestWithAnIdempotencyKeyIsSentAgainIfAReusedConnectionBreaks(t *testing.T) {
	f := newFixture(t)
	f.rawBackend("shop", func(conn net.Conn, rest *bufio.Reader) {
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
		_, _ = http.ReadRequest(rest)
	})
	f.serveRules(ruleTo("shop"))
	f.get("/")
	assert.Equal(t, http.StatusOK, f.send(http.MethodPost, "/", nil, "Idempotency-Key", "1").status)
	assert.Equal(t, http.StatusBadGateway, f.send(http.MethodPost, "/", strings.NewReader("order"), "Idempotency-Key", "2").status)
}

func TestAnHTTP2BackendThatRefusesAnUploadGetsNoMoreOfIt(t *testing.T) {
	f, received := newFixture(t, func(r *Router) { r.permitGrace = 0 }), make(chan string, 1)
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_ = http.NewResponseController(w).Flush()
		body, _ := io.ReadAll(r.Body)
		received <- string(body)
	})
	f.serveRules(h2cRuleToShop())
	conn := f.open("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\n")
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "403")
	_, _ = io.WriteString(conn, "late")
	f.serveRules() // The backend would wait for ever, so its stream is cut.
	assert.Empty(t, <-received)
}

// The frames are written by hand, since Go's client announces all its trailers.
func TestTrailersThatAnHTTP2RequestLoses(t *testing.T) {
	f := newFixture(t)
	seen := f.echo("shop")
	f.serveRules(h2cRuleToShop())
	block := func(fields ...string) []byte {
		var encoded bytes.Buffer
		for field := range slices.Chunk(fields, 2) {
			require.NoError(t, hpack.NewEncoder(&encoded).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
		}
		return encoded.Bytes()
	}
	for length, want := range map[int]http.Header{1: {"X-Sum": {"7"}}, 0: nil} {
		head := block(":method", "POST", ":scheme", "http", ":authority", "a", ":path", "/", "trailer", "x-sum", "content-length", strconv.Itoa(length))
		frames := http2.NewFramer(f.open(http2.ClientPreface), nil)
		require.NoError(t, errors.Join(
			frames.WriteSettings(),
			frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: head, EndHeaders: true}),
			frames.WriteData(1, false, make([]byte, length)),
			frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block("x-sum", "7", "x-unannounced", "1"), EndHeaders: true, EndStream: true}),
		))
		assert.Equal(t, want, (<-seen).Trailer)
	}
}
