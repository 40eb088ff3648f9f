package servicetoken

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

func TestATokenIsExtendedSoFarThatNoSecondRotationIsDue(t *testing.T) {
	now := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	// Cloudflare dates a token a moment later than the hub does, so its expiry is just past the overlap when a rotation is due.
	unmoved, extended := now.Add(defaultOverlap+time.Second), now.Add(defaultDuration)
	refreshed := unmoved.Add(defaultDuration)
	for name, tc := range map[string]struct {
		afterUpdate, afterRefresh, want time.Time
		fails                           bool
	}{
		"setting the duration moves the expiry": {afterUpdate: extended, afterRefresh: refreshed, want: extended},
		"only a refresh does":                   {afterUpdate: unmoved, afterRefresh: refreshed, want: refreshed},
		"neither does":                          {afterUpdate: unmoved, afterRefresh: unmoved, want: unmoved, fails: true},
	} {
		expiries := map[string]time.Time{"PUT /accounts/a/access/service_tokens/id": tc.afterUpdate, "POST /accounts/a/access/service_tokens/id/refresh": tc.afterRefresh}
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			token := cloudflareapi.ServiceToken{ID: "id", ExpiresAt: expiries[r.Method+" "+r.URL.Path]}
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"success": true, "result": token}))
		}))
		t.Cleanup(server.Close)
		api := cloudflareapi.New(server.URL, clock.RealClock{}, providerapi.ForCommand("test")).Client(cloudflareapi.Credential{Token: "token"}, time.Time{})

		expiry, err := extend(t.Context(), api, v1alpha1.ServiceToken{}, "a", cloudflareapi.ServiceToken{ID: "id"}, now)

		assert.Equal(t, tc.fails, err != nil, "%s: %v", name, err)
		assert.Equal(t, tc.want, expiry, name)
	}
}
