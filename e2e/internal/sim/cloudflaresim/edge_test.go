package cloudflaresim_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

func TestRequestReachesTheFirstMatchingRule(t *testing.T) {
	f := newFixture(t)
	tunnel := f.addTunnel(t, "shop")
	f.addRecord(t, cloudflaresim.CNAME, "@", tunnel.Address())
	f.addRecord(t, cloudflaresim.CNAME, "*", tunnel.Address())
	require.NoError(t, f.account.SetIngress(tunnel.ID,
		cloudflaresim.Rule{Hostname: "shop.example.com", Path: "/api", Service: "http://api"},
		cloudflaresim.Rule{Hostname: "shop.example.com", Service: "http://shop"},
		cloudflaresim.Rule{Hostname: "*.example.com", Service: "http://wildcard"},
		cloudflaresim.Rule{Hostname: "late.example.com", Service: "http://shadowed"},
		notFound,
	))

	for _, tc := range []struct{ why, host, path, want string }{
		{"exact host", "shop.example.com", "/", "http://shop"},
		{"the port is ignored", "shop.example.com:8443", "/", "http://shop"},
		{"paths are not anchored", "shop.example.com", "/x/apiary", "http://api"},
		{"order beats precision", "late.example.com", "/", "http://wildcard"},
		{"a wildcard covers any depth", "a.b.example.com", "/", "http://wildcard"},
		{"a wildcard never covers the apex", "example.com", "/", "http_status:404"},
	} {
		origin, err := f.Origin(tc.host, tc.path)
		require.NoError(t, err, tc.why)
		assert.Equal(t, tc.want, origin, tc.why)
	}
}

func TestTunnelWithNoRulesAnswers503(t *testing.T) {
	f := newFixture(t)
	f.addRecord(t, cloudflaresim.CNAME, "shop", f.addTunnel(t, "shop").Address())

	origin, err := f.Origin("shop.example.com", "/")
	require.NoError(t, err)
	assert.Equal(t, "http_status:503", origin)
}

func TestRequestThatDNSDoesNotLeadToATunnelReachesNothing(t *testing.T) {
	f := newFixture(t)
	live, deleted := f.addTunnel(t, "live"), f.addTunnel(t, "deleted")
	require.NoError(t, f.account.DeleteTunnel(deleted.ID))
	local, err := f.account.AddTunnel("local", cloudflaresim.LocalConfig)
	require.NoError(t, err)
	foreign, err := f.AddAccount("Other").AddTunnel("foreign", cloudflaresim.RemoteConfig)
	require.NoError(t, err)

	f.addRecord(t, cloudflaresim.CNAME, "*.apps", live.Address())
	f.addRecord(t, cloudflaresim.TXT, "note.apps", "ends the wildcard")
	f.addRecord(t, cloudflaresim.A, "host", "192.0.2.1")
	f.addRecord(t, cloudflaresim.CNAME, "deleted", deleted.Address())
	f.addRecord(t, cloudflaresim.CNAME, "foreign", foreign.Address())
	f.addRecord(t, cloudflaresim.CNAME, "local", local.Address())
	require.NoError(t, f.zone.DeleteRecord(f.addRecord(t, cloudflaresim.CNAME, "removed", live.Address()).ID))
	unproxied := f.addRecord(t, cloudflaresim.CNAME, "unproxied", live.Address())
	unproxied.Proxied = false
	require.NoError(t, f.zone.UpdateRecord(unproxied))

	for host, want := range map[string]error{
		"web.example.org":           cloudflaresim.ErrNoRecord,
		"removed.example.com":       cloudflaresim.ErrNoRecord,
		"apps.example.com":          cloudflaresim.ErrNoRecord,
		"note.apps.example.com":     cloudflaresim.ErrNoRecord,
		"sub.note.apps.example.com": cloudflaresim.ErrNoRecord,
		"host.example.com":          cloudflaresim.ErrNoTunnel,
		"deleted.example.com":       cloudflaresim.ErrNoTunnel,
		"foreign.example.com":       cloudflaresim.ErrNoTunnel,
		"unproxied.example.com":     cloudflaresim.ErrNoTunnel,
		"local.example.com":         cloudflaresim.ErrLocalConfig,
	} {
		_, err := f.Origin(host, "/")
		assert.ErrorIs(t, err, want, host)
	}
}
