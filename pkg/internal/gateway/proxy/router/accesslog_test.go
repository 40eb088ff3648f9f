package router

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func TestTheAccessLogHasALineForEachRequestAndNoSecret(t *testing.T) {
	var out bytes.Buffer
	f := newFixture(t, func(r *Router) { r.accessLog.backlog.out = &out })
	logged := func() string {
		require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
		f.FlushAccessLog(t.Context())
		defer out.Reset()
		return out.String()
	}
	pod := f.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "a=secret")
		w.WriteHeader(http.StatusCreated)
	})
	rule := ruleTo("shop")
	rule.Matches[0].Prefix, rule.Backends[0].Target.Namespace = "/cart", "sales"
	s := snapshotOf(rule)
	s.Tunnel = snapshot.Tunnel{Peers: []snapshot.Source{{Service: "connectors"}}, Cloudflare: true}
	f.load(s)
	f.pools["connectors"].Set([]string{"127.0.0.1:9"})

	f.get("/cart")
	require.Empty(t, logged(), "it is off by default")

	f.LogAccess(true)
	f.get("/cart/7;jsessionid=secret?token=secret", "Authorization", "Bearer secret", "Cookie", "a=secret", "Cf-Connecting-Ip", "203.0.113.7")
	line := logged()
	var varying struct {
		Time            time.Time
		DurationSeconds json.Number
	}
	require.NoError(t, json.Unmarshal([]byte(line), &varying))
	assert.WithinDuration(t, time.Now(), varying.Time, time.Hour)
	assert.NotEqual(t, "0", varying.DurationSeconds.String())
	assert.JSONEq(t, `{"time": "`+varying.Time.Format(time.RFC3339Nano)+`", "level": "INFO", "msg": "request", "visitor": "203.0.113.7",
		"method": "GET", "host": "shop.example.com", "path": "/cart/7", "protocol": "HTTP/1.1", "listener": "web", "route": "route",
		"backend": "Service/sales/shop", "endpoint": "`+pod.Listener.Addr().String()+`", "status": 201,
		"durationSeconds": `+varying.DurationSeconds.String()+`}`, line)

	f.get(`/none/"%0A`+strings.Repeat("x", 10*maxLoggedText), "Content-Type", "application/grpc")
	line = logged()
	assert.Equal(t, 1, strings.Count(line, "\n"))
	assert.Less(t, len(line), 2*maxLoggedText)
	assert.Contains(t, line, `"route":"","backend":"","endpoint":"","status":200`)
	assert.Contains(t, line, `"grpcStatus":"Unimplemented"`)
}

func TestAnAccessLogThatNobodyReadsHoldsUpNoRequest(t *testing.T) {
	unread, out := io.Pipe()
	defer unread.Close()
	f := newFixture(t, func(r *Router) { r.accessLog.backlog.out = out })
	f.client.Timeout = waitLimit
	f.serveRules()
	f.LogAccess(true)
	for range 2 * maxLogBacklog / maxLoggedText {
		f.get("/" + strings.Repeat("x", maxLoggedText))
	}
	assert.Positive(t, testutil.ToFloat64(f.metrics.lostLogLines))
}
