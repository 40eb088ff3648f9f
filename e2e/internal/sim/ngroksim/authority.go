package ngroksim

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync"

	"github.com/warren-operator/warren/e2e/internal/pki"
)

// authority stands for both ngrok's own root and the public ones.
type authority struct {
	*pki.CA
	issued sync.Map
}

// CA returns, as PEM, the root of every certificate that the edge presents to agents and clients.
func (s *Server) CA() []byte { return s.authority.PEM }

// Roots returns CA as a pool.
func (s *Server) Roots() *x509.CertPool { return s.authority.Pool() }

func (a *authority) serverConfig(protocols ...string) *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: protocols, GetCertificate: a.certificateFor}
}

func (a *authority) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := hello.ServerName
	if name == "" { // A client sends no name when it dials an address.
		name, _, _ = net.SplitHostPort(hello.Conn.LocalAddr().String())
	}
	issue, _ := a.issued.LoadOrStore(name, sync.OnceValue(func() pki.Pair { return a.Issue(name) }))
	return new(issue.(func() pki.Pair)().Certificate), nil
}
