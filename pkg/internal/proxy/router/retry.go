package router

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"
)

const (
	// maxReplayed is the longest body that is kept for another try.
	maxReplayed = 64 << 10
	// maxRedials is how many more endpoints are dialled when one cannot be reached.
	maxRedials = 2
)

var errNoEndpoints = errors.New("no endpoint is ready")

// retrier sends a request to one endpoint after another, for as long as its rule allows.
type retrier struct{ router *Router }

func (r retrier) RoundTrip(req *http.Request) (*http.Response, error) {
	x := exchangeOf(req)
	policy := x.match.rule.Retry
	r.router.mirror(x, req)
	if req.Body != nil {
		if err := prepareBody(req, policy.Attempts > 0); err != nil {
			return nil, err
		}
	}
	repeatable := req.Body == nil || req.GetBody != nil

	var failed []string
	for retries, redials := policy.Attempts, maxRedials; ; {
		address, ok := x.target.pool.next(failed)
		if !ok {
			return nil, errNoEndpoints
		}
		res, err := r.try(x, req, address)
		switch {
		case req.Context().Err() != nil:
			return res, err
		case neverSent(err) && redials > 0:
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

// prepareBody lets a body outlast a try: whole if it may be replayed, and otherwise unread.
func prepareBody(req *http.Request, replay bool) error {
	if !replay || req.ContentLength < 0 || req.ContentLength > maxReplayed {
		req.Body = io.NopCloser(req.Body)
		return nil
	}
	content, err := io.ReadAll(req.Body)
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	return err
}

func (r retrier) try(x *exchange, req *http.Request, address string) (_ *http.Response, err error) {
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
	}
	return r.router.transports.send(attempt, x.target)
}

func neverSent(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "dial"
}

func backOff(ctx context.Context, refused *http.Response, pause time.Duration) error {
	if refused != nil {
		_ = refused.Body.Close()
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
