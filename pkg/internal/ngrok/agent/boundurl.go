package agent

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/go-logr/logr"
	"golang.ngrok.com/ngrok/v2"

	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
)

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
