package providerapi

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/internal/sharding/usage"
)

var (
	ngrokQuota      = Quota{120, time.Minute}
	cloudflareQuota = Quota{1200, 5 * time.Minute}
)

// sharingFleet is replicas that call one provider with one credential, and a hub that has their heartbeats.
type sharingFleet struct {
	t     *testing.T
	quota Quota
	api   callLog
	// maxLag is four fifths of the lease duration.
	maxLag time.Duration

	mu         sync.Mutex
	heartbeats map[string]map[string]string
	started    int
}

type sharingReplica struct {
	*budgeted

	identity string
	ctx      context.Context
	stop     context.CancelFunc
}

func newSharingFleet(t *testing.T, quota Quota) *sharingFleet {
	return &sharingFleet{t: t, quota: quota, maxLag: 4 * time.Second, heartbeats: map[string]map[string]string{}}
}

// pass lets d go by, and reports whether ctx outlasted it.
func pass(ctx context.Context, d time.Duration) bool {
	// Timers that are due at once crash the race detector if two goroutines of a bubble start them together (go.dev/issue/78156).
	if d <= 0 {
		return ctx.Err() == nil
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// start returns a replica once it has joined. Its renewals take lag to reach the hub, and again to show on its watch.
func (f *sharingFleet) start(previousRelease bool, lag time.Duration) *sharingReplica {
	f.started++
	r, tracker := &sharingReplica{identity: fmt.Sprint(f.started)}, &usage.Tracker{}
	r.ctx, r.stop = context.WithCancel(f.t.Context())
	settings := Settings{Replicas: func() int { return len(f.list()) }}
	if !previousRelease {
		settings.UseBudget = func(name string, busyFor time.Duration) (int, time.Duration) {
			return tracker.Use(time.Now(), name, busyFor)
		}
	}
	r.budgeted = replicaOf(&f.api, settings)
	r.quota = f.quota

	renew := func() {
		annotations, sentAt := map[string]string{}, time.Now()
		if !previousRelease {
			tracker.Announce(sentAt, annotations)
		}
		if !pass(r.ctx, lag) {
			return
		}
		f.mu.Lock()
		f.heartbeats[r.identity] = annotations
		f.mu.Unlock()
		view := usage.View{Self: r.identity, Annotations: f.list(), FreshUntil: sentAt.Add(f.maxLag), MaxLag: f.maxLag}
		if pass(r.ctx, lag) {
			tracker.Observe(time.Now(), view)
		}
	}
	renew()
	go func() {
		for pass(r.ctx, time.Second-2*lag) {
			renew()
		}
	}()
	return r
}

func (f *sharingFleet) list() map[string]map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.heartbeats)
}

// kill stops a replica, and revokes its heartbeat after a while.
func (f *sharingFleet) kill(r *sharingReplica, revokeAfter time.Duration) {
	r.stop()
	pass(f.t.Context(), revokeAfter)
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.heartbeats, r.identity)
}

// flood calls for a time as fast as the budget allows, and returns how often.
func (r *sharingReplica) flood(d time.Duration) (calls int) {
	ctx, cancel := context.WithTimeout(r.ctx, d)
	defer cancel()
	for spend(ctx, r.budgeted, "east", "token") == nil {
		calls++
	}
	return calls
}

// busiestWindows returns the most calls in any window, and the most in the windows that follow each other from the first call.
func (f *sharingFleet) busiestWindows() (sliding, fixed int) {
	f.api.mu.Lock()
	defer f.api.mu.Unlock()
	counts := map[time.Duration]int{}
	for i, from := range f.api.times {
		to, _ := slices.BinarySearchFunc(f.api.times, from.Add(f.quota.Window), time.Time.Compare)
		opened := from.Sub(f.api.times[0]).Truncate(f.quota.Window)
		counts[opened]++
		sliding, fixed = max(sliding, to-i), max(fixed, counts[opened])
	}
	return sliding, fixed
}

