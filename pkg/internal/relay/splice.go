package relay

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// stuckAfter is how long a stream may take no data before its connection is given up.
	stuckAfter = 30 * time.Second
	// copyBuffer is small, because every connection holds two for as long as it lasts, and the buffers of TLS and yamux grow
	// to match. With its framing it fits the WebSocket's write buffer of 4 KiB, and so leaves in one piece.
	copyBuffer = 4000
	// maxBacklog is several times what the windows of a stream, and of one that it is forwarded in, can hold.
	maxBacklog = 4 << 20
)

// Progress counts the bytes of a connection that one end has sent to streams, and received from them.
type Progress struct {
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
}

// Matches reports whether each end has received all that the other sent.
func (p Progress) Matches(other Progress) bool {
	return p.Sent == other.Received && p.Received == other.Sent
}

// Splice carries a connection over one stream after another.
//
// Either end leaves a stream by closing its half, and reads on until the other end has done the same. No byte is then
// on its way, so the connection can go on in a new stream. If a stream breaks instead, the two ends' Progress shows whether any was lost.
type Splice struct {
	Conn net.Conn
	// Progress may be read between calls to Carry.
	Progress Progress

	// backlog has what arrived after this end began to leave its stream. Waiting for Conn to take that could
	// deadlock, since Conn's other end may be waiting to be read.
	backlog []byte
}

// Carry copies both ways until the stream ends, or until leave does and the other end has followed. It
// reports whether the connection can go on in another stream.
func (s *Splice) Carry(leave context.Context, stream *yamux.Stream) (intact bool) {
	if s.Conn.SetDeadline(time.Time{}) != nil {
		_ = stream.Close()
		return false
	}
	leave, stopSending := context.WithCancel(leave)
	interrupted, sent := make(chan struct{}), make(chan bool)
	context.AfterFunc(leave, func() {
		_ = s.Conn.SetDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	go func() { sent <- s.send(stream) }()
	intact = s.receive(stream)
	stopSending()
	<-interrupted
	return <-sent && intact
}

func (s *Splice) send(stream *yamux.Stream) (intact bool) {
	defer stream.Close()
	buffer := make([]byte, copyBuffer)
	for {
		n, readErr := s.Conn.Read(buffer)
		s.Progress.Sent += int64(n)
		_ = stream.SetWriteDeadline(time.Now().Add(stuckAfter))
		if _, err := stream.Write(buffer[:n]); err != nil {
			return false
		}
		if readErr != nil {
			return errors.Is(readErr, os.ErrDeadlineExceeded)
		}
	}
}

func (s *Splice) receive(stream *yamux.Stream) (intact bool) {
	data, buffer := s.backlog, make([]byte, copyBuffer)
	for s.backlog = nil; s.deliver(data); {
		n, err := readAndShrink(stream, buffer)
		if err != nil {
			return true
		}
		s.Progress.Received += int64(n)
		data = buffer[:n]
	}
	return false
}

func (s *Splice) deliver(data []byte) (intact bool) {
	if len(s.backlog) == 0 && len(data) > 0 {
		n, err := s.Conn.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err == nil
		}
		data = data[n:]
	}
	s.backlog = append(s.backlog, data...)
	return len(s.backlog) <= maxBacklog
}

// Join copies between two streams until both have ended. It passes the closing of each half on, as a Splice needs.
func Join(a, b *yamux.Stream) {
	pass := func(to, from *yamux.Stream) {
		defer to.Close()
		buffer := make([]byte, copyBuffer)
		for {
			n, err := readAndShrink(from, buffer)
			if err != nil {
				return
			}
			_ = to.SetWriteDeadline(time.Now().Add(stuckAfter))
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		pass(a, b)
	}()
	pass(b, a)
	<-done
}

// readAndShrink frees a stream's buffer whenever it runs empty. yamux would keep it at the size of the largest listing.
func readAndShrink(stream *yamux.Stream, into []byte) (int, error) {
	defer stream.Shrink()
	return stream.Read(into)
}
