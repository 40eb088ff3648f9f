package router

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// authority issues certificates for both servers and clients.
type authority struct {
	t   *testing.T
	own tls.Certificate
	pem string
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t}
	pair, own := a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	a.own, a.pem = own, pair.Certificate
	return a
}

func (a *authority) issue(hostname string, uris ...*url.URL) (snapshot.KeyPair, tls.Certificate) {
	return a.sign(&x509.Certificate{DNSNames: []string{hostname}, URIs: uris})
}

func (a *authority) sign(template *x509.Certificate) (snapshot.KeyPair, tls.Certificate) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	template.Subject.CommonName, template.NotAfter = rand.Text(), time.Now().Add(time.Hour)
	issuer := a.own
	if issuer.Leaf == nil {
		issuer = tls.Certificate{Leaf: template, PrivateKey: key}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	require.NoError(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	certificatePEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	parsed, err := tls.X509KeyPair(certificatePEM, keyPEM)
	require.NoError(a.t, err)
	return snapshot.KeyPair{Certificate: string(certificatePEM), Key: string(keyPEM)}, parsed
}

func (a *authority) pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.own.Leaf)
	return pool
}

func TestABackendMustHaveTheCertificateThatItsPolicyAsksFor(t *testing.T) {
	f, ours, theirs := newFixture(t), newAuthority(t), newAuthority(t)
	_, certificate := ours.issue("cart.internal", &url.URL{Scheme: "spiffe", Host: "shop", Path: "/cart"})
	identity, _ := ours.issue("gateway")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.TLS.ServerName) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ours.pool(), NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2, server.Config.ErrorLog = true, f.Server(80).ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	f.pool(snapshot.Source{Service: "cart"}).Set([]string{server.Listener.Addr().String()})

	for name, test := range map[string]struct {
		change func(*snapshot.BackendTLSPolicy)
		status int
	}{
		"its hostname":         {func(p *snapshot.BackendTLSPolicy) { p.ServerName = "cart.internal" }, 200},
		"another hostname":     {func(*snapshot.BackendTLSPolicy) {}, 502},
		"one of the hostnames": {func(p *snapshot.BackendTLSPolicy) { p.Hostnames = []string{"a", "cart.internal"} }, 200},
		"its URI":              {func(p *snapshot.BackendTLSPolicy) { p.URIs = []string{"spiffe://shop/cart"} }, 200},
		"only the server name": {func(p *snapshot.BackendTLSPolicy) {
			p.ServerName, p.URIs = "cart.internal", []string{"spiffe://shop/till"}
		}, 502},
		"another authority":     {func(p *snapshot.BackendTLSPolicy) { p.URIs, p.Authorities = []string{"spiffe://shop/cart"}, theirs.pem }, 502},
		"no client certificate": {func(p *snapshot.BackendTLSPolicy) { p.ServerName, p.Client = "cart.internal", snapshot.KeyPair{} }, 502},
	} {
		for _, http2 := range []bool{false, true} {
			policy := snapshot.BackendTLSPolicy{BackendTLS: snapshot.BackendTLS{ServerName: "cart.example.com", Authorities: ours.pem, Client: identity}}
			test.change(&policy)
			rule := ruleTo("cart")
			rule.Backends[0].Target.TLSPolicy, rule.Backends[0].Target.H2C = "shop/cart", http2
			s := snapshotOf(rule)
			s.BackendTLSPolicies = map[string]snapshot.BackendTLSPolicy{"shop/cart": policy}
			table, err := f.NextTable(s, f.pool)
			require.NoError(t, err)
			f.Use(table)

			got := f.get("/")

			require.Equal(t, test.status, got.status, "%s, HTTP/2 %t", name, http2)
			if got.status == http.StatusOK {
				assert.Equal(t, policy.ServerName, got.body, name)
			}
		}
	}
}

func TestATargetWhosePolicyIsMissingIsNeverDialledInClearText(t *testing.T) {
	rule := ruleTo("cart")
	rule.Filters.Mirrors = []snapshot.Mirror{{Target: snapshot.Target{TLSPolicy: "shop/gone"}}}

	_, err := NewTable(snapshotOf(rule), newFixture(t).pool)

	assert.ErrorContains(t, err, "shop/gone")
}

func TestAPortAdmitsOnlyTheClientsThatItTrustsNow(t *testing.T) {
	f, staff, strangers := newFixture(t), newAuthority(t), newAuthority(t)
	f.echo("shop")
	own, _ := staff.issue("shop.example.com")
	serve := func(validations ...snapshot.ClientValidation) {
		s := snapshotOf(ruleTo("shop"))
		s.Listeners[0].Certificates, s.ClientValidations = []snapshot.KeyPair{own}, validations
		f.load(s)
	}
	// Each client keeps its connection. It returns zero if it is turned away in the handshake.
	clientOf := func(issuer *authority) func() int {
		var certificate tls.Certificate
		if issuer != nil {
			_, certificate = issuer.issue("client")
		}
		transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{
			RootCAs: staff.pool(), ServerName: "shop.example.com", ClientSessionCache: tls.NewLRUClientSessionCache(1),
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil },
		}}
		t.Cleanup(transport.CloseIdleConnections)
		return func() int {
			req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+f.address, nil)
			require.NoError(t, err)
			res, err := transport.RoundTrip(req)
			if err != nil {
				return 0
			}
			defer res.Body.Close()
			return res.StatusCode
		}
	}
	member, stranger, anonymous := clientOf(staff), clientOf(strangers), clientOf(nil)

	serve(snapshot.ClientValidation{Port: 80, Authorities: staff.pem, Optional: true})
	assert.Equal(t, []int{200, 200}, []int{stranger(), anonymous()})

	serve(snapshot.ClientValidation{Port: 80, Authorities: staff.pem})
	assert.Equal(t, []int{200, 421, 421}, []int{member(), stranger(), anonymous()}, "connections that were open already")
	assert.Equal(t, []int{0, 0}, []int{clientOf(strangers)(), clientOf(nil)()}, "new connections")

	serve(snapshot.ClientValidation{Port: 80, Authorities: strangers.pem})
	assert.Equal(t, []int{421, 200}, []int{member(), clientOf(strangers)()})
}
