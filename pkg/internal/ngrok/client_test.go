package ngrok_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/provider"
)

func TestNoRefusalQuotesTheAPIKey(t *testing.T) {
	const key = "2abc_not-a-real-key"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		_, _ = fmt.Fprintf(w, `{"error_code": "ERR_NGROK_220", "status_code": 400, "msg": "the key %s may not be used from here"}`, key)
	}))
	defer server.Close()

	_, err := ngrok.New(server.URL, clock.RealClock{}, provider.Settings{}).Client(key, time.Time{}).Addresses(t.Context())

	require.ErrorContains(t, err, "may not be used from here")
	assert.NotContains(t, err.Error(), key)
}
