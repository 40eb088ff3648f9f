package reconcile

import (
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/trace"
)

// Topics wakes the objects whose last reconcile depended on something that no
// watch of their cluster shows. It is ready to use as it is.
type Topics[K comparable] struct {
	// Abandoned, if set, is called when a key loses its last follower.
	Abandoned func(K)

	mu        sync.Mutex
	followers map[K]map[*follower]struct{}
}

// Follow wakes the scope's object whenever a key is announced, until its next
// reconcile ends. Call it before reading what the key stands for.
func (t *Topics[K]) Follow(scope *Scope, key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.followers == nil {
		t.followers = map[K]map[*follower]struct{}{}
	}
	if t.followers[key] == nil {
		t.followers[key] = map[*follower]struct{}{}
	}
	if _, following := t.followers[key][scope.follower]; following {
		return
	}
	t.followers[key][scope.follower] = struct{}{}
	f := scope.follower
	f.onEnd(func() { t.leave(f, key) })
}

func (t *Topics[K]) leave(f *follower, key K) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if delete(t.followers[key], f); len(t.followers[key]) == 0 {
		delete(t.followers, key)
		if t.Abandoned != nil {
			t.Abandoned(key)
		}
	}
}

// Announce wakes a key's followers.
func (t *Topics[K]) Announce(key K) { t.AnnounceWithin(trace.SpanContext{}, key) }

func (t *Topics[K]) followersOf(key K) []*follower {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.followers[key]))
}

// follower is what a reconcile leaves behind to be woken by.
type follower struct {
	wake func()
	// span is that reconcile's.
	span trace.Span

	mu     sync.Mutex
	leaves []func()
	causes causes
}

func (f *follower) onEnd(leave func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaves = append(f.leaves, leave)
}

func (f *follower) end() {
	if f == nil {
		return
	}
	f.mu.Lock()
	leaves := f.leaves
	f.leaves = nil
	f.mu.Unlock()
	for _, leave := range leaves {
		leave()
	}
}
