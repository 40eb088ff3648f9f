package router

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBatchedWritesArriveInOrderAndFailWithTheirPeer(t *testing.T) {
	near, far := net.Pipe()
	conn, err := batching(func(context.Context, string, string) (net.Conn, error) { return near, nil })(t.Context(), "", "")
	require.NoError(t, err)
	defer conn.Close()
	sent, failed := make([]byte, 10*maxBatch), make(chan error)
	rand.Read(sent)
	go func() {
		for {
			for chunk := range slices.Chunk(sent, 999) {
				if _, err := conn.Write(chunk); err != nil {
					failed <- err
					return
				}
			}
		}
	}()

	received := make([]byte, len(sent))
	_, err = io.ReadFull(far, received)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, received))

	require.NoError(t, far.Close())
	assert.ErrorIs(t, <-failed, io.ErrClosedPipe)
}

func TestAClientGetsWhatWasWrittenBeforeItsConnectionWasClosed(t *testing.T) {
	near, far := net.Pipe()
	conn := newClientConn(near, waitLimit)
	startBuffering(withClientConn(t.Context(), conn))
	for _, frame := range []string{"last ", "words"} {
		_, err := io.WriteString(conn, frame)
		require.NoError(t, err)
	}
	require.NoError(t, conn.Close())

	_, err := conn.Read(make([]byte, 1))
	require.Error(t, err)
	assert.Equal(t, "last words", readToEnd(t, far))
}

func TestAnHTTP2ClientThatReadsNothingLosesItsConnection(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	conn := newClientConn(near, time.Millisecond)
	startBuffering(withClientConn(t.Context(), conn))
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(waitLimit)))
	_, err := io.WriteString(conn, "frame")
	require.NoError(t, err)

	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}
