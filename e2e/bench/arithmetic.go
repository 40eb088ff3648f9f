package main

import (
	"fmt"
	"slices"
	"time"
)

// waits holds one wait per change. There is always at least one.
type waits []time.Duration

// percentile is by nearest rank, so it is always a wait that happened.
func (w waits) percentile(percent int) time.Duration {
	rank := (len(w)*percent + 99) / 100
	return slices.Sorted(slices.Values(w))[rank-1]
}

func (w waits) longest() time.Duration { return slices.Max(w) }

// owner is who holds a cluster's Lease, and how often that has changed.
type owner struct {
	replica string
	epoch   int32
}

// owners are by cluster.
type owners map[string]owner

func (o owners) loads() map[string]int {
	loads := map[string]int{}
	for _, owner := range o {
		loads[owner.replica]++
	}
	return loads
}

func (o owners) busiest() (replica string, load int) {
	for candidate, its := range o.loads() {
		if its > load {
			replica, load = candidate, its
		}
	}
	return replica, load
}

// imbalance is the busiest replica's load over the mean. Idle replicas count towards the mean.
func (o owners) imbalance(replicas int) float64 {
	_, load := o.busiest()
	return float64(load*replicas) / float64(len(o))
}

// movedSince includes the clusters that left and came back.
func (o owners) movedSince(before owners) (moved int) {
	for cluster, owner := range o {
		if owner != before[cluster] {
			moved++
		}
	}
	return moved
}

// write is an attempt to change a cluster.
type write struct {
	replica string
	at      time.Time
}

// interleaved says whether a replica wrote again after another had taken over.
func interleaved(writes []write) bool {
	inOrder := slices.SortedFunc(slices.Values(writes), func(a, b write) int { return a.at.Compare(b.at) })
	seen := map[string]bool{}
	for _, turn := range slices.CompactFunc(inOrder, func(a, b write) bool { return a.replica == b.replica }) {
		if seen[turn.replica] {
			return true
		}
		seen[turn.replica] = true
	}
	return false
}

// renewalsWithin allows for a window that opens on one renewal and closes on another.
func renewalsWithin(window, period time.Duration, replicas int) int {
	return replicas * (int(window/period) + 1)
}

// growthRow compares a cost at two sizes with the sizes themselves.
func growthRow[Cost time.Duration | mebibytes](work string, few, many int, ofFew, ofMany Cost, show func(Cost) string) row {
	return growthRowWithin(float64(many)/float64(few), work, few, many, ofFew, ofMany, show)
}

// growthRowWithin allows the cost to grow by a given factor.
func growthRowWithin[Cost time.Duration | mebibytes](allowed float64, work string, few, many int, ofFew, ofMany Cost, show func(Cost) string) row {
	grew := float64(ofMany) / float64(ofFew)
	return row{
		work:    fmt.Sprintf(work, few, many),
		warren:  fmt.Sprintf("%s, %s: %.1f times", show(ofFew), show(ofMany), grew),
		target:  fmt.Sprintf("at most %.1f times", allowed),
		verdict: metIf(grew <= allowed),
	}
}
