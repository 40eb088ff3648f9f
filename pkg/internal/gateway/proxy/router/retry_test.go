package router

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func TestATryThatTimesOutOrLosesItsConnectionIsRetried(t *testing.T) {
	for name, test := range map[string]struct {
		fail       http.HandlerFunc
		tryTimeout time.Duration
		status     int
	}{
		"timeout":          {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, 300 * time.Millisecond, http.StatusGatewayTimeout},
		"connection error": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, 0, http.StatusBadGateway},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			var failuresLeft atomic.Int32
			f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); failuresLeft.Add(-1) >= 0 {
					test.fail(w, r)
				} else {
					_, _ = w.Write(body)
				}
			})
			rule := ruleTo("shop")
			rule.TryTimeout, rule.Retry = test.tryTimeout, snapshot.Retry{Attempts: 1, Backoff: time.Millisecond}
			f.serveRules(rule)

			failuresLeft.Store(2)
			assert.Equal(t, test.status, f.send(http.MethodPost, "/", strings.NewReader("order")).status)

			rule.Retry.Attempts = 5
			f.serveRules(rule)
			failuresLeft.Store(1)
			assert.Equal(t, "order", f.send(http.MethodPost, "/", strings.NewReader("order")).body)
		})
	}
}
