package translate

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// Cache carries work over from one translation of a Gateway to the next, and changes no result. Only
// one translation may use it at a time. The zero value is empty, and a nil Cache keeps nothing.
type Cache struct {
	rules   map[types.UID]*translatedRules
	encoder snapshot.Encoder
}

// cachedRules returns a route's earlier rules if nothing that they follow from has changed, and otherwise nil.
func (t *translation) cachedRules(route *Route, unprotected bool) *translatedRules {
	if t.Cache == nil {
		return nil
	}
	rules := t.Cache.rules[route.GetUID()]
	if rules == nil || rules.generation != route.GetGeneration() || rules.unprotected != unprotected ||
		slices.ContainsFunc(rules.backends, func(earlier *resolution) bool { return *earlier != *t.resolve(earlier.backendRef) }) {
		return nil
	}
	return rules
}

func (c *Cache) put(route *Route, rules *translatedRules) {
	if c == nil {
		return
	}
	if c.rules == nil {
		c.rules = map[types.UID]*translatedRules{}
	}
	c.rules[route.GetUID()] = rules
}

// keepOnly takes routes that have all been put in the cache, and forgets any others.
func (c *Cache) keepOnly(routes []*Route) {
	if c == nil || len(c.rules) == len(routes) {
		return
	}
	kept := make(map[types.UID]*translatedRules, len(routes))
	for _, route := range routes {
		kept[route.GetUID()] = c.rules[route.GetUID()]
	}
	c.rules = kept
}

func (c *Cache) encode(s *snapshot.Snapshot) ([]byte, error) {
	if c == nil {
		return snapshot.Encode(s)
	}
	return c.encoder.Encode(s)
}
