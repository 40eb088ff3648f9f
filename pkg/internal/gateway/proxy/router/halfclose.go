package router

import (
	"context"
	"sync/atomic"
	"time"
)

// An HTTP/1 client may close its sending half after a request, and wait for the answer. That looks just like a client
// that has left, and Go's server ends the request's context for both. So the proxy goes on, and closes its own sending half
// in turn: the backend then decides, as it would on a direct connection. If the client has left, a write to it soon fails.

// unsignalledLimit takes the place of stallLimit for an HTTP/2 backend, which has no way to hear of a half-close.
const unsignalledLimit = 5 * time.Second

// halfClose ends a request whose client has closed, once the backend has been silent for the limit.
type halfClose struct {
	limit   atomic.Int64
	silence watchdog
}

// newContext returns the context for the work on a request, and sets x.cancel. Call release at the end.
func (x *exchange) newContext(limit time.Duration) (ctx context.Context, release func()) {
	if x.ProtoMajor != 1 {
		ctx, x.cancel = context.WithCancel(x.Context())
		return ctx, x.cancel
	}
	ctx, x.cancel = context.WithCancel(context.WithoutCancel(x.Context()))
	x.halfClose.limit.Store(int64(limit))
	x.halfClose.silence.expire = x.cancel
	stop := context.AfterFunc(x.Context(), x.renewHalfClose)
	return ctx, func() {
		stop()
		x.halfClose.silence.disable()
		x.cancel()
	}
}

func (x *exchange) hasHalfClosed() bool { return x.ProtoMajor == 1 && x.Context().Err() != nil }

// halfCloseSignal ends when the client half-closes. It is nil if the backend is not to be told, as during an upgrade, when more may follow the request.
func (x *exchange) halfCloseSignal() context.Context {
	if x.ProtoMajor != 1 || x.Header["Upgrade"] != nil {
		return nil
	}
	return x.Context()
}

func (x *exchange) limitHalfClose(limit time.Duration) {
	x.halfClose.limit.Store(int64(limit))
	x.renewHalfClose()
}

// renewHalfClose begins a wait for the backend, and pauseHalfClose ends it.
func (x *exchange) renewHalfClose() {
	if x.hasHalfClosed() {
		x.halfClose.silence.set(time.Duration(x.halfClose.limit.Load()))
	}
}

func (x *exchange) pauseHalfClose() {
	if x.hasHalfClosed() {
		x.halfClose.silence.set(0)
	}
}
