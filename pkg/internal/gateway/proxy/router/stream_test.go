package router

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func (f *fixture) speakHTTP2() {
	transport := &http.Transport{Protocols: &http.Protocols{}, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	f.client.Transport = transport
}

// begin sends a request's head, and returns once the backend has it.
func (f *fixture) begin(head string, arrived <-chan struct{}) net.Conn {
	f.t.Helper()
	conn, err := new(net.Dialer).DialContext(f.t.Context(), "tcp", f.address)
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(f.t, conn.SetDeadline(time.Now().Add(waitLimit)))
	_, err = io.WriteString(conn, head)
	require.NoError(f.t, err)
	<-arrived
	return conn
}

func TestAStreamEndsOnceItsRouteHasLostItsBackend(t *testing.T) {
	f, arrived := newFixture(t, func(r *Router) { r.permitGrace = 0 }), make(chan struct{})
	f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		switch r.URL.Path {
		case "/events":
			_ = control.Flush()
			arrived <- struct{}{}
			<-r.Context().Done()
		case "/upload":
			arrived <- struct{}{}
			_, _ = io.Copy(io.Discard, r.Body)
		default:
			conn, _, _ := control.Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			arrived <- struct{}{}
			_, _ = io.Copy(conn, conn)
		}
	})
	f.serveRules(ruleTo("shop"))
	f.begin("GET /events HTTP/1.1\r\nHost: a\r\n\r\n", arrived)
	upload := f.begin("POST /upload HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", arrived)
	socket := f.begin("GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", arrived)
	echoes := bufio.NewReader(socket)
	res, err := http.ReadResponse(echoes, nil)
	require.NoError(t, err)
	defer res.Body.Close()

	f.serveRules(ruleTo("shop"), ruleTo("other"))
	for range 20 {
		_, err = io.WriteString(socket, "ping\n")
		require.NoError(t, err)
		_, err = echoes.ReadString('\n')
		require.NoError(t, err, "a change that keeps the backend cuts nothing")
	}
	assert.EqualValues(t, 3, f.Active())

	// Another route's use of the backend does not keep the stream open.
	withdrawn := snapshotOf(ruleTo("other"))
	withdrawn.Routes = append(withdrawn.Routes, snapshot.Route{Name: "theirs", Rules: []snapshot.Rule{ruleTo("shop")}})
	f.load(withdrawn)
	assert.Eventually(t, func() bool {
		_, _ = io.WriteString(upload, "1\r\na\r\n")
		return f.Active() == 0
	}, waitLimit, 10*time.Millisecond)
}

func TestAnHTTP2ClientThatGrantsNoWindowIsCutOff(t *testing.T) {
	f := newFixture(t, func(r *Router) { r.stallLimit = 500 * time.Millisecond })
	f.speakHTTP2()
	f.backend("endless", func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<16); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	f.serveRules(ruleTo("endless"))
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.address, nil)
	require.NoError(t, err)
	res, err := f.client.Do(req)
	require.NoError(t, err)
	defer res.Body.Close()

	assert.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, 10*time.Millisecond)
}

func TestASilentGRPCRequestToAnHTTP1BackendTimesOut(t *testing.T) {
	f := newFixture(t, func(r *Router) { r.stallLimit = 500 * time.Millisecond })
	f.speakHTTP2()
	f.client.Timeout = waitLimit
	f.echo("shop")
	f.serveRules(ruleTo("shop"))
	silent, rest := io.Pipe()
	defer rest.Close()

	assert.Equal(t, stalledClient.message, f.send(http.MethodPost, "/", silent, "Content-Type", "application/grpc").header.Get("Grpc-Message"))
}
