// Package router serves HTTP and gRPC as a snapshot says. It knows nothing of Kubernetes, and only
// package proxy calls it. If NewTable fails, keep using the previous Table.
package router

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"
)

const (
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	stallLimit     = time.Minute
	// idleTimeout is longer than cloudflared's 90 s, so that cloudflared is the side that closes an idle connection.
	idleTimeout = 2 * time.Minute
	// maxHostLength is the longest that a DNS name can be.
	maxHostLength = 253
	// maxScannedPath bounds the work on a host with patterns or protection, which scans a path many times. nginx has the same limit.
	maxScannedPath = 8 << 10
)

// Router sends each request where its Table says. Connections to backends are kept when the table changes.
type Router struct {
	table      atomic.Pointer[Table]
	transports transports
	mirrors    *semaphore.Weighted
	metrics    *metrics
	accessLog  *accessLog

	limiter       limiter
	passwords     *passwords
	authTransport *http.Transport
	onLoopback    bool

	// tracer is nil if no spans are wanted.
	tracer trace.Tracer
	logger logr.Logger

	headerTimeout, stallLimit, permitGrace time.Duration
	continueTimeout, unsignalledLimit      time.Duration
	active                                 atomic.Int64
}

// New returns a Router with an empty table. Without a tracer, trace headers pass through unchanged.
func New(logger logr.Logger, registry prometheus.Registerer, tracer trace.Tracer) *Router {
	r := &Router{
		transports: newTransports(), mirrors: semaphore.NewWeighted(maxMirrors), tracer: tracer, logger: logger,
		headerTimeout: headerTimeout, stallLimit: stallLimit, permitGrace: permitGrace,
		continueTimeout: continueTimeout, unsignalledLimit: unsignalledLimit,
		limiter: limiter{buckets: lru.New(maxBuckets)}, passwords: newPasswords(),
	}
	r.authTransport = r.newAuthTransport()
	r.metrics = newMetrics(registry, r.Active)
	r.accessLog = newAccessLog(os.Stdout, r.metrics.lostLogLines)
	r.table.Store(&Table{})
	return r
}

// Use swaps the table. Requests in flight finish under the old table, but a stream is closed
// after permitGrace if its route has lost its backend. Calls must not overlap.
func (r *Router) Use(t *Table) {
	t.permits.inherit(r.table.Load().permits, r.permitGrace)
	for route := range r.table.Swap(t).routes {
		if _, kept := t.routes[route]; !kept {
			r.metrics.requests.DeletePartialMatch(prometheus.Labels{"route": route})
		}
	}
}

// Active counts the requests in flight. These include WebSockets, which a server's Shutdown does not wait for.
func (r *Router) Active() int64 { return r.active.Load() }

// Server returns a server for one port, to be run on a listener from WrapListener.
func (r *Router) Server(port int32) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	// Streams may last for ever, so there is no timeout on a whole request or response.
	return &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { r.serve(w, req, port) }),
		Protocols:         &protocols,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: r.headerTimeout,
		IdleTimeout:       idleTimeout,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: idleTimeout},
		ErrorLog:          slog.NewLogLogger(logr.ToSlogHandler(r.logger), slog.LevelDebug),
		ConnContext:       withClientConn,
	}
}

func (r *Router) serve(w http.ResponseWriter, req *http.Request, port int32) {
	r.active.Add(1)
	defer r.active.Add(-1)
	table := r.table.Load()
	x := newExchange(w, req, port, table)
	ctx, release := x.newContext(r.stallLimit)
	defer release()
	if req.ProtoMajor == 2 {
		startBuffering(ctx)
	}
	if r.tracer != nil {
		var span trace.Span
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(x.Header))
		ctx, span = r.tracer.Start(ctx, "proxy", trace.WithSpanKind(trace.SpanKindServer))
		defer endSpan(span, x)
	}
	defer r.report(ctx, x, time.Now())
	// A gRPC stream may be silent for long, and has deadlines of its own, so its body gets no timeout.
	if req.ContentLength != 0 && (!x.grpc || req.ProtoMajor == 1) {
		x.body = newReadTimeoutBody(w, req.Body, r.stallLimit)
		defer x.body.release()
	}

	if failed := table.route(x); failed != nil {
		x.respondError(failed)
		return
	}
	r.handle(ctx, x)
}

