package agent

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.ngrok.com/ngrok/v2"
	"golang.ngrok.com/ngrok/v2/rpc"

	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	// callTimeout bounds connecting, binding and unbinding. The SDK has no timeout for them.
	callTimeout = 15 * time.Second
	// closeGrace is how long the edge gets to read the last bytes of a session.
	closeGrace = 2 * time.Second
)

var (
	errStopped     = errors.New("stopped from ngrok's dashboard")
	errClosed      = errors.New("the connection was closed")
	errCallTimeout = fmt.Errorf("no answer in %s", callTimeout)
)

type credentials struct{ token, edgeCA string }

// session is one connection to the edge. Left alone, the SDK would reconnect, repeat every bind, and give up on
// all of them if one is refused. So the SDK may dial only once, and each endpoint binds again on the next session.
type session struct {
	credentials
	config *Config
	sdk    ngrok.Agent
	ctx    context.Context
	end    context.CancelCauseFunc

	conn atomic.Pointer[net.TCPConn]
	// users counts the sessionManager, the binds and the connections that use the session. The last release closes it.
	users atomic.Int64
	// noPooling is set once the edge has said that the plan has no pooling, and stopped once the dashboard has stopped the agent.
	noPooling atomic.Bool
	stopped   atomic.Bool
}

// connect returns a session that outlives ctx. The caller must release it.
func connect(ctx context.Context, config *Config, creds credentials) (*session, error) {
	s := &session{credentials: creds, config: config}
	options, err := s.options()
	if err == nil {
		s.sdk, err = ngrok.NewAgent(options...)
	}
	if err != nil {
		return nil, err
	}
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { s.end(ctx.Err()) })()
	if err := s.call(func() error { return s.sdk.Connect(s.ctx) }); err != nil {
		s.end(err)
		return nil, newEdgeError(context.Cause(s.ctx), s.token)
	}
	s.acquire()
	return s, nil
}

func (s *session) options() ([]ngrok.AgentOption, error) {
	if s.token == "" {
		return nil, problemf(contract.AuthtokenRefused, "the agent can read no %s in Secret %s, which the hub writes", contract.AuthtokenKey, s.config.Name)
	}
	roots := s.config.RootCAs
	if s.edgeCA != "" {
		if roots = x509.NewCertPool(); !roots.AppendCertsFromPEM([]byte(s.edgeCA)) {
			return nil, problemf(contract.ConfigurationError, "%s in Secret %s holds no PEM certificate", contract.EdgeCAKey, s.config.Name)
		}
	}
	return []ngrok.AgentOption{
		ngrok.WithAuthtoken(s.token),
		ngrok.WithAgentConnectURL(s.config.ServerAddr),
		ngrok.WithAgentConnectCAs(roots),
		ngrok.WithDialer(s),
		ngrok.WithAutoConnect(false),
		ngrok.WithClientInfo("warren", version.Get()),
		ngrok.WithAgentMetadata(s.config.Namespace + "/" + s.config.Replica),
		ngrok.WithLogger(slog.New(onlyWarnings{s.config.Log})),
		ngrok.WithRPCHandler(s.handleCommand),
		// The handler runs under the SDK's lock, so it must not call the SDK.
		ngrok.WithEventHandler(func(event ngrok.Event) {
			if lost, ok := event.(*ngrok.EventAgentDisconnected); ok {
				s.end(cmp.Or(lost.Error, errClosed))
			}
		}),
	}, nil
}

// DialContext gives the SDK its one connection.
func (s *session) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if s.conn.Load() != nil {
		return nil, errClosed
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s.conn.Store(conn.(*net.TCPConn))
	context.AfterFunc(s.ctx, func() { _ = conn.Close() })
	return conn, nil
}

// Dial completes ngrok.Dialer.
func (s *session) Dial(network, address string) (net.Conn, error) {
	return s.DialContext(s.ctx, network, address)
}

// handleCommand answers ngrok's dashboard. The SDK disconnects after a restart or a stop is accepted.
func (s *session) handleCommand(_ context.Context, _ ngrok.AgentSession, request rpc.Request) ([]byte, error) {
	switch request.Method() {
	case rpc.StopAgentMethod:
		s.stopped.Store(true)
	case rpc.RestartAgentMethod:
	default:
		return nil, errors.New("the agent's image is set by its Warren hub")
	}
	return nil, nil
}

// call runs a call of the SDK, and ends the session if it takes too long. The timeout also covers
// closing a listener, which can deadlock in the SDK with a connection that is just arriving.
func (s *session) call(do func() error) error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	defer s.config.Clock.AfterFunc(callTimeout, func() { s.end(errCallTimeout) }).Stop()
	select {
	case err := <-result:
		return err
	case <-s.ctx.Done():
		return context.Cause(s.ctx)
	}
}

