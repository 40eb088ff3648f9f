package router

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func TestAProtectionOfALaterReleaseClosesItsRule(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	f.echo("shop")
	require.NoError(t, json.Unmarshal([]byte(`{"protection": {"basic": {"users": [], "secondFactor": true}}}`), &rule))
	f.serveRules(rule)
	assert.Equal(t, http.StatusServiceUnavailable, f.get("/").status)
	_, found := snapshotOf(rule).RouteWithUnknownProtection()
	assert.True(t, found)
}

func TestAnAuthServerMayNotBeLocal(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	server := f.backend("shop", func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") })
	rule.Protection = &snapshot.Protection{External: &snapshot.ExternalAuth{URL: snapshot.Template(server.URL)}}
	f.serveRules(rule)
	assert.Equal(t, http.StatusInternalServerError, f.get("/").status)
	// These addresses are only judged, not dialled.
	for address, want := range map[string]bool{"10.0.0.1": true, "169.254.0.1": false, "::ffff:127.0.0.1": false, "0.0.0.0": false} {
		assert.Equal(t, want, f.mayDialAuthServer(netip.MustParseAddr(address)), address)
	}
}

func TestARuleMaySetItsOwnConnectTimeout(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	f.echo("shop")
	for _, c := range []struct {
		timeout time.Duration
		status  int
	}{{time.Nanosecond, http.StatusBadGateway}, {time.Hour, http.StatusOK}} {
		rule.BackendTimeouts = &snapshot.BackendTimeouts{Connect: c.timeout}
		f.serveRules(rule)
		assert.Equal(t, c.status, f.get("/").status, c.timeout)
	}
}

// A connector's own address is private, and so is often in an allowlist.
func TestAConnectorIsNotTakenForTheVisitorBeforeTheTunnelIsKnown(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	f.echo("shop")
	rule.Protection = &snapshot.Protection{Allow: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}}
	f.serveRules(rule)
	assert.Equal(t, http.StatusOK, f.get("/").status)
	assert.Equal(t, http.StatusForbidden, f.get("/", "X-Forwarded-For", "203.0.113.1").status)
}

func TestOnlyARouteThatAsksForItSendsXRealIP(t *testing.T) {
	f := newFixture(t)
	seen, s := f.echo("shop"), snapshotOf(ruleTo("shop"))
	for realIP, want := range map[bool]string{false: "", true: "127.0.0.1"} {
		s.Routes[0].RealIP = realIP
		f.load(s)
		f.get("/", "X-Real-Ip", "203.0.113.1")
		assert.Equal(t, want, (<-seen).Header.Get("X-Real-Ip"))
	}
}
