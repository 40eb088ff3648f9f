package providerapi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/keylock"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// maxWait is the longest that a call waits for its turn.
const maxWait = time.Minute

// Quota is a provider's rate limit for one credential.
type Quota struct {
	Calls  int
	Window time.Duration
}

// Steady is how many calls all replicas together spread over a window.
func (q Quota) Steady() int { return q.Calls * 8 / 10 }

// Burst is how many more calls the replicas may make at once. The last tenth is left to other users of the credential.
func (q Quota) Burst() int { return q.Calls / 10 }

type budgetKey struct{}

// Spending has calls made with ctx draw on the named budget rather than on their
// credential's, for a provider whose limit is shared by several credentials.
func Spending(ctx context.Context, budget string) context.Context {
	return context.WithValue(ctx, budgetKey{}, budget)
}

// budgeted keeps each credential within its quota. It sits above the gate, so
// that a write is admitted after its wait and not before.
type budgeted struct {
	provider string
	quota    Quota
	settings Settings
	clock    clock.PassiveClock
	base     http.RoundTripper
	// queues make the budget fair: a call waits behind its own cluster's calls, and then behind one call of each other cluster.
	queues keylock.Locks[queueKey]

	mu      sync.Mutex
	budgets map[string]*budget
}

// queueKey names one cluster's queue for a budget, or the queue that all clusters share.
type queueKey struct {
	budget, cluster string
	shared          bool
}

// budget is this replica's share of one credential's quota.
type budget struct {
	limiter *rate.Limiter
	// pausedUntil is set when the provider says that little or nothing is left.
	pausedUntil time.Time
	usedAt      time.Time
	// refused says that the provider did not accept the credential at the latest call.
	refused bool
}

func (t *budgeted) RoundTrip(req *http.Request) (*http.Response, error) {
	name, _ := req.Context().Value(budgetKey{}).(string)
	name = cmp.Or(name, names.Digest(req.Header.Get("Authorization"), req.Header.Get("X-Auth-Key")))
	began := t.clock.Now()
	ctx, span := telemetry.StartChild(req.Context(), "wait for budget")
	err := t.await(ctx, name)
	span.End()
	telemetry.ObserveDuration(ctx, telemetry.BudgetWait.WithLabelValues(t.provider), t.clock.Since(began))
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, cmp.Or(req.Context().Err(), err)
	}
	resp, err := t.base.RoundTrip(req)
	if err == nil {
		t.recordReply(name, resp)
	}
	return resp, err
}

func (t *budgeted) await(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	own := queueKey{budget: name}
	if term := gate.LeaseTermFrom(ctx); term != nil {
		own.cluster = term.Cluster
	}
	for _, queue := range []queueKey{own, {budget: name, shared: true}} {
		unlock, err := t.queues.Lock(ctx, queue)
		if err != nil {
			return t.exhausted(0)
		}
		defer unlock() // Both are held until the call's turn has come.
	}
	limiter, held := t.limiterFor(name)
	if held > 0 || limiter.Wait(ctx) != nil {
		return t.exhausted(held)
	}
	return nil
}

func (t *budgeted) exhausted(wait time.Duration) error {
	return &failure.Error{
		Outcome: failure.OutcomeWaiting, Reason: rateLimited.Reason, Cause: rateLimited, RetryAfter: wait,
		Err: fmt.Errorf("the credential has used up its calls to %s for now; this goes on by itself", t.provider),
	}
}

// limiterFor returns a budget's limiter, set to this replica's present share, and how long the budget is still paused.
func (t *budgeted) limiterFor(name string) (_ *rate.Limiter, held time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	if t.budgets[name] == nil {
		maps.DeleteFunc(t.budgets, func(_ string, b *budget) bool { return now.Sub(b.usedAt) > idleExpiry })
		t.budgets[name] = &budget{usedAt: now}
	}
	b := t.budgets[name]
	t.resize(b, name, now)
	b.usedAt = now
	return b.limiter, b.pausedUntil.Sub(now)
}

// recordReply notes whether the provider accepted the credential, and whether it asks for a pause.
func (t *budgeted) recordReply(name string, resp *http.Response) {
	pause := t.pauseAfter(resp)
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.budgets[name]
	if b == nil {
		return
	}
	// A 429 says nothing in a credential's favour: Cloudflare also answers so to one that it has refused too often.
	if resp.StatusCode != http.StatusTooManyRequests {
		b.refused = resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
	}
	if until := t.clock.Now().Add(pause); pause > 0 && until.After(b.pausedUntil) {
		b.pausedUntil = until
	}
}

var (
	remainingField = regexp.MustCompile(`;\s*r=(\d{1,9})`)
	resetField     = regexp.MustCompile(`;\s*t=(\d{1,9})`)
)

// pauseAfter reads from a reply how long no call should follow. Others use the
// credential too, so less may be left than this replica's own count suggests.
func (t *budgeted) pauseAfter(resp *http.Response) time.Duration {
	if resp.StatusCode == http.StatusTooManyRequests {
		return cmp.Or(retryAfter(resp), time.Minute)
	}
	header := resp.Header.Get("Ratelimit")
	remaining, reset := remainingField.FindStringSubmatch(header), resetField.FindStringSubmatch(header)
	if remaining == nil || reset == nil {
		return 0
	}
	calls, _ := strconv.Atoi(remaining[1])
	seconds, _ := strconv.Atoi(reset[1])
	// The reserve covers the calls that other replicas make before they too have been told.
	if calls > t.quota.Burst()/4 {
		return 0
	}
	return min(time.Duration(seconds)*time.Second, t.quota.Window)
}

func retryAfter(resp *http.Response) time.Duration {
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return time.Duration(min(max(seconds, 0), int(time.Hour.Seconds()))) * time.Second
}

// inUseFor outlasts the longest pause between tries of a credential that is refused.
const inUseFor = 7 * time.Minute

// exportMetrics shows the budgets to Prometheus. They are summed up, as a label for each would name a credential.
func (t *budgeted) exportMetrics() {
	telemetry.BudgetLeft.Observe(func(report telemetry.Report) {
		left, _ := t.summary()
		report(left, t.provider)
	})
	telemetry.CredentialsRefused.Observe(func(report telemetry.Report) {
		_, refused := t.summary()
		report(float64(refused), t.provider)
	})
}

// summary returns what is left of the emptiest budget, and how many last met a refusal.
func (t *budgeted) summary() (left float64, refused int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	left = 1
	for _, b := range t.budgets {
		if left = min(left, max(0, b.limiter.Tokens()/float64(b.limiter.Burst()))); b.pausedUntil.After(now) {
			left = 0
		}
		if b.refused && now.Sub(b.usedAt) < inUseFor {
			refused++
		}
	}
	return left, refused
}
