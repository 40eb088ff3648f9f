package clustercache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Indexes are the fields by which cached objects can be listed. The zero value has none.
type Indexes struct {
	mu     sync.Mutex
	byKind map[Kind]toolscache.Indexers
}

// Add fails if the kind has an index of that name.
func (x *Indexes) Add(kind Kind, field string, extract client.IndexerFunc) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byKind[kind][indexName(field)] != nil {
		return fmt.Errorf("%s already has an index named %s", kind.Kind, field)
	}
	if x.byKind == nil {
		x.byKind = map[Kind]toolscache.Indexers{}
	}
	if x.byKind[kind] == nil {
		x.byKind[kind] = toolscache.Indexers{}
	}
	x.byKind[kind][indexName(field)] = indexFunc(extract)
	return nil
}

func (x *Indexes) of(kind Kind) toolscache.Indexers {
	x.mu.Lock()
	defer x.mu.Unlock()
	indexers := toolscache.Indexers{}
	maps.Copy(indexers, x.byKind[kind])
	return indexers
}

// indexFunc files each value under the object's namespace and under none, so that either kind of list is one lookup.
func indexFunc(extract client.IndexerFunc) toolscache.IndexFunc {
	return func(item any) (keys []string, _ error) {
		obj := item.(client.Object)
		for _, value := range extract(obj) {
			keys = append(keys, indexKey("", value), indexKey(obj.GetNamespace(), value))
		}
		return keys, nil
	}
}

func indexName(field string) string { return "field:" + field }

func indexKey(namespace, value string) string { return namespace + "/" + value }

// IndexField implements client.FieldIndexer. Repeating a call changes nothing, since a runnable may be engaged with one
// cluster many times.
func (c *Cache) IndexField(_ context.Context, obj client.Object, field string, extract client.IndexerFunc) error {
	kind, err := KindOf(obj, c.options.Client.Scheme())
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if isNew := c.indexes.Add(kind, field, extract) == nil; !isNew || c.informers[kind] == nil {
		return nil
	}
	return c.informers[kind].AddIndexers(toolscache.Indexers{indexName(field): indexFunc(extract)})
}

// byFields returns the objects of a namespace, or of all, that meet every requirement. Each needs an index.
func (s *Store) byFields(namespace string, requirements fields.Requirements) (found []any, err error) {
	for n, r := range requirements {
		s.mu.Lock()
		extract, key := s.indexers[indexName(r.Field)], indexKey(namespace, r.Value)
		s.mu.Unlock()
		switch {
		case r.Operator != selection.Equals && r.Operator != selection.DoubleEquals:
			return nil, fmt.Errorf("the cache can match the field %s only exactly", r.Field)
		case extract == nil:
			return nil, fmt.Errorf("the cache has no index for the field %s", r.Field)
		case n == 0:
			found, err = s.objects.ByIndex(indexName(r.Field), key)
		default:
			found = slices.DeleteFunc(found, func(item any) bool {
				keys, _ := extract(item) // The functions that indexFunc returns never fail.
				return !slices.Contains(keys, key)
			})
		}
	}
	return found, err
}
