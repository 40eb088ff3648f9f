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

var errSilent = errors.New("the backend was silent for too long")

func dialBackend(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		if patience := x.match.rule.Patience; patience != nil && patience.Connect > 0 {
			dialer.Timeout = patience.Connect
		}
	}
	return dialer.DialContext(ctx, network, address)
}

// sendPatiently makes one try, and gives up when the backend takes or sends nothing for too long.
// Time spent waiting for the client does not count. An upgraded connection has no limit.
func (r *Router) sendPatiently(req *http.Request, to target, patience *snapshot.Patience) (*http.Response, error) {
	// The context ends with the request's, so it needs no cancelling otherwise.
	ctx, cancel := context.WithCancelCause(req.Context())
	giveUp := func() { cancel(errSilent) }
	untilAnswer := &watchdog{expire: giveUp}
	req = req.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { untilAnswer.set(patience.Read) },
	}))
	if req.Body != nil {
		req.Body = &watchedBody{ReadCloser: req.Body, watchdog: untilAnswer, between: patience.Send}
	}
	res, err := r.transports.send(req, to)
	untilAnswer.retire()
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errSilent):
		return nil, errSilent
	case err == nil && res.StatusCode != http.StatusSwitchingProtocols:
		res.Body = &watchedBody{ReadCloser: res.Body, watchdog: &watchdog{expire: giveUp}, during: patience.Read}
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

	mu      sync.Mutex
	timer   *time.Timer
	retired bool
}

// set starts a new limit. Zero means none.
func (w *watchdog) set(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case limit == 0 || w.retired:
		if w.timer != nil {
			w.timer.Stop()
		}
	case w.timer == nil:
		w.timer = time.AfterFunc(limit, w.expire)
	default:
		w.timer.Reset(limit)
	}
}

// retire ends the limit for good. A transport may go on sending a body after the answer has come.
func (w *watchdog) retire() {
	w.mu.Lock()
	w.retired = true
	w.mu.Unlock()
	w.set(0)
}
