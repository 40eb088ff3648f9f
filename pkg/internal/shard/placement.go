package shard

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// place proposes a replica for each cluster, given each cluster's present
// holder, if any. It reads only what all replicas share, so they agree.
//
// Loads differ by at most one. A cluster stays with its holder while the holder
// has room, so only the surplus moves; the rest goes by rendezvous hashing.
func place(holders map[string]string, replicas []string) map[string]string {
	targets := make(map[string]string, len(holders))
	if len(replicas) == 0 {
		return targets
	}
	fair, spare := len(holders)/len(replicas), len(holders)%len(replicas)
	load := make(map[string]int, len(replicas))

	fill := func(eligible func(cluster, replica string) bool) {
		var bids []bid
		for cluster := range holders {
			for _, replica := range replicas {
				if targets[cluster] == "" && eligible(cluster, replica) {
					bids = append(bids, bid{cluster, replica, xxhash.Sum64String(cluster + "/" + replica)})
				}
			}
		}
		slices.SortFunc(bids, bid.compare)
		for _, b := range bids {
			if targets[b.cluster] != "" || load[b.replica] > fair || (load[b.replica] == fair && spare == 0) {
				continue
			}
			if load[b.replica] == fair {
				spare--
			}
			targets[b.cluster] = b.replica
			load[b.replica]++
		}
	}
	fill(func(cluster, replica string) bool { return holders[cluster] == replica })
	fill(func(string, string) bool { return true })
	return targets
}

type bid struct {
	cluster, replica string
	score            uint64
}

func (a bid) compare(b bid) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.replica, b.replica))
}
