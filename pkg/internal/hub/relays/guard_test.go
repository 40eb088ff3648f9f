package relays

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
)

func frame(kind byte, flags uint16, length uint32, data string) []byte {
	header := binary.BigEndian.AppendUint16([]byte{0, kind}, flags)
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(header, 2), length), data...)
}

// recording is a relay that has sent some bytes, and ignores what it is sent.
type recording struct{ io.Reader }

func (recording) Write(p []byte) (int, error) { return len(p), nil }
func (recording) Close() error                { return nil }

func guarded(ctx context.Context, sent io.Reader) *guard {
	return &guard{
		ReadWriteCloser: recording{sent}, ctx: ctx, data: rate.NewLimiter(rate.Inf, 0), pings: newPingLimit(),
		onData: func(int) {}, onViolation: func(error) {},
	}
}

func TestTheGuardPassesFramesUpToTheFirstThatIsForbidden(t *testing.T) {
	const flagACK = 2
	// Data that looks like a forbidden header is only data.
	opening := frame(frameWindowUpdate, flagSYN, 0, "")
	allowed := slices.Concat(frame(frameWindowUpdate, flagACK, 1<<30, ""), frame(frameData, 0, headerSize, string(opening)), frame(framePing, flagSYN, 7, ""))
	for forbidden, want := range map[string]error{
		string(opening): errOpensStream,
		string(frame(frameData, flagSYN, 1, "x")):  errOpensStream,
		string(frame(frameData, 0, maxData+1, "")): errLargeFrame,
	} {
		g, data := guarded(t.Context(), iotest.OneByteReader(bytes.NewReader(slices.Concat(allowed, []byte(forbidden))))), 0
		g.onData = func(bytes int) { data += bytes }
		passed, err := io.ReadAll(g)
		require.ErrorIs(t, err, want)
		assert.Equal(t, allowed, passed)
		assert.Equal(t, headerSize, data)
	}
}

func TestDataPastTheBudgetIsNotRead(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	one := frame(frameData, 0, 4, "data")
	g := guarded(ctx, bytes.NewReader(bytes.Repeat(one, 10)))
	g.data = rate.NewLimiter(0, 12) // A budget that never fills up again fails where a real one would wait.
	passed, err := io.ReadAll(g)
	require.Error(t, err)
	assert.Equal(t, bytes.Repeat(one, 3), passed)
}

// FuzzGuard gives yamux, behind the guard, whatever a relay can send.
func FuzzGuard(f *testing.F) {
	f.Add(slices.Concat(frame(frameData, 0, 2, "hi"), frame(framePing, flagSYN, 1, ""), frame(frameWindowUpdate, flagSYN, 0, "")))
	f.Add(frame(frameData, 0, 1<<31, ""))
	f.Fuzz(func(t *testing.T, sent []byte) {
		passed, _ := io.ReadAll(guarded(t.Context(), bytes.NewReader(sent)))
		require.True(t, bytes.HasPrefix(sent, passed))

		config := yamux.DefaultConfig()
		config.LogOutput = io.Discard
		session, err := yamux.Server(guarded(t.Context(), bytes.NewReader(sent)), config)
		require.NoError(t, err)
		<-session.CloseChan()
		assert.Zero(t, session.NumStreams(), "the relay opened a stream")
	})
}
