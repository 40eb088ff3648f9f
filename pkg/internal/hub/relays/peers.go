package relays

import (
	"context"
	"sync"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/singleflight"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/relay"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
)

// peers are the hub's other replicas. One session to each carries the requests for all clusters.
type peers struct {
	list func(context.Context) []shard.Replica

	dials singleflight.Group
	// sessions has a *yamux.Session for each address.
	sessions sync.Map
}

// addresses returns those of the other live replicas. With staying, it leaves out replicas that are shutting down.
func (p *peers) addresses(ctx context.Context, own string, staying bool) (addresses []string) {
	if p.list == nil {
		return nil
	}
	for _, replica := range p.list(ctx) {
		listener, listens := relay.ListenerOf(replica.Annotations)
		if gone := replica.Revoked || (staying && replica.Draining); listens && !gone && listener.Address != own {
			addresses = append(addresses, listener.Address)
		}
	}
	return addresses
}

// peerRoute returns the way to the relays that have landed on another replica.
func (l *Listener) peerRoute(address string, pods relay.Pods) relay.Route {
	return func(ctx context.Context, request relay.Request) (relay.Answer, error) {
		request.AskPeers, request.Pods = false, pods
		select {
		case dialed := <-l.peers.dials.DoChan(address, func() (any, error) { return l.peerSession(address) }):
			if dialed.Err == nil {
				return relay.Ask(ctx, dialed.Val.(*yamux.Session), request)
			}
			log.FromContext(l.ctx).V(1).Info("Cannot reach another replica", "address", address, "error", dialed.Err.Error())
		case <-ctx.Done():
		}
		return relay.Answer{}, relay.ErrAbsent
	}
}

// peerSession returns the session to a replica, and opens one if there is none.
func (l *Listener) peerSession(address string) (*yamux.Session, error) {
	if open, found := l.peers.sessions.Load(address); found && !open.(*yamux.Session).IsClosed() {
		return open.(*yamux.Session), nil
	}
	session, err := relay.HubDialer(address, l.authority.Load().key).Connect(l.ctx, relay.Hello{})
	if err != nil {
		return nil, err
	}
	l.peers.sessions.Store(address, session)
	go func() {
		select {
		case <-session.CloseChan():
		case <-l.ctx.Done():
			_ = session.Close()
		}
		l.peers.sessions.CompareAndDelete(address, session)
	}()
	return session, nil
}

// servePeer passes the requests of another replica, or of a command, on to relays.
func (l *Listener) servePeer(session *yamux.Session) {
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return
		}
		go l.forward(stream)
	}
}

func (l *Listener) forward(stream *yamux.Stream) {
	defer stream.Close()
	request, err := relay.ReceiveRequest(stream)
	if err != nil {
		return
	}
	answer, err := l.route(l.ctx, request)
	if err != nil {
		_ = relay.Send(stream, relay.ReplyFor(err))
		return
	}
	defer answer.Stream.Close()
	if relay.Send(stream, answer.Reply) == nil && request.Op.Carries() {
		relay.Join(stream, answer.Stream)
	}
}
