package routing

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// What Cloudflare has refused is tried again after a pause, which doubles.
const firstPause, longestPause = 5 * time.Second, 5 * time.Minute

// memory is what a replica remembers of a tunnel between syncs, under the tunnel's lock. Losing it costs a few calls.
type memory struct {
	burst burst
	// plannedBindings are the bindings for which a plan was last begun. It is zero before the first.
	plannedBindings fingerprint
	// refusals has the records and the rules that Cloudflare would not take, keyed as in inputs.refused.
	refusals map[string]refusal
	// conflicts has the IDs of the records that were in the way in the last plan.
	conflicts sets.Set[string]
	// settled is the last sync, if its result may be repeated.
	settled *settledSync
}

type refusal struct {
	err   error
	pause time.Duration
	until time.Time
}

func (m *memory) refuse(key string, err error, now time.Time) {
	pause := min(max(firstPause, 2*m.refusals[key].pause), longestPause)
	m.refusals[key] = refusal{err: err, pause: pause, until: now.Add(pause)}
}

// activeRefusals returns the refusals whose pause has not ended, and forgets old ones.
func (m *memory) activeRefusals(now time.Time) map[string]error {
	active := map[string]error{}
	for key, refused := range m.refusals {
		if now.Before(refused.until) {
			active[key] = refused.err
		} else if now.Sub(refused.until) > longestPause {
			delete(m.refusals, key)
		}
	}
	return active
}

type tunnelKey struct {
	cluster string
	tunnel  Ref
}

// byTunnel is a typed sync.Map with a value for each tunnel's object.
type byTunnel[T any] struct{ values sync.Map }

func (m *byTunnel[T]) get(key tunnelKey) T {
	stored, _ := m.values.Load(key)
	value, _ := stored.(T)
	return value
}

func (m *byTunnel[T]) set(key tunnelKey, value T) { m.values.Store(key, value) }

func (m *byTunnel[T]) delete(key tunnelKey) (existed bool) {
	_, existed = m.values.LoadAndDelete(key)
	return existed
}

func (m *byTunnel[T]) deleteCluster(cluster, kind string) {
	for stored := range m.values.Range {
		if key := stored.(tunnelKey); key.cluster == cluster && key.tunnel.Kind() == kind {
			m.values.Delete(key)
		}
	}
}
