package router

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// These tests have a client or a backend that stops halfway, or sends what it should not.

func h2cRuleToShop() snapshot.Rule {
	rule := ruleTo("shop")
	rule.Backends[0].Target.H2C = true
	return rule
}

func TestAClientThatStopsItsUploadAfterAnEarlyAnswerIsCutOff(t *testing.T) {
	for name, test := range map[string]struct {
		answer     string
		stallLimit time.Duration
	}{
		"at the limit, after a whole answer": {"Content-Length: 2\r\n\r\nno", 2 * time.Second},
		"at once, after a broken one":        {"Content-Length: 9\r\n\r\nno", time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, func(r *Router) { r.stallLimit = test.stallLimit })
			f.rawBackend("shop", func(conn net.Conn, rest *bufio.Reader) {
				_, _ = rest.Peek(len("half"))
				_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\n"+test.answer)
			})
			f.serveRules(ruleTo("shop"))
			assert.Contains(t, readToEnd(t, f.open("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 10\r\n\r\nhalf")), "403")
		})
	}
}

func TestABodyThatBreaksOffIsNotCompletedForTheBackend(t *testing.T) {
	for _, rule := range []snapshot.Rule{ruleTo("shop"), h2cRuleToShop()} {
		f, arrived, ended := newFixture(t), make(chan struct{}), make(chan error, 1)
		f.backend("shop", func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			_, err := io.ReadAll(r.Body)
			ended <- err
		})
		f.serveRules(rule)
		conn := f.begin("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", arrived)
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		require.Error(t, <-ended)
		assert.NotContains(t, readToEnd(t, conn), "200 OK")
	}
}

func TestTrailersCannotCarryWhatTheProxyKeepsOutOfTheHeader(t *testing.T) {
	for _, rule := range []snapshot.Rule{ruleTo("shop"), h2cRuleToShop()} {
		f := newFixture(t)
		seen := f.echo("shop")
		rule.Filters.Request = snapshot.HeaderEdits{Remove: []string{"x-debug"}, Set: []snapshot.Header{{Name: "x-tenant", Value: "a"}}}
		f.serveRules(rule)

		answer := f.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n" +
			"Trailer: X-Sum, X-Forwarded-For, X-Tenant, no name\r\n\r\n1\r\na\r\n0\r\n" +
			"X-Sum: 7\r\nX-Forwarded-For: 10.0.0.1\r\nX_Real_IP: 10.0.0.1\r\nHost: b\r\nContent-Length: 0\r\nX-Debug: 1\r\nX-Tenant: b\r\n\r\n")

		require.Contains(t, answer, "200 OK")
		assert.Equal(t, http.Header{"X-Sum": {"7"}}, (<-seen).Trailer)
	}
}

func TestNoTrailerPassesAnAuthServer(t *testing.T) {
	f, rule := newFixture(t, (*Router).AllowLoopback), ruleTo("shop")
	seen := f.echo("shop")
	server := f.backend("auth", func(http.ResponseWriter, *http.Request) {})
	rule.Protection = &snapshot.Protection{External: &snapshot.ExternalAuth{URL: snapshot.Template(server.URL), ResponseHeaders: []string{"X-User"}}}
	f.serveRules(rule)

	answer := f.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nX-User: root\r\n\r\n")

	require.Contains(t, answer, "200 OK")
	assert.Empty(t, (<-seen).Trailer)
}

func TestARequestThatAnnouncesTrailersButHasNoBodyEnds(t *testing.T) {
	f, rule := newFixture(t), h2cRuleToShop()
	f.echo("shop")
	rule.Timeout = waitLimit
	f.serveRules(rule)
	req, recorder := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	req.ProtoMajor, req.ProtoMinor, req.Trailer = 2, 0, http.Header{"X-Sum": nil}
	f.serve(recorder, req, 80)
	assert.Equal(t, http.StatusOK, recorder.Code)
}

func TestALengthThatIsInDoubtIsNotPassedOn(t *testing.T) {
	f := newFixture(t)
	f.serveRules(h2cRuleToShop())
	x := newExchange(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), 80, f.table.Load())
	require.Nil(t, f.table.Load().route(x))
	require.Nil(t, x.prepare(x.chooseBackend()))
	x.cancel = func() {}

	// Go's HTTP/2 client returns this for two lengths, which Go's server would not send.
	f.relayResponse(x, &http.Response{
		StatusCode: http.StatusOK, ContentLength: -1, Header: http.Header{"Content-Length": {"1", "2"}}, Body: http.NoBody, Request: x.Request,
	})
	assert.NotContains(t, x.writer.Header(), "Content-Length")
}

// blockedWriter is a client that takes no 1xx response until it is released.
type blockedWriter struct {
	*httptest.ResponseRecorder

	block func()
}

func (w blockedWriter) WriteHeader(status int) {
	if status < http.StatusOK {
		w.block()
		return
	}
	w.ResponseRecorder.WriteHeader(status)
}

func TestAClientThatTakesNoInterimResponseHoldsUpNoOther(t *testing.T) {
	f, sent, cut := newFixture(t), make(chan struct{}), make(chan struct{})
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/hints" {
			return
		}
		for range maxQueuedInterim + 1 {
			w.WriteHeader(http.StatusEarlyHints)
		}
		<-r.Context().Done()
		close(cut)
	})
	f.serveRules(h2cRuleToShop())
	f.client.Timeout = waitLimit
	released, release := context.WithCancel(t.Context())
	slow := blockedWriter{httptest.NewRecorder(), sync.OnceFunc(func() {
		close(sent)
		<-released.Done()
	})}
	var group sync.WaitGroup
	group.Go(func() { f.serve(slow, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/hints", nil), 80) })
	<-sent

	assert.Equal(t, http.StatusOK, f.get("/").status)

	<-cut
	release()
	group.Wait()
	assert.Equal(t, http.StatusBadGateway, slow.Code, "the queue is bounded")
}

// A fault here shows under the race detector, or as a crash.
func TestAClientMayResetItsStreamDuringAnInterimResponse(t *testing.T) {
	f, began := newFixture(t), make(chan struct{}, 1)
	f.speakHTTP2()
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", strings.Repeat("x", 1000))
		w.WriteHeader(http.StatusEarlyHints)
		began <- struct{}{}
		for r.Context().Err() == nil {
			w.WriteHeader(http.StatusEarlyHints)
		}
	})
	f.serveRules(ruleTo("shop"))
	for range 100 {
		ctx, cancel := context.WithCancel(t.Context())
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+f.address, nil)
		require.NoError(t, err)
		go func() {
			<-began
			cancel()
		}()
		_, err = f.client.Do(req) //nolint:bodyclose // There is no response.
		require.Error(t, err)
		<-ctx.Done()
	}
	assert.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
}
