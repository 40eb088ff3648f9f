package main

import (
	"context"
	"errors"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

var deletionFaults = []fault{
	{name: "ownership Lease deleted", weight: 4, part: "Lease", targets: spokeNames, inject: deleteOwnership},
	{name: "heartbeat Lease deleted", weight: 3, part: "Lease", targets: steadyReplicas, inject: deleteHeartbeat},
	{name: "all Leases deleted", weight: 1, part: "Lease", targets: theHub, inject: deleteAllLeases},
	{name: "Secret rotated", weight: 4, part: "Secret", targets: dialledNames, inject: rotateSecret},
	{name: "Secret deleted and re-created", weight: 4, part: "Secret", targets: spokeNames, inject: deleteSecret},
}

func deleteOwnership(ctx context.Context, w *world, cluster string) (mend, error) {
	return nil, w.deleteLeases(ctx, func(lease coordinationv1.Lease) bool { return lease.Annotations[clusterAnnotation] == cluster })
}

func deleteHeartbeat(ctx context.Context, w *world, replica string) (mend, error) {
	return nil, w.deleteLeases(ctx, func(lease coordinationv1.Lease) bool {
		return lease.Annotations[replicaAnnotation] == replica && holderOf(lease) != ""
	})
}

func deleteAllLeases(ctx context.Context, w *world, _ string) (mend, error) {
	return nil, w.deleteLeases(ctx, func(coordinationv1.Lease) bool { return true })
}

// deleteLeases waits until there is one to delete, so that the fault is never an empty one.
func (w *world) deleteLeases(ctx context.Context, doomed func(coordinationv1.Lease) bool) error {
	return rig.Await(ctx, func(ctx context.Context) error {
		leases, err := w.leases(ctx)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(leases, doomed) {
			return errors.New("there is no such Lease")
		}
		for _, lease := range leases {
			if doomed(lease) {
				err = errors.Join(err, client.IgnoreNotFound(w.hub.Cluster.Delete(ctx, &lease)))
			}
		}
		return err
	})
}

func rotateSecret(ctx context.Context, w *world, name string) (mend, error) {
	w.spokes[name].rotations.Add(1)
	return nil, w.spokes[name].storeSecret(ctx)
}

func deleteSecret(ctx context.Context, w *world, name string) (mend, error) {
	return w.spokes[name].storeSecret, w.spokes[name].deleteSecret(ctx)
}
