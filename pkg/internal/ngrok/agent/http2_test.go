package agent

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// proxyTo returns the URL of a proxy for an HTTP/2 upstream.
func proxyTo(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.Config.Protocols = &http.Protocols{}
		server.Config.Protocols.SetHTTP1(true)
		server.Config.Protocols.SetUnencryptedHTTP2(true)
		server.Start()
		t.Cleanup(server.Close)
		return server
	}
	r := &route{upstream: upstream{address: serve(handler).Listener.Addr().String()}}
	return serve(r.reverseProxy(r.upstream.http2Transport(nil), newMetrics())).URL
}

// A fault here shows under the race detector, or as a crash.
func TestAClientMayResetItsStreamDuringAnInterimResponse(t *testing.T) {
	url := proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", "</a.css>")
		for range 20 {
			w.WriteHeader(http.StatusEarlyHints)
		}
	})
	client := &http.Transport{Protocols: &http.Protocols{}}
	client.Protocols.SetUnencryptedHTTP2(true)
	enough := errors.New("one hint is enough")
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		assert.Equal(t, textproto.MIMEHeader{"Link": {"</a.css>"}}, header)
		return enough
	}})
	for range 100 {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		require.NoError(t, err)
		_, err = client.RoundTrip(req) //nolint:bodyclose // There is no response.
		require.ErrorContains(t, err, enough.Error())
	}
}

func TestAGRPCErrorThatIsOnlyAHeadStaysInOnePiece(t *testing.T) {
	url := proxyTo(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil // gRPC servers send none.
		w.Header().Set("Grpc-Status", "5")
	})
	for _, enable := range []func(*http.Protocols, bool){(*http.Protocols).SetHTTP1, (*http.Protocols).SetUnencryptedHTTP2} {
		client := &http.Transport{Protocols: &http.Protocols{}}
		enable(client.Protocols, true)
		// An early flush would race with the end of the response, and win only now and then.
		for range 500 {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil)
			require.NoError(t, err)
			res, err := client.RoundTrip(req)
			require.NoError(t, err)
			require.NoError(t, res.Body.Close())
			assert.Equal(t, "5", res.Header.Get("Grpc-Status"))
			require.Zero(t, res.ContentLength, "in %s the head must end the response", res.Proto)
		}
	}
}