func TestTheSteadyRateIsDividedAmongTheReplicasThatUseACredential(t *testing.T) {
	for name, test := range map[string]struct {
		// peer is what one of the two other replicas does.
		peer            func(*sharingReplica)
		previousRelease bool
		maxLag          time.Duration
		calls           int
	}{
		"alone":                       {maxLag: 4 * time.Second, calls: 960},
		"beside a busy peer":          {maxLag: 4 * time.Second, calls: 480, peer: func(r *sharingReplica) { r.flood(time.Hour) }},
		"beside the previous release": {maxLag: 4 * time.Second, calls: 480, previousRelease: true},
		"with a long lease duration":  {maxLag: time.Minute, calls: 320},
		"beside a peer that verifies the credential": {maxLag: 4 * time.Second, calls: 945, peer: func(r *sharingReplica) {
			for pass(r.ctx, 4*time.Minute) {
				assert.NoError(t, spend(r.ctx, r.budgeted, "", "token"))
			}
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newSharingFleet(t, cloudflareQuota)
			f.maxLag = test.maxLag
			user, peer, _ := f.start(false, 0), f.start(test.previousRelease, 0), f.start(false, 0)
			if test.peer != nil {
				go test.peer(peer)
			}
			user.flood(2 * time.Minute)
			assert.InDelta(t, test.calls, user.flood(f.quota.Window), 5, name)
		})
	}
}

func TestANewUsersFirstCallsWaitForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newSharingFleet(t, ngrokQuota)
		first, second := f.start(false, 0), f.start(false, 0)
		first.flood(time.Minute)
		assert.Equal(t, ngrokQuota.Burst()/2, second.flood(time.Millisecond))
	})
}

func TestNoWindowIsExceededWhileACredentialsUsersChange(t *testing.T) {
	busiest := 0.0
	for seed := range uint64(120) {
		synctest.Test(t, func(t *testing.T) {
			f := newSharingFleet(t, ngrokQuota)
			if seed%6 == 0 {
				f.quota = cloudflareQuota
			}
			f.churn(seed)
			sliding, fixed := f.busiestWindows()
			require.LessOrEqual(t, sliding, f.quota.Calls, "seed %d", seed)
			require.LessOrEqual(t, fixed, f.quota.Calls, "seed %d", seed)
			busiest = max(busiest, float64(sliding)/float64(f.quota.Calls))
		})
	}
	assert.Greater(t, busiest, 0.88, "the schedules come close to the limit")
}

// churn runs for several windows. Each replica floods and rests by turns, as if clusters moved, and in each window one
// replica dies and is replaced.
func (f *sharingFleet) churn(seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(random *rand.Rand, limit time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(limit)))
	}
	work := func(r *sharingReplica, own *rand.Rand) {
		// Some flood nearly always, and some so briefly that they are hardly counted before they stop.
		spans := []time.Duration{time.Second, 15 * time.Second, 2 * f.quota.Window}
		busy, idle := spans[own.IntN(len(spans))], spans[own.IntN(len(spans))]
		for pass(r.ctx, upTo(own, idle)) {
			r.flood(upTo(own, busy))
		}
	}
	start := func() *sharingReplica { return f.start(random.IntN(8) == 0, upTo(random, 500*time.Millisecond)) }
	replicas := make([]*sharingReplica, 2+random.IntN(4))
	for i := range replicas {
		replicas[i] = start()
	}
	for _, r := range replicas {
		go work(r, rand.New(rand.NewPCG(seed, random.Uint64())))
	}
	for range 4 {
		pass(f.t.Context(), f.quota.Window+upTo(random, f.quota.Window/4))
		i := random.IntN(len(replicas))
		f.kill(replicas[i], upTo(random, 5*time.Second))
		replicas[i] = start()
		go work(replicas[i], rand.New(rand.NewPCG(seed, random.Uint64())))
	}
	pass(f.t.Context(), f.quota.Window)
}
