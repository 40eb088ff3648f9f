package usage

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const maxLag = 4 * time.Second

// replica is a Tracker beside two peers, whose renewals show at once.
type replica struct {
	Tracker

	now        time.Time
	identity   string
	heartbeats map[string]map[string]string
}

func newReplica() *replica {
	r := &replica{now: time.Now(), identity: "a", heartbeats: map[string]map[string]string{"a": {}, "b": {annotation: ""}, "c": {annotation: ""}}}
	r.renewFor(time.Second)
	return r
}

func (r *replica) renewFor(d time.Duration) {
	for range d / time.Second {
		r.now = r.now.Add(time.Second)
		r.Announce(r.now, r.heartbeats[r.identity])
		r.Observe(r.now, View{Self: r.identity, Annotations: r.heartbeats, FreshUntil: r.now.Add(maxLag), MaxLag: maxLag})
	}
}

func (r *replica) users(budget string) int {
	users, _ := r.Use(r.now, budget, time.Minute)
	return users
}

func TestABudgetIsDividedByAllUntilEveryPeerKnowsOfItsUser(t *testing.T) {
	r := newReplica()
	assert.Equal(t, 3, r.users("token"))
	r.renewFor(maxLag)
	assert.Equal(t, 3, r.users("token"))
	r.renewFor(time.Second)
	assert.Equal(t, 1, r.users("token"))
	assert.Equal(t, 3, r.users("another"))
}

func TestWhoCountsAsAUser(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*replica)
		users  int
	}{
		"a peer that announces the budget": {func(r *replica) { r.heartbeats["b"] = r.heartbeats["a"] }, 2},
		"no peer that announces others":    {func(r *replica) { r.heartbeats["b"][annotation] = "0000,ffff" }, 1},
		"a peer of the previous release":   {func(r *replica) { r.heartbeats["b"] = nil }, 2},
		"all once the view is stale":       {func(r *replica) { r.now = r.now.Add(maxLag) }, 3},
		"all after a long pause":           {func(r *replica) { r.renewFor(2 * time.Minute) }, 3},
		"all under a new identity": {func(r *replica) {
			r.identity, r.heartbeats["d"] = "d", map[string]string{}
			delete(r.heartbeats, "a")
			r.renewFor(time.Second)
		}, 3},
	} {
		r := newReplica()
		r.users("token")
		r.renewFor(2 * maxLag)
		test.change(r)
		assert.Equal(t, test.users, r.users("token"), name)
	}
}

func TestTheAnnouncementIsShortAndEnds(t *testing.T) {
	r := newReplica()
	r.users("token")
	r.renewFor(time.Second)
	assert.Regexp(t, "^[0-9a-f]{4}$", r.heartbeats["a"][annotation])

	for i := range 2 * maxDigests {
		r.users(fmt.Sprint(i))
	}
	r.renewFor(time.Second)
	assert.Empty(t, r.heartbeats["a"], "which counts as using all")

	r.renewFor(2 * time.Minute)
	assert.Equal(t, map[string]string{annotation: ""}, r.heartbeats["a"])
}
