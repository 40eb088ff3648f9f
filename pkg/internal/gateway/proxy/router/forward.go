package router

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel/propagation"
)

const (
	dialTimeout      = 3 * time.Second
	handshakeTimeout = 10 * time.Second
	// backendIdleTimeout is below the minute that many servers allow, so that they rarely close a connection just as it is reused.
	backendIdleTimeout  = 55 * time.Second
	maxIdlePerEndpoint  = 1024
	backendPingInterval = 5 * time.Minute // gRPC servers hang up on more frequent pings.
	bufferSize          = 32 << 10
	// streamWindow is how far an h2c backend may get ahead of its client.
	streamWindow = 256 << 10
)

// transports are separate because Go speaks h2c only on a transport that has HTTP/1 turned off.
type transports struct{ http1, http2 *http.Transport }

func newTransports() transports {
	return transports{
		http1: newTransport((*http.Protocols).SetHTTP1, dialBackend),
		http2: newTransport((*http.Protocols).SetUnencryptedHTTP2, batching(dialBackend)),
	}
}

func newTLSTransports(config *tls.Config) *transports {
	made := &transports{http1: newTransport((*http.Protocols).SetHTTP1, dialBackend), http2: newTransport((*http.Protocols).SetHTTP2, dialBackend)}
	made.http1.TLSClientConfig, made.http2.TLSClientConfig = config, config.Clone()
	return made
}

func newTransport(enable func(*http.Protocols, bool), dial dialFunc) *http.Transport {
	t := &http.Transport{
		DialContext:         dial,
		Protocols:           &http.Protocols{},
		DisableCompression:  true,
		MaxIdleConnsPerHost: maxIdlePerEndpoint,
		IdleConnTimeout:     backendIdleTimeout,
		TLSHandshakeTimeout: handshakeTimeout,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: backendPingInterval, MaxReceiveBufferPerStream: streamWindow},
	}
	enable(t.Protocols, true)
	return t
}

func (t transports) send(req *http.Request, to target) (*http.Response, error) {
	if to.secure != nil {
		t, req.URL.Scheme = *to.secure, "https"
	}
	if to.h2c && req.Header["Upgrade"] == nil {
		return t.http2.RoundTrip(req)
	}
	return t.http1.RoundTrip(req)
}

type exchangeKey struct{}

func exchangeOf(req *http.Request) *exchange { return req.Context().Value(exchangeKey{}).(*exchange) }

// newForwarder leaves FlushInterval unset. Bodies of unknown length are flushed anyway,
// and flushing the others would split a gRPC error, which must be one frame.
func (r *Router) newForwarder() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:        r.rewrite,
		Transport:      r,
		ModifyResponse: acceptResponse,
		ErrorHandler:   r.handleProxyError,
		BufferPool:     &buffers{},
		ErrorLog:       slog.NewLogLogger(logr.ToSlogHandler(r.logger), slog.LevelDebug),
	}
}

func (r *Router) forward(ctx context.Context, x *exchange) {
	defer func() {
		if x.endTry != nil {
			x.endTry()
		}
		if x.stopPermitWatch != nil {
			x.stopPermitWatch()
		}
	}()
	req := x.WithContext(context.WithValue(ctx, exchangeKey{}, x))
	if x.body != nil {
		req.Body = x.body
	}
	if limit := x.match.rule.MaxBody; limit > 0 && x.ContentLength < 0 {
		x.limitedBody = newLimitedBody(req.Body, limit)
		req.Body = x.limitedBody
	}
	w := x.writer
	if x.ProtoMajor == 2 {
		stream := &writeTimeoutStream{ResponseWriter: w, limit: r.stallLimit}
		defer stream.release()
		w = stream
	}
	r.forwarder.ServeHTTP(w, req)
}

func (r *Router) rewrite(p *httputil.ProxyRequest) {
	x := exchangeOf(p.In)
	// ReverseProxy has dropped the parts of the query that Go cannot parse. They are restored unless a
	// match read the query, since a backend might then parse it differently from the match.
	if x.query == nil {
		p.Out.URL.RawQuery = p.In.URL.RawQuery
	}
	p.Out.URL.Scheme, p.Out.Trailer = "http", x.Trailer
	x.setForwardingHeaders(p.Out.Header)
	if x.match.rule.realIP {
		x.setRealIPHeaders(p.Out.Header)
	}
	if r.tracer != nil {
		propagation.TraceContext{}.Inject(p.In.Context(), propagation.HeaderCarrier(p.Out.Header))
	}
	x.filterRequest(p.Out)
	if x.rewritten != "" {
		x.applyRewrite(p.Out.URL)
	}
	if x.authHeader != nil {
		x.passAuthHeaders(p.Out)
	}
}

func acceptResponse(res *http.Response) error {
	x := exchangeOf(res.Request)
	x.status, x.response = res.StatusCode, res
	if x.match.rule.Affinity != nil {
		x.rememberEndpoint(res.Request.URL.Host)
	}
	x.filterResponse(res.Header)
	if res.ContentLength < 0 || res.StatusCode == http.StatusSwitchingProtocols {
		body := res.Body
		x.stopPermitWatch = context.AfterFunc(x.target.permit.ctx, func() { _ = body.Close() })
	}
	if res.Header["Content-Type"] == nil {
		x.writer.Header()["Content-Type"] = nil // Without the key, Go would guess a type.
	}
	if x.ProtoMajor == 1 && x.body != nil && !x.body.ended.Load() {
		// The request's body is still arriving while the response is sent. It may be left unread, so the connection cannot be reused.
		x.writer.Header().Set("Connection", "close")
		return http.NewResponseController(x.writer).EnableFullDuplex()
	}
	return nil
}

// handleProxyError responds to a request that got no response from a backend.
func (r *Router) handleProxyError(_ http.ResponseWriter, req *http.Request, err error) {
	x := exchangeOf(req)
	r.logger.V(1).Info("A request failed", "route", x.match.rule.route, "error", err.Error())
	switch {
	case x.body != nil && x.body.stalled.Load():
		x.respondError(stalledClient)
	case x.limitedBody.exceeded():
		x.respondError(tooLarge)
	case x.Context().Err() != nil:
		// The client has gone. Returning would send a success with no body.
		panic(http.ErrAbortHandler)
	case errors.Is(err, errNoEndpoints):
		x.respondError(noEndpoints)
	case errors.Is(err, errBackendTimeout), errors.Is(err, context.DeadlineExceeded) && (!isDialError(err) || req.Context().Err() != nil):
		x.respondError(timedOut)
	default:
		x.respondError(failedBackend)
	}
}

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
