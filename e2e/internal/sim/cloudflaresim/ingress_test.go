package cloudflaresim_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

type sdkRules = []cloudflare.UnvalidatedIngressRule

func TestConfigurationIsReplacedWhole(t *testing.T) {
	f := newFixture(t)
	tunnel := f.addTunnel(t, "shop")
	require.NoError(t, f.account.SetIngress(tunnel.ID, cloudflaresim.Rule{Hostname: "old.example.com", Service: "http://old"}, notFound))

	config := cloudflare.TunnelConfiguration{
		OriginRequest: cloudflare.OriginRequestConfig{NoTLSVerify: new(true)},
		Ingress: sdkRules{
			{Hostname: "shop.example.com", Path: "^/api", Service: "https://api:8443", OriginRequest: &cloudflare.OriginRequestConfig{
				NoTLSVerify:    new(false),
				ConnectTimeout: &cloudflare.TunnelDuration{Duration: 5 * time.Second},
			}},
			{Service: "http_status:404"},
		},
	}
	_, err := f.api.UpdateTunnelConfiguration(t.Context(), f.inAccount, cloudflare.TunnelConfigurationParams{TunnelID: tunnel.ID, Config: config})
	require.NoError(t, err)

	read, err := f.api.GetTunnelConfiguration(t.Context(), f.inAccount, tunnel.ID)
	require.NoError(t, err)
	assert.Equal(t, cloudflare.TunnelConfigurationResult{TunnelID: tunnel.ID, Version: 2, Config: config}, read)
	assert.Equal(t, "https://api:8443", f.account.Tunnels()[0].Ingress[0].Service)
}

func TestOneBadRuleSpoilsTheConfiguration(t *testing.T) {
	f := newFixture(t)
	tunnel := f.addTunnel(t, "shop")
	require.NoError(t, f.account.SetIngress(tunnel.ID, notFound))
	const origin = "http://web"
	rule := func(hostname, path, service string) sdkRules {
		return sdkRules{{Hostname: hostname, Path: path, Service: service}, {Service: origin}}
	}

	for name, tc := range map[string]struct {
		rules sdkRules
		cause string
	}{
		"no rules":              {nil, "no ingress rules"},
		"no catch-all":          {sdkRules{{Hostname: "a.example.com", Service: origin}}, "last rule must"},
		"catch-all with a path": {sdkRules{{Path: "/", Service: origin}}, "last rule must"},
		"early catch-all":       {rule("*", "", origin), "only the last rule"},
		"port in hostname":      {rule("a.example.com:443", "", origin), "has a port"},
		"inner wildcard":        {rule("a.*.example.com", "", origin), "has a wildcard"},
		"broken path":           {rule("a.example.com", "(", origin), "path: "},
		"service with a slash":  {rule("a.example.com", "", origin+"/"), "has a path"},
		"service with no host":  {rule("a.example.com", "", "http://:80"), "scheme and a host"},
		"service with no URL":   {rule("a.example.com", "", "web:80"), "scheme and a host"},
		"udp service":           {rule("a.example.com", "", "udp://dns:53"), "scheme and a host"},
		"impossible status":     {rule("a.example.com", "", "http_status:99"), "from 100 to 999"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := f.api.UpdateTunnelConfiguration(t.Context(), f.inAccount, cloudflare.TunnelConfigurationParams{
				TunnelID: tunnel.ID, Config: cloudflare.TunnelConfiguration{Ingress: tc.rules},
			})
			assertRefused(t, err, http.StatusBadRequest, 1056)
			assert.ErrorContains(t, err, tc.cause)
		})
	}
	assert.Equal(t, []cloudflaresim.Rule{notFound}, f.account.Tunnels()[0].Ingress)
}

func TestEveryKindOfServiceIsAccepted(t *testing.T) {
	f := newFixture(t)
	tunnel := f.addTunnel(t, "shop")
	for _, service := range []string{"ssh://git", "tcp://[2001:db8::1]:5432", "wss://chat", "unix:/run/web.sock", "hello_world", "http_status:503"} {
		assert.NoError(t, f.account.SetIngress(tunnel.ID, cloudflaresim.Rule{Service: service}))
	}
}
