package router

import (
	"net/netip"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// maxBuckets bounds the limiter's memory to about 10 MiB. The visitor who was seen longest ago is forgotten first.
const maxBuckets = 32 << 10

// client is one visitor of one route.
type client struct {
	route   string
	network netip.Prefix
}

// clientOf counts an IPv6 visitor by its /64, in which it can choose any address, and an unknown one by its peer.
func clientOf(x *exchange, visitor netip.Addr) client {
	if !visitor.IsValid() {
		visitor, _ = netip.ParseAddr(x.peer)
	}
	network, _ := visitor.Prefix(min(visitor.BitLen(), 64))
	return client{route: x.route(), network: network}
}

// limiter enforces snapshot.Limits. It outlives tables, so that a new snapshot resets no count.
type limiter struct {
	mu       sync.Mutex
	buckets  *lru.Cache
	inFlight counter[client]
}

type bucketKey struct {
	client
	rate  rate.Limit
	burst int
}

func (l *limiter) admit(c client, limits *snapshot.Limits) (done func(), _ *errorResponse) {
	if !l.take(c, limits.PerSecond, 1, limits.BurstFactor) || !l.take(c, limits.PerMinute, 60, limits.BurstFactor) {
		return nil, overLimit
	}
	if limits.Concurrent == 0 {
		return func() {}, nil
	}
	if !l.inFlight.enter(c, limits.Concurrent) {
		return nil, overLimit
	}
	return func() { l.inFlight.leave(c) }, nil
}

func (l *limiter) take(c client, requests, seconds, burstFactor int) bool {
	if requests == 0 {
		return true
	}
	key := bucketKey{client: c, rate: rate.Limit(requests) / rate.Limit(seconds), burst: requests * max(burstFactor, 1)}
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(key.rate, key.burst)
		l.buckets.Add(key, bucket)
	}
	return bucket.(*rate.Limiter).Allow()
}

// counter counts the requests that are under way for each key. It keeps nothing for a key that has none.
type counter[K comparable] struct {
	mu     sync.Mutex
	counts map[K]int
}

func (c *counter[K]) enter(key K, limit int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts[key] >= limit {
		return false
	}
	if c.counts == nil {
		c.counts = map[K]int{}
	}
	c.counts[key]++
	return true
}

func (c *counter[K]) leave(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts[key]--; c.counts[key] == 0 {
		delete(c.counts, key)
	}
}
