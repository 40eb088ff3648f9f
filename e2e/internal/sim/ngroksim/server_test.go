package ngroksim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ngrok/ngrok-api-go/v7"
	"github.com/ngrok/ngrok-api-go/v7/reserved_addrs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/ngroksim"
)

// fixture is a running simulator with one account and an SDK client for it.
type fixture struct {
	*ngroksim.Server
	clock   *clocktesting.FakeClock
	web     *httptest.Server
	account *ngroksim.Account
	client  *reserved_addrs.Client
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{clock: clocktesting.NewFakeClock(time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC))}
	f.Server = ngroksim.New(f.clock.Now)
	f.web = httptest.NewServer(f.Server)
	t.Cleanup(f.web.Close)
	f.account = f.AddAccount()
	f.client = f.clientFor(f.account.APIKey)
	return f
}

func (f *fixture) clientFor(key string) *reserved_addrs.Client {
	return reserved_addrs.NewClient(ngrok.NewClientConfig(key, ngrok.WithBaseURL(f.web.URL), ngrok.WithHTTPClient(f.web.Client())))
}

func (f *fixture) reserve(t *testing.T) ngroksim.Address {
	t.Helper()
	address, err := f.account.Reserve("", "")
	require.NoError(t, err)
	return address
}

func assertCode(t *testing.T, code int, err error) {
	t.Helper()
	assert.True(t, ngrok.IsErrorCode(err, code), "want ERR_NGROK_%d, got %v", code, err)
}

func TestOnlyAnAPIKeyAuthenticates(t *testing.T) {
	f := newFixture(t)

	_, err := f.clientFor("mistyped").Create(t.Context(), nil)
	assertCode(t, 203, err)
	_, err = f.clientFor(f.account.Authtoken).Create(t.Context(), nil)
	assertCode(t, 206, err)
	assert.Empty(t, f.account.Addresses())
}

// The SDK cannot send these, so they are written by hand.
func TestMalformedRequestsGetTheirOwnCodes(t *testing.T) {
	f := newFixture(t)
	for name, tc := range map[string]struct{ header, value, body, code string }{
		"no authorization": {header: "Authorization", body: "{}", code: "ERR_NGROK_200"},
		"not a bearer key": {header: "Authorization", value: f.account.APIKey, body: "{}", code: "ERR_NGROK_202"},
		"no version":       {header: "Ngrok-Version", body: "{}", code: "ERR_NGROK_218"},
		"unknown version":  {header: "Ngrok-Version", value: "3", body: "{}", code: "ERR_NGROK_217"},
		"no content type":  {header: "Content-Type", body: "{}", code: "ERR_NGROK_216"},
		"broken JSON":      {body: "{", code: "ERR_NGROK_213"},
		"trailing JSON":    {body: "{}{}", code: "ERR_NGROK_213"},
		"unknown field":    {body: `{"label":"x"}`, code: "ERR_NGROK_214"},
	} {
		t.Run(name, func(t *testing.T) {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/reserved_addrs", strings.NewReader(tc.body))
			request.Header.Set("Authorization", "Bearer "+f.account.APIKey)
			request.Header.Set("Ngrok-Version", "2")
			request.Header.Set("Content-Type", "application/json")
			if tc.header != "" {
				request.Header.Set(tc.header, tc.value)
			}
			reply := httptest.NewRecorder()
			f.ServeHTTP(reply, request)

			var refusal ngrok.Error
			require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &refusal))
			assert.Equal(t, tc.code, refusal.ErrorCode)
			assert.EqualValues(t, reply.Code, refusal.StatusCode)
			assert.Regexp(t, "^op_", refusal.OperationID())
			assert.Equal(t, refusal.OperationID(), reply.Header().Get("Ngrok-Operation-Id"))
		})
	}
}

func TestEachAccountGets120CallsInARollingMinute(t *testing.T) {
	f := newFixture(t)
	id := f.reserve(t).ID
	get := func() error {
		_, err := f.client.Get(t.Context(), id)
		return err
	}

	require.NoError(t, get())
	f.clock.Step(30 * time.Second)
	for range 119 {
		require.NoError(t, get())
	}
	assertCode(t, 226, get())
	assert.Equal(t, http.StatusTooManyRequests, f.Calls()[120].Status)

	_, err := f.clientFor(f.AddAccount().APIKey).Create(t.Context(), nil)
	require.NoError(t, err, "another account is not affected")

	f.clock.Step(30 * time.Second)
	require.NoError(t, get())
	assertCode(t, 226, get())
}

func TestFaultsReachTheSDK(t *testing.T) {
	f := newFixture(t)

	f.Inject(sim.Fault{Status: http.StatusTooManyRequests})
	_, err := f.client.Create(t.Context(), nil)
	assertCode(t, 226, err)
	assert.Empty(t, f.account.Addresses())

	f.Inject(sim.Fault{Method: http.MethodPost, Path: "/reserved_addrs", DropReply: true})
	_, err = f.client.Create(t.Context(), nil)
	require.Error(t, err)
	assert.Len(t, f.account.Addresses(), 1)
}
