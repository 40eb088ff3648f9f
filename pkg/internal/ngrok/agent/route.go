package agent

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
)

const caKey = "ca.crt"

// route is an admission with its URLs parsed and its certificates loaded. It is immutable.
type route struct {
	admission *ngrokv1alpha1.Admission
	request   bindRequest

	// serverTLS is set if the agent terminates the client's TLS.
	serverTLS *tls.Config
	upstream  upstream
	// http2 is set if requests must be proxied as HTTP/2, since the edge speaks HTTP/1.1 to the SDK.
	http2 *http.Transport
}

func newRoute(d *desiredEndpoint, connectTo []ConnectTo) (*route, error) {
	if d.readErr != nil {
		return nil, problemf(contract.WaitingForAgent, "the agent cannot yet read what the endpoint needs: %v", d.readErr)
	}
	admission := d.admission
	public, err := contract.ParseURL(admission.URL)
	if err != nil {
		return nil, err
	}
	target, err := contract.ParseUpstream(admission.Upstream.URL, public.Scheme)
	if err != nil {
		return nil, err
	}
	r := &route{
		admission: admission,
		request:   bindRequest{public.String(), admission.Binding, admission.TrafficPolicy, admission.Description, admission.Metadata},
		upstream:  upstream{address: redirect(connectTo, target), proxyProtocol: map[string]byte{"1": 1, "2": 2}[admission.Upstream.ProxyProtocolVersion]},
	}
	var protocols []string
	if admission.Upstream.Protocol == "http2" {
		protocols = []string{"h2"}
	}
	if admission.TLSTermination != nil {
		if r.serverTLS, err = d.serverTLS(admission.TLSTermination, protocols); err != nil {
			return nil, err
		}
	}
	if target.IsTLS() {
		if r.upstream.tls, err = d.clientTLS(target.Host, protocols); err != nil {
			return nil, err
		}
	}
	if public.IsHTTP() && protocols != nil {
		r.http2 = r.upstream.http2Transport(nil)
	}
	return r, nil
}

func (d *desiredEndpoint) serverTLS(termination *ngrokv1alpha1.TLSTermination, protocols []string) (*tls.Config, error) {
	certificate, err := d.keyPair(termination.ServerCertificateRef.Name)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}, NextProtos: protocols}
	if mutual := termination.MutualTLS; mutual != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		if mutual.Mode == "request" {
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		config.ClientCAs, err = d.certPool(mutual.ClientCAsRef.Name)
	}
	return config, err
}

func (d *desiredEndpoint) clientTLS(host string, protocols []string) (config *tls.Config, err error) {
	verify := d.admission.Upstream.VerifyTLS
	config = &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: host, NextProtos: protocols,
		InsecureSkipVerify: verify == nil, //nolint:gosec // Manifests for ngrok-operator rely on it; verifyTLS turns it off.
	}
	for _, ref := range d.admission.ClientCertificateRefs {
		certificate, err := d.keyPair(ref.Name)
		if err != nil {
			return nil, err
		}
		config.Certificates = append(config.Certificates, certificate)
	}
	if verify != nil {
		config.ServerName = cmp.Or(verify.ServerName, host)
		if verify.CAsRef != nil {
			config.RootCAs, err = d.certPool(verify.CAsRef.Name)
		}
	}
	return config, err
}

func (d *desiredEndpoint) keyPair(secret string) (tls.Certificate, error) {
	data, err := d.secretData(secret, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return pair, fmt.Errorf("the certificate and key in Secret %s cannot be used: %w", secret, err)
	}
	return pair, nil
}

func (d *desiredEndpoint) certPool(secret string) (*x509.CertPool, error) {
	data, err := d.secretData(secret, caKey)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data[caKey]) {
		return nil, fmt.Errorf("%s in Secret %s holds no PEM certificate", caKey, secret)
	}
	return pool, nil
}

func (d *desiredEndpoint) secretData(name string, keys ...string) (map[string][]byte, error) {
	secret := d.secrets[name]
	if secret == nil {
		return nil, fmt.Errorf("there is no Secret %s; create it in the endpoint's namespace", name)
	}
	for _, key := range keys {
		if len(secret.Data[key]) == 0 {
			return nil, fmt.Errorf("there is no %s in Secret %s", key, name)
		}
	}
	return secret.Data, nil
}
