package fleet

import (
	"time"

	"github.com/warren-operator/warren/pkg/internal/wake"
)

const firstRetryDelay = 250 * time.Millisecond

// job is a call that may be slow, such as any request to a spoke, and that a worker therefore makes beside its loop.
// Only the loop touches a job.
type job struct {
	running bool
	// attempts counts the calls since the last reset, and notBefore is the earliest time for the next.
	attempts  int
	notBefore time.Time
}

// backOff delays the job's next call, for longer each time.
func (j *job) backOff(now time.Time, longest time.Duration) {
	j.attempts++
	j.notBefore = now.Add(wake.Backoff(j.attempts, firstRetryDelay, longest))
}

// reset lets the job's next call start at once.
func (j *job) reset() { j.attempts, j.notBefore = 0, time.Time{} }

// start runs call on a goroutine of its own, unless the job is running or is not due yet. The function that call returns
// runs on the loop, where it stores the result, and the loop then takes another step.
func (w *clusterWorker) start(j *job, call func() (finish func())) {
	if j.running || !w.isDue(j.notBefore) {
		return
	}
	j.running = true
	go func() {
		finish := call()
		select {
		case w.finished <- func() { j.running = false; finish() }:
		case <-w.done:
		}
	}()
}

// isDue reports whether a time has come. If not, the loop takes another step then.
func (w *clusterWorker) isDue(at time.Time) bool {
	wait := at.Sub(w.fleet.clock.Now())
	if wait > 0 {
		w.nextStepIn = min(w.nextStepIn, wait)
	}
	return wait <= 0
}
