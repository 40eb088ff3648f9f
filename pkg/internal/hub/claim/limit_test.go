package claim

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// slowHub holds each new claim until the test answers it. It is for a synctest bubble.
type slowHub struct {
	*Claims

	// writes has the writes in progress, each as the channel for its answer. outcomes has what the calls of Take returned.
	writes   chan chan error
	outcomes chan error
}

func newSlowHub(t *testing.T) slowHub {
	t.Helper()
	hub := slowHub{writes: make(chan chan error, 100), outcomes: make(chan error, 100)}
	hub.Claims = New(interceptor.NewClient(newHub(t), interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, claim client.Object, _ ...client.CreateOption) error {
			answer := make(chan error)
			hub.writes <- answer
			if err := <-answer; err != nil {
				return err
			}
			return next.Create(ctx, claim)
		},
	}), "warren")
	return hub
}

// take has a holder ask for new names, all at once.
func (hub slowHub) take(ctx context.Context, h Holder, prefix string, count, limit int) {
	for i := range count {
		go func() {
			hub.outcomes <- hub.Take(ctx, Key{v1alpha1.ClaimHostname, "zone", fmt.Sprint(prefix, i)}, h, limit)
		}()
	}
	synctest.Wait()
}

func (hub slowHub) answer(count int, err error) {
	for range count {
		<-hub.writes <- err
	}
	synctest.Wait()
}

func TestClaimsAreWrittenConcurrentlyAndNeverExceedTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := newSlowHub(t)
		hub.take(t.Context(), east, "east-", 20, 5)
		require.Len(t, hub.writes, 5)
		hub.take(t.Context(), west, "west-", 1, 5)
		require.Len(t, hub.writes, 6, "another cluster does not wait")

		hub.answer(6, nil)
		require.Empty(t, hub.writes)
		require.Len(t, hub.outcomes, 21)
		refused := 0
		for range 21 {
			if failure.Is(<-hub.outcomes, LimitReached) {
				refused++
			}
		}
		assert.Equal(t, 15, refused)
		assert.Len(t, hub.HeldBy(east, v1alpha1.ClaimHostname), 5)
		assert.Empty(t, hub.reserved.held)
		assert.Empty(t, hub.reserved.released)
	})
}

func TestTheRoomOfAFailedWriteGoesToAClaimThatWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub, down := newSlowHub(t), errors.New("the hub is down")
		hub.take(t.Context(), east, "first-", 1, 1)
		impatient, giveUp := context.WithCancel(t.Context())
		hub.take(impatient, east, "second-", 1, 1)
		hub.take(t.Context(), east, "third-", 1, 1)
		require.Empty(t, hub.outcomes, "none is refused while the first may yet fail")

		giveUp()
		require.ErrorIs(t, <-hub.outcomes, context.Canceled)
		hub.answer(1, down)
		require.ErrorIs(t, <-hub.outcomes, down)
		hub.answer(1, nil)
		require.NoError(t, <-hub.outcomes)
		assert.Equal(t, "third-0", hub.HeldBy(east, v1alpha1.ClaimHostname)[0].Name)
	})
}

func TestConcurrentClaimsAllCountAfterARestoreHasSetVersionsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := newSlowHub(t)
		hub.observe(versioned("90", "west"), false)
		hub.take(t.Context(), east, "east-", 4, 3)

		hub.answer(3, nil)
		require.Empty(t, hub.writes)
		assert.Len(t, hub.HeldBy(east, v1alpha1.ClaimHostname), 3)
	})
}
