package router

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// writeTimeoutConn fails its writes once the client has stopped reading for the limit.
type writeTimeoutConn struct {
	net.Conn

	limit time.Duration
	// renewal is when the deadline is next extended. Extending it for each write would be slow.
	renewal atomic.Pointer[time.Time]
}

func (c *writeTimeoutConn) Write(p []byte) (int, error) {
	if now, renewal := time.Now(), c.renewal.Load(); renewal == nil || now.After(*renewal) {
		c.renewal.Store(new(now.Add(c.limit / 10)))
		if err := c.Conn.SetWriteDeadline(now.Add(c.limit)); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(p)
}

// SetWriteDeadline does nothing, as the server would clear the deadline after each request.
func (c *writeTimeoutConn) SetWriteDeadline(time.Time) error { return nil }

// CloseWrite lets the server half-close, so that a client still sending gets its answer and not a reset.
func (c *writeTimeoutConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// writeTimeoutStream ends an HTTP/2 response that the client has stopped reading. Such a client
// grants no flow-control window, so no write to the connection blocks and writeTimeoutConn sees nothing.
type writeTimeoutStream struct {
	http.ResponseWriter

	limit time.Duration
	timer *time.Timer

	mu sync.Mutex
	// released is set once the handler has returned, after which the writer must not be used.
	released bool
}

func (s *writeTimeoutStream) Write(p []byte) (int, error) {
	defer s.startTimer().Stop()
	return s.ResponseWriter.Write(p)
}

// FlushError is what a ResponseController calls.
func (s *writeTimeoutStream) FlushError() error {
	defer s.startTimer().Stop()
	return http.NewResponseController(s.ResponseWriter).Flush()
}

// startTimer uses a timer, because each change to a stream's deadline is a message to the connection's goroutine.
func (s *writeTimeoutStream) startTimer() *time.Timer {
	if s.timer == nil {
		s.timer = time.AfterFunc(s.limit, s.interrupt)
	} else {
		s.timer.Reset(s.limit)
	}
	return s.timer
}

func (s *writeTimeoutStream) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.released {
		_ = http.NewResponseController(s.ResponseWriter).SetWriteDeadline(time.Unix(1, 0))
	}
}

func (s *writeTimeoutStream) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
}

// readTimeoutBody fails its reads once the client has stopped sending for the limit.
type readTimeoutBody struct {
	io.ReadCloser

	limit time.Duration
	timer *time.Timer
	// ended is set once the whole body is read, and stalled once a read has timed out.
	ended, stalled atomic.Bool
	// unfinishedRead is set during a read, and stays set if that fails.
	unfinishedRead atomic.Bool

	// reading is held during a read. It guards released, which is set if the handler returns before the body has ended.
	reading  sync.Mutex
	released bool

	mu sync.Mutex
	// control is nil once the handler has returned, after which it must not be used.
	control *http.ResponseController
}

func newReadTimeoutBody(w http.ResponseWriter, body io.ReadCloser, limit time.Duration) *readTimeoutBody {
	b := &readTimeoutBody{ReadCloser: body, limit: limit, control: http.NewResponseController(w)}
	b.timer = time.AfterFunc(limit, b.interrupt)
	b.timer.Stop()
	return b
}

func (b *readTimeoutBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.released {
		return 0, http.ErrBodyReadAfterClose
	}
	b.timer.Reset(b.limit)
	b.unfinishedRead.Store(true)
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	// Request.Write reads once more after the end, by when the response may have begun and the server closed the body.
	if errors.Is(err, http.ErrBodyReadAfterClose) && b.ended.Load() {
		err = io.EOF
	}
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	b.unfinishedRead.Store(err != nil && !b.ended.Load())
	return n, err
}

func (b *readTimeoutBody) interrupt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil {
		b.stalled.Store(true)
		_ = b.control.SetReadDeadline(time.Now())
	}
}

// release is called when the handler returns. It also sets a deadline for the server's own reading of the rest of the body.
func (b *readTimeoutBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended.Load() {
		b.endReads()
		if !b.stalled.Load() {
			_ = b.control.SetReadDeadline(time.Now().Add(b.limit))
		}
	}
	b.control = nil
}

// endReads returns once a transport can no longer read the body. If the HTTP/1 server found a read under
// way, it would clear the deadline as it ended that, and then wait for ever for a client that sends no more.
func (b *readTimeoutBody) endReads() {
	if !b.reading.TryLock() {
		_ = b.control.SetReadDeadline(time.Unix(1, 0))
		b.reading.Lock()
	}
	b.released = true
	b.reading.Unlock()
}
