package keylock

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKeyHasOneHolderAndHoldsUpNoOtherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var locks Locks[string]
		unlockA, err := locks.Lock(t.Context(), "a")
		require.NoError(t, err)
		unlockB, err := locks.Lock(t.Context(), "b")
		require.NoError(t, err)
		unlockB()

		impatient, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err = locks.Lock(impatient, "a")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Minute, unlockA)
		unlockA, err = locks.Lock(t.Context(), "a")
		require.NoError(t, err)
		unlockA()
		assert.Empty(t, locks.held)
	})
}
