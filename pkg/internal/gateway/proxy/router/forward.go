package router

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"
)

// The router forwards by itself, because httputil.ReverseProxy edits queries, holds back the head of a
// response that has a length, ends a WebSocket with its request's context, and copies each header twice.

type exchangeKey struct{}

func exchangeOf(req *http.Request) *exchange { return req.Context().Value(exchangeKey{}).(*exchange) }

// forward sends a request to its backend, and the response to the client.
func (r *Router) forward(ctx context.Context, x *exchange) {
	defer func() {
		if x.endTry != nil {
			x.endTry()
		}
	}()
	if x.target.h2c {
		x.limitHalfClose(r.unsignalledLimit)
		x.interim.hooks.Got1xxResponse = x.queueInterim
	} else {
		x.interim.hooks.Got1xxResponse = x.relayInterim
	}
	ctx = context.WithValue(ctx, exchangeKey{}, x)
	ctx = httptrace.WithClientTrace(ctx, &x.interim.hooks)

	res, err := r.RoundTrip(r.outgoing(ctx, x))
	x.endInterim(res)
	if err != nil {
		r.respondToFailure(ctx, x, err)
		return
	}
	defer res.Body.Close()
	// Without this, closing an HTTP/2 body would wait for a client that sends nothing.
	defer x.cancel()
	if res.StatusCode == http.StatusSwitchingProtocols {
		r.relayUpgrade(ctx, x, res)
		return
	}
	r.relayResponse(x, res)
}

// outgoing returns the request for the backend, which lacks only an endpoint's address.
func (r *Router) outgoing(ctx context.Context, x *exchange) *http.Request {
	out, location := x.WithContext(ctx), *x.URL
	location.Scheme = "http"
	out.URL, out.Close, out.Header = &location, false, x.outgoingHeader()
	r.attachBody(x, out)

	x.setForwardingHeaders(out.Header)
	if x.match.rule.realIP {
		x.setRealIPHeaders(out.Header)
	}
	if r.tracer != nil {
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(out.Header))
	}
	x.filterRequest(out)
	if x.rewritten != "" {
		x.applyRewrite(out.URL)
	}
	if x.authHeader != nil {
		x.passAuthHeaders(out)
	}
	if out.Header["User-Agent"] == nil {
		out.Header["User-Agent"] = nil // Without the key, Go would send its own name.
	}
	return out
}

func (x *exchange) outgoingHeader() http.Header {
	header := make(http.Header, len(x.Header)+len(tunnelHeaders)+1)
	copyEndToEnd(header, x.Header)
	// An HTTP/2 client may send Host beside the authority, but only the authority has been matched.
	delete(header, "Host")
	if httpguts.HeaderValuesContainsToken(x.Header["Te"], "trailers") {
		header["Te"] = []string{"trailers"}
	}
	if x.wantsUpgrade() {
		header["Connection"], header["Upgrade"] = []string{"Upgrade"}, x.Header["Upgrade"]
	}
	return header
}

func (r *Router) attachBody(x *exchange, out *http.Request) {
	if x.ContentLength == 0 {
		out.Body, out.Trailer = nil, nil // An HTTP/2 backend would wait for ever for trailers that were announced.
		return
	}
	if x.body != nil {
		out.Body = x.body
	}
	if limit := x.match.rule.MaxBody; limit > 0 && x.ContentLength < 0 {
		x.limitedBody = newLimitedBody(out.Body, limit)
		out.Body = x.limitedBody
	}
	if x.expectsContinue() {
		out.Header["Expect"] = []string{"100-continue"}
		out.Body = x.holdUntilContinue(out.Context(), out.Body, r.continueTimeout)
	}
	// A chunked request may have trailers that it has not announced.
	if len(x.Trailer) > 0 || (x.ProtoMajor == 1 && x.ContentLength < 0) {
		x.attachTrailers(out)
	}
}

// copyEndToEnd adds all headers but those that are about one connection. The two maps then share their values.
func copyEndToEnd(to, from http.Header) {
	for name, values := range from {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		default:
			if to[name] != nil {
				values = slices.Concat(to[name], values)
			}
			to[name] = values
		}
	}
	for _, line := range from["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			if name = textproto.TrimString(name); !strings.EqualFold(name, "keep-alive") {
				to.Del(name)
			}
		}
	}
}

// respondToFailure responds to a request that got no response from a backend.
func (r *Router) respondToFailure(ctx context.Context, x *exchange, err error) {
	r.logger.V(1).Info("A request failed", "route", x.match.rule.route, "error", err.Error())
	x.closeIfUploading()
	switch {
	case x.body != nil && x.body.stalled.Load():
		x.respondError(stalledClient)
	case x.limitedBody.exceeded():
		x.respondError(tooLarge)
	case errors.Is(err, errNoEndpoints):
		x.respondError(noEndpoints)
	case errors.Is(ctx.Err(), context.Canceled):
		// The client has gone. Returning would send a success with no body.
		x.abort()
	case errors.Is(err, errBackendTimeout), errors.Is(err, context.DeadlineExceeded) && (!isDialError(err) || ctx.Err() != nil):
		x.respondError(timedOut)
	default:
		x.respondError(failedBackend)
	}
}
