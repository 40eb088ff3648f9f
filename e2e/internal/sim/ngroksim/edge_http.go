package ngroksim

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"
)

// HTTPClient returns a client that reaches public HTTP and HTTPS URLs through the edge.
func (s *Server) HTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			if strings.HasSuffix(address, ":"+defaultPorts["http"]) {
				return s.Dial(ctx, "http://"+address)
			}
			return s.Dial(ctx, "https://"+address)
		},
		TLSClientConfig:   &tls.Config{RootCAs: s.Roots(), MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}}
}

// serveHTTP returns when the connection has ended.
func (s *Server) serveHTTP(conn net.Conn) {
	var handlers sync.WaitGroup // One that has hijacked the connection outlives Serve.
	defer handlers.Wait()
	only := &oneConn{next: make(chan net.Conn, 1), addr: conn.LocalAddr()}
	only.next <- conn
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handlers.Add(1)
			defer handlers.Done()
			s.serveRequest(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				close(only.next)
			}
		},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	_ = server.Serve(only)
}

// serveRequest sends each request over a stream of its own, as HTTP/1.1.
func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request) {
	scheme := "http"
	if r.TLS != nil {
		scheme = "https"
	}
	client := netip.MustParseAddrPort(r.RemoteAddr)
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	verdict := s.route(place{scheme, host, defaultPorts[scheme], public}, visit{client, r})
	if verdict.tunnel == nil {
		if verdict.location != "" {
			w.Header().Set("Location", verdict.location)
		}
		w.WriteHeader(verdict.status)
		_, _ = io.WriteString(w, verdict.body)
		return
	}
	transport := &http.Transport{
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return verdict.tunnel.open(client, false) },
		DisableKeepAlives: true, DisableCompression: true,
	}
	(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", host
			r.SetXForwarded()
			// ngrok forwards no hop-by-hop header except those of an upgrade. ReverseProxy drops all but this one.
			r.Out.Header.Del("TE")
		},
		// Bodies of unknown length are flushed anyway, and a FlushInterval would split a gRPC error, which is one frame.
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// oneConn is a listener with what its channel holds.
type oneConn struct {
	next chan net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn, open := <-l.next; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
