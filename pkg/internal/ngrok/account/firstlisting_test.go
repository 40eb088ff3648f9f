package account

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/cache"
)

func TestClustersThatArriveTogetherShareAListingAndLaterOnesShareTheNext(t *testing.T) {
	listings, start := &firstListings{byKey: cache.NewExpiring()}, time.Now()
	due := func(key string, gainedAfter time.Duration) time.Duration {
		return listings.dueAt(key, start.Add(gainedAfter)).Sub(start)
	}

	assert.Equal(t, gatherDelay, due("shared", 0))
	assert.Equal(t, gatherDelay, due("shared", gatherDelay/2))
	assert.Equal(t, gatherDelay+firstListingInterval, due("shared", 2*gatherDelay))
	assert.Equal(t, gatherDelay+firstListingInterval, due("shared", time.Second))
	assert.Equal(t, gatherDelay, due("shared", 0), "a cluster that has had its turn does not wait again")
	assert.Equal(t, time.Second+gatherDelay, due("other", time.Second))
	assert.Equal(t, 10*time.Second+gatherDelay, due("shared", 10*time.Second))
}
