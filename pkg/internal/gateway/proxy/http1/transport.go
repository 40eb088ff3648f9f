// Package http1 keeps the proxy's HTTP/1.1 connections to backends. net/http writes and parses every message.
//
// It takes the place of http.Transport, which hands each request to two more goroutines, cannot pass
// on a client's half-close, and may lose the answer of a backend that refuses an upload and hangs up.
// Unlike http.Transport it does not check a request's method, or whether its context has ended already, so the caller must.
package http1

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Transport sends each request to the HOST:PORT in its URL, and keeps the connection for another.
type Transport struct {
	// Dial must return a *net.TCPConn.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS is nil for plain HTTP.
	TLS              *tls.Config
	HandshakeTimeout time.Duration
	// MaxIdle is how many unused connections are kept for each address, and IdleTimeout for how long at most.
	MaxIdle     int
	IdleTimeout time.Duration

	mu sync.Mutex
	// idle has each address's connections, in the order in which they became idle.
	idle map[string][]*conn
	// sweeping is set while a call of sweep is scheduled.
	sweeping bool
}

// sweepsPerTimeout is how often idle connections are looked at during one IdleTimeout.
const sweepsPerTimeout = 10

// Send is http.RoundTripper's RoundTrip, and calls the Got1xxResponse and WroteRequest hooks of httptrace.
// After a 101, the response's body is an *Upgraded, which outlives the request's context.
//
// When halfClose ends, the backend is told that nothing more will be sent, and may still answer. It may be nil.
func (t *Transport) Send(req *http.Request, halfClose context.Context) (*http.Response, error) { //nolint:revive // The request has the call's context.
	if c := t.takeIdle(req.URL.Host); c != nil {
		res, err := c.roundTrip(req, halfClose)
		abandoned := req.Context().Err() != nil || (halfClose != nil && halfClose.Err() != nil)
		if err == nil || abandoned || !c.mayReplay(req) {
			return res, err
		}
		if req.Body != nil {
			req = req.WithContext(req.Context())
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
	c, err := t.connect(req.Context(), req.URL.Host)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, cmp.Or(context.Cause(req.Context()), err)
	}
	return c.roundTrip(req, halfClose)
}

// mayReplay reports whether a request that failed on a reused connection may be sent on a new one.
// The backend probably closed the idle connection just then, but it may also have acted on the request.
func (c *conn) mayReplay(req *http.Request) bool {
	if c.answered || (req.Body != nil && req.GetBody == nil) {
		return false
	}
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return true
	}
	return req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil
}

func (t *Transport) connect(ctx context.Context, address string) (*conn, error) {
	socket, err := t.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stream := socket
	if t.TLS != nil {
		if stream, err = t.handshake(ctx, socket, address); err != nil {
			_ = socket.Close()
			return nil, err
		}
	}
	return newConn(t, address, socket, stream), nil
}

func (t *Transport) handshake(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	config := t.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address)
	}
	ctx, cancel := context.WithTimeout(ctx, t.HandshakeTimeout)
	defer cancel()
	secured := tls.Client(socket, config)
	return secured, secured.HandshakeContext(ctx)
}

// takeIdle returns the usable connection that has been idle for the shortest time, or nil.
func (t *Transport) takeIdle(address string) *conn {
	for {
		c := t.pop(address)
		if c == nil || c.isQuiet() {
			return c
		}
		c.close()
	}
}

func (t *Transport) pop(address string) *conn {
	t.mu.Lock()
	defer t.mu.Unlock()
	idle := t.idle[address]
	if len(idle) == 0 {
		return nil
	}
	last := len(idle) - 1
	c := idle[last]
	t.idle[address] = slices.Delete(idle, last, last+1)
	return c
}

func (t *Transport) putIdle(c *conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	idle := t.idle[c.address]
	if len(idle) >= t.MaxIdle {
		c.close()
		return
	}
	if t.idle == nil {
		t.idle = map[string][]*conn{}
	}
	c.idleSweeps, t.idle[c.address] = 0, append(idle, c)
	if !t.sweeping {
		t.sweeping = true
		time.AfterFunc(t.IdleTimeout/sweepsPerTimeout, t.sweep)
	}
}

// sweep closes the connections that have been idle for too long. It runs only while
// there are idle ones, so a Transport that is no longer used needs no closing.
func (t *Transport) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for address, idle := range t.idle {
		t.idle[address] = slices.DeleteFunc(idle, func(c *conn) bool {
			if c.idleSweeps++; c.idleSweeps < sweepsPerTimeout {
				return false
			}
			c.close()
			return true
		})
		if len(t.idle[address]) == 0 {
			delete(t.idle, address)
		}
	}
	if t.sweeping = len(t.idle) > 0; t.sweeping {
		time.AfterFunc(t.IdleTimeout/sweepsPerTimeout, t.sweep)
	}
}
