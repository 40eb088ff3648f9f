package router

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var errBackendTimeout = errors.New("the backend was silent for too long")

func dialBackend(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		if timeouts := x.match.rule.BackendTimeouts; timeouts != nil && timeouts.Connect > 0 {
			dialer.Timeout = timeouts.Connect
		}
	}
	return dialer.DialContext(ctx, network, address)
}

// sendWithTimeouts makes one try, and gives up when the backend takes or sends nothing for too long.
// Time spent waiting for the client does not count. An upgraded connection has no limit.
func (r *Router) sendWithTimeouts(req *http.Request, to target, timeouts *snapshot.BackendTimeouts) (*http.Response, error) {
	// The context ends with the request's, so it needs no cancelling otherwise.
	ctx, cancel := context.WithCancelCause(req.Context())
	giveUp := func() { cancel(errBackendTimeout) }
	untilAnswer := &watchdog{expire: giveUp}
	req = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { untilAnswer.set(timeouts.Read) },
	}))
	if req.Body != nil {
		req.Body = &watchedBody{ReadCloser: req.Body, watchdog: untilAnswer, between: timeouts.Send}
	}
	res, err := r.transports.send(req, to)
	untilAnswer.disable()
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errBackendTimeout):
		return nil, errBackendTimeout
	case err == nil && res.StatusCode != http.StatusSwitchingProtocols:
		res.Body = &watchedBody{ReadCloser: res.Body, watchdog: &watchdog{expire: giveUp}, during: timeouts.Read}
	}
	return res, err
}

// watchedBody limits the time that each Read takes, or the time from one to the next.
type watchedBody struct {
	io.ReadCloser

	watchdog        *watchdog
	during, between time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.set(b.during)
	defer b.watchdog.set(b.between)
	return b.ReadCloser.Read(p)
}

// watchdog calls expire when the limit that was last set has passed.
type watchdog struct {
	expire func()

	mu       sync.Mutex
	timer    *time.Timer
	disabled bool
}

// set starts a new limit. Zero means none.
func (w *watchdog) set(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case limit == 0 || w.disabled:
		if w.timer != nil {
			w.timer.Stop()
		}
	case w.timer == nil:
		w.timer = time.AfterFunc(limit, w.expire)
	default:
		w.timer.Reset(limit)
	}
}

// disable ends the limit for good. A transport may go on sending a body after the answer has come.
func (w *watchdog) disable() {
	w.mu.Lock()
	w.disabled = true
	w.mu.Unlock()
	w.set(0)
}
