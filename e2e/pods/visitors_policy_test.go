//go:build e2e

package pods

import (
	"crypto/rand"
	"crypto/rsa"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// protectByPolicy publishes a hostname that an AccessPolicy lists. The test edge has no Access of its own and passes
// every request on, as Cloudflare would once the application was deleted. So each refusal here is the connector's.
func (v *visitorStories) protectByPolicy(t *testing.T) {
	const host = "grafana.example.com"
	cloudflare := v.hub.Cloudflare.Account
	cloudflare.SetTeamName("team")
	require.NoError(t, v.hub.Cluster.Create(t.Context(), &warrenv1alpha1.AccessPolicy{ObjectMeta: onHub("staff"), Spec: warrenv1alpha1.AccessPolicySpec{
		Hostnames: []string{host}, ExemptPaths: []string{"/hooks/*"}, Allow: warrenv1alpha1.AccessAllow{EmailDomains: []string{"example.com"}},
	}}))
	v.east.apply(t, "hub-tunnel.yaml", map[string]string{"NAME": "grafana"})
	v.east.apply(t, "binding.yaml", map[string]string{"NAME": "grafana", "SERVICE": "web", "TUNNEL": "grafana"})
	v.awaitServing(t, v.east, "grafana")
	var audience string
	for _, application := range cloudflare.Applications() {
		if slices.Contains(application.SelfHostedDomains, host) {
			audience = application.AUD
		}
	}
	require.NotEmpty(t, audience)
	foreignKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)

	fetches := v.team.fetches.Load()
	assert.Equal(t, "200 web", v.edge.get(t.Context(), host, v.team.signIn(t, audience)))
	assert.Greater(t, v.team.fetches.Load(), fetches, "the connector fetches the team's keys")
	assert.Equal(t, "403", v.edge.get(t.Context(), host), "no token")
	assert.Equal(t, "403", v.edge.get(t.Context(), host, v.team.signIn(t, "blog")), "another application's token")
	// cloudflared takes a token that it cannot verify for an error.
	for why, token := range map[string]string{
		"token is expired":               v.team.issue(t, "team", audience, time.Now().Add(-time.Hour)),
		"issued by a different provider": v.team.issue(t, "other", audience, time.Now().Add(time.Hour)),
		"failed to verify signature":     accessTeam{key: foreignKey}.signIn(t, audience),
	} {
		assert.Regexp(t, "^502 .*"+why, v.edge.get(t.Context(), host, token))
	}
	assert.Equal(t, "200 web", v.edge.get(t.Context(), host+"/hooks/git"))
	for _, path := range []string{"/hooks", "/hooks/../admin", "/hooks/%2e%2e/admin", "/hooks/..;/admin"} {
		assert.Equal(t, "403", v.edge.get(t.Context(), host+path), path)
	}
}
