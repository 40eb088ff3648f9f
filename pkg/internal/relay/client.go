package relay

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/utils/clock"
)

// TokenLifetime is how long the tokens last that a relay requests for the hub.
const TokenLifetime = time.Hour

// Configure makes a client reach its API server through a relay, and sign in with tokens that the relay hands over.
// TLS still runs from the client to the API server.
func (r Route) Configure(config *rest.Config, clock clock.PassiveClock) {
	config.Dial = r.dial
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	tokens := &tokenCache{route: r, clock: clock}
	config.Wrap(func(base http.RoundTripper) http.RoundTripper { return signedIn{base, tokens} })
}

func (r Route) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	answer, err := r(ctx, Request{Op: OpDial})
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go r.carry(context.WithoutCancel(ctx), answer.Connection, far, answer.Stream)
	return near, nil
}

// carry keeps a connection going for as long as its relay can resume it.
func (r Route) carry(ctx context.Context, name string, conn net.Conn, stream *yamux.Stream) {
	defer conn.Close()
	// A hostile relay could end each stream at once, to keep the hub busy.
	moves := rate.NewLimiter(1, 5)
	for splice := (&Splice{Conn: conn}); splice.Carry(ctx, stream) && moves.Allow(); {
		answer, err := r(ctx, Request{Op: OpResume, Connection: name, Progress: splice.Progress})
		if err != nil {
			return
		}
		stream = answer.Stream
	}
}

// tokenCache holds a cluster's token, which is stored nowhere else.
type tokenCache struct {
	route Route
	clock clock.PassiveClock

	mu               sync.Mutex
	token            string
	renewAt, expires time.Time
}

// get renews the token halfway through its life. If that fails, the old one serves until it expires.
func (c *tokenCache) get(ctx context.Context) (string, error) {
	const retryDelay = 30 * time.Second
	now := c.clock.Now()
	c.mu.Lock()
	token, due, valid := c.token, !now.Before(c.renewAt), now.Before(c.expires)
	if due {
		c.renewAt = now.Add(retryDelay) // Other requests go on with the old token meanwhile.
	}
	c.mu.Unlock()
	if valid && !due {
		return token, nil
	}

	reply, err := c.route.Call(ctx, OpToken)
	if err == nil && (reply.Token == "" || !httpguts.ValidHeaderFieldValue(reply.Token)) {
		err = FailureError{"its token is malformed"}
	}
	if err != nil && valid {
		return token, nil
	} else if err != nil {
		return "", err
	}
	lifetime := time.Duration(min(max(reply.TokenSeconds, 60), int64(TokenLifetime.Seconds()))) * time.Second
	c.mu.Lock()
	defer c.mu.Unlock()
	c.token, c.renewAt, c.expires = reply.Token, now.Add(lifetime/2), now.Add(lifetime)
	return reply.Token, nil
}

func (c *tokenCache) forget(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.token == token {
		c.expires = time.Time{}
	}
}

// signedIn adds the cluster's token to each request.
type signedIn struct {
	base   http.RoundTripper
	tokens *tokenCache
}

func (s signedIn) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := s.tokens.get(req.Context())
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	response, err := transport.NewBearerAuthRoundTripper(token, s.base).RoundTrip(req)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		s.tokens.forget(token)
	}
	return response, err
}
