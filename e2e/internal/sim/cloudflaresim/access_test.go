package cloudflaresim_test

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

const wiki = "http://wiki"

// publish serves *.example.com from a tunnel, with a check at the connector if one is given.
func (f *fixture) publish(t *testing.T, check *cloudflaresim.Access) {
	t.Helper()
	tunnel := f.addTunnel(t, "edge")
	f.addRecord(t, cloudflaresim.CNAME, "*.example.com", tunnel.ID+".cfargotunnel.com")
	rules := []cloudflaresim.Rule{{Hostname: "*.example.com", Service: wiki, OriginRequest: cloudflaresim.OriginRequest{Access: check}}, notFound}
	_, err := f.api.Raw(t.Context(), http.MethodPut, "/accounts/"+f.account.ID+"/cfd_tunnel/"+tunnel.ID+"/configurations", map[string]any{"config": map[string]any{"ingress": rules}}, nil)
	require.NoError(t, err)
}

func (f *fixture) addPolicy(t *testing.T, decision string, rule cloudflaresim.AccessRule) string {
	t.Helper()
	policy, err := f.account.SaveAccessPolicy(cloudflaresim.AccessPolicy{Name: decision, Decision: decision, Include: []cloudflaresim.AccessRule{rule}})
	require.NoError(t, err)
	return policy.ID
}

func TestAccessDecidesAtTheEdgeAndAtTheConnector(t *testing.T) {
	f := newFixture(t)
	app, err := f.account.AddApplication("staff", []string{"*.example.com"},
		f.addPolicy(t, cloudflaresim.Allow, cloudflaresim.AccessRule{EmailDomain: &cloudflaresim.EmailDomainRule{Domain: "example.com"}}),
		f.addPolicy(t, cloudflaresim.NonIdentity, cloudflaresim.AccessRule{IP: &cloudflaresim.IPRangeRule{IP: "203.0.113.0/24"}}))
	require.NoError(t, err)
	_, err = f.account.AddApplication("hooks", []string{"*.example.com/hooks/*"}, f.addPolicy(t, cloudflaresim.Bypass, cloudflaresim.AccessRule{Everyone: &struct{}{}}))
	require.NoError(t, err)
	f.publish(t, &cloudflaresim.Access{Required: true, TeamName: f.account.TeamName(), AudTag: []string{app.AUD}})

	staff := cloudflaresim.Visitor{Email: "staff@example.com"}
	for name, c := range map[string]struct {
		host, path string
		visitor    cloudflaresim.Visitor
		want       error
	}{
		"staff":                         {"a.example.com", "/", staff, nil},
		"the office":                    {"a.example.com", "/", cloudflaresim.Visitor{IP: netip.MustParseAddr("203.0.113.9")}, nil},
		"a stranger":                    {"a.example.com", "/", cloudflaresim.Visitor{}, cloudflaresim.ErrDeniedAtEdge},
		"another domain":                {"a.example.com", "/", cloudflaresim.Visitor{Email: "guest@example.org"}, cloudflaresim.ErrDeniedAtEdge},
		"a wildcard covers one level":   {"b.a.example.com", "/", staff, cloudflaresim.ErrDeniedAtConnector},
		"a bypass gives no token":       {"a.example.com", "/hooks/x", staff, cloudflaresim.ErrDeniedAtConnector},
		"a wildcard lacks its own path": {"a.example.com", "/hooks", cloudflaresim.Visitor{}, cloudflaresim.ErrDeniedAtEdge},
	} {
		_, err := f.Visit(c.host, c.path, c.visitor)
		assert.Equal(t, c.want, err, name)
	}

	var seen []error
	defer f.Observe(func(state cloudflaresim.State) {
		_, err := state.Visit("a.example.com", "/", staff)
		seen = append(seen, err)
	})()
	require.NoError(t, f.api.DeleteAccessApplication(t.Context(), f.inAccount, app.ID))
	assert.Equal(t, []error{nil, cloudflaresim.ErrDeniedAtConnector}, seen)
}

