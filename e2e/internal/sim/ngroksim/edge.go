package ngroksim

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
)

// Addr returns the loopback address that stands for a public URL's host and
// port, whether or not anything is online there. Each TCP address has its own.
// TLS and HTTPS share one, and are told apart by the name that the client asks for.
func (s *Server) Addr(url string) (string, error) {
	at, err := parsePlace(url, []string{public})
	if err != nil {
		return "", err
	}
	door, serve := at.hostPort(), func(conn net.Conn) { s.serveStream(conn, at) }
	switch at.scheme {
	case "http":
		door, serve = at.port, s.serveHTTP
	case "https", "tls":
		door, serve = at.port, s.serveTLS
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.doors[door] == "" {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return "", err
		}
		s.doors[door] = listener.Addr().String()
		go s.accept(listener, serve)
	}
	return s.doors[door], nil
}

// Dial connects to a public URL from 127.0.0.1. It starts no TLS. If nothing
// serves the URL or its policy refuses, the edge closes the connection.
func (s *Server) Dial(ctx context.Context, url string) (*net.TCPConn, error) {
	return s.DialFrom(ctx, netip.Addr{}, url)
}

// DialFrom is Dial from another loopback address, such as 127.0.0.2.
func (s *Server) DialFrom(ctx context.Context, source netip.Addr, url string) (*net.TCPConn, error) {
	door, err := s.Addr(url)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialTCP(ctx, "tcp4", netip.AddrPortFrom(source, 0), netip.MustParseAddrPort(door))
}

// Close ends the edge's listeners and connections.
func (s *Server) Close() error {
	s.stop()
	return nil
}

func (s *Server) accept(listener net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(s.running, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			defer context.AfterFunc(s.running, func() { _ = conn.Close() })()
			serve(conn)
		}()
	}
}

func (s *Server) serveTLS(conn net.Conn) {
	name, conn := peekServerName(conn)
	at := place{"tls", name, defaultPorts["tls"], public}
	s.mu.Lock()
	passthrough := len(s.publicPool(at)) > 0
	s.mu.Unlock()
	if passthrough {
		s.serveStream(conn, at)
		return
	}
	s.serveHTTP(tls.Server(conn, s.authority.serverConfig("h2", "http/1.1")))
}

func (s *Server) serveStream(conn net.Conn, at place) {
	client := netip.MustParseAddrPort(conn.RemoteAddr().String())
	verdict := s.route(at, visit{client: client})
	if verdict.tunnel == nil {
		return
	}
	stream, err := verdict.tunnel.open(client, at.scheme == "tls" && !verdict.terminateTLS)
	if err != nil {
		return
	}
	defer stream.Close()
	if verdict.terminateTLS {
		conn = tls.Server(conn, s.authority.serverConfig())
	}
	var directions sync.WaitGroup
	directions.Go(func() { pour(stream, conn) })
	pour(conn, stream)
	directions.Wait()
}

// pour passes on the end of one direction and leaves the other open, unless it failed.
func pour(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, can := to.(interface{ CloseWrite() error }); err != nil || !can || half.CloseWrite() != nil {
		_, _ = to.Close(), from.Close()
	}
}

// peekServerName reads a TLS client's hello, and returns a connection that starts with it again.
func peekServerName(conn net.Conn) (name string, replayed net.Conn) {
	var hello bytes.Buffer
	_ = tls.Server(spliced{conn, io.TeeReader(conn, &hello), io.Discard}, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			name = info.ServerName
			return nil, errors.New("only peeking")
		},
	}).HandshakeContext(context.Background())
	return name, spliced{conn, io.MultiReader(&hello, conn), conn}
}

// spliced is a TCP connection whose bytes take another way.
type spliced struct {
	net.Conn
	in  io.Reader
	out io.Writer
}

func (s spliced) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s spliced) Write(p []byte) (int, error) { return s.out.Write(p) }
func (s spliced) CloseWrite() error           { return s.Conn.(*net.TCPConn).CloseWrite() }
