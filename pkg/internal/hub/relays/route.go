package relays

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/rest"

	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	// headStart is how long a route has to itself before the next is tried beside it. A link that was cut looks alive for a while.
	headStart = 300 * time.Millisecond
	// reconnectWait is how long the fleet's requests wait for a relay that may be between two sessions.
	reconnectWait = 2 * time.Second
)

// Configure points a cluster's client configuration at its relay. It is for fleet.Options.Relay.
func (l *Listener) Configure(cluster string, config *rest.Config) {
	relay.Route(func(ctx context.Context, request relay.Request) (relay.Answer, error) {
		for began := l.Clock.Now(); ; {
			answer, err := l.routeTo(cluster)(ctx, request)
			// A connection that cannot be resumed at once has ended, and its requests should fail at once too.
			giveUp := request.Op == relay.OpResume || l.Clock.Since(began) > reconnectWait
			if !errors.Is(err, relay.ErrAbsent) || giveUp || !wake.Sleep(ctx, l.Clock, tick) {
				return answer, err
			}
		}
	}).Configure(config, l.Clock)
}

// routeTo returns the way to a cluster's relay, on whichever replica it has landed.
func (l *Listener) routeTo(cluster string) relay.Route {
	return func(ctx context.Context, request relay.Request) (relay.Answer, error) {
		request.Cluster, request.AskPeers = cluster, true
		return l.route(ctx, request)
	}
}

// route tries the relays on this replica before those on others. A pod that has
// yet to be verified comes last, and serves only to say what is wrong or if there is no other.
// No session is on two routes, or a relay that is slow would get each request twice.
func (l *Listener) route(ctx context.Context, request relay.Request) (relay.Answer, error) {
	var peers []string
	if request.AskPeers {
		peers = l.peers.addresses(ctx, l.address, false)
	}
	var routes []relay.Route
	add := func(sessions []*session, pods relay.Pods) {
		if request.Pods != relay.AnyPods && request.Pods != pods {
			return
		}
		for _, s := range sessions {
			routes = append(routes, s.route)
		}
		for _, address := range peers {
			routes = append(routes, l.peerRoute(address, pods))
		}
	}
	verified, unverified := l.directory.sessionsOf(request.Cluster)
	add(verified, relay.VerifiedPods)
	add(unverified, relay.UnverifiedPods)
	return firstAnswer(ctx, routes, request)
}

// firstAnswer tries routes in order, and returns the first success. If there is none, it prefers a failure that a relay reported.
func firstAnswer(ctx context.Context, routes []relay.Route, request relay.Request) (relay.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, relay.AskTimeout)
	defer cancel()
	answers, failures := make(chan relay.Answer), make(chan error, len(routes))
	try := func(route relay.Route) {
		answer, err := route(ctx, request)
		if err != nil {
			failures <- err
			return
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
			_ = answer.Stream.Close()
		}
	}
	cause := relay.ErrAbsent
	for started, failed := 0, 0; failed < len(routes); {
		var slow <-chan time.Time
		if started < len(routes) {
			go try(routes[started])
			started, slow = started+1, time.After(headStart)
		}
		select {
		case answer := <-answers:
			return answer, nil
		case err := <-failures:
			if failed++; errors.Is(cause, relay.ErrAbsent) {
				cause = err
			}
		case <-slow:
		case <-ctx.Done():
			return relay.Answer{}, cause
		}
	}
	return relay.Answer{}, cause
}