func TestApplicationsKeepTheirAUDAndTheirLimits(t *testing.T) {
	f := newFixture(t)
	f.account.SetAccessLimits(cloudflaresim.AccessLimits{Applications: 1, Policies: 1, Destinations: 2})
	policy := f.addPolicy(t, cloudflaresim.Allow, cloudflaresim.AccessRule{Everyone: &struct{}{}})
	app, err := f.account.AddApplication("a", []string{"a.example.com"}, policy)
	require.NoError(t, err)
	write := func(method, id string, uris ...string) error {
		body := cloudflaresim.Application{Type: "self_hosted", Domain: uris[0], Policies: []string{policy}}
		for _, uri := range uris {
			body.Destinations = append(body.Destinations, cloudflaresim.Destination{Type: "public", URI: uri})
		}
		_, err := f.api.Raw(t.Context(), method, "/accounts/"+f.account.ID+"/access/apps"+id, body, nil)
		return err
	}
	assertRefused(t, write(http.MethodPost, "", "a.example.com"), http.StatusConflict, 11010)
	assertRefused(t, write(http.MethodPost, "", "b.example.com"), http.StatusBadRequest, 12130)
	assertRefused(t, write(http.MethodPut, "/"+app.ID, "a.example.com", "b.example.com", "c.example.com"), http.StatusBadRequest, 12130)
	assertRefused(t, write(http.MethodPut, "/"+app.ID, "a.example.org"), http.StatusBadRequest, 12130)
	require.NoError(t, write(http.MethodPut, "/"+app.ID, "b.example.com"))

	read, err := f.api.GetAccessApplication(t.Context(), f.inAccount, app.ID)
	require.NoError(t, err)
	assert.Equal(t, []string{app.AUD, "b.example.com", policy}, []string{read.AUD, read.Domain, read.Policies[0].ID})
	require.Error(t, f.api.DeleteAccessPolicy(t.Context(), f.inAccount, cloudflare.DeleteAccessPolicyParams{PolicyID: policy}), "it is attached")
}

func TestRotatedServiceTokenOverlapsAndExpires(t *testing.T) {
	f := newFixture(t)
	token, err := f.api.CreateAccessServiceToken(t.Context(), f.inAccount, cloudflare.CreateAccessServiceTokenParams{Name: "ci", Duration: "48h"})
	require.NoError(t, err)
	_, err = f.account.AddApplication("a", []string{"a.example.com"},
		f.addPolicy(t, cloudflaresim.NonIdentity, cloudflaresim.AccessRule{ServiceToken: &cloudflaresim.ServiceTokenRule{TokenID: token.ID}}))
	require.NoError(t, err)
	f.publish(t, nil)
	enters := func(secret string) bool {
		_, err := f.Visit("a.example.com", "/", cloudflaresim.Visitor{ClientID: token.ClientID, ClientSecret: secret})
		return err == nil
	}

	reply, err := f.api.Raw(t.Context(), http.MethodPost, "/accounts/"+f.account.ID+"/access/service_tokens/"+token.ID+"/rotate",
		map[string]time.Time{"previous_client_secret_expires_at": f.clock.Now().Add(time.Hour)}, nil)
	require.NoError(t, err)
	var rotated cloudflaresim.ServiceToken
	require.NoError(t, json.Unmarshal(reply.Result, &rotated))
	assert.Equal(t, []bool{true, true, false}, []bool{enters(token.ClientSecret), enters(rotated.ClientSecret), enters("")})
	f.clock.Step(time.Hour)
	assert.Equal(t, []bool{false, true}, []bool{enters(token.ClientSecret), enters(rotated.ClientSecret)})
	f.clock.Step(47 * time.Hour)
	assert.False(t, enters(rotated.ClientSecret))

	assert.Empty(t, f.account.ServiceTokens()[0].ClientSecret)
	_, err = f.api.DeleteAccessServiceToken(t.Context(), f.inAccount, token.ID)
	assertRefused(t, err, http.StatusBadRequest, 12139)
}
