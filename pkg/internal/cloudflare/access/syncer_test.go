package access

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

func TestEachProviderAccountKeepsTheHostnamesInItsOwnZones(t *testing.T) {
	// Each token sees the one zone that it is named after.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		zone := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		fmt.Fprintf(w, `{"success":true,"result":[{"id":%q,"name":%q,"account":{"id":"account"}}]}`, zone, zone)
	}))
	defer server.Close()
	api, a := cloudflareapi.New(server.URL, clock.RealClock{}, providerapi.Settings{}), newFakeAccount(t)
	s := &syncer{in: &a.inputs}
	for _, zone := range []string{"example.com", "example.org"} {
		s.accounts = append(s.accounts, openedAccount{name: zone, api: api.Client(cloudflareapi.Credential{Token: zone}, time.Time{})})
	}
	served := func() []string {
		require.NoError(t, s.readZones(t.Context()))
		a.converge()
		return slices.Sorted(maps.Keys(a.auds(0)))
	}
	a.addPolicy("staff", "a.example.com", "a.example.org")
	assert.Equal(t, []string{"a.example.com", "a.example.org"}, served())

	s.accounts[1].err = errors.New("its Secret is gone")
	a.demand.uses["b.example.com"], a.demand.uses["b.example.org"] = a.demand.uses["a.example.com"], a.demand.uses["a.example.com"]
	assert.Equal(t, []string{"a.example.com", "a.example.org", "b.example.com"}, served(), "only the failing account's new name waits")
	assert.Len(t, a.problems(), 1)
}
