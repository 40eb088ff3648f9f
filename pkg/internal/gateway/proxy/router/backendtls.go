package router

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// secureTransports has a pair of transports for each TLS setting, so that a
// connection that was verified in one way is never reused for a backend that asks for another.
type secureTransports map[snapshot.BackendTLS]*transports

// transportsFor returns the transports for a setting. They are the earlier table's if it had them, which keeps their connections.
func (t *Table) transportsFor(spec snapshot.BackendTLS) (*transports, error) {
	if t.secure[spec] == nil {
		t.secure[spec] = t.earlier.secure[spec]
	}
	if found := t.secure[spec]; found != nil {
		return found, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: spec.ServerName, InsecureSkipVerify: spec.Unverified} //nolint:gosec // The route asks for it.
	if spec.Authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(spec.Authorities)) {
			return nil, errors.New("a backend's authorities hold no certificate")
		}
	}
	if spec.Client != (snapshot.KeyPair{}) {
		certificate, err := t.parseKeyPair(spec.Client)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	made := newTLSTransports(config)
	t.secure[spec] = made
	return made, nil
}

// parseKeyPair reuses the earlier table's work, since an RSA key is slow to parse and there may be one for each host.
func (t *Table) parseKeyPair(pair snapshot.KeyPair) (certificate tls.Certificate, err error) {
	certificate, ok := t.keyPairs[pair]
	if !ok {
		certificate, ok = t.earlier.keyPairs[pair]
	}
	if !ok {
		certificate, err = tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	}
	t.keyPairs[pair] = certificate
	return certificate, err
}
