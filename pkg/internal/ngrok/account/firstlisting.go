package account

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
)

const (
	// gatherDelay lets the clusters that a replica gains at one moment, as after another's crash, share a listing.
	gatherDelay = 200 * time.Millisecond
	// firstListingInterval keeps clusters that arrive one after another from spending an API key's budget on listings.
	firstListingInterval = 1500 * time.Millisecond
)

// firstListings says when the objects of a cluster that a replica has just gained may list what their account has. Each such
// cluster needs a listing that is newer than its arrival, and one listing can serve many.
type firstListings struct {
	mu sync.Mutex
	// byKey has the listingTimes of each API key, by its digest.
	byKey *cache.Expiring
}

// listingTimes are the last two times that were given out for an API key.
type listingTimes struct{ previous, latest time.Time }

func (f *firstListings) dueAt(keyDigest string, gained time.Time) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	stored, _ := f.byKey.Get(keyDigest)
	times, _ := stored.(listingTimes)
	if !gained.After(times.previous) {
		return times.previous
	}
	if gained.After(times.latest) {
		times = listingTimes{previous: times.latest, latest: gained.Add(max(gatherDelay, times.latest.Add(firstListingInterval).Sub(gained)))}
		f.byKey.Set(keyDigest, times, time.Minute)
	}
	return times.latest
}
