package proxy

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// ballastSize is that of an allocation that is never touched, and so never resident. Without it
	// the proxy's small heap would be collected every few hundred requests.
	ballastSize = 24 << 20
	// gcPercent is low because a large heap is mostly the routing table, which produces no garbage.
	gcPercent = 40
	// leastGarbage is how much may gather between collections, however small the heap is.
	leastGarbage = 12 << 20
)

// gcTuner sets the garbage collector's pace, unless GOGC does.
type gcTuner struct {
	// ballast is nil if GOGC is set.
	ballast       []byte
	percentBefore int
}

func startGCTuner() *gcTuner {
	if os.Getenv("GOGC") != "" {
		return &gcTuner{}
	}
	return &gcTuner{ballast: make([]byte, ballastSize), percentBefore: debug.SetGCPercent(gcPercent)}
}

func (g *gcTuner) stop() {
	if g.ballast != nil {
		debug.SetGCPercent(g.percentBefore)
	}
}

// settle returns free memory to the system, and fits the pace to the table in use.
func (g *gcTuner) settle() {
	debug.FreeOSMemory()
	if g.ballast != nil {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		debug.SetGCPercent(percentFor(int(live[0].Value.Uint64()))) //nolint:gosec // No heap is that large.
	}
}

// percentFor takes the size of the live heap, ballast included. The ballast is not to add to the garbage of a heap that is large without it.
func percentFor(live int) int {
	return max(100*leastGarbage, gcPercent*(live-ballastSize)) / max(live, ballastSize)
}
