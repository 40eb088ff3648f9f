package cloudflaresim_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/cloudflare/cloudflare-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

func TestTokensAndGlobalKeysAuthenticate(t *testing.T) {
	f := newFixture(t)
	readWithKey := func(key, email string) error {
		api, err := cloudflare.New(key, email, f.sdkOptions()...)
		require.NoError(t, err)
		_, _, err = api.Account(t.Context(), f.account.ID)
		return err
	}
	readWithToken := func(token string) error {
		_, _, err := f.clientFor(t, token).Account(t.Context(), f.account.ID)
		return err
	}

	require.NoError(t, readWithKey(f.account.GlobalKey, f.account.Email))
	assertRefused(t, readWithKey(f.account.GlobalKey, "other@example.com"), http.StatusUnauthorized, 10000)

	require.NoError(t, readWithToken(f.account.Token))
	assertRefused(t, readWithToken(f.account.GlobalKey), http.StatusUnauthorized, 10000)
	assertRefused(t, readWithToken("Bearer "+f.account.Token), http.StatusBadRequest, 6003)
	f.account.RevokeToken(f.account.Token)
	assertRefused(t, readWithToken(f.account.Token), http.StatusUnauthorized, 10000)
}

func TestTokenReachesOnlyWhatItIsPermitted(t *testing.T) {
	f := newFixture(t)
	for name, tc := range map[string]struct {
		token                 string
		account, tunnels, dns bool
	}{
		"account":         {token: f.account.AddToken(cloudflaresim.AccountRead), account: true},
		"tunnels":         {token: f.account.AddToken(cloudflaresim.TunnelEdit), tunnels: true},
		"dns":             {token: f.account.AddToken(cloudflaresim.DNSEdit), dns: true},
		"another account": {token: f.AddAccount("Other").Token},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(permitted bool, err error) {
				t.Helper()
				if permitted {
					require.NoError(t, err)
				} else {
					assertRefused(t, err, http.StatusForbidden, 10000)
				}
			}
			api := f.clientFor(t, tc.token)
			_, _, err := api.Account(t.Context(), f.account.ID)
			check(tc.account, err)
			_, _, err = api.ListTunnels(t.Context(), f.inAccount, cloudflare.TunnelListParams{})
			check(tc.tunnels, err)
			_, _, err = api.ListDNSRecords(t.Context(), f.inZone, cloudflare.ListDNSRecordsParams{})
			check(tc.dns, err)

			accounts, _, err := api.Accounts(t.Context(), cloudflare.AccountsListParams{Name: "Acme"})
			require.NoError(t, err)
			assert.Equal(t, tc.account, len(accounts) == 1, "the account is listed")
			zones, err := api.ListZones(t.Context())
			require.NoError(t, err)
			assert.Equal(t, tc.dns, len(zones) == 1, "the zone is listed")
		})
	}
}

func TestZonesArePagedAndNameTheirAccount(t *testing.T) {
	f := newFixture(t)
	for i := range 60 {
		f.account.AddZone(fmt.Sprintf("site%d.example", i))
	}

	all, err := f.api.ListZones(t.Context())
	require.NoError(t, err)
	assert.Len(t, all, 61)

	oversized, err := f.api.Raw(t.Context(), http.MethodGet, "/zones?per_page=500", nil, nil)
	require.NoError(t, err)
	assert.Equal(t, &cloudflare.ResultInfo{Page: 1, PerPage: 50, Count: 50, Total: 61, TotalPages: 2}, oversized.ResultInfo)

	named, err := f.api.ListZonesContext(t.Context(), cloudflare.WithZoneFilters("example.com", f.account.ID, "active"))
	require.NoError(t, err)
	require.Len(t, named.Result, 1)
	assert.Equal(t, f.zone.ID, named.Result[0].ID)
	assert.Equal(t, cloudflare.Account{ID: f.account.ID, Name: "Acme"}, named.Result[0].Account)
}

func TestUnknownRoutesParametersAndFieldsAreRefused(t *testing.T) {
	f := newFixture(t)

	_, err := f.api.Raw(t.Context(), http.MethodGet, "/workers", nil, nil)
	assertRefused(t, err, http.StatusNotFound, 7003)
	_, err = f.api.Raw(t.Context(), http.MethodGet, "/zones?nme=example.com", nil, nil)
	assertRefused(t, err, http.StatusBadRequest, 1001)
	_, err = f.api.Raw(t.Context(), http.MethodGet, "/zones?page=0", nil, nil)
	assertRefused(t, err, http.StatusBadRequest, 1001)
	_, err = f.api.Raw(t.Context(), http.MethodPost, "/accounts/"+f.account.ID+"/cfd_tunnel", []byte(`{"name":"a","secret":"b"}`), nil)
	assertRefused(t, err, http.StatusBadRequest, 6007)
}

// The SDK hides the headers, so these calls are made by hand.
func TestOneCallTooManyLocksATokenOutForFiveMinutes(t *testing.T) {
	f := newFixture(t)
	call := func(token string) *httptest.ResponseRecorder {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, cloudflaresim.BasePath+"/zones", http.NoBody)
		request.Header.Set("Authorization", "Bearer "+token)
		reply := httptest.NewRecorder()
		f.ServeHTTP(reply, request)
		return reply
	}

	first := call(f.account.Token).Header()
	assert.Equal(t, `"default";r=1199;t=300`, first.Get("Ratelimit"))
	assert.Equal(t, `"default";q=1200;w=300`, first.Get("Ratelimit-Policy"))
	assert.Empty(t, first.Get("Retry-After"))
	for range 1199 {
		require.Equal(t, http.StatusOK, call(f.account.Token).Code)
	}

	f.clock.Step(4 * time.Minute)
	assert.Equal(t, "300", call(f.account.Token).Header().Get("Retry-After"))
	assert.Equal(t, http.StatusOK, call(f.account.AddToken()).Code, "another token is not affected")

	f.clock.Step(4 * time.Minute)
	locked := call(f.account.Token)
	assert.Equal(t, http.StatusTooManyRequests, locked.Code, "the lockout outlasts the window")
	assert.Equal(t, `"default";r=0;t=60`, locked.Header().Get("Ratelimit"))
	assert.Contains(t, locked.Body.String(), `"code":971`)

	f.clock.Step(time.Minute)
	assert.Equal(t, http.StatusOK, call(f.account.Token).Code)
}

func TestFaultsReachTheSDK(t *testing.T) {
	f := newFixture(t)
	const path = cloudflaresim.BasePath + "/accounts/*/cfd_tunnel"
	create := func() error {
		_, err := f.api.CreateTunnel(t.Context(), f.inAccount, cloudflare.TunnelCreateParams{Name: "shop", Secret: tunnelSecret})
		return err
	}

	f.Inject(sim.Fault{Path: path, Status: http.StatusForbidden})
	assertRefused(t, create(), http.StatusForbidden, 10000)
	assert.Empty(t, f.account.Tunnels())

	f.Inject(sim.Fault{Path: path, DropReply: true})
	require.Error(t, create())
	assert.Len(t, f.account.Tunnels(), 1)
	assertRefused(t, create(), http.StatusConflict, 1013)
}

func TestChangesByHandAreNotLogged(t *testing.T) {
	f := newFixture(t)
	f.addRecord(t, cloudflaresim.CNAME, "shop", f.addTunnel(t, "shop").Address())
	assert.Empty(t, f.Calls())
}
