package cloudflaresim_test

import (
	"math"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

var notFound = cloudflaresim.Rule{Service: "http_status:404"}

// fixture is a running simulator with one account, the zone example.com and an SDK client.
type fixture struct {
	*cloudflaresim.Server
	clock   *clocktesting.FakeClock
	web     *httptest.Server
	account *cloudflaresim.Account
	zone    *cloudflaresim.Zone

	api               *cloudflare.API
	inAccount, inZone *cloudflare.ResourceContainer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{clock: clocktesting.NewFakeClock(time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC))}
	f.Server = cloudflaresim.New(f.clock.Now)
	f.web = httptest.NewServer(f.Server)
	t.Cleanup(f.web.Close)
	f.account = f.AddAccount("Acme")
	f.zone = f.account.AddZone("example.com")
	f.api = f.clientFor(t, f.account.Token)
	f.inAccount, f.inZone = cloudflare.AccountIdentifier(f.account.ID), cloudflare.ZoneIdentifier(f.zone.ID)
	return f
}

// sdkOptions turn off the SDK's own retries and pacing.
func (f *fixture) sdkOptions() []cloudflare.Option {
	return []cloudflare.Option{
		cloudflare.BaseURL(f.web.URL + cloudflaresim.BasePath),
		cloudflare.HTTPClient(f.web.Client()),
		cloudflare.UsingRetryPolicy(0, 0, 0),
		cloudflare.UsingRateLimit(math.MaxFloat64),
	}
}

func (f *fixture) clientFor(t *testing.T, token string) *cloudflare.API {
	api, err := cloudflare.NewWithAPIToken(token, f.sdkOptions()...)
	require.NoError(t, err)
	return api
}

func (f *fixture) addTunnel(t *testing.T, name string) cloudflaresim.Tunnel {
	t.Helper()
	tunnel, err := f.account.AddTunnel(name, cloudflaresim.RemoteConfig)
	require.NoError(t, err)
	return tunnel
}

func (f *fixture) addRecord(t *testing.T, recordType cloudflaresim.RecordType, name, content string) cloudflaresim.Record {
	t.Helper()
	record, err := f.zone.AddRecord(cloudflaresim.Record{
		Type: recordType, Name: name, Content: content, Proxied: recordType == cloudflaresim.CNAME,
	})
	require.NoError(t, err)
	return record
}

func assertRefused(t *testing.T, err error, status, code int) {
	t.Helper()
	var refusal *cloudflare.Error
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, status, refusal.StatusCode, refusal.Error())
	assert.Equal(t, []int{code}, refusal.ErrorCodes, refusal.Error())
}
