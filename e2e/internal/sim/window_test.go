package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

func TestWindowFreesOnePlaceAsEachCallAges(t *testing.T) {
	at := func(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }
	window := sim.Window{Limit: 2, Length: time.Minute}

	assert.True(t, window.Admit(at(0)))
	assert.True(t, window.Admit(at(40)))
	assert.False(t, window.Admit(at(59)))
	assert.True(t, window.Admit(at(60)), "the first call has aged out, and the refused one never counted")
	assert.False(t, window.Admit(at(61)))

	remaining, reset := window.Remaining(at(110))
	assert.Equal(t, 1, remaining)
	assert.Equal(t, 10*time.Second, reset)
}
