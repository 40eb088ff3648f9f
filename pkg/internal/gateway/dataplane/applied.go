package dataplane

import (
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Applied remembers what was last applied to each child of one proxy. Scope.Apply needs no request to find a child up to
// date, but its comparison is too slow to repeat for a thousand children on every change. A nil Applied remembers nothing.
type Applied struct {
	mu       sync.Mutex
	children map[childKey]appliedChild
}

type appliedChild struct {
	asked runtime.Object
	// resourceVersion is the one that the cache had at the time.
	resourceVersion string
}

// has reports whether neither what is asked of a child nor the cached child, which may be nil, has changed since it was applied.
func (a *Applied) has(asked, cached client.Object) bool {
	if a == nil || cached == nil {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	last := a.children[keyOf(cached)]
	return last.resourceVersion == cached.GetResourceVersion() && reflect.DeepEqual(last.asked, asked)
}

func (a *Applied) note(asked runtime.Object, cached client.Object) {
	if a == nil || cached == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.children == nil {
		a.children = map[childKey]appliedChild{}
	}
	a.children[keyOf(cached)] = appliedChild{asked, cached.GetResourceVersion()}
}

// ForgetGone drops the children that a Proxy no longer has.
func (a *Applied) ForgetGone(p *Proxy) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.children, func(key childKey, _ appliedChild) bool { return p.byKey[key] == nil })
}
