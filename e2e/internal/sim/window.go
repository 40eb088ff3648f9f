package sim

import "time"

// Window admits at most Limit calls in any span of Length. It is not safe for
// concurrent use.
type Window struct {
	Limit  int
	Length time.Duration

	admitted []time.Time
}

// Admit counts a call if there is room for it. A refused call is not counted.
func (w *Window) Admit(now time.Time) bool {
	if remaining, _ := w.Remaining(now); remaining == 0 {
		return false
	}
	w.admitted = append(w.admitted, now)
	return true
}

// Remaining returns how many calls fit now, and how long until that number grows.
func (w *Window) Remaining(now time.Time) (calls int, reset time.Duration) {
	for len(w.admitted) > 0 && now.Sub(w.admitted[0]) >= w.Length {
		w.admitted = w.admitted[1:]
	}
	if len(w.admitted) == 0 {
		return w.Limit, 0
	}
	return w.Limit - len(w.admitted), w.Length - now.Sub(w.admitted[0])
}
