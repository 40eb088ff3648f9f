package provider

import (
	"maps"
	"math"
	"net/http"
	"sync"

	"golang.org/x/time/rate"

	"github.com/warren-operator/warren/pkg/internal/names"
)

// limited paces the requests of each credential. It sits above the gate, so
// that a write is admitted after its wait and not before.
type limited struct {
	perSecond float64
	base      http.RoundTripper

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
}

func limit(perSecond float64, base http.RoundTripper) http.RoundTripper {
	if perSecond == 0 {
		return base
	}
	return &limited{perSecond: perSecond, base: base, limiters: map[string]*rate.Limiter{}}
}

func (t *limited) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.limiter(names.Digest(req.Header.Get("Authorization"), req.Header.Get("X-Auth-Key"))).Wait(req.Context()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return t.base.RoundTrip(req)
}

func (t *limited) limiter(credential string) *rate.Limiter {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.limiters[credential] == nil {
		// One that is full is as good as a new one.
		maps.DeleteFunc(t.limiters, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
		t.limiters[credential] = rate.NewLimiter(rate.Limit(t.perSecond), int(math.Ceil(t.perSecond)))
	}
	return t.limiters[credential]
}
