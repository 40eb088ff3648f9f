package fleet

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

const (
	// manyClusters is the least number of clusters whose coming or going is worth a garbage collection.
	manyClusters = 10
	// quietPeriod is how long a burst of work must have been over before its memory is returned.
	quietPeriod = 2 * time.Second
	// minReturnInterval bounds the collections that a spoke can cause by breaking its watches.
	minReturnInterval = 30 * time.Second
)

// memoryReturner gives memory back to the system after a burst of work. An idle process allocates too little for Go to do
// that any time soon, and would keep the peak of its cold start for many minutes.
type memoryReturner struct {
	clock clock.WithDelayedExecution

	mu sync.Mutex
	// clusterChanges counts the clusters that have come or gone since memory was last returned, at returnedAt.
	clusterChanges int
	returnedAt     time.Time
	timer          clock.Timer
}

// onClusterChange notes that a cluster's caches were filled or dropped. clusters is how many the replica has now.
func (m *memoryReturner) onClusterChange(clusters int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.clusterChanges++; m.clusterChanges >= max(manyClusters, clusters/4) {
		m.schedule()
	}
}

// onLargeListing notes that a listing has left much garbage.
func (m *memoryReturner) onLargeListing() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.schedule()
}

func (m *memoryReturner) schedule() {
	if m.timer != nil {
		m.timer.Stop()
	}
	m.timer = m.clock.AfterFunc(max(quietPeriod, minReturnInterval-m.clock.Since(m.returnedAt)), func() {
		m.mu.Lock()
		m.clusterChanges, m.returnedAt = 0, m.clock.Now()
		m.mu.Unlock()
		runtime.GC() // A sync.Pool keeps its buffers through one collection, and a stack shrinks by half in each.
		debug.FreeOSMemory()
	})
}
