package http1

import (
	"bufio"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// maxHeadBytes bounds the head of a response, as http.Transport does by default.
	maxHeadBytes   = 10 << 20
	copyBufferSize = 32 << 10
)

var errHeadTooLarge = errors.New("the head of the response is too large")

// conn is a connection to a backend. It carries one request at a time.
type conn struct {
	transport *Transport
	address   string
	// socket is the TCP connection. stream is the same, or TLS on top of it.
	socket, stream net.Conn
	reader         *bufio.Reader
	writer         *bufio.Writer
	// socketIsQuiet reports, without waiting, whether the socket is open and has nothing to read.
	socketIsQuiet func() bool
	// close may be called at any time, and interrupts reads and writes.
	close func()

	// readLimit is how many more bytes may be read, and answered is set once the current request has got any.
	readLimit int64
	answered  bool
	// writeFailed tells a failure of the connection from one of the request's body.
	writeFailed bool
	idleSweeps  int
}

func newConn(t *Transport, address string, socket, stream net.Conn) *conn {
	c := &conn{
		transport: t, address: address, socket: socket, stream: stream,
		socketIsQuiet: quietCheck(socket), close: func() { _ = socket.Close() },
	}
	c.reader, c.writer = bufio.NewReader(c), bufio.NewWriter(c)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if c.readLimit <= 0 {
		return 0, errHeadTooLarge
	}
	n, err := c.stream.Read(p)
	c.readLimit -= int64(n)
	c.answered = c.answered || n > 0
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.stream.Write(p)
	c.writeFailed = err != nil
	return n, err
}

var copyBuffers = sync.Pool{New: func() any { return new([copyBufferSize]byte) }}

// ReadFrom sends each piece of a body as it comes. Without it, the writer would wait until its buffer was full.
func (c *conn) ReadFrom(body io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[copyBufferSize]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{c}, body, buffer[:])
}

func (c *conn) closeWrite() error {
	if stream, ok := c.stream.(interface{ CloseWrite() error }); ok {
		return stream.CloseWrite()
	}
	return errors.ErrUnsupported
}

// isQuiet reports whether an idle connection is still open, and the backend has sent nothing
// since its last response. Anything that it has sent would pass for the next response.
func (c *conn) isQuiet() bool {
	return c.reader.Buffered() == 0 && (c.stream == c.socket || c.tlsIsQuiet()) && c.socketIsQuiet()
}

// tlsIsQuiet looks into the buffers of TLS. With its deadline in the past, a read returns only what is there.
func (c *conn) tlsIsQuiet() bool {
	c.readLimit = math.MaxInt64
	_ = c.stream.SetReadDeadline(time.Unix(1, 0))
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.stream.SetReadDeadline(time.Time{}) == nil
}

// Upgraded is a connection whose backend has switched protocols.
type Upgraded struct{ conn *conn }

// Read begins with what the backend sent right after its 101.
func (u *Upgraded) Read(p []byte) (int, error) { return u.conn.reader.Read(p) }

func (u *Upgraded) Write(p []byte) (int, error) { return u.conn.stream.Write(p) }

// CloseWrite tells the backend that nothing more will be sent.
func (u *Upgraded) CloseWrite() error { return u.conn.closeWrite() }

// Close interrupts reads and writes.
func (u *Upgraded) Close() error { return u.conn.socket.Close() }