// route finds a request's listener and match, or returns the error to respond with.
func (t *Table) route(x *exchange) *errorResponse {
	p := t.ports[x.port]
	switch {
	case x.isMalformed():
		return malformed
	case p == nil || p.speaksTLS() != (x.TLS != nil) || !p.admitsClient(x.TLS):
		// The connection was opened before the port was removed, or changed its protocol or the clients that it admits.
		x.writer.Header().Set("Connection", "close")
		return misdirected
	}
	l := p.listeners.best(x.host)
	if l == nil {
		return noRoute
	}
	if x.TLS != nil {
		if name := hostOf(x.TLS.ServerName); !t.isTunnelName(name) && p.listeners.best(name) != l {
			return misdirected
		}
	}
	x.listener = l.name
	var failed *errorResponse
	x.match, failed = l.route(&x.request)
	return failed
}

func (r *Router) handle(ctx context.Context, x *exchange) {
	rule := x.match.rule
	x.filters = append(x.filterSpace[:0], &rule.filters)
	if rule.Protection != nil {
		done, failed := r.admit(x, rule.Protection)
		if failed != nil {
			x.respondError(failed)
			return
		}
		defer done()
	}
	backend := x.chooseBackend()
	if backend != nil {
		x.filters = append(x.filters, &backend.filters)
	}
	// Browsers send no credentials with a preflight, and must not be asked for any over plain HTTP.
	if (rule.ToHTTPS != "" && x.redirectToHTTPS(rule.ToHTTPS)) || x.answerPreflight() || x.answerRedirect() {
		return
	}
	if rule.Protection != nil && !r.authenticate(ctx, x, rule.Protection) {
		return
	}
	if failed := x.prepare(backend); failed != nil {
		x.respondError(failed)
		return
	}
	// Any client can send gRPC's content type, but a backend without h2c has no gRPC streams.
	if x.body == nil && x.ContentLength != 0 && !x.target.h2c {
		x.body = newReadTimeoutBody(x.writer, x.Body, r.stallLimit)
		defer x.body.release()
	}
	if rule.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, rule.Timeout)
		defer cancel()
	}
	r.forward(ctx, x)
}

// prepare readies a request for its backend, or returns why it cannot be sent.
func (x *exchange) prepare(backend *backend) *errorResponse {
	rule := x.match.rule
	switch {
	case backend == nil || backend.target.pool == nil:
		return invalidBackend
	case rule.MaxBody > 0 && x.ContentLength > rule.MaxBody:
		return tooLarge
	}
	x.target = backend.target
	if rule.RewriteTo != "" {
		return x.prepareRewrite(rule.RewriteTo)
	}
	return nil
}

// WrapListener adds write timeouts to a listener's connections, and TLS whenever the table has certificates for the port.
func (r *Router) WrapListener(plain net.Listener, port int32) net.Listener {
	return &portListener{Listener: plain, router: r, port: port, config: &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return r.table.Load().certificate(port, hello)
		},
	}}
}

type portListener struct {
	net.Listener

	router *Router
	port   int32
	config *tls.Config
}

func (l *portListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn = newClientConn(conn, l.router.stallLimit)
	if p := l.router.table.Load().ports[l.port]; p.speaksTLS() {
		return tls.Server(conn, p.handshakeConfig(l.config)), nil
	}
	return conn, nil
}

func (t *Table) certificate(number int32, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	var candidates []tls.Certificate
	if p, name := t.ports[number], hostOf(hello.ServerName); p != nil {
		if t.isTunnelName(name) {
			candidates = p.certificates
		} else if l := p.listeners.best(name); l != nil {
			candidates = l.certificates
		}
	}
	if len(candidates) == 0 {
		return nil, fmt.Errorf("no listener is named %q", hello.ServerName)
	}
	for i := range candidates {
		if hello.SupportsCertificate(&candidates[i]) == nil {
			return &candidates[i], nil
		}
	}
	return &candidates[0], nil
}

func (t *Table) isTunnelName(serverName string) bool {
	return serverName != "" && serverName == t.tunnelServerName
}
