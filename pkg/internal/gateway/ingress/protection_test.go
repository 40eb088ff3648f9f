package ingress

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const forwardedFor, connectingIP = "X-Forwarded-For", "Cf-Connecting-Ip"

func TestBehindCloudflareTheVisitorIsTheConnectingAddress(t *testing.T) {
	f := newFixture(t, "web")
	f.cloudflare = true
	f.add("h Prefix / web", "allowlist-source-range: 203.0.113.0/24, 2001:DB8::/32")
	f.load()
	assert.Equal(t, "403", f.get("h/", connectingIP, "203.0.113.1"), "the peer is no connector")
	f.peer = connector
	assert.Equal(t, "web /", f.get("h/", connectingIP, "203.0.113.1", forwardedFor, "192.0.2.1"))
	assert.Equal(t, "403", f.get("h/", forwardedFor, "203.0.113.1"))
	assert.Equal(t, "403", f.get("h/", connectingIP, "192.0.2.1", forwardedFor, "203.0.113.1", "Cf-Connecting-Ipv6", "2001:db8::1"))
	assert.Equal(t, "web /", f.get("h/", connectingIP, "250.1.2.3", "Cf-Connecting-Ipv6", "2001:db8::1"), "Pseudo IPv4")
}

func TestBackendsGetOnlyTheVisitorsRealAddress(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Prefix / web")
	f.load()
	received := func() []string {
		got := f.send(http.MethodGet, "h/", nil, forwardedFor, "10.1.1.1, 203.0.113.1", "X-Forwarded-Proto", "https",
			"X-Real-Ip", "10.1.1.1", "X_Real_Ip", "10.1.1.1", "X-Scheme", "ftp").Header()
		assert.Empty(t, got.Values("Got-X_real_ip"))
		return []string{got.Get("Got-X-Real-Ip"), got.Get("Got-X-Forwarded-For"), got.Get("Got-X-Forwarded-Port"), got.Get("Got-X-Scheme")}
	}
	assert.Equal(t, []string{"", "192.0.2.1", "80", "http"}, received(), "the peer is no connector")
	f.peer = connector
	assert.Equal(t, []string{"203.0.113.1", "203.0.113.1", "443", "https"}, received())
}

func TestSatisfyAnyAcceptsAnAllowedAddressOrAuthentication(t *testing.T) {
	f := newFixture(t, "web")
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer auth.Close()
	f.secret("users", map[string][]byte{"a": []byte("{PLAIN}b\n")})
	const allowlist = "allowlist-source-range: 203.0.113.0/24"
	f.add("basic Prefix / web", "satisfy: any", allowlist, "denylist-source-range: 203.0.113.9",
		"auth-type: Basic", "auth-secret: users", "auth-secret-type: auth-map", `auth-realm: The "shop"`)
	f.add("external Prefix / web", "satisfy: any", allowlist, "auth-url: "+auth.URL, "auth-response-headers: X-User")
	f.add("alone Prefix / web", "satisfy: any", allowlist)
	assert.Len(t, f.load().Outcomes[0].Differences, 1)
	f.peer = connector
	for _, c := range [][]string{
		{"web /", "basic/", forwardedFor, "203.0.113.1"},
		{"401", "basic/", forwardedFor, "192.0.2.1"},
		{"web /", "basic/", forwardedFor, "192.0.2.1", "Authorization", "Basic YTpi"},
		{"403", "basic/", forwardedFor, "203.0.113.9", "Authorization", "Basic YTpi"},
		{"web /", "external/", forwardedFor, "203.0.113.1"},
		{"401", "external/", forwardedFor, "192.0.2.1"},
		{"403", "alone/", forwardedFor, "192.0.2.1"},
	} {
		assert.Equal(t, c[0], f.get(c[1], c[2:]...), c)
	}
	assert.Equal(t, `Basic realm="The \"shop\""`, f.send(http.MethodGet, "basic/", nil, forwardedFor, "192.0.2.1").Header().Get("WWW-Authenticate"))
	assert.Empty(t, f.send(http.MethodGet, "external/", nil, forwardedFor, "203.0.113.1", "X-User", "root").Header().Values("Got-X-User"))
}

func TestAnAuthServerMayBeBehindCloudflareToo(t *testing.T) {
	f := newFixture(t, "web")
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get(connectingIP)+r.Header.Get("Cdn-Loop"))
		assert.Equal(t, "203.0.113.1", r.Header.Get("X-Real-Ip"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer auth.Close()
	f.cloudflare, f.peer = true, connector
	f.add("h Prefix / web", "auth-url: "+auth.URL, "auth-signin: https://$host/oauth2/start?rd=$escaped_request_uri")
	f.add("h Prefix /oauth2 web")
	f.load()
	assert.Equal(t, "302 https://h/oauth2/start?rd=%2Fa%3Fb%3D1%26c", f.get("h/a?b=1&c", connectingIP, "203.0.113.1", "Cdn-Loop", "cloudflare"))
	assert.Equal(t, "web /oauth2/start?rd=%2Fa", f.get("h/oauth2/start?rd=%2Fa"))
}

func TestRateLimitsCountEachVisitor(t *testing.T) {
	f := newFixture(t, "web")
	f.add("minute Prefix / web", "limit-rpm: 1", "limit-burst-multiplier: 1", "limit-whitelist: 203.0.113.7")
	f.add("second Prefix / web", "limit-rps: 1")
	f.load()
	f.peer = connector
	for _, c := range [][2]string{
		{"203.0.113.1", "web /"},
		{"192.0.2.1, 203.0.113.1", "503"},
		{"203.0.113.2", "web /"},
		{"2001:db8::1", "web /"},
		{"2001:db8::2", "503"},
		{"203.0.113.7", "web /"},
		{"203.0.113.7", "web /"},
	} {
		assert.Equal(t, c[1], f.get("minute/", forwardedFor, c[0]), c)
	}
	// The burst is five times the rate. How many more pass depends on the machine's speed.
	passed := 0
	for passed < 1000 && f.get("second/", forwardedFor, "203.0.113.1") != "503" {
		passed++
	}
	assert.GreaterOrEqual(t, passed, 5)
	assert.Less(t, passed, 1000)
}

func TestLimitConnectionsCountsRequestsInFlight(t *testing.T) {
	f, arrived, release := newFixture(t, "web"), make(chan struct{}), make(chan struct{})
	f.endpoint("slow", httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(arrived)
		<-release
	})))
	f.add("h Prefix / web", "h Prefix /slow slow", "limit-connections: 1")
	f.load()
	answered := make(chan string)
	go func() { answered <- f.get("h/slow") }()
	<-arrived
	assert.Equal(t, "503", f.get("h/"))
	close(release)
	<-answered
	assert.Equal(t, "web /", f.get("h/"))
}

func TestALongPathIsRefusedOnlyWhereItWouldBeScanned(t *testing.T) {
	f, path := newFixture(t, "web"), "/"+strings.Repeat("a", 9000)
	f.add("plain Prefix / web")
	f.add("regex Prefix /(.*) web", "use-regex: true")
	f.add("protected Prefix / web", "limit-rps: 100")
	f.load()
	assert.Equal(t, []string{"web " + path, "414", "414"}, []string{f.get("plain" + path), f.get("regex" + path), f.get("protected" + path)})
}

func TestProtectionThatIsSwitchedOffRefusesNothing(t *testing.T) {
	f := newFixture(t, "web")
	f.add("h Prefix / web", "ssl-passthrough: False", "auth-tls-verify-client: OFF", "configuration-snippet:  ")
	f.load()
	assert.Equal(t, "web /", f.get("h/"))
}
