package cloudflaresim

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

const (
	requestsPerWindow = 1200
	rateWindow        = 5 * time.Minute
	lockout           = 5 * time.Minute
)

// budget is the rate limit of one credential. One call too many locks it out.
type budget struct {
	window      sim.Window
	lockedUntil time.Time
}

func newBudget() *budget {
	return &budget{window: sim.Window{Limit: requestsPerWindow, Length: rateWindow}}
}

// spend reports whether a call may go ahead, and sets the headers that say what is left.
func (b *budget) spend(now time.Time, header http.Header) bool {
	if !now.Before(b.lockedUntil) && !b.window.Admit(now) {
		b.lockedUntil = now.Add(lockout)
	}
	locked := now.Before(b.lockedUntil)

	remaining, reset := b.window.Remaining(now)
	if locked {
		remaining, reset = 0, b.lockedUntil.Sub(now)
		header.Set("Retry-After", strconv.Itoa(wholeSeconds(reset)))
	}
	header.Set("Ratelimit", fmt.Sprintf(`"default";r=%d;t=%d`, remaining, wholeSeconds(reset)))
	header.Set("Ratelimit-Policy", fmt.Sprintf(`"default";q=%d;w=%d`, requestsPerWindow, wholeSeconds(rateWindow)))
	return !locked
}

func wholeSeconds(d time.Duration) int {
	return int(math.Ceil(d.Seconds()))
}
