package ingress

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

func TestAnnotationsRouteRequests(t *testing.T) {
	f := newFixture(t, "web", "next")
	f.secret("users", map[string][]byte{"auth": []byte("a:{PLAIN}b\n")})
	f.add("h Prefix /api(/|$)(.*) web", "h Prefix /(?!x) web", "rewrite-target: /$2")
	f.add("h Prefix /static(.*) web", "rewrite-target: /files/$1")
	f.add("r Prefix /old web", "permanent-redirect: https://new.test$request_uri", "app-root: /app")
	f.add("h Prefix /admin web", "auth-type: basic", "auth-secret: users")
	f.add("h Prefix /(.*)(.*) web", "use-regex: true")
	f.add("c Prefix / web")
	f.add("c Prefix / next", "canary: true", "canary-weight: 100", "canary-by-header: X-Try", "canary-by-cookie: try")
	f.add("l Prefix / web", "limit-rpm: 1", "limit-burst-multiplier: 1")
	f.load()
	for _, c := range [][]string{
		{"web /a%2Fb?c", "h/API/a%2Fb?c"},
		{"400", "h/static../x"},
		{"301 https://new.test/old?a", "r/old?a"},
		{"302 /app", "r/"},
		{"401", "h/admin"},
		{"400", "h//admin"},
		{"401", "h/admin", "Authorization", "Basic eDpi"},
		{"web /admin", "h/admin", "Authorization", "Basic YTpi"},
		{"next /", "c/"},
		{"web /", "c/", "Cookie", "try=never"},
		{"next /", "c/", "Cookie", "try=never", "X-Try", "always"},
		{"web /", "l/"},
		{"503", "l/"},
	} {
		assert.Equal(t, c[0], f.get(c[1], c[2:]...), c)
	}
}

func TestUnservedProtectionClosesPathsUnderEverySpelling(t *testing.T) {
	for _, annotation := range []string{
		"server-snippet: x", "auth-tls-secret: a/b", "enable-modsecurity: true", "auth-type: digest", "auth-type: basic", "whitelist-source-rnage: ::1",
		"whitelist-source-range: 10.0.0/8", "auth-url: /x", "limit-rps: many", "warren.dev/acces-policy: x", "ngrok.com/traffic-policy: x",
		"ingress.kubernetes.io/auth-type: basic", "traefik.ingress.kubernetes.io/router.middlewares: x",
	} {
		f := newFixture(t, "web")
		f.add("h Prefix / web")
		f.add("h Prefix /admin web", "own Prefix / web", annotation)
		result := f.load()
		assert.Equal(t, Refused, result.Outcomes[1].Verdict, annotation)
		assert.Len(t, result.Hosts, 1, annotation)
		for _, path := range []string{"/admin/x", "//admin", "/x/../admin", "/%61dmin", "/ADMIN", "/x%2F..%2Fadmin", "/admin;x", "/x/..;/admin", "/%5Cadmin"} {
			assert.Equal(t, "503", f.get("h"+path), annotation+path)
		}
		assert.Equal(t, "web /a%2Fb", f.get("h/a%2Fb"))
	}
}

func TestSourceRangesGoByTheAddressThatTheProviderSaw(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Prefix / web", "allowlist-source-range: 203.0.113.0/24, 10.0.0.0/8", "denylist-source-range: 203.0.113.9")
	f.load()
	assert.Equal(t, "403", f.get("h/", "X-Forwarded-For", "203.0.113.1"))
	f.peer = connector
	for chain, want := range map[string]string{"203.0.113.1": "web /", "203.0.113.9": "403", "203.0.113.1, 192.0.2.1": "403", "": "403"} {
		assert.Equal(t, want, f.get("h/", "X-Forwarded-For", chain, "Cf-Connecting-Ip", "203.0.113.1"), chain)
	}
}

func TestAnAuthServerDecidesAndItsHeadersCannotBeForged(t *testing.T) {
	f := newFixture(t, "web")
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-User", "ann"); r.Header.Get("Cookie") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer auth.Close()
	f.add("h Prefix / web", "auth-url: "+auth.URL, "auth-signin: https://$host/in", "auth-response-headers: X-User,X-Role")
	f.load()
	assert.Equal(t, "302 https://h/in?rd=http%3A%2F%2Fh%2Fa", f.get("h/a"))
	got := f.send(http.MethodGet, "h/", nil, "Cookie", "a=b", "X-User", "root", "X_Role", "root", "Connection", "X-User").Header()
	assert.Equal(t, []string{"ann"}, got.Values("Got-X-User"))
	assert.Empty(t, got.Values("Got-X_role"))
}

func TestAnnotationsShapeRequestsAndBoundThem(t *testing.T) {
	f := newFixture(t, "web")
	f.endpoint("silent", httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })))
	f.add("h Prefix / web", "h Prefix /slow silent", "proxy-body-size: 1k", "proxy-read-timeout: 1", "upstream-vhost: in", "x-forwarded-prefix: /p", "enable-cors: true")
	f.load()
	got := f.send(http.MethodPost, "h/", strings.NewReader("x"), "Origin", "https://a.test").Header()
	assert.Equal(t, []string{"POST in HTTP/1.1", "/p", "*"}, []string{got.Get("Got"), got.Get("Got-X-Forwarded-Prefix"), got.Get("Access-Control-Allow-Origin")})
	large := strings.Repeat("x", 1025)
	for _, body := range []io.Reader{strings.NewReader(large), io.MultiReader(strings.NewReader(large))} {
		assert.Equal(t, http.StatusRequestEntityTooLarge, f.send(http.MethodPost, "h/", body).Code)
	}
	assert.Equal(t, "504", f.get("h/slow"))
}

func TestBackendsMaySpeakTLS(t *testing.T) {
	f, server := newFixture(t), httptest.NewUnstartedServer(echo("web"))
	server.EnableHTTP2 = true
	server.StartTLS()
	f.endpoint("web", server)
	f.secret("ca", map[string][]byte{"ca.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})})
	f.Dialect = STRRL
	f.add("grpc Prefix / web", "backend-protocol: GRPCS")
	f.add("right Prefix / web", "backend-protocol: HTTPS", "proxy-ssl-verify: on", "proxy-ssl-secret: a/ca", "proxy-ssl-name: example.com")
	f.add("wrong Prefix / web", "backend-protocol: HTTPS", "proxy-ssl-verify: on", "proxy-ssl-secret: a/ca")
	f.add("strrl Prefix /api web", annotations.STRRLPrefix+"backend-protocol: https")
	assert.Equal(t, ServedWithDifference, f.load().Outcomes[3].Verdict)
	assert.Equal(t, "GET grpc HTTP/2.0", f.send(http.MethodGet, "grpc/", nil).Header().Get("Got"))
	assert.Equal(t, []string{"web /", "502", "web /api"}, []string{f.get("right/"), f.get("wrong/"), f.get("strrl/api")})
}

func TestPathsWaitForTheirTrafficPolicy(t *testing.T) {
	for state, want := range map[PolicyState]string{PolicyUnavailable: "503", PolicyPending: "503", PolicyEnforced: "web /"} {
		f := newFixture(t, "web")
		f.Dialect, f.TrafficPolicy = Ngrok, func(_, _, _ string) PolicyState { return state }
		f.add("h Prefix / web", "k8s.ngrok.com/traffic-policy: login")
		assert.Equal(t, state == PolicyUnavailable, len(f.load().Hosts) == 0)
		assert.Equal(t, want, f.get("h/"))
	}
}
