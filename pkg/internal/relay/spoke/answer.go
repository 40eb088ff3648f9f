package spoke

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/internal/relay"
)

const (
	// apiTimeout leaves time to tell the hub of a failure before it gives up.
	apiTimeout = 3 * time.Second
	// resumeTimeout is how long a connection waits for its next stream.
	resumeTimeout = 5 * time.Second
)

// answer serves one of the hub's streams.
func (r *Relay) answer(ctx context.Context, s *session, stream *yamux.Stream) {
	request, err := relay.ReceiveRequest(stream)
	if err != nil {
		_ = stream.Close()
		return
	}
	var reply relay.Reply
	switch op := request.Op; {
	case s.left.Err() != nil:
		reply.Absent = true
	case op == relay.OpDial:
		conn, err := (&net.Dialer{Timeout: apiTimeout}).DialContext(ctx, "tcp", r.apiServer.Address)
		if err == nil {
			r.connections.carry(ctx, conn, leg{request, stream, s})
			return
		}
		reply.Failure = "it cannot reach its API server: " + err.Error()
	case op == relay.OpResume:
		if r.connections.resume(leg{request, stream, s}) {
			return
		}
		reply.Absent = true
	case op == relay.OpToken:
		reply = r.requestToken(ctx, s.settings.serviceAccount)
	case op == relay.OpStatus:
		reply.Namespace = r.namespace
	case op == relay.OpVerified:
		r.verified.Store(true)
	case op == relay.OpReconnect:
		s.askedToLeave.Store(true)
		r.recheck.Send()
	default:
		reply.Failure = fmt.Sprintf("it does not know the request %q; give it the hub's image", op)
	}
	_ = relay.Send(stream, reply) // The hub tries elsewhere if it gets no reply.
	_ = stream.Close()
}

func (r *Relay) requestToken(ctx context.Context, account string) relay.Reply {
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	issued, err := r.core.ServiceAccounts(r.namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(relay.TokenLifetime.Seconds()))},
	}, metav1.CreateOptions{})
	if err != nil {
		return relay.Reply{Failure: "it cannot get a token for the hub from its API server: " + withoutAddresses(err)}
	}
	// The API server puts the lifetime that it granted into the spec.
	return relay.Reply{Token: issued.Status.Token, TokenSeconds: ptr.Deref(issued.Spec.ExpirationSeconds, 0)}
}

// leg is a stream in which the hub wants a connection carried. Its request has yet to be answered.
type leg struct {
	request relay.Request
	stream  *yamux.Stream
	session *session
}

// connections has the connections to the API server that are open, by name.
type connections struct {
	mu   sync.Mutex
	open map[string]connection
}

type connection struct {
	next  chan leg
	ended chan struct{}
}

// carry passes a connection through its first leg and those that follow, and then closes it.
func (c *connections) carry(ctx context.Context, conn net.Conn, current leg) {
	name, entry := rand.Text(), connection{next: make(chan leg), ended: make(chan struct{})}
	defer c.add(name, entry)()
	defer conn.Close()
	for splice := (&relay.Splice{Conn: conn}); ; {
		lostBytes := !splice.Progress.Matches(current.request.Progress)
		if err := relay.Send(current.stream, relay.Reply{Absent: lostBytes, Connection: name}); err != nil || lostBytes {
			_ = current.stream.Close()
			return
		}
		if !splice.Carry(current.session.left, current.stream) {
			return
		}
		select {
		case current = <-entry.next:
		case <-time.After(resumeTimeout):
			return
		case <-ctx.Done():
			return
		}
	}
}

func (c *connections) add(name string, entry connection) (remove func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open == nil {
		c.open = map[string]connection{}
	}
	c.open[name] = entry
	return func() {
		close(entry.ended)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.open, name)
	}
}

// resume gives a connection its next leg, and reports whether the connection took it.
func (c *connections) resume(next leg) bool {
	c.mu.Lock()
	entry, found := c.open[next.request.Connection]
	c.mu.Unlock()
	if !found {
		return false
	}
	select {
	case entry.next <- next:
		return true
	case <-entry.ended:
	case <-time.After(apiTimeout):
	}
	return false
}
