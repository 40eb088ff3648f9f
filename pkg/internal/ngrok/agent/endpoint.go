package agent

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"

	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/podcache"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	firstRetry   = time.Second
	longestRetry = 30 * time.Second
	// standbyRetry bounds the outage when the one replica that serves an unpooled URL crashes.
	standbyRetry = 3 * time.Second
	// disruptiveRetry applies when each attempt has to unbind the working URL first, and so interrupts the endpoint.
	disruptiveRetry = 10 * time.Minute
)

// endpoint is this replica's state for one AgentEndpoint. It is not safe for concurrent use.
type endpoint struct {
	config  *Config
	metrics *metrics
	log     logr.Logger
	changed func()
	// connections is the context of the endpoint's connections. It ends a drain timeout after the endpoint is removed.
	connections      context.Context
	closeConnections context.CancelFunc

	// bound is nil while this replica does not serve the endpoint.
	bound *boundURL
	// lastGood is the latest route that the edge accepted, which is served when a newer one fails.
	lastGood *route
	report   contract.EndpointReport

	lastAttempt attempt
	failures    int
	// retryAt is zero unless the last attempt failed.
	retryAt time.Time
	// peerChanges is the agent's count at the last attempt.
	peerChanges uint64
}

// attempt holds the inputs of a bind. A bind is repeated with the same inputs only if it failed.
type attempt struct {
	version string
	session *session
}

func newEndpoint(config *Config, metrics *metrics, name string, changed func()) *endpoint {
	e := &endpoint{config: config, metrics: metrics, log: config.Log.WithValues("endpoint", name), changed: changed}
	e.connections, e.closeConnections = context.WithCancel(context.Background())
	return e
}

// sync binds the desired state, if that or the session has changed or a retry is due. s is nil while the agent is disconnected.
func (e *endpoint) sync(desired *desiredEndpoint, s *session, peerChanges uint64) {
	if e.bound != nil && e.bound.ended() {
		e.handleLostBind()
	}
	if s == nil && e.bound == nil {
		e.report = contract.EndpointReport{} // The report's top-level problem gives the cause.
	}
	inputs := attempt{desired.version(), s}
	canBind := s != nil && !errors.Is(desired.readErr, podcache.ErrPending)
	if inputs != e.lastAttempt && e.mustCloseFirst(desired, canBind) {
		e.unbind()
		e.lastGood, e.report = nil, contract.EndpointReport{}
	}
	switch {
	case !canBind:
		e.lastAttempt, e.retryAt = inputs, time.Time{}
		return
	case inputs != e.lastAttempt:
		e.lastAttempt, e.failures = inputs, 0
	case !e.retryDue(peerChanges):
		return
	}
	e.peerChanges = peerChanges
	previous := e.bound
	err := e.apply(desired, s)
	rebound := previous != nil && e.bound != nil && e.bound != previous
	e.scheduleRetry(err, rebound)

	problem := asProblem(err)
	if errors.Is(err, errStillServed) {
		problem = nil
	}
	e.updateReport(contract.Revision(desired.admission), problem)
}

// mustCloseFirst reports whether the last good route lacks the rules of an AccessPolicy, and may not be served until its
// successor is bound. Only a route with earlier such rules may, and only if the bind can be tried at once.
func (e *endpoint) mustCloseFirst(desired *desiredEndpoint, canBind bool) bool {
	if e.lastGood == nil {
		return false
	}
	served := contract.PolicyOf(e.lastGood.admission)
	return served.LacksAccess(contract.PolicyOf(desired.admission)) && (!canBind || !served.HasAccessRules())
}

// retryDue reports whether to repeat a failed attempt: after its delay, or as soon as another replica may have made room.
func (e *endpoint) retryDue(peerChanges uint64) bool {
	delayOver, peerMadeRoom := !e.config.Clock.Now().Before(e.retryAt), e.bound == nil && peerChanges != e.peerChanges
	return !e.retryAt.IsZero() && (delayOver || peerMadeRoom)
}

func (e *endpoint) scheduleRetry(err error, disruptive bool) {
	e.failures++
	var delay time.Duration
	switch problem := asProblem(err); {
	case problem == nil, problem.Reason == contract.NoReadyEndpoints, problem.Reason == contract.ConfigurationError && e.bound != nil:
		e.failures, e.retryAt = 0, time.Time{} // Only a change in the cluster can mend these.
		return
	case disruptive:
		delay = disruptiveRetry
	case problem.Reason == contract.URLInUse:
		delay = wake.Backoff(e.failures, firstRetry, standbyRetry)
	default:
		delay = wake.Backoff(e.failures, firstRetry, longestRetry)
	}
	e.retryAt = e.config.Clock.Now().Add(delay)
}

