package fleet

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWarmUpsAreSpreadEvenlyOverTheWindowAndALoneOneDoesNotWait(t *testing.T) {
	const window = 4 * time.Second
	now := time.Now()
	for _, clusters := range []int{1, 10, 100} {
		schedule := &warmUpSchedule{window: window}
		var delays []time.Duration
		for range clusters {
			delays = append(delays, schedule.next(now).Sub(now))
		}
		slices.Sort(delays)

		assert.Zero(t, delays[0])
		assert.Less(t, delays[clusters-1], window)
		for i := 1; i < clusters; i++ {
			assert.Greater(t, delays[i]-delays[i-1], window/time.Duration(2*clusters))
		}
		later := now.Add(2 * window)
		assert.Equal(t, later, schedule.next(later))
	}
}
