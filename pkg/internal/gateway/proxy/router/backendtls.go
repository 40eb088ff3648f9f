package router

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// secureTransports has a pair of transports for each TLS setting, so that a
// connection that was verified in one way is never reused for a backend that asks for another.
type secureTransports map[tlsSetting]*transports

// tlsSetting is a snapshot.BackendTLSPolicy in a form that can be compared.
type tlsSetting struct {
	snapshot.BackendTLS

	altNames string
}

// addBackendTLSPolicies makes the transports that targets name.
func (t *Table) addBackendTLSPolicies(policies map[string]snapshot.BackendTLSPolicy) (err error) {
	t.byPolicy = make(map[string]*transports, len(policies))
	for name, policy := range policies {
		if t.byPolicy[name], err = t.transportsFor(policy); err != nil {
			return fmt.Errorf("BackendTLSPolicy %s: %w", name, err)
		}
	}
	return nil
}

// newTarget returns a target that has no permit.
func (t *Table) newTarget(spec *snapshot.Target, pools Pools) (made target, err error) {
	made = target{pool: pools(spec.Source), h2c: spec.H2C}
	switch {
	case spec.TLS != nil:
		made.secure, err = t.transportsFor(snapshot.BackendTLSPolicy{BackendTLS: *spec.TLS})
	case spec.TLSPolicy != "":
		if made.secure = t.byPolicy[spec.TLSPolicy]; made.secure == nil {
			err = fmt.Errorf("there is no BackendTLSPolicy %s", spec.TLSPolicy)
		}
	}
	return made, err
}

// transportsFor returns the transports for a setting. They are the earlier table's if it had them, which keeps their connections.
func (t *Table) transportsFor(spec snapshot.BackendTLSPolicy) (*transports, error) {
	key := tlsSetting{BackendTLS: spec.BackendTLS}
	if len(spec.Hostnames)+len(spec.URIs) > 0 {
		key.altNames = fmt.Sprintf("%q %q", spec.Hostnames, spec.URIs)
	}
	if t.secure[key] = cmp.Or(t.secure[key], t.earlier.secure[key]); t.secure[key] != nil {
		return t.secure[key], nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: spec.ServerName, InsecureSkipVerify: spec.Unverified} //nolint:gosec // The route asks for it.
	if spec.Authorities != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(spec.Authorities)) {
			return nil, errors.New("a backend's authorities hold no certificate")
		}
	}
	if key.altNames != "" {
		config.InsecureSkipVerify = true // Go's own verification would insist on ServerName, so verifyAltNames takes its place.
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyAltNames(state.PeerCertificates, config.RootCAs, &spec)
		}
	}
	if spec.Client != (snapshot.KeyPair{}) {
		certificate, err := t.parseKeyPair(spec.Client)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	t.secure[key] = newTLSTransports(config)
	return t.secure[key], nil
}

// verifyAltNames checks that a backend's chain leads to one of the roots, and is for one of the policy's names. Nil roots are the system's.
func verifyAltNames(chain []*x509.Certificate, roots *x509.CertPool, policy *snapshot.BackendTLSPolicy) error {
	leaf, options := chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	hasHostname := slices.ContainsFunc(policy.Hostnames, func(name string) bool { return leaf.VerifyHostname(name) == nil })
	hasURI := slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return slices.Contains(policy.URIs, uri.String()) })
	if !hasHostname && !hasURI {
		return errors.New("the backend's certificate has none of the policy's subjectAltNames")
	}
	return nil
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
