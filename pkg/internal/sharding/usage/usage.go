// Package usage tells a replica how many replicas draw on a budget that they share, such as a credential's rate limit.
//
// Each replica announces the budgets that it is using in an annotation of its heartbeat Lease, which costs no extra
// write. Nothing here blocks or fails: a replica that cannot be sure who uses a budget is told that all replicas do.
package usage

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warren-operator/warren/pkg/internal/names"
)

// The stored format, which replicas of different releases read.
const (
	// annotation has the budgets' digests, separated by commas. A heartbeat without it counts as using every budget.
	annotation = "warren.dev/budgets"
	// digestLength is so short that one in 65,536 of all names has a given digest, which therefore identifies no credential.
	// Budgets that share a digest only seem to have more users than they do.
	digestLength = 4
	// maxDigests bounds the annotation. A replica that uses more budgets leaves it out.
	maxDigests = 256
)

// View is what a replica's watch has shown of the live heartbeats.
type View struct {
	// Self is this replica's identity.
	Self string
	// Annotations has those of each live heartbeat, by identity.
	Annotations map[string]map[string]string
	// FreshUntil is when this replica stops trusting the View, unless it is renewed.
	FreshUntil time.Time
	// MaxLag is the longest that a replica trusts its View after it sent the renewal that the View shows. So a replica that
	// trusts its View has seen all that happened MaxLag ago, and all that it meant to announce by then is on the hub.
	MaxLag time.Duration
}

// Tracker is one replica's record of who uses which budget. Its zero value is ready, and it is safe for concurrent use.
type Tracker struct {
	mu   sync.Mutex
	view View
	// uses has the budgets that this replica announces, by digest.
	uses map[string]*use
}

type use struct {
	until time.Time
	// shownAt is since when the watch has shown the budget on this replica's heartbeat. It is zero while it does not.
	shownAt time.Time
}

// Use announces that this replica draws on a budget for the time given, and keeps that up for notice longer. notice is the
// longest that it takes until every peer counts this replica, or has stopped trusting its own View.
//
// users is the number to divide the budget by. It is that of all replicas until every peer counts this one.
func (t *Tracker) Use(now time.Time, budget string, busyFor time.Duration) (users int, notice time.Duration) {
	digest := names.Digest(annotation, budget)[:digestLength]
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.uses == nil {
		t.uses = map[string]*use{}
	}
	if t.uses[digest] == nil {
		t.uses[digest] = &use{}
	}
	u := t.uses[digest]
	notice = 2 * t.view.MaxLag // One lag to reach the hub, and one to reach the peer.
	if until := now.Add(busyFor + notice); until.After(u.until) {
		u.until = until
	}

	knownToAll := !u.shownAt.IsZero() && now.Sub(u.shownAt) >= t.view.MaxLag
	trusted := knownToAll && now.Before(t.view.FreshUntil)
	for _, annotations := range t.view.Annotations {
		if !trusted || announces(annotations, digest) {
			users++
		}
	}
	return max(1, users), notice
}

// Announce writes the budgets in use into the annotations of a renewal that is about to be sent.
func (t *Tracker) Announce(now time.Time, annotations map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.uses, func(_ string, u *use) bool { return now.After(u.until) })
	if len(t.uses) > maxDigests {
		delete(annotations, annotation)
		return
	}
	annotations[annotation] = strings.Join(slices.Sorted(maps.Keys(t.uses)), ",")
}

// Observe takes the replica's latest View, whose maps must not change afterwards.
func (t *Tracker) Observe(now time.Time, view View) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rejoined, renewed := view.Self != t.view.Self, !view.FreshUntil.Equal(t.view.FreshUntil)
	t.view = view
	own, alive := view.Annotations[view.Self]
	if alive && !rejoined && !renewed {
		return
	}
	for digest, u := range t.uses {
		if !alive || !announces(own, digest) {
			u.shownAt = time.Time{}
		} else if u.shownAt.IsZero() || rejoined {
			u.shownAt = now
		}
	}
}

func announces(annotations map[string]string, digest string) bool {
	digests, listed := annotations[annotation]
	return !listed || strings.Contains(digests, digest)
}