// errStillServed marks a failure to move to a new session, while the old session still serves the desired route.
var errStillServed = errors.New("still served on the previous session")

// apply serves the desired route. If that fails it falls back on the last good route, unless that is less restrictive.
func (e *endpoint) apply(desired *desiredEndpoint, s *session) error {
	if desired.noReadyBackend {
		e.unbind()
		return problemf(contract.NoReadyEndpoints, "Service %s has no ready endpoint, so this cluster has left the pool", desired.admission.WhileReady)
	}
	wanted, err := newRoute(desired, e.config.ConnectTo)
	if err == nil {
		err = e.serve(wanted, s)
	}
	switch {
	case err == nil:
		e.lastGood = wanted
	case wanted != nil && e.bound.canServe(wanted):
		e.lastGood = wanted
		e.bound.route.Store(wanted)
		return errors.Join(err, errStillServed)
	case e.lastGood == nil:
	case contract.LacksRestriction(e.lastGood.admission, desired.admission):
		// Going offline is safer than admitting clients whom the user now wants kept out.
		e.lastGood = nil
		e.unbind()
	case wanted == nil || !e.fallbackWouldFail(wanted, err):
		_ = e.serve(e.lastGood, s) // The report shows whether this worked.
	}
	return err
}

// fallbackWouldFail reports whether the error in binding the wanted route applies to the last good route too.
func (e *endpoint) fallbackWouldFail(wanted *route, err error) bool {
	sameBind := wanted.request == e.lastGood.request && !wanted.admission.Shared
	sameURLInUse := wanted.request.url == e.lastGood.request.url && asProblem(err).Reason == contract.URLInUse
	return sameBind || sameURLInUse
}

// serve switches to a route. It binds before it unbinds, unless the old bind is what blocks the new one.
func (e *endpoint) serve(r *route, s *session) error {
	if e.bound.canServe(r) && e.bound.session == s {
		e.bound.route.Store(r)
		return nil
	}
	fresh, err := e.bind(r, s)
	if e.bound.blocks(r, err) {
		e.unbind()
		fresh, err = e.bind(r, s)
	}
	if err != nil {
		return err
	}
	e.unbind()
	e.bound = fresh
	return nil
}

func (e *endpoint) bind(r *route, s *session) (*boundURL, error) {
	b, err := s.bind(r)
	e.metrics.binds.WithLabelValues(outcome(err)).Inc()
	if err != nil {
		return nil, err
	}
	go func() {
		b.accept(e.connections, e.metrics, e.log)
		e.changed()
	}()
	return b, nil
}

func (e *endpoint) unbind() {
	if e.bound != nil {
		e.bound.close()
		e.bound = nil
	}
}

// handleLostBind handles a bind that ended with its session, or that the edge stopped.
func (e *endpoint) handleLostBind() {
	lost := e.bound
	e.unbind()
	if lost.session.alive() {
		err := problemf(contract.NgrokAPIError, "ngrok stopped the endpoint: %s", sanitize(*lost.acceptErr.Load(), lost.session.token))
		e.scheduleRetry(err, false)
		e.updateReport(e.report.Revision, err)
		return
	}
	e.lastAttempt, e.report = attempt{}, contract.EndpointReport{}
}

func (e *endpoint) updateReport(revision string, problem *contract.Problem) {
	before := e.report
	e.report = contract.EndpointReport{Revision: revision, Problem: problem}
	if e.bound != nil {
		e.report.URL, e.report.Pooled = e.bound.request.url, e.bound.pooled
	}
	switch {
	case problem == nil && (before.Problem != nil || before.Revision != revision):
		e.log.Info("Serving", "url", e.report.URL, "pooled", e.bound.pooled)
	case problem != nil && (before.Problem == nil || *before.Problem != *problem):
		e.log.Info("Not serving as admitted", "reason", problem.Reason, "message", problem.Message, "stillBoundTo", e.report.URL)
	}
}

// shutDown unbinds for good, and gives open connections the drain timeout to finish.
func (e *endpoint) shutDown() {
	if e.bound != nil {
		e.log.Info("Unbinding", "url", e.bound.request.url)
	}
	e.unbind()
	e.config.Clock.AfterFunc(e.config.DrainTimeout, func() { e.closeConnections() })
}
