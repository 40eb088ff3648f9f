package api

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// cannedAPI gives every request one reply.
type cannedAPI struct {
	*Client

	clock *clocktesting.FakeClock
	calls atomic.Int32
	query atomic.Pointer[string]
}

func answering(t *testing.T, status int, body string) *cannedAPI {
	t.Helper()
	api := &cannedAPI{clock: clocktesting.NewFakeClock(time.Now())}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api.calls.Add(1)
		api.query.Store(&r.URL.RawQuery)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	api.Client = New(server.URL, api.clock, providerapi.Settings{}).Client(Credential{Token: "token"}, time.Time{})
	return api
}

func TestARefusedCredentialIsLeftAloneForMinutes(t *testing.T) {
	for status, body := range map[int]string{
		http.StatusUnauthorized:    `{"errors": [{"code": 10000, "message": "Authentication error"}]}`,
		http.StatusForbidden:       `{"errors": [{"code": 9109, "message": "Invalid access token"}]}`,
		http.StatusTooManyRequests: `{"errors": [{"code": 10502, "message": "Too many authentication failures"}]}`,
	} {
		api := answering(t, status, body)
		for range 130 {
			_, err := api.Zones(t.Context())
			require.Equal(t, "CredentialRefused", failure.Classify(err).Reason, err)
			api.clock.Step(time.Second)
		}
		assert.EqualValues(t, 2, api.calls.Load(), "HTTP %d", status)
	}
}

func TestARefusalOfServiceTokensHoldsUpNoOtherCall(t *testing.T) {
	api := answering(t, http.StatusUnauthorized, `{"errors": [{"code": 10000, "message": "Authentication error"}]}`)
	_, err := api.ForServiceTokens().ServiceTokens(t.Context(), "account", "")
	require.Error(t, err)
	_, _ = api.Zones(t.Context())
	assert.EqualValues(t, 2, api.calls.Load())
}

func TestOnlyASuccessfulReplyIsAnAnswer(t *testing.T) {
	for body, status := range map[string]int{
		`{"success": false, "result": []}`: http.StatusOK, `{}`: http.StatusOK, `<html>`: http.StatusOK, ``: http.StatusOK,
		`{"success": true, "result": []}`: http.StatusFound, `<html>gone</html>`: http.StatusNotFound,
	} {
		_, err := answering(t, status, body).Records(t.Context(), "zone")
		assert.Error(t, err, body)
	}
}

func TestANewTunnelsNullConfigurationIsEmpty(t *testing.T) {
	config, err := answering(t, http.StatusOK, `{"success": true, "result": {"version": 0, "config": null}}`).Config(t.Context(), Tunnel{})
	require.NoError(t, err)
	assert.Empty(t, config.Ingress)
}

func TestTunnelsAreListedAThousandAtATime(t *testing.T) {
	api := answering(t, http.StatusOK, `{"success": true, "result": []}`)
	_, err := api.Tunnels(t.Context(), "account")
	require.NoError(t, err)
	assert.Contains(t, *api.query.Load(), "per_page=1000")
}

func TestAConnectorWhoseConnectionsAreLostServesNothing(t *testing.T) {
	connectors, err := answering(t, http.StatusOK, `{"success": true, "result": [
		{"config_version": 3, "conns": [{"is_pending_reconnect": true}]}, {"config_version": 2, "conns": [{}]}]}`).Connectors(t.Context(), Tunnel{})
	require.NoError(t, err)
	assert.Equal(t, []bool{false, false, true}, []bool{connectors[0].Serves(3), connectors[1].Serves(3), connectors[1].Serves(2)})
}

func TestACredentialsFileKeepsTheTokensEndpoint(t *testing.T) {
	token := Token(base64.StdEncoding.EncodeToString([]byte(`{"a":"account","t":"tunnel","s":"c2VjcmV0","e":"fed"}`)))
	assert.JSONEq(t, `{"AccountTag": "account", "TunnelID": "tunnel", "TunnelSecret": "c2VjcmV0", "Endpoint": "fed"}`, string(token.File()))
	assert.Equal(t, token, TokenOfFile(token.File()))
}
