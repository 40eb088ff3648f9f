package shard

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// proposeOwners proposes a replica for each cluster, given each cluster's present holder, if any. Its inputs are the same
// on all replicas, so they agree.
//
// Loads differ by at most one. A cluster stays with its holder while the holder has room, so only the surplus moves.
// Rendezvous hashing places the rest.
//
// Moving a cluster to its target does not change the result, which lets a replica keep its proposal. The move only makes
// one accepted pairing count earlier: every other accepted pairing still fits beside it, and every refused one still
// meets a full replica.
//
// Replicas of different releases run side by side during an upgrade. If they disagreed on the result, a surplus would
// not move, so it must stay the same from one release to the next.
func proposeOwners(holders map[string]string, replicas []string) map[string]string {
	targets := make(map[string]string, len(holders))
	if len(replicas) == 0 {
		return targets
	}
	evenShare, spare := len(holders)/len(replicas), len(holders)%len(replicas)
	load := make([]int, len(replicas))
	assign := func(pairings []pairing) {
		slices.SortFunc(pairings, pairing.compare)
		for _, b := range pairings {
			full := load[b.replica] > evenShare || (load[b.replica] == evenShare && spare == 0)
			if full || targets[b.cluster] != "" {
				continue
			}
			if load[b.replica] == evenShare {
				spare--
			}
			targets[b.cluster] = replicas[b.replica]
			load[b.replica]++
		}
	}
	pair := func(cluster string, replica int) pairing {
		return pairing{cluster, replica, xxhash.Sum64String(cluster + "/" + replicas[replica])}
	}

	pairings := make([]pairing, 0, len(holders))
	for cluster, holder := range holders {
		if replica := slices.Index(replicas, holder); replica >= 0 {
			pairings = append(pairings, pair(cluster, replica))
		}
	}
	assign(pairings)

	pairings = pairings[:0]
	for cluster := range holders {
		if targets[cluster] == "" {
			for replica := range replicas {
				pairings = append(pairings, pair(cluster, replica))
			}
		}
	}
	assign(pairings)
	return targets
}

// pairing is a cluster and a replica with their rendezvous hash. The highest score is tried first.
type pairing struct {
	cluster string
	replica int
	score   uint64
}

func (a pairing) compare(b pairing) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return cmp.Or(cmp.Compare(a.cluster, b.cluster), cmp.Compare(a.replica, b.replica))
}
