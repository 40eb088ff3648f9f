package main

import (
	"context"
	"fmt"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/multicluster-runtime/pkg/manager/coordinator/sharded/sharder"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// stock is the program in the folder of that name.
type stock struct {
	program string
}

func (stock) name() string { return "stock" }

func (s stock) replicaOptions() rig.ReplicaOptions { return rig.ReplicaOptions{Program: s.program} }

func (stock) owners(leases []coordinationv1.Lease) owners {
	found := owners{}
	for _, lease := range leases {
		if cluster, ok := strings.CutPrefix(lease.Name, "mcr-shard-"); ok {
			found[cluster] = owner{replica: holder(&lease)}
		}
	}
	return found
}

// checkConverged asks the library's own hash, because the coordinator can be
// silent for many seconds before it moves a cluster.
func (stock) checkConverged(_ context.Context, f *fleet, now owners) error {
	var peers []sharder.PeerInfo
	for name := range f.replicas {
		peers = append(peers, sharder.PeerInfo{ID: name})
	}
	for cluster, owner := range now {
		if !sharder.NewHRW().ShouldOwn(cluster, peers, sharder.PeerInfo{ID: owner.replica}) {
			return fmt.Errorf("cluster %s has yet to leave %s", cluster, owner.replica)
		}
	}
	return nil
}

func (stock) writer(userAgent string) string { return userAgent }
