package sim_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim"
)

var epoch = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// tappedAPI accepts every call that gets past its tap, and counts them.
type tappedAPI struct {
	*sim.Tap
	server  *httptest.Server
	applied atomic.Int32
}

func newTappedAPI(t *testing.T) *tappedAPI {
	api := &tappedAPI{}
	accept := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		api.applied.Add(1)
		w.WriteHeader(http.StatusAccepted)
	})
	api.Tap = sim.NewTap(func() time.Time { return epoch }, accept, http.ResponseWriter.WriteHeader)
	api.server = httptest.NewServer(api)
	t.Cleanup(api.server.Close)
	return api
}

// call returns the reply's status, or zero if none came.
func (api *tappedAPI) call(t *testing.T, method, path string) int {
	request, err := http.NewRequestWithContext(t.Context(), method, api.server.URL+path, http.NoBody)
	require.NoError(t, err)
	request.Header.Set("User-Agent", "tester")
	reply, err := api.server.Client().Do(request)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func TestCallsAreLoggedInOrder(t *testing.T) {
	api := newTappedAPI(t)
	api.call(t, http.MethodGet, "/things?page=2")
	api.call(t, http.MethodDelete, "/things/1")

	calls := api.Calls()
	require.Equal(t, []sim.Call{
		{Time: epoch, Method: http.MethodGet, Path: "/things", Status: http.StatusAccepted, UserAgent: "tester"},
		{Time: epoch, Method: http.MethodDelete, Path: "/things/1", Status: http.StatusAccepted, UserAgent: "tester"},
	}, calls)
	assert.False(t, calls[0].IsWrite())
	assert.True(t, calls[1].IsWrite())
}

func TestStatusFaultRefusesMatchingCallsUntilSpent(t *testing.T) {
	api := newTappedAPI(t)
	api.Inject(sim.Fault{Method: http.MethodPut, Path: "/things/*", Times: 2, Status: http.StatusBadGateway})

	assert.Equal(t, http.StatusAccepted, api.call(t, http.MethodGet, "/things/1"), "another method")
	assert.Equal(t, http.StatusAccepted, api.call(t, http.MethodPut, "/things/1/parts"), "another path")
	assert.Equal(t, http.StatusBadGateway, api.call(t, http.MethodPut, "/things/1"))
	assert.Equal(t, http.StatusBadGateway, api.call(t, http.MethodPut, "/things/2"))
	assert.Equal(t, http.StatusAccepted, api.call(t, http.MethodPut, "/things/1"), "the fault is spent")
	assert.EqualValues(t, 3, api.applied.Load())
	assert.Len(t, api.Calls(), 5)
}

func TestDroppedReplyLeavesTheWriteApplied(t *testing.T) {
	api := newTappedAPI(t)
	api.Inject(sim.Fault{DropReply: true})

	assert.Zero(t, api.call(t, http.MethodPost, "/things"))
	assert.EqualValues(t, 1, api.applied.Load())
	assert.Equal(t, http.StatusAccepted, api.Calls()[0].Status)
	assert.Equal(t, http.StatusAccepted, api.call(t, http.MethodPost, "/things"), "a fault applies once by default")
}

func TestMalformedFaultsPanic(t *testing.T) {
	api := newTappedAPI(t)
	for name, fault := range map[string]sim.Fault{
		"no effect":   {},
		"two effects": {Status: http.StatusBadGateway, DropReply: true},
		"bad pattern": {Path: "/things/[", DropReply: true},
	} {
		assert.Panics(t, func() { api.Inject(fault) }, name)
	}
}
