package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPercentilesAreByNearestRank(t *testing.T) {
	var descending waits
	for i := 1000; i > 0; i-- {
		descending = append(descending, time.Duration(i))
	}
	assert.EqualValues(t, 500, descending.percentile(50))
	assert.EqualValues(t, 990, descending.percentile(99))
	assert.EqualValues(t, 1000, descending.longest())
}

func TestTheP99OfAFewWaitsIsTheLongest(t *testing.T) {
	assert.EqualValues(t, 9, waits{1, 9, 2}.percentile(99))
	assert.EqualValues(t, 7, waits{7}.percentile(99))
}

// ownedBy gives each replica, named by a letter, one cluster per mention.
func ownedBy(replicas string) owners {
	o := owners{}
	for i, replica := range replicas {
		o[fmt.Sprint(i)] = owner{replica: string(replica)}
	}
	return o
}

func TestImbalanceIsTheBusiestLoadOverTheMean(t *testing.T) {
	assert.InDelta(t, 1, ownedBy("aabbcc").imbalance(3), 1e-9)
	assert.InDelta(t, 1.5, ownedBy("abbbcc").imbalance(3), 1e-9)
}

func TestAnIdleReplicaAddsToImbalance(t *testing.T) {
	assert.InDelta(t, 1, ownedBy("aaabbb").imbalance(2), 1e-9)
	assert.InDelta(t, 1.5, ownedBy("aaabbb").imbalance(3), 1e-9)
}

func TestAClusterThatLeftAndCameBackHasMoved(t *testing.T) {
	after := ownedBy("adbb")
	after["2"] = owner{replica: "b", epoch: 2}
	assert.Equal(t, 2, after.movedSince(ownedBy("aabb")))
}

func TestOnlyAWriterThatReturnsIsInterleaved(t *testing.T) {
	for order, want := range map[string]bool{"aaa": false, "aabb": false, "abbc": false, "aba": true, "abcb": true} {
		var writes []write
		for i, replica := range order {
			writes = append(writes, write{replica: string(replica), at: time.Unix(int64(i), 0)})
		}
		assert.Equal(t, want, interleaved(writes), order)
	}
}

func TestWritesAreJudgedByArrivalAndNotByTheirPlaceInTheLog(t *testing.T) {
	assert.False(t, interleaved([]write{{"a", time.Unix(1, 0)}, {"b", time.Unix(3, 0)}, {"a", time.Unix(2, 0)}}))
}

func TestSteadyWritesMissBeyondOneRenewalPerReplicaAtTheEdge(t *testing.T) {
	assert.Equal(t, met, steadyWrites{writes: 33}.row().verdict)
	assert.Equal(t, missed, steadyWrites{writes: 34}.row().verdict)
}

func TestGrowthFasterThanTheWorkMisses(t *testing.T) {
	assert.Equal(t,
		row{work: "50 and 500", warren: "2.00 s, 20.00 s: 10.0 times", target: "at most 10.0 times", verdict: met},
		growthRow("%d and %d", 50, 500, 2*time.Second, 20*time.Second, inSeconds))
	assert.Equal(t, missed, growthRow("%d and %d", 50, 500, 2*time.Second, 21*time.Second, inSeconds).verdict)
}

func TestMemoryPerClusterLeavesOutThatOfEmptyReplicas(t *testing.T) {
	none := coldStart{idle: usage{resident: 150, liveHeap: 30, goroutines: 300}, watches: 100}
	got := coldStart{clusters: 50, idle: usage{resident: 250, liveHeap: 80, goroutines: 4300}, watches: 650}.idleRows(none)
	assert.Equal(t, "2.00 MiB (live heap 1.00 MiB)", got[0].warren)
	assert.Equal(t, missed, got[0].verdict)
	assert.Equal(t, "80.0 (11.0 open watches)", got[1].warren)
	assert.Equal(t, met, got[1].verdict)
}

func TestAFastColdStartThatLosesALeaseMisses(t *testing.T) {
	assert.Equal(t, met, coldStart{took: time.Second}.timeRow().verdict)
	assert.Equal(t, missed, coldStart{took: time.Second, leasesLost: 1}.timeRow().verdict)
}

func TestUsageIsBackOnlyWithinItsMargins(t *testing.T) {
	start, near, far := usage{resident: 100, goroutines: 100}, usage{resident: 109, goroutines: 104}, usage{resident: 111, goroutines: 106}
	assert.True(t, near.residentBackAt(start))
	assert.True(t, near.goroutinesBackAt(start))
	assert.False(t, far.residentBackAt(start))
	assert.False(t, far.goroutinesBackAt(start))
}
