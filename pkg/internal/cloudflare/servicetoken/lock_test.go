package servicetoken

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

func withIssuedToken(t *testing.T) (Config, record) {
	t.Helper()
	c := Config{Hub: fake.NewClientBuilder().Build()}
	c.Accounts.Namespace, c.Env.Clock = "warren", clock.RealClock{}
	read, err := c.records().edit(t.Context(), "machines", "ci", func(stored *record) {
		stored.ProviderAccount, stored.AccountID, stored.ID, stored.ClientSecret = "cloudflare", "a", "id", "first"
	})
	require.NoError(t, err)
	return c, read
}

func TestTwoWritersRotateATokenOnce(t *testing.T) {
	c, read := withIssuedToken(t)
	var rotations atomic.Int64
	var rotateAs func(id string) error
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/rotate") && rotations.Add(1) == 1 {
			assert.ErrorContains(t, rotateAs("other"), "another replica")
		}
		issued := cloudflareapi.IssuedToken{ClientSecret: strconv.FormatInt(rotations.Load(), 10)}
		assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"success": true, "result": issued}))
	}))
	rotateAs = func(id string) error {
		api := cloudflareapi.New("http://"+server.Listener.Addr().String(), clock.RealClock{}, providerapi.ForCommand("test")).
			Client(cloudflareapi.Credential{Token: "token"}, time.Time{})
		_, _, err := issuer{Config: c, id: id}.issue(t.Context(), api, v1alpha1.ServiceToken{}, read, plan{step: stepRotate, token: cloudflareapi.ServiceToken{ID: "id"}})
		return err
	}
	server.Start()
	t.Cleanup(server.Close)

	require.NoError(t, rotateAs("one"))
	require.ErrorIs(t, rotateAs("other"), failure.ErrStale, "it decided before the rotation")
	assert.EqualValues(t, 1, rotations.Load())
}

func TestOnlyItsHolderTriesAgainUntilALockHasExpired(t *testing.T) {
	c, read := withIssuedToken(t)
	now := time.Now()
	require.NoError(t, c.records().lock(t.Context(), read, "one", now, timeout))
	require.NoError(t, c.records().lock(t.Context(), read, "one", now.Add(time.Second), timeout))
	require.Error(t, c.records().lock(t.Context(), read, "other", now.Add(timeout), timeout))
	require.NoError(t, c.records().lock(t.Context(), read, "other", now.Add(2*timeout), timeout))
}
