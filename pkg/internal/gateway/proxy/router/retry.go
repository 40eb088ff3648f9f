package router

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// maxReplayed is the longest body that is kept for another try.
	maxReplayed = 64 << 10
	// maxRedials is how many more endpoints are dialled when one cannot be reached.
	maxRedials = 2
)

var errNoEndpoints = errors.New("no endpoint is ready")

// RoundTrip sends a request to one endpoint after another, for as long as its rule allows.
func (r *Router) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	policy := x.match.rule.Retry
	r.mirror(x, req)
	// A body that the backend has yet to ask for cannot be read ahead.
	if policy.Attempts > 0 && req.ContentLength > 0 && req.ContentLength <= maxReplayed && x.interim.held == nil {
		content, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	}
	repeatable := req.Body == nil || req.GetBody != nil

	var failed []string
	for retries, redials := policy.Attempts, maxRedials; ; {
		address, ok := x.nextEndpoint(failed)
		if !ok {
			return nil, errNoEndpoints
		}
		res, err := r.try(x, req, address)
		switch {
		case req.Context().Err() != nil:
			return res, err
		case isDialError(err) && redials > 0:
			redials--
		case retries > 0 && repeatable && (err != nil || slices.Contains(policy.Codes, res.StatusCode)):
			retries--
			if err := backOff(req.Context(), res, policy.Backoff); err != nil {
				return nil, err
			}
		default:
			return res, err
		}
		failed = append(failed, address)
	}
}

func (r *Router) try(x *exchange, req *http.Request, address string) (_ *http.Response, err error) {
	ctx := req.Context()
	if x.endTry != nil {
		x.endTry()
	}
	if timeout := x.match.rule.TryTimeout; timeout > 0 {
		ctx, x.endTry = context.WithTimeout(ctx, timeout)
	}
	// A transport may still be reading the last try's request, so each has a copy.
	attempt, location := req.WithContext(ctx), *req.URL
	location.Host, attempt.URL = address, &location
	if req.GetBody != nil {
		if attempt.Body, err = req.GetBody(); err != nil {
			return nil, err
		}
	} else if req.Body != nil {
		attempt.Body = &tryBody{Reader: req.Body, from: x}
	}
	if timeouts := x.match.rule.BackendTimeouts; timeouts != nil {
		return r.sendWithTimeouts(attempt, x.target, timeouts)
	}
	return r.transports.send(attempt, x.target)
}

// tryBody is a streamed request body during one try. If the try reads none of it, the next try can use the body.
type tryBody struct {
	io.Reader

	from          *exchange
	begun, closed atomic.Bool
}

func (b *tryBody) Read(p []byte) (int, error) {
	if b.begun.Store(true); b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.Reader.Read(p)
	if b.from.target.permit.ctx.Err() != nil {
		return 0, errWithdrawn
	}
	return n, err
}

// Close interrupts a Read that waits on a silent client. Otherwise a
// stream that the backend has ended would hang. An HTTP/1 body cannot be closed during
// a Read; the body's read timeout ends that Read instead.
func (b *tryBody) Close() error {
	if b.closed.Store(true); b.begun.Load() && b.from.ProtoMajor == 2 {
		return b.from.Body.Close()
	}
	return nil
}

func isDialError(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}

func backOff(ctx context.Context, discarded *http.Response, pause time.Duration) error {
	if discarded != nil {
		_ = discarded.Body.Close()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
