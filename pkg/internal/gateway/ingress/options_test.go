package ingress

import (
	"crypto/rand"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

func TestRedirectsToHTTPSFollowTheirAnnotationsAndNeverLoop(t *testing.T) {
	f := newFixture(t, "web")
	f.add("on Prefix / web", "ssl-redirect: True").Spec.TLS = []networkingv1.IngressTLS{{}}
	f.add("off Prefix / web", "ssl-redirect: false").Spec.TLS = []networkingv1.IngressTLS{{}}
	f.add("plain Prefix / web", "ssl-redirect: true")
	f.add("forced Prefix / web", "force-ssl-redirect: true")
	f.load()
	for _, f.peer = range []string{connector, "192.0.2.1:1"} {
		for host, want := range map[string]string{"on": "308 https://on/", "off": "web /", "plain": "web /", "forced": "308 https://forced/"} {
			assert.Equal(t, want, f.get(host+"/", "X-Forwarded-Proto", "http"), host)
			assert.Equal(t, "web /", f.get(host+"/", "X-Forwarded-Proto", "https"), host)
			assert.Equal(t, "web /.well-known/acme-challenge/x", f.get(host+"/.well-known/acme-challenge/x"), host)
		}
	}
}

func TestABackendThatStopsReadingMeetsTheSendTimeout(t *testing.T) {
	f := newFixture(t)
	f.endpoint("stuck", httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-t.Context().Done() })))
	f.add("h Prefix / stuck", "proxy-send-timeout: 1", "proxy-connect-timeout: 600", "proxy-body-size: 0")
	assert.Equal(t, Served, f.load().Outcomes[0].Verdict)
	assert.Equal(t, http.StatusGatewayTimeout, f.send(http.MethodPost, "h/", rand.Reader).Code)
}

func TestABackendMayAskForAClientCertificate(t *testing.T) {
	f, server := newFixture(t), httptest.NewUnstartedServer(echo("web"))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	f.endpoint("web", server)
	certificate, key, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
	require.NoError(t, err)
	f.secret("client", map[string][]byte{"tls.crt": certificate, "tls.key": key})
	f.add("with Prefix / web", "backend-protocol: https", "proxy-ssl-secret: a/client")
	f.add("without Prefix / web", "backend-protocol: HTTPS")
	f.add("foreign Prefix / web", "backend-protocol: HTTPS", "proxy-ssl-secret: b/client")
	f.load()
	assert.Equal(t, []string{"web /", "502", "503"}, []string{f.get("with/"), f.get("without/"), f.get("foreign/")})
}

func TestTheAffinityCookieHasItsAttributes(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Prefix /app web", "affinity: cookie", "session-cookie-name: route", "session-cookie-path: /", "session-cookie-domain: .shop.test",
		"session-cookie-max-age: 60", "session-cookie-samesite: strict", "session-cookie-secure: true")
	f.load()
	got, err := http.ParseSetCookie(f.send(http.MethodGet, "h/app", nil).Header().Get("Set-Cookie"))
	require.NoError(t, err)
	assert.Equal(t, []any{"route", "/", "shop.test", 60, http.SameSiteStrictMode, true, true},
		[]any{got.Name, got.Path, got.Domain, got.MaxAge, got.SameSite, got.Secure, got.HttpOnly})
	assert.Empty(t, f.send(http.MethodGet, "h/app", nil, "Cookie", "route="+got.Value).Header().Get("Set-Cookie"))
}

func TestCORSAnswersOnlyItsOrigins(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Prefix / web", "enable-cors: true", "cors-allow-origin: https://a.test, https://*.b.test", "cors-allow-methods: GET, PUT",
		"cors-allow-headers: X-A,X-B", "cors-expose-headers: X-C", "cors-allow-credentials: false", "cors-max-age: 5")
	f.load()
	preflight := func(origin string) (values []string) {
		got := f.send(http.MethodOptions, "h/", nil, "Origin", origin, "Access-Control-Request-Method", "PUT").Header()
		for _, name := range []string{"Allow-Origin", "Allow-Methods", "Allow-Headers", "Expose-Headers", "Allow-Credentials", "Max-Age"} {
			values = append(values, got.Values("Access-Control-"+name)...)
		}
		return values
	}
	assert.Equal(t, []string{"https://x.b.test", "GET, PUT", "X-A, X-B", "X-C", "5"}, preflight("https://x.b.test"))
	for _, origin := range []string{"http://a.test", "https://b.test", "https://y.x.b.test"} {
		assert.Empty(t, preflight(origin), origin)
	}
}

func TestACanaryTakesTheRequestsThatItsOptionsName(t *testing.T) {
	f := newFixture(t, "web", "next")
	f.add("value Prefix / web", "pattern Prefix / web", "total Prefix / web", "protected Prefix / web")
	f.add("value Prefix / next", "canary: true", "canary-by-header: x-try", "canary-by-header-value: yes please")
	f.add("pattern Prefix / next", "canary: true", "canary-by-header: X-Try", "canary-by-header-pattern: ^v[0-9]")
	f.add("total Prefix / next", "canary: true", "canary-weight: 1000", "canary-weight-total: 1000")
	f.add("protected Prefix / next", "canary: true", "canary-weight: 100", "allowlist-source-range: 10.0.0.0/8")
	f.load()
	for _, c := range [][3]string{
		{"value", "yes please", "next"},
		{"value", "always", "web"},
		{"pattern", "v2 beta", "next"},
		{"pattern", "av2", "web"},
		{"total", "", "next"},
		{"protected", "", "web"},
	} {
		assert.Equal(t, c[2]+" /", f.get(c[0]+"/", "X-Try", c[1]), c)
	}
}

func TestAnExactPathThatLooksLikeARegexIsNamedAsADifference(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Exact /a/(.*) web", "rewrite-target: /$1")
	assert.Equal(t, ServedWithDifference, f.load().Outcomes[0].Verdict)
	assert.Equal(t, "404", f.get("h/a/b"))
}

func TestAdoptedClassesKeepTheirAnnotations(t *testing.T) {
	f, server := newFixture(t), httptest.NewUnstartedServer(echo("web"))
	server.EnableHTTP2 = true
	server.StartTLS()
	f.endpoint("web", server)
	const strrl = annotations.STRRLPrefix
	f.Dialect = STRRL
	f.add("a Prefix / web", strrl+"backend-protocol: https", strrl+"http2-origin: true", strrl+"http-host-header: inner", strrl+"disable-dns-management: true")
	f.add("b Prefix / web", strrl+"backend-protocol: https", strrl+"no-tls-verify: false")
	f.add("c Prefix / web", strrl+"backend-protocol: tcp")
	assert.True(t, f.load().Hosts[0].SkipDNS)
	assert.Equal(t, "GET inner HTTP/2.0", f.send(http.MethodGet, "a/", nil).Header().Get("Got"))
	assert.Equal(t, []string{"502", "503"}, []string{f.get("b/"), f.get("c/")})

	f.Dialect, f.Ingresses = Ngrok, nil
	f.Services[types.NamespacedName{Namespace: "a", Name: "web"}].Annotations = map[string]string{"k8s.ngrok.com/app-protocols": `{"http": "https"}`}
	f.add("a Prefix / web", "k8s.ngrok.com/pooling-enabled: true", "ngrok.com/description: the shop")
	f.add("b Prefix / web", "k8s.ngrok.com/bindings: internal")
	assert.Equal(t, NgrokSettings{Pooling: true, Description: "the shop"}, f.load().Hosts[0].Ngrok)
	assert.Equal(t, []string{"web /", "503"}, []string{f.get("a/"), f.get("b/")})
}
