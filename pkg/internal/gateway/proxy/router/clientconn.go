package router

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// clientConn is a connection from a client. Once it is known to speak HTTP/2, its reads and writes are
// buffered: Go's server would make two system calls to read each frame, and one to write nearly each.
type clientConn struct {
	*writeTimeoutConn

	start sync.Once
	// batched is nil until startBuffering, and reader until the next Read after that.
	batched atomic.Pointer[batchingConn]
	reader  *bufio.Reader
}

func newClientConn(conn net.Conn, stallLimit time.Duration) *clientConn {
	return &clientConn{writeTimeoutConn: &writeTimeoutConn{Conn: conn, limit: stallLimit}}
}

type clientConnKey struct{}

// withClientConn is a server's ConnContext.
func withClientConn(ctx context.Context, conn net.Conn) context.Context {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return context.WithValue(ctx, clientConnKey{}, conn)
}

// startBuffering is called with the context of each HTTP/2 request.
func startBuffering(ctx context.Context) {
	if c, ok := ctx.Value(clientConnKey{}).(*clientConn); ok {
		c.start.Do(func() { c.batched.Store(newBatchingConn(c.writeTimeoutConn)) })
	}
}

func (c *clientConn) Read(p []byte) (int, error) {
	if c.reader == nil {
		if c.batched.Load() == nil {
			return c.writeTimeoutConn.Read(p)
		}
		c.reader = bufio.NewReader(c.writeTimeoutConn)
	}
	return c.reader.Read(p)
}

func (c *clientConn) Write(p []byte) (int, error) {
	if batched := c.batched.Load(); batched != nil {
		return batched.Write(p)
	}
	return c.writeTimeoutConn.Write(p)
}

func (c *clientConn) Close() error {
	c.start.Do(func() {}) // A request that starts late must not leave a goroutine behind.
	if batched := c.batched.Load(); batched != nil {
		return batched.closeWhenSent()
	}
	return c.writeTimeoutConn.Close()
}
