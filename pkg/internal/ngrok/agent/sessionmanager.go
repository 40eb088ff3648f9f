package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	firstReconnect   = 250 * time.Millisecond
	longestReconnect = 15 * time.Second
	// stableSession is how long a session must last for the reconnect backoff to start again.
	stableSession = 10 * time.Second
)

// sessionManager keeps a session open with the latest credentials. When they change it opens
// a new session first, and the old session lasts while a bind or a connection uses it.
type sessionManager struct {
	config  *Config
	metrics *metrics
	changed func()
	retry   wake.Signal

	mu sync.Mutex
	// wanted is nil until the agent's Secret has been read, or has failed to be.
	wanted  *credentials
	current *session
	problem *contract.Problem
	open    []*session
	closed  bool
	// replaced are earlier sessions. They are kept until the next call of state, since a sync may still be binding on them.
	replaced []*session
}

func (m *sessionManager) setCredentials(creds credentials) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// If the Secret is deleted, the last token stays in use.
	if m.wanted == nil || creds.token != "" && *m.wanted != creds {
		m.wanted = &creds
		m.retry.Send()
	}
}

// state returns the session to bind on until the next call. Without a session it returns the cause, if that is known yet.
func (m *sessionManager) state() (*session, *contract.Problem) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range m.replaced {
		s.release()
	}
	m.replaced = nil
	if m.current != nil && m.current.alive() {
		return m.current, nil
	}
	return nil, m.problem
}

// run connects and reconnects until ctx ends. It returns errStopped if ngrok's dashboard stops the agent.
func (m *sessionManager) run(ctx context.Context) error {
	failures, lastTry := 0, time.Time{}
	for ctx.Err() == nil {
		m.mu.Lock()
		wanted, current := m.wanted, m.current
		m.mu.Unlock()
		alive := current != nil && current.alive()
		switch {
		case current != nil && !alive && current.stopped.Load():
			return errStopped
		case wanted == nil || alive && current.credentials == *wanted:
			m.retry.Wait(ctx, m.config.Clock, wake.Forever)
			if m.config.Clock.Since(lastTry) > stableSession {
				failures = 0
			}
			continue
		case failures > 0:
			m.retry.Wait(ctx, m.config.Clock, wake.Backoff(failures, firstReconnect, longestReconnect))
		}
		failures, lastTry = failures+1, m.config.Clock.Now()
		m.connect(ctx)
	}
	return nil
}

func (m *sessionManager) connect(ctx context.Context) {
	m.mu.Lock()
	creds := *m.wanted
	m.mu.Unlock()
	s, err := connect(ctx, m.config, creds)

	defer m.changed()
	m.mu.Lock()
	defer m.mu.Unlock()
	if ctx.Err() != nil || m.closed {
		if err == nil {
			s.end(errClosed)
		}
		return
	}
	m.metrics.sessions.WithLabelValues(outcome(err)).Inc()
	if problem := asProblem(err); problem != nil {
		if m.problem == nil || *m.problem != *problem {
			m.config.Log.Error(problem, "Cannot connect to ngrok", "reason", problem.Reason)
		}
		m.problem = problem
		return
	}
	m.config.Log.Info("Connected to ngrok", "server", m.config.ServerAddr)
	if m.current != nil {
		m.replaced = append(m.replaced, m.current)
	}
	m.current, m.problem = s, nil
	m.open = append(slices.DeleteFunc(m.open, func(s *session) bool { return !s.alive() }), s)
	context.AfterFunc(s.ctx, func() { m.sessionEnded(s) })
}

func (m *sessionManager) sessionEnded(s *session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s == m.current && !m.closed {
		m.problem = newEdgeError(context.Cause(s.ctx), s.token)
		m.config.Log.Error(m.problem, "Lost the connection to ngrok")
		m.retry.Send()
	}
	m.changed()
}

// drain waits for all connections to finish, and ends the sessions that outlast the drain timeout.
func (m *sessionManager) drain() {
	m.mu.Lock()
	m.closed = true
	acquired, open := m.replaced, m.open
	if m.current != nil {
		acquired = append(acquired, m.current)
	}
	m.mu.Unlock()

	for _, s := range acquired {
		s.release()
	}
	for _, s := range open {
		m.config.Clock.AfterFunc(m.config.DrainTimeout, func() { s.end(errClosed) })
	}
	for _, s := range open {
		<-s.ctx.Done()
	}
}
