package fleet

import (
	"sync"
	"time"
)

// warmUpsPerRound is not a whole number, so that the warm-ups of a later round fall between those of the earlier ones.
const warmUpsPerRound = 10.3

// warmUpSchedule spreads out the connections to clusters that another replica still serves. Nobody is waiting for those, and
// opening them all at once would hold up the reconciles of the clusters that this replica has.
type warmUpSchedule struct {
	// window is the longest that a warm-up is put off, however many there are.
	window time.Duration

	mu sync.Mutex
	// scheduled counts the warm-ups of the burst that began at began.
	scheduled int
	began     time.Time
}

// next returns when to connect to one more cluster. The first of a burst does not wait.
func (s *warmUpSchedule) next(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.began) > s.window {
		s.scheduled, s.began = 0, now
	}
	offset := time.Duration(float64(s.scheduled)*float64(s.window)/warmUpsPerRound) % s.window
	s.scheduled++
	return s.began.Add(offset)
}
