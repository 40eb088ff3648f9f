package agent

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"
)

const (
	headerTimeout = time.Minute
	idleTimeout   = 90 * time.Second
	// pingAfter is how long a shared connection may be silent before it is checked.
	pingAfter = 30 * time.Second
)

var noLog = log.New(io.Discard, "", 0)

// http2Transport returns a transport to the upstream. client is the address for PROXY headers, if those are sent.
func (u upstream) http2Transport(client net.Addr) *http.Transport {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return u.dial(ctx, client) }
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(u.tls == nil)
	return &http.Transport{
		DialContext: dial, DialTLSContext: dial, Protocols: &protocols, DisableCompression: true,
		IdleConnTimeout: idleTimeout, HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter},
	}
}

// proxyHTTP2 sends the client's requests to the upstream as HTTP/2, until the client closes its connection.
func (r *route) proxyHTTP2(client net.Conn, m *metrics) {
	transport := r.http2
	if r.upstream.proxyProtocol != 0 { // A PROXY header names one client, so connections cannot be shared.
		transport = r.upstream.http2Transport(client.RemoteAddr())
		defer transport.CloseIdleConnections()
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	listener := &singleConnListener{next: make(chan net.Conn, 1), addr: client.LocalAddr()}
	listener.next <- client
	server := &http.Server{
		Handler: r.reverseProxy(transport, m),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				close(listener.next)
			}
		},
		Protocols: &protocols, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, ErrorLog: noLog,
	}
	_ = server.Serve(listener)
}

func (r *route) reverseProxy(transport http.RoundTripper, m *metrics) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		proxy := httputil.ReverseProxy{
			Rewrite: r.rewrite, Transport: transport, FlushInterval: -1, ErrorLog: noLog,
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				m.failures.WithLabelValues("upstream").Inc()
				w.WriteHeader(http.StatusBadGateway)
			},
		}
		proxy.ModifyResponse = func(response *http.Response) error {
			response.Body = cancelOnClose{response.Body, cancel}
			// A gRPC error may be a head that also ends the response. Flushed ahead of that end, it would lose its status.
			if response.ContentLength == 0 {
				proxy.FlushInterval = 0
			}
			return keepTrailers(response)
		}
		_ = http.NewResponseController(w).EnableFullDuplex() // This fails only for HTTP/2, which is full duplex anyway.
		proxy.ServeHTTP(interimCopier{w}, request.WithContext(ctx))
	}
}

// interimCopier makes Go's HTTP/2 server copy the header of a 1xx response. ReverseProxy clears the map right
// afterwards, which would crash the process if the client had reset its stream and the server were still reading it.
type interimCopier struct{ http.ResponseWriter }

func (w interimCopier) WriteHeader(status int) {
	if status < http.StatusOK {
		w.Header()["Content-Length"] = nil // The server takes a copy in order to remove this key.
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w interimCopier) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// cancelOnClose is a response's body that cancels the request when it is closed. A gRPC server may end a stream
// while the request is still open, and closing the response would otherwise wait for the client's next message.
type cancelOnClose struct {
	io.ReadCloser

	cancel context.CancelFunc
}

func (b cancelOnClose) Close() error {
	b.cancel()
	return b.ReadCloser.Close()
}

// rewrite keeps the query and the forwarding headers, so that the upstream sees what it would over HTTP/1.1.
func (r *route) rewrite(request *httputil.ProxyRequest) {
	to := request.Out.URL
	to.Scheme, to.Host, to.RawQuery = "http", r.upstream.address, request.In.URL.RawQuery
	if r.upstream.tls != nil {
		to.Scheme = "https"
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, present := request.In.Header[name]; present {
			request.Out.Header[name] = values
		}
	}
	// The edge drops TE as a hop-by-hop header, and gRPC servers may refuse a call that lacks it.
	if strings.HasPrefix(request.In.Header.Get("Content-Type"), "application/grpc") {
		request.Out.Header.Set("TE", "trailers")
	}
}

// keepTrailers makes a response with trailers chunked, the only way for HTTP/1.1 to carry them.
func keepTrailers(response *http.Response) error {
	if len(response.Trailer) > 0 {
		response.Header.Del("Content-Length")
	}
	return nil
}

// singleConnListener lets an http.Server serve one connection. Accept fails once next is closed.
type singleConnListener struct {
	next chan net.Conn
	addr net.Addr
}

func (l *singleConnListener) Accept() (net.Conn, error) {
	if conn, open := <-l.next; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *singleConnListener) Close() error   { return nil }
func (l *singleConnListener) Addr() net.Addr { return l.addr }
