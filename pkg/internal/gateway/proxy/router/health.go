package router

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxFailures is how many tries in a row an endpoint may fail before it is avoided.
	maxFailures = 5
	avoidPeriod = 30 * time.Second
	// recentPeriod is how long after its last try a visitor counts as using a pool.
	recentPeriod = 5 * time.Second
)

// health is what a Pool has seen of one endpoint.
type health struct {
	// failures counts those since the last success. It outlasts avoidPeriod, so that one more failure starts another.
	failures atomic.Int32

	// The Pool's mutex guards the rest. firstFailed is the visitor of the first of those failures, and confirmed is set if another had one too.
	firstFailed netip.Prefix
	confirmed   bool
	// readmit is nil unless the endpoint is avoided.
	readmit *time.Timer
}

// recentVisitors tells whether a pool is used by several visitors.
type recentVisitors struct {
	mu     sync.Mutex
	latest netip.Prefix
	// latestSeen is the time of the latest try, and otherSeen of the latest by any other visitor.
	latestSeen, otherSeen time.Time
}

func (v *recentVisitors) add(visitor netip.Prefix) {
	now := time.Now()
	v.mu.Lock()
	defer v.mu.Unlock()
	if visitor != v.latest {
		v.latest, v.otherSeen = visitor, v.latestSeen
	}
	v.latestSeen = now
}

func (v *recentVisitors) areSeveral() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return time.Since(v.otherSeen) < recentPeriod
}

func (p *Pool) healthOf(address string) *health {
	if m := p.members.Load(); m != nil {
		return m.health[address]
	}
	return nil
}

func (p *Pool) succeeded(address string) {
	if h := p.healthOf(address); h != nil && h.failures.Load() != 0 {
		h.failures.Store(0)
	}
}

// failed reports whether this failure has made the pool avoid the endpoint.
//
// While others use the pool, one visitor's failures are not enough. Any visitor who knows
// of a request that always fails could otherwise drive all their traffic to one endpoint.
func (p *Pool) failed(address string, visitor netip.Prefix) (avoided bool) {
	h := p.healthOf(address)
	if h == nil {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	failures := h.failures.Add(1)
	if failures == 1 {
		h.firstFailed, h.confirmed = visitor, false
	}
	h.confirmed = h.confirmed || visitor != h.firstFailed
	if failures < maxFailures || h.readmit != nil || (!h.confirmed && p.visitors.areSeveral()) {
		return false
	}
	h.readmit = time.AfterFunc(avoidPeriod, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		h.readmit = nil
		p.publish(*p.members.Load())
	})
	p.publish(*p.members.Load())
	return h.readmit != nil
}

// publish works out which members are usable, and stores them. The caller holds the mutex.
//
// If all endpoints fail, the fault is probably not theirs, and all start afresh.
// Otherwise the first to be readmitted would get the whole load after an outage.
func (p *Pool) publish(m members) {
	m.usable = m.preferred
	isAvoided := func(address string) bool { return m.health[address] != nil && m.health[address].readmit != nil }
	if slices.ContainsFunc(m.preferred, isAvoided) {
		m.usable = slices.DeleteFunc(slices.Clone(m.preferred), isAvoided)
	}
	if len(m.usable) == 0 {
		m.usable = m.preferred
		for _, h := range m.health {
			h.readmit.Stop()
			h.readmit = nil
			h.failures.Store(0)
		}
	}
	p.members.Store(&m)
}

// judgeTry counts a try that has failed by the time of its response's head. Any other is judged at its end.
func (x *exchange) judgeTry(req *http.Request, res *http.Response, err error) {
	if pool := x.target.pool; pool.healthOf(req.URL.Host) != nil {
		pool.visitors.add(x.visitorNetwork())
	}
	switch {
	case err == nil:
		if isFailure(res.StatusCode) {
			x.blame(req.URL.Host)
		}
	case isDialError(err), !x.clientMayBeAtFault(req.Context()):
		x.blame(req.URL.Host)
	}
}

// judgeResponse counts a response that has ended as it should.
func (x *exchange) judgeResponse(res *http.Response) {
	switch status := x.grpcStatus(); {
	case isFailure(res.StatusCode): // judgeTry has counted it.
	case status == "13", status == "14", status == "15": // INTERNAL, UNAVAILABLE and DATA_LOSS.
		x.blame(res.Request.URL.Host)
	default:
		x.target.pool.succeeded(res.Request.URL.Host)
	}
}

// judgeBrokenResponse counts a response whose body failed, unless the proxy cut it: a stream may well outlast a timeout.
func (x *exchange) judgeBrokenResponse(res *http.Response) {
	if ctx := res.Request.Context(); !isFailure(res.StatusCode) && ctx.Err() == nil && !x.clientMayBeAtFault(ctx) {
		x.blame(res.Request.URL.Host)
	}
}

// isFailure leaves out the two server errors that only say what a request should not have asked for.
func isFailure(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported
}

// clientMayBeAtFault reports whether a try was cancelled, or failed while it waited for the client's body or because of it.
func (x *exchange) clientMayBeAtFault(try context.Context) bool {
	return errors.Is(context.Cause(try), context.Canceled) || x.limitedBody.exceeded() || (x.body != nil && x.body.unfinishedRead.Load())
}

// blame counts a failure, unless the client has closed. A backend that hears of that may well give up with an error.
func (x *exchange) blame(address string) {
	if x.Context().Err() == nil && x.target.pool.failed(address, x.visitorNetwork()) {
		x.avoided++
	}
}

// visitorNetwork tells visitors apart as rate limits do.
func (x *exchange) visitorNetwork() netip.Prefix { return clientOf(x, x.visitor()).network }
