// Package spoke is `warren relay`, which runs in a spoke that dials out. It keeps one session to the hub
// open, and connects the hub's streams to its own API server. It can dial nothing else.
package spoke

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	firstRetryDelay = 100 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
	// triesPerDelay slows the growth of the delay, because a load balancer may well send the next try to a better replica.
	triesPerDelay = 3
	// renewalCheck is how often a relay that is connected looks whether its key is due.
	renewalCheck = time.Hour
)

// Relay is one pod's relay.
type Relay struct {
	clock     clock.Clock
	core      corev1client.CoreV1Interface
	namespace string
	apiServer relay.APIServer

	// recheck has the main loop read its Secrets again, and see to its session.
	recheck     wake.Signal
	current     atomic.Pointer[session]
	connections connections
	// verified is set once the hub has reached the API server through this pod.
	verified atomic.Bool

	// Only the main loop touches the fields below.
	// retryWith is what the last try used, if it failed for a cause that has nothing to do with the Secrets.
	retryWith *secrets
	// unreadable is for Secrets that cannot be read while an earlier reading still serves.
	unreadable complaints
}

// New prepares a relay for the API server of a client configuration.
func New(config *rest.Config, namespace string, clock clock.Clock) (*Relay, error) {
	config = rest.CopyConfig(config)
	apiServer, err := describe(config)
	if err != nil {
		return nil, err
	}
	// HTTPS_PROXY is for the way to the hub.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	core, err := corev1client.NewForConfig(config)
	return &Relay{clock: clock, core: core, namespace: namespace, apiServer: apiServer, recheck: wake.NewSignal()}, err
}

func describe(config *rest.Config) (relay.APIServer, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return relay.APIServer{}, err
	}
	if server.Scheme != "https" || len(server.Path) > 1 || config.Proxy != nil || config.Insecure {
		return relay.APIServer{}, errors.New("the relay needs the API server's own https:// address and its CA, with no path and no proxy-url")
	}
	address := server.Host
	if server.Port() == "" {
		address = net.JoinHostPort(server.Hostname(), "443")
	}
	return relay.APIServer{Address: address, ServerName: config.ServerName, CA: config.CAData}, nil
}

// Ready reports whether the hub has reached the API server through this pod, and is still connected.
// A rollout stops no old pod before a new one is ready, so an image that cannot do the job cuts nothing off.
func (r *Relay) Ready() bool { return r.verified.Load() && r.connected() }

func (r *Relay) connected() bool {
	s := r.current.Load()
	return s != nil && !s.IsClosed()
}

// Run keeps a session open until ctx ends. It tries for ever.
func (r *Relay) Run(ctx context.Context) {
	go r.watchSettings(ctx)
	// The pace holds back a relay whose sessions are all cut as soon as they open.
	pace := rate.NewLimiter(1, 20)
	var complaints complaints
	for failures := 0; ctx.Err() == nil; {
		err := r.sync(ctx)
		if err == nil {
			failures = 0
			complaints.reset()
			r.recheck.Wait(ctx, r.clock, renewalCheck)
			_ = pace.Wait(ctx)
			continue
		}
		if ctx.Err() == nil && complaints.isNews(err, r.clock.Now()) {
			log.FromContext(ctx).Error(err, "Cannot connect to the hub; will retry")
		}
		failures++
		wake.Sleep(ctx, r.clock, wake.Backoff(1+failures/triesPerDelay, firstRetryDelay, maxRetryDelay))
	}
	if s := r.current.Load(); s != nil {
		_ = s.Close()
	}
}

// complaints keeps a long outage from filling the log.
type complaints struct {
	last string
	at   time.Time
}

func (c *complaints) reset() { *c = complaints{} }

