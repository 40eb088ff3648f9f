package router

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"
)

// maxBatch is how many bytes may be pending before Write blocks.
const maxBatch = 64 << 10

// batches are shared, so that an idle connection holds none.
var batches = sync.Pool{New: func() any { return new([]byte) }}

// batchingConn joins small writes. Go's HTTP/2 flushes nearly each frame by
// itself, which costs a unary gRPC call three system calls at either end.
type batchingConn struct {
	net.Conn

	mu sync.Mutex
	// changed wakes both the writers and the sender: there is data to send, room for more, or an error.
	changed sync.Cond
	// pending is nil if there is nothing to send.
	pending *[]byte
	// err is what Write returns from now on.
	err error
	// sending is set while the sender runs, and closing if it is to close the connection at its end.
	sending, closing bool
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func batching(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return newBatchingConn(conn), nil
	}
}

func newBatchingConn(conn net.Conn) *batchingConn {
	c := &batchingConn{Conn: conn, sending: true}
	c.changed.L = &c.mu
	go c.send()
	return c
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.pending != nil && len(*c.pending) >= maxBatch {
		c.changed.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.pending == nil {
		c.pending = batches.Get().(*[]byte)
		c.changed.Broadcast()
	}
	*c.pending = append(*c.pending, p...)
	return len(p), nil
}

func (c *batchingConn) send() {
	var err error
	for err == nil && c.awaitPending() {
		runtime.Gosched() // Yielding lets goroutines that are about to write join the batch.
		c.mu.Lock()
		batch := c.pending
		c.pending = nil
		c.changed.Broadcast()
		c.mu.Unlock()
		_, err = c.Conn.Write(*batch)
		*batch = (*batch)[:0]
		batches.Put(batch)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err, c.sending = cmp.Or(c.err, err), false
	c.changed.Broadcast()
	// After any other failure, reads fail too, once they have returned all that the peer sent.
	if c.closing || errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Conn.Close()
	}
}

func (c *batchingConn) awaitPending() (found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.pending == nil {
		c.changed.Wait()
	}
	return c.pending != nil
}

// closeWhenSent ends reads at once, and leaves the closing to the sender. Only a connection whose writes time out may use it.
func (c *batchingConn) closeWhenSent() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err, c.closing = net.ErrClosed, true
	c.changed.Broadcast()
	if !c.sending {
		return c.Conn.Close()
	}
	return c.SetReadDeadline(time.Unix(1, 0))
}

// Close drops what is pending. An HTTP/2 client closes only a connection that it has given up on.
func (c *batchingConn) Close() error {
	c.mu.Lock()
	c.err = net.ErrClosed
	c.changed.Broadcast()
	c.mu.Unlock()
	return c.Conn.Close()
}
