package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// awaitIdle waits through several sync rounds of every controller on every spoke.
func (s *story) awaitIdle() {
	s.t.Helper()
	for _, sp := range s.spokes {
		sp.awaitSyncRounds(controllers...)
	}
}

func TestNothingIsWrittenWhileNothingChanges(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	for _, sp := range s.joinTwoSpokes() {
		sp.deployOneOfEach()
	}
	s.awaitIdle()
	cloudflareCalls, ngrokCalls := len(s.Cloudflare.Calls()), len(s.Ngrok.Calls())

	s.expectNoWrites(s.awaitIdle, s.spokes...)

	assert.Greater(t, len(s.Cloudflare.Calls()), cloudflareCalls, "the rounds did not look at Cloudflare")
	assert.Greater(t, len(s.Ngrok.Calls()), ngrokCalls, "the rounds did not look at ngrok")
}

func TestANewOwnerFindsNothingToWrite(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.join("east", eastServer).deployOneOfEach()
	s.awaitIdle()

	s.expectNoWrites(func() {
		s.startReplicas("b")
		s.terminate("a")
		_, err := s.AwaitPlacement(t.Context(), len(s.spokes))
		require.NoError(t, err)
		s.awaitIdle()
	}, s.spokes...)
}
