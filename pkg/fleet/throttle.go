package fleet

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

const (
	// maxRetryAfter bounds the wait that a cluster may ask for.
	maxRetryAfter = 30 * time.Second
	// reportThrottlingAfter is how long a cluster may answer each probe with HTTP 429 before it is no longer Ready.
	reportThrottlingAfter = 30 * time.Second
)

// throttle keeps track of a cluster's HTTP 429 replies, across connections. Such a cluster is up but busy, and a new
// connection would list everything again and make it busier. So it is waited for.
type throttle struct {
	clock clock.PassiveClock

	mu sync.Mutex
	// retryAfter is the wait that the latest 429 asked for, in reply to any request.
	retryAfter time.Duration
	// since is when the present run of throttled attempts began. It is zero if the last attempt was not throttled.
	since time.Time
}

// observe notes each 429 that base returns, and bounds every Retry-After, which client-go would obey however long it is.
func (t *throttle) observe(base http.RoundTripper) promhttp.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode != http.StatusTooManyRequests {
			// client-go repeats a request after a 5xx only if this is a number. A write may have taken effect, so nothing else becomes one.
			if seconds, err := strconv.Atoi(resp.Header.Get("Retry-After")); err == nil {
				resp.Header.Set("Retry-After", strconv.Itoa(min(seconds, int(maxRetryAfter.Seconds()))))
			}
			return resp, nil
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.retryAfter = parseRetryAfter(resp.Header.Get("Retry-After"), t.clock.Now())
		if resp.Header.Get("Retry-After") != "" {
			resp.Header.Set("Retry-After", strconv.Itoa(int(t.retryAfter.Seconds())))
		}
		return resp, nil
	}
}

// parseRetryAfter reads seconds or a date, and returns a wait between a second and maxRetryAfter.
func parseRetryAfter(header string, now time.Time) time.Duration {
	var asked time.Duration
	if seconds, err := strconv.Atoi(header); err == nil {
		asked = time.Duration(min(max(seconds, 0), int(maxRetryAfter.Seconds()))) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		asked = date.Sub(now)
	}
	return min(max(asked, time.Second), maxRetryAfter)
}

// record takes the outcome of a dial or a probe. If that was a 429, it returns how long to wait before the next, and whether
// there has been no other outcome for so long that it should be reported.
func (t *throttle) record(err error) (delay time.Duration, lasting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !apierrors.IsTooManyRequests(err) {
		t.since = time.Time{}
		return 0, false
	}
	if t.since.IsZero() {
		t.since = t.clock.Now()
	}
	return wait.Jitter(max(t.retryAfter, time.Second), 0.1), t.clock.Since(t.since) >= reportThrottlingAfter
}
