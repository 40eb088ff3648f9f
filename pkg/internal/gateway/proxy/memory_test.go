package proxy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheBallastAddsNoGarbageToALargeHeap(t *testing.T) {
	for heap, garbage := range map[int]int{4 << 20: leastGarbage, 20 << 20: leastGarbage, 200 << 20: 80 << 20} {
		live := heap + ballastSize
		assert.InEpsilon(t, garbage, live*percentFor(live)/100, 0.05, "a heap of %d MiB", heap>>20)
	}
}
