package router

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"testing"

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
		assert.Equal(t, want, f.mayAsk(netip.MustParseAddr(address)), address)
	}
}
