package relay

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"
	"github.com/hashicorp/yamux"
)

// Path is where the listener takes sessions.
const Path = "/warren/relay/v1"

// HandshakeTimeout is the time from a TCP connection to its Welcome.
const HandshakeTimeout = 10 * time.Second

const (
	// The caller's pings keep the mappings of NATs and load balancers alive. One that goes unanswered ends the session.
	pingInterval, pingTimeout = 15 * time.Second, 10 * time.Second
	// MaxSilence is how long the hub may hear nothing from a caller that is still there.
	MaxSilence = pingInterval + pingTimeout
)

// ErrWrongHub says that whatever answers at an address does not have the key that the join token pins.
var ErrWrongHub = errors.New("it is not the hub that made the join token, or that hub has lost its Secret " + AuthoritySecret)

// Dialer opens sessions to a hub's listener.
type Dialer struct {
	Address string
	// Proxy is as in http.Transport.
	Proxy func(*http.Request) (*url.URL, error)
	// Key is the caller's own, and Authority the Digest of the hub's.
	Key       Key
	Authority []byte
}

// HubDialer returns the Dialer of a replica or a command, which has the hub's own key.
func HubDialer(address string, authority Key) Dialer {
	return Dialer{Address: address, Key: authority, Authority: Digest(authority.Public())}
}

// Connect returns a session that the hub has welcomed. It outlives ctx. The error is a RefusalError if the hub sent one.
func (d Dialer) Connect(ctx context.Context, hello Hello) (*yamux.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
	defer cancel()
	socket, err := d.openWebSocket(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := d.greet(ctx, socket, hello)
	if err != nil {
		_ = socket.CloseNow()
		return nil, err
	}
	return yamux.Client(conn, sessionConfig())
}

func (d Dialer) openWebSocket(ctx context.Context) (*websocket.Conn, error) {
	target := &url.URL{Scheme: "https", Host: d.Address, Path: Path}
	transport := &http.Transport{
		// A reverse proxy may end this TLS with any certificate. The hub proves itself in the TLS inside, before anything is sent.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // See above.
	}
	defer transport.CloseIdleConnections()
	if d.Proxy != nil {
		proxy, err := d.Proxy(&http.Request{URL: target})
		if err != nil {
			return nil, errors.New("HTTPS_PROXY is not a URL") // The error would quote the proxy's password.
		}
		if transport.Proxy = http.ProxyURL(proxy); proxy != nil {
			// An https:// proxy is sent its password, so its own certificate is verified. This dials only the first hop.
			transport.DialTLSContext = new(tls.Dialer).DialContext
		}
	}
	socket, response, err := websocket.Dial(ctx, target.String(), &websocket.DialOptions{HTTPClient: &http.Client{ //nolint:bodyclose // Dial closes it.
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	if err != nil && response != nil {
		return nil, fmt.Errorf("it answered HTTP %d; it must lead to the hub's --relay-bind-address, and pass WebSockets", response.StatusCode)
	}
	if call, ok := errors.AsType[*url.Error](err); ok {
		err = call.Err
	}
	return socket, err
}

func (d Dialer) greet(ctx context.Context, socket *websocket.Conn, hello Hello) (Conn, error) {
	certificate, err := d.Key.Certificate()
	if err != nil {
		return Conn{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.CloseNow() })()
	secure := tls.Client(bytesOf(ctx, socket), &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{certificate},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the pinned key instead.
		VerifyConnection: func(state tls.ConnectionState) error {
			if !bytes.Equal(Digest(provenKey(state)), d.Authority) {
				return ErrWrongHub
			}
			return nil
		},
	})
	if err := Send(secure, hello); err != nil {
		return Conn{}, err
	}
	welcome, err := Receive[Welcome](secure)
	if err == nil && welcome.Refusal != "" {
		err = welcome.Refusal
	}
	return Conn{secure, socket}, err
}

// Caller has proved a key to the hub and sent its Hello. It waits for a Welcome.
type Caller struct {
	Conn

	Key   ed25519.PublicKey
	Hello Hello
}

// Accept is the hub's half of the handshake, up to the Hello. It sets no deadline; close the request's connection to end it.
func Accept(w http.ResponseWriter, r *http.Request, authority tls.Certificate) (*Caller, error) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil, err
	}
	secure := tls.Server(bytesOf(r.Context(), socket), &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{authority},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
	})
	caller := &Caller{Conn: Conn{secure, socket}}
	if caller.Hello, err = Receive[Hello](secure); err == nil {
		if caller.Key = provenKey(secure.ConnectionState()); caller.Key == nil {
			err = errors.New("the caller's key is not an Ed25519 key")
		}
	}
	if err != nil {
		_ = caller.Close()
		return nil, err
	}
	return caller, nil
}

// Serve starts the hub's end of a session. conn is a Caller that has been welcomed, or reads from one. It must fail after
// MaxSilence, because this end sends no pings: they would cost a goroutine for each relay pod.
func Serve(conn io.ReadWriteCloser) (*yamux.Session, error) {
	config := sessionConfig()
	config.EnableKeepAlive = false
	return yamux.Server(conn, config)
}

// Conn is the inner TLS connection of a session.
type Conn struct {
	io.ReadWriter

	socket *websocket.Conn
}

// Close skips the closing handshakes of the inner TLS and the WebSocket, which would wait for a peer that may be gone.
func (c Conn) Close() error { return c.socket.CloseNow() }

func bytesOf(ctx context.Context, socket *websocket.Conn) net.Conn {
	return websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary)
}

func sessionConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = pingInterval, pingTimeout
	config.StreamOpenTimeout, config.StreamCloseTimeout = 20*time.Second, 10*time.Second
	config.LogOutput = io.Discard
	return config
}
