package cloudauth

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/kubeconfig/cloudplugin"
)

// fakeCloud issues the tokens "1", "2" and so on, each for an hour.
type fakeCloud struct {
	*Tokens

	calls atomic.Int64
	// delay applies to EKS alone.
	delay                atomic.Int64
	down, clusterRefuses atomic.Bool
}

func newFakeCloud() *fakeCloud {
	c := &fakeCloud{Tokens: New(clock.RealClock{})}
	c.fetch = func(ctx context.Context, request cloudplugin.Request) (token, error) {
		number := c.calls.Add(1)
		if _, isEKS := request.(cloudplugin.EKS); isEKS && c.delay.Load() > 0 {
			select {
			case <-time.After(time.Duration(c.delay.Load())):
			case <-ctx.Done():
				return token{}, noAnswer("AWS")
			}
		}
		if c.down.Load() {
			return token{}, answered("AWS", http.StatusServiceUnavailable, "", "")
		}
		return token{value: fmt.Sprint(number), expires: time.Now().Add(time.Hour)}, nil
	}
	return c
}

// probe makes a request that gives up after five seconds, and returns the token that it carried.
func (c *fakeCloud) probe(ctx context.Context, request cloudplugin.Request) (sent string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://cluster.invalid", nil)
	if err != nil {
		return "", err
	}
	resp, err := c.SignIn(request)(promhttp.RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		sent = strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		if c.clusterRefuses.Load() {
			return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil
		}
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	})).RoundTrip(req)
	if err != nil {
		return sent, err
	}
	return sent, resp.Body.Close()
}

// expectAtOnce checks which token a request carries, and that it did not wait for it.
func (c *fakeCloud) expectAtOnce(t *testing.T, request cloudplugin.Request, want string) {
	t.Helper()
	began := time.Now()
	sent, err := c.probe(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, want, sent)
	assert.Zero(t, time.Since(began))
	synctest.Wait()
}

func pass(d time.Duration) { <-time.After(d) }

var east, west = cloudplugin.EKS{Cluster: "east"}, cloudplugin.EKS{Cluster: "west"}

func TestRequestsShareATokenOnlyIfTheyAskForTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.delay.Store(int64(time.Second))
		var requests sync.WaitGroup
		for range 50 {
			requests.Go(func() {
				sent, err := cloud.probe(t.Context(), east)
				if assert.NoError(t, err) {
					assert.Equal(t, "1", sent)
				}
			})
		}
		requests.Wait()
		cloud.delay.Store(0)
		cloud.expectAtOnce(t, west, "2")
		cloud.expectAtOnce(t, cloudplugin.EKS{Cluster: "east", VerifyHost: "elsewhere"}, "3")
	})
}

func TestATokenIsRenewedHalfwayThroughItsLifeAndNoRequestWaitsForThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.expectAtOnce(t, east, "1")
		cloud.delay.Store(int64(20 * time.Second))

		pass(29 * time.Minute)
		cloud.expectAtOnce(t, east, "1")
		assert.EqualValues(t, 1, cloud.calls.Load())

		pass(2 * time.Minute)
		cloud.expectAtOnce(t, east, "1")
		pass(21 * time.Second)
		cloud.expectAtOnce(t, east, "2")
	})
}

func TestAnOutageOfTheCloudShowsOnlyOnceTheTokenHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.expectAtOnce(t, east, "1")
		cloud.down.Store(true)
		for range 58 * 60 {
			pass(time.Second)
			cloud.expectAtOnce(t, east, "1")
		}
		assert.Less(t, cloud.calls.Load(), int64(70), "the calls back off")

		pass(2 * time.Minute)
		_, err := cloud.probe(t.Context(), east)
		require.ErrorContains(t, err, "HTTP 503")

		cloud.down.Store(false)
		pass(time.Minute)
		cloud.expectAtOnce(t, east, fmt.Sprint(cloud.calls.Load()+1))
	})
}

func TestASlowCloudHoldsUpNoOtherClusterAndIsStillHeard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.delay.Store(int64(20 * time.Second))

		began := time.Now()
		_, err := cloud.probe(t.Context(), east)
		assert.Equal(t, noAnswer("AWS"), err)
		assert.Equal(t, 5*time.Second, time.Since(began))
		cloud.expectAtOnce(t, cloudplugin.GKE{}, "2")

		pass(16 * time.Second)
		cloud.expectAtOnce(t, east, "1")
	})
}

func TestARefusedTokenIsReplacedAtMostOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.clusterRefuses.Store(true)
		for range 150 {
			_, err := cloud.probe(t.Context(), east)
			require.ErrorContains(t, err, "does not accept the hub's token")
			pass(time.Second)
		}
		assert.EqualValues(t, 3, cloud.calls.Load())
	})
}

func TestAFailureThatIsSlowInComingIsReportedTheSameWayEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := newFakeCloud()
		cloud.delay.Store(int64(7 * time.Second))
		cloud.down.Store(true)
		_, err := cloud.probe(t.Context(), east)
		require.Equal(t, noAnswer("AWS"), err)

		for range 20 {
			pass(10 * time.Second)
			_, err := cloud.probe(t.Context(), east)
			require.ErrorContains(t, err, "HTTP 503")
		}
		pass(fetchTimeout)
		assert.Greater(t, cloud.calls.Load(), int64(5))
	})
}
