package router

import (
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func TestAnEndpointThatKeepsFailingIsAvoided(t *testing.T) {
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
	}
	grpcStatus := func(code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Grpc-Status", code) }
	}
	const requests = 4 * maxFailures
	for name, test := range map[string]struct {
		handler http.HandlerFunc
		gets    int
	}{
		"500":              {answer(http.StatusInternalServerError), maxFailures},
		"503":              {answer(http.StatusServiceUnavailable), maxFailures},
		"hangs up":         {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, maxFailures},
		"breaks off":       {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }, maxFailures},
		"times out":        {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, maxFailures},
		"gRPC unavailable": {grpcStatus("14"), maxFailures},
		"gRPC not found":   {grpcStatus("5"), requests / 2},
		"404":              {answer(http.StatusNotFound), requests / 2},
		"501":              {answer(http.StatusNotImplemented), requests / 2},
	} {
		t.Run(name, func(t *testing.T) {
			f, rule, arrived := newFixture(t), ruleTo("shop"), make(chan struct{}, requests)
			f.echo("shop")
			f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
				arrived <- struct{}{}
				test.handler(w, r)
			})
			if name == "times out" {
				rule.TryTimeout = 200 * time.Millisecond
			}
			f.serveRules(rule)
			for range requests {
				f.sendRaw("GET / HTTP/1.1\r\nHost: a\r\nContent-Type: application/grpc\r\nConnection: close\r\n\r\n")
			}
			// A try may time out before it arrives.
			if assert.LessOrEqual(t, len(arrived), test.gets); rule.TryTimeout == 0 {
				assert.Len(t, arrived, test.gets)
			}
			assert.Equal(t, test.gets == maxFailures, testutil.ToFloat64(f.metrics.avoided) == 1)
		})
	}
}

func TestAClientsOwnFaultsDoNotCountAgainstAnEndpoint(t *testing.T) {
	f, rule, arrived := newFixture(t), ruleTo("shop"), make(chan struct{}, 100)
	for range 2 {
		f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
			arrived <- struct{}{}
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			w.WriteHeader(http.StatusInternalServerError)
		})
	}
	rule.MaxBody = 4
	f.serveRules(rule)
	for range 2 * maxFailures {
		require.NoError(t, f.begin(plainGET, arrived).Close())
	}
	for range 2 * maxFailures {
		f.sendRaw("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nnot a chunk\r\n")
		f.send(http.MethodPost, "/", io.MultiReader(strings.NewReader("too large")))
	}
	require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
	assert.Zero(t, testutil.ToFloat64(f.metrics.avoided))
}

func TestOneVisitorCannotDriveOthersFromAnEndpoint(t *testing.T) {
	f, s := newFixture(t), snapshotOf(ruleTo("shop"))
	for range 2 {
		f.backend("shop", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/bug" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
	}
	s.Tunnel.Peers = []snapshot.Source{{Service: "connectors"}}
	f.pool(s.Tunnel.Peers[0]).Set([]string{"127.0.0.1:9"})
	f.load(s)

	f.get("/", "X-Forwarded-For", "203.0.113.7")
	visitors := &f.pools["shop"].visitors
	visitors.mu.Lock()
	visitors.latestSeen = visitors.latestSeen.Add(time.Hour) // That visit stays recent, however slowly the test runs.
	visitors.mu.Unlock()
	for i := range 2*maxFailures - 1 {
		f.get("/bug", "X-Forwarded-For", "2001:db8::"+strconv.Itoa(i))
	}
	require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
	assert.Zero(t, testutil.ToFloat64(f.metrics.avoided))

	f.get("/bug", "X-Forwarded-For", "203.0.113.7")
	assert.Eventually(t, func() bool { return testutil.ToFloat64(f.metrics.avoided) == 1 }, waitLimit, time.Millisecond)
}

func TestOneVisitorsFailuresCountOnceTheOthersHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const a, b = "10.0.0.1:80", "10.0.0.2:80"
		pool, visitor := &Pool{}, netip.MustParsePrefix("192.0.2.1/32")
		pool.Set([]string{a, b})
		pool.visitors.add(netip.MustParsePrefix("192.0.2.2/32"))
		pool.visitors.add(visitor)
		for range 2 * maxFailures {
			require.False(t, pool.failed(a, visitor))
		}
		<-time.After(recentPeriod)
		pool.visitors.add(visitor)
		assert.True(t, pool.failed(a, visitor))
	})
}

func TestARequestWhoseTimeRanOutBeforeItsTryIsNotSent(t *testing.T) {
	f, rule := newFixture(t), ruleTo("shop")
	first, second := f.echo("shop"), f.echo("shop")
	rule.Timeout = time.Nanosecond
	f.serveRules(rule)
	for range 2 * maxFailures {
		require.Equal(t, http.StatusGatewayTimeout, f.get("/").status)
	}
	require.Eventually(t, func() bool { return f.Active() == 0 }, waitLimit, time.Millisecond)
	assert.Zero(t, len(first)+len(second))
	assert.Zero(t, testutil.ToFloat64(f.metrics.avoided))
}

func TestHowLongAnEndpointIsAvoided(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const a, b, c = "10.0.0.1:80", "10.0.0.2:80", "10.0.0.3:80"
		pool := &Pool{}
		pool.Set([]string{a, b, c})
		fail := func(address string, times int) {
			for range times {
				pool.failed(address, netip.MustParsePrefix("192.0.2.1/32"))
			}
		}
		turns := func(failed ...string) map[string]int {
			counts := map[string]int{}
			for range 6 {
				address, _ := pool.next(failed)
				counts[address]++
			}
			return counts
		}
		all, withoutA := map[string]int{a: 2, b: 2, c: 2}, map[string]int{b: 3, c: 3}

		fail(a, maxFailures-1)
		pool.succeeded(a)
		fail(a, maxFailures-1)
		assert.Equal(t, all, turns(), "only failures in a row count")

		fail(a, 1)
		pool.Set([]string{a, b, c})
		assert.Equal(t, withoutA, turns(), "the others share its load, also after an update")
		assert.Equal(t, map[string]int{a: 6}, turns(b, c), "it is tried when the others have failed a request")
		assert.Equal(t, a, pool.byToken(tokenOf(a)), "it keeps its sessions")

		<-time.After(avoidPeriod + time.Second)
		assert.Equal(t, all, turns())
		fail(a, 1)
		assert.Equal(t, withoutA, turns(), "one more failure is enough")

		fail(b, maxFailures)
		fail(c, maxFailures)
		assert.Equal(t, all, turns(), "none is avoided if all fail")

		fail(a, maxFailures)
		pool.Set([]string{a})
		assert.Equal(t, map[string]int{a: 6}, turns(), "nor is the only one left")
	})
}
