package claim

import (
	"cmp"
	"slices"
)

// groups keeps claims of one type under each key in the order of their names, so that reading a group sorts nothing.
type groups[K comparable] map[K][]*Spec

func byName(a, b *Spec) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Scope, b.Scope))
}

// put adds a claim to a group, or replaces its earlier version there.
func (g groups[K]) put(key K, spec *Spec) {
	if i, found := slices.BinarySearchFunc(g[key], spec, byName); found {
		g[key][i] = spec
	} else {
		g[key] = slices.Insert(g[key], i, spec)
	}
}

func (g groups[K]) remove(key K, spec *Spec) {
	if i, found := slices.BinarySearchFunc(g[key], spec, byName); found {
		g[key] = slices.Delete(g[key], i, i+1)
	}
	if len(g[key]) == 0 {
		delete(g, key)
	}
}
