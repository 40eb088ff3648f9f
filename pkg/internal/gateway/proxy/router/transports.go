package router

import (
	"context"
	"crypto/tls"
	"net/http"
	"time"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/http1"
)

const (
	dialTimeout      = 3 * time.Second
	handshakeTimeout = 10 * time.Second
	// backendIdleTimeout is below the minute that many servers allow, so that they rarely close a connection just as it is reused.
	backendIdleTimeout  = 55 * time.Second
	maxIdlePerEndpoint  = 1024
	backendPingInterval = 5 * time.Minute // gRPC servers hang up on more frequent pings.
	// streamWindow is how far an h2c backend may get ahead of its client.
	streamWindow = 256 << 10
)

// transports hold the connections to backends, in plain text or with one TLS setting.
type transports struct {
	http1 *http1.Transport
	http2 *http.Transport
}

func newTransports() transports {
	return transports{http1: newHTTP1Transport(nil), http2: newTransport((*http.Protocols).SetUnencryptedHTTP2, batching(dialBackend))}
}

func newTLSTransports(config *tls.Config) *transports {
	made := &transports{http1: newHTTP1Transport(config), http2: newTransport((*http.Protocols).SetHTTP2, dialBackend)}
	made.http2.TLSClientConfig = config.Clone()
	return made
}

func newHTTP1Transport(config *tls.Config) *http1.Transport {
	return &http1.Transport{Dial: dialBackend, TLS: config, HandshakeTimeout: handshakeTimeout, MaxIdle: maxIdlePerEndpoint, IdleTimeout: backendIdleTimeout}
}

func newTransport(enable func(*http.Protocols, bool), dial dialFunc) *http.Transport {
	t := &http.Transport{
		DialContext:         dial,
		Protocols:           &http.Protocols{},
		DisableCompression:  true,
		MaxIdleConnsPerHost: maxIdlePerEndpoint,
		IdleConnTimeout:     backendIdleTimeout,
		TLSHandshakeTimeout: handshakeTimeout,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: backendPingInterval, MaxReceiveBufferPerStream: streamWindow},
	}
	enable(t.Protocols, true)
	return t
}

// send makes one try at an endpoint. A request of the proxy's own, such as a mirror's copy, has no exchange in its context.
func (t transports) send(req *http.Request, to target) (*http.Response, error) {
	// The time may have run out while a slow client's body was read ahead. The endpoint must get neither the request nor the blame.
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	x, forwarded := req.Context().Value(exchangeKey{}).(*exchange)
	if !forwarded {
		return t.roundTrip(req, to, nil)
	}
	x.endpoint = req.URL.Host
	res, err := t.roundTrip(req, to, x.halfCloseSignal())
	if err != nil && x.Context().Err() != nil && req.Context().Err() == nil && !isDialError(err) {
		// The client has closed, and the backend has hung up on hearing of it. Nobody waits for another try.
		x.cancel()
	}
	x.judgeTry(req, res, err)
	return res, err
}

func (t transports) roundTrip(req *http.Request, to target, halfClose context.Context) (*http.Response, error) { //nolint:revive // The request has the call's context.
	if to.secure != nil {
		t, req.URL.Scheme = *to.secure, "https"
	}
	if to.h2c && req.Header["Upgrade"] == nil {
		return t.http2.RoundTrip(req)
	}
	return t.http1.Send(req, halfClose)
}