// bind asks for pooling where it may. It tries without only if the edge says that the plan has none, because an
// unpooled bind keeps every other replica off the URL. The result keeps the session open until its accept returns.
func (s *session) bind(r *route) (*boundURL, error) {
	pooled := r.admission.Shared || s.config.Pooling && !s.noPooling.Load()
	listener, err := s.listen(r.request, pooled)
	if err != nil && pooled && !r.admission.Shared && asProblem(err).Code == codeNoPooling {
		s.noPooling.Store(true)
		pooled = false
		listener, err = s.listen(r.request, pooled)
	}
	if err != nil {
		return nil, err
	}
	s.acquire()
	b := &boundURL{request: r.request, pooled: pooled, session: s, listener: listener}
	b.route.Store(r)
	return b, nil
}

func (s *session) listen(r bindRequest, pooled bool) (ngrok.EndpointListener, error) {
	options := []ngrok.EndpointOption{
		ngrok.WithURL(r.url), ngrok.WithPoolingEnabled(pooled), ngrok.WithTrafficPolicy(r.policy),
		ngrok.WithDescription(r.description), ngrok.WithMetadata(r.metadata),
	}
	if r.binding != "" {
		options = append(options, ngrok.WithBindings(r.binding))
	}
	var listener ngrok.EndpointListener
	if err := s.call(func() (err error) {
		listener, err = s.sdk.Listen(s.ctx, options...)
		return err
	}); err != nil {
		return nil, newEdgeError(err, s.token)
	}
	return listener, nil
}

func (s *session) alive() bool { return s.ctx.Err() == nil }

func (s *session) acquire() { s.users.Add(1) }

func (s *session) release() {
	if s.users.Add(-1) == 0 {
		// Closing outright could reset the connection, and lose what the edge has yet to read.
		_ = s.conn.Load().CloseWrite()
		s.config.Clock.AfterFunc(closeGrace, func() { s.end(errClosed) })
	}
}

// onlyWarnings logs the SDK's warnings. The SDK's errors may hold the token, and are returned to the agent anyway.
type onlyWarnings struct{ log logr.Logger }

func (h onlyWarnings) Enabled(_ context.Context, level slog.Level) bool {
	return level == slog.LevelWarn
}
func (h onlyWarnings) WithAttrs([]slog.Attr) slog.Handler { return h }
func (h onlyWarnings) WithGroup(string) slog.Handler      { return h }

func (h onlyWarnings) Handle(_ context.Context, record slog.Record) error {
	h.log.Info("Warning from ngrok's SDK", "warning", record.Message)
	return nil
}

// bindRequest is the part of an admission that the edge is told. Any change to it takes
// a new bind, since the SDK forgets an update in place.
type bindRequest struct {
	url, binding, policy, description, metadata string
}

// boundURL is one URL that a session has bound at the edge.
type boundURL struct {
	request  bindRequest
	pooled   bool
	session  *session
	listener ngrok.EndpointListener
	// route is used for new connections. It can change without a new bind.
	route atomic.Pointer[route]

	// acceptErr is why accept returned, and is nil until it has.
	acceptErr atomic.Pointer[error]
}

// canServe reports whether the route can be served without a new bind. b may be nil.
func (b *boundURL) canServe(r *route) bool {
	return b != nil && b.request == r.request && (b.pooled || !r.admission.Shared)
}

// blocks reports whether b itself caused the error in binding a route, by holding the URL or the last of the quota. b may be nil.
func (b *boundURL) blocks(r *route, bindErr error) bool {
	if b == nil || bindErr == nil {
		return false
	}
	refusal, holdsURL := asProblem(bindErr), !b.pooled && b.request.url == r.request.url
	return slices.Contains(endpointQuotaCodes, refusal.Code) || holdsURL && refusal.Reason == contract.URLInUse
}

// accept forwards connections until the listener is closed. It must not return sooner, or closing the listener would block.
func (b *boundURL) accept(ctx context.Context, metrics *metrics, log logr.Logger) {
	defer b.session.release()
	for {
		conn, err := b.listener.Accept()
		if err != nil {
			b.acceptErr.Store(&err)
			return
		}
		b.session.acquire()
		go func() {
			defer b.session.release()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(b.session.ctx, cancel)()
			if err := b.route.Load().forward(ctx, newEdgeConn(conn, metrics), metrics); err != nil {
				log.V(1).Info("Connection failed", "client", conn.RemoteAddr(), "error", err.Error())
			}
		}()
	}
}

func (b *boundURL) ended() bool { return b.acceptErr.Load() != nil || !b.session.alive() }

// close unbinds. Open connections carry on.
func (b *boundURL) close() {
	// If the edge might still route to a listener that is gone, the session has to go too.
	if err := b.session.call(b.listener.Close); err != nil {
		b.session.end(err)
	}
}
