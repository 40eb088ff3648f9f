package reconcile

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/warren-operator/warren/pkg/fleet"
)

func TestEveryErrorHasAKind(t *testing.T) {
	stalled, waiting, plain := Stalled("A", "a"), Waiting("B", "b"), errors.New("c")
	for err, want := range map[error]Outcome{
		nil:                                   Success,
		fmt.Errorf("wrapped: %w", stalled):    OutcomeStalled,
		plain:                                 OutcomeTransient,
		errors.Join(stalled, waiting):         OutcomeWaiting,
		errors.Join(waiting, plain):           OutcomeTransient,
		Stalled("A", "%w", fleet.ErrNotOwner): interrupted,
		apierrors.NewConflict(schema.GroupResource{}, "", plain):  interrupted,
		apierrors.NewForbidden(schema.GroupResource{}, "", plain): OutcomeStalled,
	} {
		assert.Equal(t, want, classify(err).Outcome, err)
	}
}

func TestRetriesDoubleUpToALimitWithJitter(t *testing.T) {
	const syncPeriod = 10 * time.Minute
	for _, tc := range []struct {
		outcome Outcome
		repeats int
		around  time.Duration
	}{
		{Success, 9, syncPeriod},
		{OutcomeTransient, 0, 250 * time.Millisecond},
		{OutcomeTransient, 3, 2 * time.Second},
		{OutcomeTransient, 1 << 30, time.Minute},
		{OutcomeWaiting, 99, 30 * time.Second},
		{OutcomeStalled, 99, 5 * time.Minute},
	} {
		seen := map[time.Duration]bool{}
		for range 50 {
			delay := retryAfter(Failure{Outcome: tc.outcome}, tc.repeats, syncPeriod)
			assert.InEpsilon(t, tc.around, delay, 0.2501, tc)
			seen[delay] = true
		}
		assert.Greater(t, len(seen), 1, "no jitter")
	}
	assert.GreaterOrEqual(t, retryAfter(Failure{Outcome: OutcomeWaiting, RetryAfter: time.Hour}, 0, syncPeriod), time.Hour)
}
