package relays

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

const (
	// maxHandshakeBytes is all that a caller may send before it is admitted.
	maxHandshakeBytes = 64 << 10
	// acceptsPerSecond keeps a flood of handshakes from taking the CPU that heartbeats and reconciles need.
	acceptsPerSecond = 500
)

var errTooMuch = errors.New("the handshake is too long")

// socket is the net.Listener of the HTTP server.
type socket struct {
	net.Listener

	ctx       context.Context
	tls       *tls.Config
	accepts   *rate.Limiter
	strangers strangers
}

func newSocket(ctx context.Context, tcp net.Listener) (*socket, error) {
	// The outer TLS proves nothing, so its key is a throwaway, of a type that every proxy knows.
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := relay.SelfSigned(key)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	return &socket{Listener: tcp, ctx: ctx, tls: config, accepts: rate.NewLimiter(acceptsPerSecond, 2*acceptsPerSecond)}, err
}

func (s *socket) Accept() (net.Conn, error) {
	if err := s.accepts.Wait(s.ctx); err != nil {
		return nil, err
	}
	tcp, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	raw := &meteredConn{Conn: tcp}
	raw.ctx, raw.end = context.WithCancel(s.ctx)
	forget := s.strangers.add(raw)
	deadline := time.AfterFunc(relay.HandshakeTimeout, raw.end)
	raw.admitted = func() { deadline.Stop(); forget() }
	context.AfterFunc(raw.ctx, func() {
		_ = tcp.Close()
		raw.admitted()
	})
	return &conn{meteredConn: raw, outer: sync.OnceValue(func() net.Conn { return s.unwrap(raw) })}, nil
}

// unwrap takes off the outer TLS, if there is any. A reverse proxy that has ended it may pass the WebSocket on in plain HTTP.
func (s *socket) unwrap(raw net.Conn) net.Conn {
	const tlsHandshakeRecord, smallestBuffer = 0x16, 16
	peeked := peekedConn{raw, bufio.NewReaderSize(raw, smallestBuffer)}
	if first, err := peeked.reader.Peek(1); err != nil {
		_ = raw.Close()
	} else if first[0] == tlsHandshakeRecord {
		return tls.Server(peeked, s.tls)
	}
	return peeked
}

type peekedConn struct {
	net.Conn

	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// conn is what the HTTP server reads and writes. Deadlines and Close go straight to the TCP connection.
type conn struct {
	*meteredConn

	outer func() net.Conn
}

func (c *conn) Read(p []byte) (int, error)  { return c.outer().Read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.outer().Write(p) }

type connKey struct{}

func withConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c.(*conn).meteredConn)
}

func connOf(ctx context.Context) *meteredConn { return ctx.Value(connKey{}).(*meteredConn) }

// meteredConn counts what arrives on a TCP connection, below all layers that could hide a flood.
type meteredConn struct {
	net.Conn

	// ctx ends when the connection closes, and end closes it.
	ctx context.Context
	end context.CancelFunc
	// admitted lifts the deadline of the handshake.
	admitted func()

	// overhead counts the bytes that have arrived, less those that a guard found to be data of streams, or that have been paid for.
	overhead atomic.Int64
	// allowance pays for overhead. It is nil while the caller is a stranger.
	allowance atomic.Pointer[rate.Limiter]
}

// admit replaces the limits of a stranger with a limit on the rate of overhead.
func (c *meteredConn) admit(allowance *rate.Limiter) {
	c.allowance.Store(allowance)
	c.admitted()
}

func (c *meteredConn) Read(p []byte) (int, error) {
	if c.allowance.Load() != nil {
		_ = c.SetReadDeadline(time.Now().Add(relay.MaxSilence))
	}
	n, err := c.Conn.Read(p[:min(len(p), maxHandshakeBytes/2)])
	// The allowance is not charged for what may be data that still waits in the buffers of TLS.
	excess := c.overhead.Add(int64(n)) - maxHandshakeBytes
	if excess <= 0 {
		return n, err
	}
	allowance := c.allowance.Load()
	if allowance == nil {
		c.end()
		return 0, errTooMuch
	}
	c.overhead.Add(-excess)
	if err := allowance.WaitN(c.ctx, int(excess)); err != nil {
		return 0, err
	}
	return n, err
}

func (c *meteredConn) Close() error {
	c.end()
	return nil
}
