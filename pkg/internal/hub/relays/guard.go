package relays

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"golang.org/x/time/rate"
)

// The parts of yamux's frame header, from its specification, that the guard looks at.
const (
	headerSize = 12

	frameData         = 0
	frameWindowUpdate = 1
	framePing         = 2
	flagSYN           = 1

	// maxData is the window of a stream.
	maxData = 256 << 10
)

var (
	errOpensStream = errors.New("a relay may not open a stream")
	errPingFlood   = errors.New("too many pings")
	errLargeFrame  = errors.New("a frame is larger than a stream's window")
)

// budget is what all of one cluster's sessions on a replica may send. Reading slows down past it.
type budget struct {
	// data is for what streams carry. overhead is for all else: the framing of
	// TLS, the WebSocket and yamux, which costs far more CPU for each byte.
	data, overhead *rate.Limiter
}

func newBudget() budget {
	return budget{data: rate.NewLimiter(16<<20, 16<<20), overhead: rate.NewLimiter(512<<10, 1<<20)}
}

// guard passes a relay's frames on to yamux, and fails on those that yamux
// would spend memory on without limit: it queues new streams, and starts a goroutine for each ping.
type guard struct {
	io.ReadWriteCloser

	ctx         context.Context
	data, pings *rate.Limiter
	// onData is told of bytes that a stream carried, and onViolation of the error that ends the session.
	onData      func(bytes int)
	onViolation func(error)

	header [headerSize]byte
	// unread is the part of header, and dataLeft that of the frame's data, that yamux has yet to read.
	unread   []byte
	dataLeft int
}

func newPingLimit() *rate.Limiter { return rate.NewLimiter(1, 10) }

func (g *guard) Read(p []byte) (int, error) {
	if len(g.unread) == 0 && g.dataLeft == 0 {
		if err := g.nextFrame(); err != nil {
			return 0, err
		}
	}
	if len(g.unread) > 0 {
		n := copy(p, g.unread)
		g.unread = g.unread[n:]
		return n, nil
	}
	n, err := g.ReadWriteCloser.Read(p[:min(len(p), g.dataLeft)])
	g.dataLeft -= n
	g.onData(n)
	return n, err
}

func (g *guard) nextFrame() error {
	if _, err := io.ReadFull(g.ReadWriteCloser, g.header[:]); err != nil {
		return err
	}
	kind, opens, length := g.header[1], binary.BigEndian.Uint16(g.header[2:])&flagSYN != 0, binary.BigEndian.Uint32(g.header[8:])
	var violation error
	switch {
	case opens && (kind == frameData || kind == frameWindowUpdate):
		violation = errOpensStream
	case opens && kind == framePing && !g.pings.Allow():
		violation = errPingFlood
	case kind == frameData && length > maxData:
		violation = errLargeFrame
	case kind == frameData:
		if err := g.data.WaitN(g.ctx, int(length)); err != nil {
			return err
		}
		g.dataLeft = int(length)
	}
	if violation != nil {
		g.onViolation(violation)
		return violation
	}
	g.unread = g.header[:]
	return nil
}