// isNews reports whether to log a failure: a new refusal at once, and another cause no more than once a minute.
func (c *complaints) isNews(err error, now time.Time) bool {
	refusal, refused := errors.AsType[relay.RefusalError](err)
	cause := withoutAddresses(err)
	if cause == c.last || refusal == relay.ErrNotHere || (!refused && now.Sub(c.at) < time.Minute) {
		return false
	}
	c.last, c.at = cause, now
	return true
}

// withoutAddresses leaves out the local port, which makes each error of a network differ from the last.
func withoutAddresses(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	return err.Error()
}

// sync opens a session unless the one that is open will do. The old one serves until the new one is open.
func (r *Relay) sync(ctx context.Context) error {
	old := r.current.Load()
	next, err := r.secretsToUse(ctx)
	if err != nil {
		return err
	}
	if r.connected() && !old.askedToLeave.Load() && old.settings.equal(next.settings) && old.identity.key.Public().Equal(next.identity.key.Public()) {
		return nil
	}

	token := next.settings.token
	dialer := relay.Dialer{Address: token.Address, Proxy: next.settings.proxyFunc(), Key: next.identity.key, Authority: token.Authority}
	opened, err := dialer.Connect(ctx, relay.Hello{
		Cluster: token.Cluster, JoinSecret: token.Secret, Endorsements: next.identity.Endorsements, APIServer: r.apiServer, Verified: r.verified.Load(),
	})
	if err != nil {
		if refusal, refused := errors.AsType[relay.RefusalError](err); !refused || refusal == relay.ErrNotHere {
			r.retryWith = &next
		}
		return fmt.Errorf("%s: %w", token.Address, err)
	}
	log.FromContext(ctx).Info("Connected to the hub", "address", token.Address, "cluster", token.Cluster)
	r.current.Store(r.startSession(ctx, opened, next))
	if old != nil {
		old.leave()
	}
	return nil
}

// secretsToUse reads the Secrets, except in the quick tries that follow a failure of the hub, which should not wait for the API server.
func (r *Relay) secretsToUse(ctx context.Context) (secrets, error) {
	last := r.retryWith
	r.retryWith = nil
	if last != nil && r.clock.Since(last.readAt) < maxRetryDelay {
		return *last, nil
	}
	read, err := r.load(ctx, r.connected())
	old := r.current.Load()
	if err == nil || old == nil || ctx.Err() != nil {
		r.unreadable.reset()
		return read, err
	}
	// With the API server down or a Secret gone, the hub should still hear from the relay, and learn what is wrong.
	if r.unreadable.isNews(err, r.clock.Now()) {
		log.FromContext(ctx).Error(err, "Keeping the former settings and key; a new pod could not connect")
	}
	time.AfterFunc(maxRetryDelay, r.recheck.Send)
	return secrets{settings: old.settings, identity: old.identity, readAt: r.clock.Now()}, nil
}

// session is a session, and what it was opened with.
type session struct {
	*yamux.Session
	secrets

	// askedToLeave is set when the hub wants the relay to open another session.
	askedToLeave atomic.Bool
	// left ends once there is another. Connections then move off this one.
	left  context.Context
	leave context.CancelFunc
}

func (r *Relay) startSession(ctx context.Context, opened *yamux.Session, used secrets) *session {
	s := &session{Session: opened, secrets: used}
	s.left, s.leave = context.WithCancel(ctx)
	context.AfterFunc(s.left, s.closeWhenIdle)
	go func() {
		defer r.recheck.Send()
		for {
			stream, err := s.AcceptStream()
			if err != nil {
				return
			}
			go r.answer(ctx, s, stream)
		}
	}()
	return s
}

// closeWhenIdle closes a session once its streams have ended, or have had time to.
func (s *session) closeWhenIdle() {
	const poll, patience = 20 * time.Millisecond, 10 * time.Second
	_ = wait.PollUntilContextTimeout(context.Background(), poll, patience, false, func(context.Context) (bool, error) {
		return s.NumStreams() == 0 || s.IsClosed(), nil
	})
	_ = s.Close()
}
