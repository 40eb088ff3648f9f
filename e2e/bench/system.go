package main

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// system is an operator under measurement: Warren, or the baseline.
type system interface {
	name() string
	replicaOptions() rig.ReplicaOptions
	// owners reads the clusters' holders from the hub's Leases.
	owners(leases []coordinationv1.Lease) owners
	// checkConverged complains while the system has more to do to serve and share the fleet.
	checkConverged(ctx context.Context, f *fleet, now owners) error
	// writer names the replica that sent a write.
	writer(userAgent string) string
}
