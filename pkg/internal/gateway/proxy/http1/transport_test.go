//go:build unix

package http1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	waitLimit = 30 * time.Second
	okAnswer  = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

// fixture is a Transport and a backend for it.
type fixture struct {
	Transport

	t              *testing.T
	url            string
	opened, closed atomic.Int32
}

// inBothSchemes runs a test over plain HTTP and over TLS.
func inBothSchemes(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *fixture)) {
	t.Helper()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			f := &fixture{t: t, Transport: Transport{Dial: new(net.Dialer).DialContext, HandshakeTimeout: waitLimit, MaxIdle: 8, IdleTimeout: time.Hour}}
			server := httptest.NewUnstartedServer(handler)
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				switch state {
				case http.StateNew:
					f.opened.Add(1)
				case http.StateClosed:
					f.closed.Add(1)
				default:
				}
			}
			if scheme == "https" {
				server.StartTLS()
				f.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
			} else {
				server.Start()
			}
			t.Cleanup(server.Close)
			f.url = server.URL
			test(t, f)
		})
	}
}

// raw takes over the connection, and closes it at the end.
func raw(serve func(net.Conn, *bufio.Reader, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		serve(conn, buffered.Reader, r)
	}
}

func (f *fixture) send(ctx context.Context, method, path string, body io.Reader) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, f.url+path, body)
	if err != nil {
		return "", err
	}
	res, err := f.Send(req, nil)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	return string(content), err
}

func (f *fixture) mustSend(method, path string) string {
	f.t.Helper()
	body, err := f.send(f.t.Context(), method, path, nil)
	require.NoError(f.t, err)
	return body
}

// awaitNoise waits until the only idle connection has something to read, and leaves it unread.
func (f *fixture) awaitNoise() {
	f.t.Helper()
	_, address, _ := strings.Cut(f.url, "://")
	socket, err := f.idle[address][0].socket.(*net.TCPConn).SyscallConn()
	require.NoError(f.t, err)
	require.NoError(f.t, socket.Read(func(fd uintptr) bool {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		return !errors.Is(err, syscall.EAGAIN)
	}))
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

func TestEachCallerGetsItsOwnAnswerOnSharedConnections(t *testing.T) {
	inBothSchemes(t, echo, func(t *testing.T, f *fixture) {
		const callers, calls = 8, 50
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				for call := range calls {
					sent := strings.Repeat(fmt.Sprint(caller, call), call*20)
					got, err := f.send(t.Context(), http.MethodPost, "/", strings.NewReader(sent))
					if assert.NoError(t, err) {
						assert.Equal(t, sent, got)
					}
				}
			})
		}
		group.Wait()
		assert.Less(t, int(f.opened.Load()), callers*calls/4)
	})
}

func TestAConnectionThatTheBackendHasClosedOrWrittenToIsNotReused(t *testing.T) {
	idle := make(chan struct{})
	handler := raw(func(conn net.Conn, rest *bufio.Reader, r *http.Request) {
		const stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
		if r.URL.Path == "/at-once" {
			_, _ = io.WriteString(conn, okAnswer+stray)
			_, _ = rest.ReadByte()
			return
		}
		if _, _ = io.WriteString(conn, okAnswer); r.URL.Path == "/" {
			return
		}
		if <-idle; r.URL.Path == "/later" {
			_, _ = io.WriteString(conn, stray)
			_, _ = rest.ReadByte()
		}
	})
	for _, path := range []string{"/at-once", "/later", "/closed"} {
		inBothSchemes(t, handler, func(t *testing.T, f *fixture) {
			require.Equal(t, "ok", f.mustSend(http.MethodGet, path))
			if path != "/at-once" {
				idle <- struct{}{}
				f.awaitNoise()
			}
			assert.Equal(t, "ok", f.mustSend(http.MethodPost, "/"), path)
		})
	}
}

func TestOnlyASafeRequestIsReplayedWhenAReusedConnectionBreaks(t *testing.T) {
	answerOnce := raw(func(conn net.Conn, rest *bufio.Reader, _ *http.Request) {
		_, _ = io.WriteString(conn, okAnswer)
		_, _ = http.ReadRequest(rest)
	})
	inBothSchemes(t, answerOnce, func(t *testing.T, f *fixture) {
		f.mustSend(http.MethodGet, "/")
		assert.Equal(t, "ok", f.mustSend(http.MethodGet, "/"))
		_, err := f.send(t.Context(), http.MethodPost, "/", nil)
		require.Error(t, err)
		assert.EqualValues(t, 2, f.opened.Load())
	})
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	inBothSchemes(t, echo, func(t *testing.T, f *fixture) {
		f.MaxIdle, f.IdleTimeout = 0, 10*time.Millisecond
		f.mustSend(http.MethodGet, "/")
		require.Eventually(t, func() bool { return f.closed.Load() == 1 }, waitLimit, time.Millisecond, "one too many")
		f.MaxIdle = 1
		f.mustSend(http.MethodGet, "/")
		require.Eventually(t, func() bool { return f.closed.Load() == 2 }, waitLimit, time.Millisecond, "one that is too old")
	})
}

func TestARequestEndsWithItsContextOrItsBody(t *testing.T) {
	arrived := make(chan struct{}, 10)
	inBothSchemes(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}, func(t *testing.T, f *fixture) {
		reason := errors.New("no longer wanted")
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() {
			<-arrived
			cancel(reason)
		}()
		_, err := f.send(ctx, http.MethodGet, "/", nil)
		require.ErrorIs(t, err, reason)

		_, err = f.send(t.Context(), http.MethodPost, "/", iotest.ErrReader(reason))
		require.ErrorContains(t, err, reason.Error())
		<-arrived
	})
}

func TestAHeadThatCannotBeForwardedIsAnError(t *testing.T) {
	inBothSchemes(t, raw(func(conn net.Conn, _ *bufio.Reader, r *http.Request) {
		_, _ = io.WriteString(conn, map[string]string{
			"/large":  "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxHeadBytes+1<<16) + "\r\n\r\n",
			"/hints":  strings.Repeat("HTTP/1.1 103 Early Hints\r\nX: "+strings.Repeat("x", maxHeadBytes/2)+"\r\n\r\n", 3) + okAnswer,
			"/status": "HTTP/1.1 099 Odd\r\n\r\n" + okAnswer,
		}[r.URL.Path])
	}), func(t *testing.T, f *fixture) {
		for _, path := range []string{"/large", "/hints", "/status"} {
			_, err := f.send(t.Context(), http.MethodGet, path, nil)
			require.Error(t, err, path)
		}
	})
}

func TestABackendsCertificateIsVerified(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(echo))
	defer server.Close()
	f := &fixture{t: t, url: server.URL, Transport: Transport{
		Dial: new(net.Dialer).DialContext, HandshakeTimeout: waitLimit, TLS: &tls.Config{MinVersion: tls.VersionTLS12},
	}}
	_, err := f.send(t.Context(), http.MethodGet, "/", nil)
	var refused *tls.CertificateVerificationError
	assert.ErrorAs(t, err, &refused)
}
