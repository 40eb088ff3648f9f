package providerapi

import (
	"math"
	"time"

	"golang.org/x/time/rate"
)

// Each replica keeps a token bucket for a budget. The buckets' sizes divide the burst among all live replicas, so any
// replica can make its first calls at once. Their rates divide the steady rate among the budget's users, which are the
// replicas whose buckets are refilling. The provider's limit holds in any window, sliding or fixed:
//
//   - The buckets hold at most the burst when the window opens. That is 10% of the limit.
//   - A replica refills at more than its even share only once all peers count it as a user. The shares of the users that
//     are counted therefore add up to at most the steady rate. That is 80%.
//   - A new user refills at its even share before it is counted, for at most the notice. It pays that back by staying
//     counted for the notice after its bucket is full, so each replica owes for one notice at most. All of them together
//     owe at most the steady rate times the notice, which mayExceedEvenShare keeps within the last 10%.
//   - A replica that dies is counted until its heartbeat is revoked, and leaves its tokens to nobody.
//
// A process that starts brings a full bucket, which also comes out of the last 10%. There is room for it unless the hub is
// so slow that gates are about to close, because a healthy hub takes about an eighth of the notice.

// resize sets a budget's bucket to this replica's present share, and announces that the replica is about to draw on it.
// A new budget begins with a full bucket.
func (t *budgeted) resize(b *budget, name string, now time.Time) {
	replicas := 1
	if t.settings.Replicas != nil {
		replicas = t.settings.Replicas()
	}
	even, size := t.steadyRate(replicas), t.bucketSize(replicas)
	if b.limiter == nil {
		b.limiter = rate.NewLimiter(even, size)
	}

	share, notice := even, time.Duration(0)
	if t.settings.UseBudget != nil {
		missing := float64(size) - b.limiter.Tokens() + 1 // With the token that this call takes.
		// The bucket may yet turn out to have refilled more slowly since the last call.
		missing += float64(max(0, b.limiter.Limit()-even)) * min(now.Sub(b.usedAt), t.quota.Window).Seconds()
		refill := time.Duration(min(missing, float64(size+1)) / float64(even) * float64(time.Second))

		var users int
		users, notice = t.settings.UseBudget(t.provider+"/"+name, refill)
		if t.mayExceedEvenShare(notice) {
			share = max(even, t.steadyRate(users))
		}
	}

	// The share is looked up only for a call, and may have been lower since the last one. In a long pause, another user
	// may even have come and gone.
	sinceLastCall := share
	if now.Sub(b.usedAt) > notice/2 {
		sinceLastCall = even
	}
	if sinceLastCall < b.limiter.Limit() {
		b.limiter.SetLimitAt(b.usedAt, sinceLastCall)
	}
	b.limiter.SetLimit(share)
	b.limiter.SetBurst(size)
}

// mayExceedEvenShare reports whether replicas hear of a new user soon enough. With a long lease duration they do not.
func (t *budgeted) mayExceedEvenShare(notice time.Duration) bool {
	owed := int(float64(t.quota.Steady()) * notice.Seconds() / t.quota.Window.Seconds())
	return t.quota.Steady()+t.quota.Burst()+owed <= t.quota.Calls
}

// steadyRate returns one replica's rate if so many share the budget.
func (t *budgeted) steadyRate(sharers int) rate.Limit {
	perSecond := float64(t.quota.Steady()) / t.quota.Window.Seconds() / float64(sharers)
	if limit := t.settings.RateLimit; limit > 0 {
		perSecond = min(perSecond, limit)
	}
	return rate.Limit(perSecond)
}

func (t *budgeted) bucketSize(replicas int) int {
	size := t.quota.Burst() / replicas
	if limit := t.settings.RateLimit; limit > 0 {
		size = int(min(float64(size), math.Ceil(limit)))
	}
	return max(1, size)
}
