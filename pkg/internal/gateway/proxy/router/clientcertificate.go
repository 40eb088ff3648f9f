package router

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// clientValidation is a compiled snapshot.ClientValidation.
type clientValidation struct {
	mode        tls.ClientAuthType
	authorities *x509.CertPool
	// roots has each of the authorities in DER.
	roots sets.Set[string]
}

func (t *Table) addClientValidations(specs []snapshot.ClientValidation) error {
	for _, spec := range specs {
		certificates, err := cert.ParseCertsPEM([]byte(spec.Authorities))
		if err != nil {
			return fmt.Errorf("the authorities for the clients of port %d: %w", spec.Port, err)
		}
		v := &clientValidation{mode: tls.RequireAndVerifyClientCert, authorities: x509.NewCertPool(), roots: sets.New[string]()}
		if spec.Optional {
			v.mode = tls.RequestClientCert
		}
		for _, certificate := range certificates {
			v.authorities.AddCert(certificate)
			v.roots.Insert(string(certificate.Raw))
		}
		if p := t.ports[spec.Port]; p != nil {
			p.clients = v
		}
	}
	return nil
}

// handshakeConfig returns the configuration for a new connection to a port. It is base unless clients are asked for a certificate.
func (p *port) handshakeConfig(base *tls.Config) *tls.Config {
	if p.clients == nil {
		return base
	}
	config := base.Clone()
	// A resumed session would skip the check of the certificate.
	config.ClientAuth, config.ClientCAs, config.SessionTicketsDisabled = p.clients.mode, p.clients.authorities, true
	return config
}

// admitsClient reports whether a connection has the certificate that the port asks
// for now. It may have been opened before validation began, or before its authority was removed.
func (p *port) admitsClient(state *tls.ConnectionState) bool {
	if p.clients == nil || p.clients.mode != tls.RequireAndVerifyClientCert {
		return true
	}
	return state != nil && slices.ContainsFunc(state.VerifiedChains, func(chain []*x509.Certificate) bool {
		_, trusted := p.clients.roots[string(chain[len(chain)-1].Raw)]
		return trusted
	})
}
