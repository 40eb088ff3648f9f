package relay

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"
)

// streamPair returns the two ends of a stream, in a session of its own.
func streamPair(t *testing.T) (near, far *yamux.Stream) {
	t.Helper()
	a, b := net.Pipe()
	opener, err := yamux.Server(a, sessionConfig())
	require.NoError(t, err)
	acceptor, err := yamux.Client(b, sessionConfig())
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = opener.Close(), acceptor.Close() })
	near, err = opener.OpenStream()
	require.NoError(t, err)
	far, err = acceptor.AcceptStream()
	require.NoError(t, err)
	return near, far
}

func TestABusyConnectionMovesBetweenStreamsAndLosesNothing(t *testing.T) {
	client, hubEnd := net.Pipe()
	server, relayEnd := net.Pipe()
	defer client.Close()
	defer server.Close()
	go func() { _, _ = io.Copy(server, server) }()
	hub, relay := &Splice{Conn: hubEnd}, &Splice{Conn: relayEnd}

	const moves, perMove = 20, 100 << 10
	sent, echoed := make([]byte, moves*perMove), make([]byte, moves*perMove)
	rand.Read(sent)
	go func() { _, _ = client.Write(sent) }()
	due := make(chan struct{}, moves)
	go func() {
		for part := range slices.Chunk(echoed, perMove) {
			_, _ = io.ReadFull(client, part)
			due <- struct{}{}
		}
	}()

	for range moves {
		// The stream passes through another replica.
		hubStream, peerStream := streamPair(t)
		sessionStream, relayStream := streamPair(t)
		go Join(peerStream, sessionStream)
		leave, leaveNow := context.WithCancel(t.Context())
		intact := make(chan bool)
		go func() { intact <- hub.Carry(t.Context(), hubStream) }()
		go func() { intact <- relay.Carry(leave, relayStream) }()
		<-due
		leaveNow()
		require.True(t, <-intact)
		require.True(t, <-intact)
		require.True(t, hub.Progress.Matches(relay.Progress), "%+v, %+v", hub.Progress, relay.Progress)
	}
	assert.True(t, bytes.Equal(sent, echoed))
}

func TestAConnectionThatClosesCannotGoOn(t *testing.T) {
	server, relayEnd := net.Pipe()
	hubStream, relayStream := streamPair(t)
	go func() {
		_, _ = server.Write([]byte("bye"))
		_ = server.Close()
	}()
	received := make(chan string, 1)
	go func() {
		all, _ := io.ReadAll(hubStream)
		received <- string(all)
		_ = hubStream.Close()
	}()
	assert.False(t, (&Splice{Conn: relayEnd}).Carry(t.Context(), relayStream))
	assert.Equal(t, "bye", <-received)
}

func TestATokenIsRenewedEarlyAndOutlastsAShortOutage(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	var issued int
	var outage error
	tokens := &tokenCache{clock: clock, route: func(context.Context, Request) (Answer, error) {
		if outage != nil {
			return Answer{}, outage
		}
		issued++
		stream, _ := streamPair(t)
		return Answer{Reply{Token: fmt.Sprint("token-", issued), TokenSeconds: 3600}, stream}, nil
	}}
	after := func(wait time.Duration) string {
		clock.Step(wait)
		token, err := tokens.get(t.Context())
		if err != nil {
			return err.Error()
		}
		return token
	}

	assert.Equal(t, "token-1", after(0))
	assert.Equal(t, "token-1", after(29*time.Minute))
	assert.Equal(t, "token-2", after(time.Minute))
	outage = ErrAbsent
	assert.Equal(t, "token-2", after(59*time.Minute))
	assert.Equal(t, ErrAbsent.Error(), after(31*24*time.Hour))
	outage = nil
	assert.Equal(t, "token-3", after(0))
	tokens.forget("token-2")
	assert.Equal(t, "token-3", after(0))
	tokens.forget("token-3")
	assert.Equal(t, "token-4", after(0))
}
