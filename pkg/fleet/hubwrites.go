package fleet

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/sharding/gate"
)

// recreateAfter is the time that a user has to replace a deleted MemberCluster, or to delete its Secret too.
const recreateAfter = 3 * time.Second

// storeEpoch writes a new owner's epoch to the MemberCluster before any controller runs in that epoch. If the cluster's
// Lease is deleted, the next owner counts on from the MemberCluster, and so uses no epoch twice.
func (w *clusterWorker) storeEpoch(ctx context.Context, term *gate.LeaseTerm, cached *v1alpha1.MemberCluster) error {
	if w.epochStoredIn == term || cached.Status.Epoch >= term.Epoch {
		return nil
	}
	desired := cached.DeepCopy()
	desired.Status.Owner, desired.Status.Epoch = w.fleet.options.ReplicaName, term.Epoch
	err := w.fleet.hub.Status().Update(ctx, desired)
	if err == nil {
		w.epochStoredIn, w.overwritten = term, cached
	}
	return wrap("storing the epoch in the MemberCluster", err)
}

// writeMemberCluster makes the next write that the MemberCluster needs, if any. The watch event for that write wakes the
// worker for the one after it.
func (w *clusterWorker) writeMemberCluster(ctx context.Context, epoch int32, state clusterState) error {
	cached := state.memberCluster
	switch {
	case cached == nil && state.secret == nil:
		return nil
	case cached == nil:
		return wrap("creating the MemberCluster", w.createMemberCluster(ctx, state.registryEntry))
	case cached == w.overwritten:
		return nil // The cache has yet to show the last write.
	}

	desired := cached.DeepCopy()
	desired.Status = state.status(w.fleet.options.ReplicaName, epoch, w.fleet.clock.Now())
	var err error
	switch {
	case state.secret != nil && syncLabels(desired, state.secret):
		err = w.fleet.hub.Update(ctx, desired)
	case !equality.Semantic.DeepEqual(desired.Status, cached.Status):
		if err = w.fleet.hub.Status().Update(ctx, desired); err == nil {
			logReadiness(ctx, readyCondition(cached), readyCondition(desired))
		}
	}
	if err == nil && desired.ResourceVersion != cached.ResourceVersion {
		w.overwritten = cached
	}
	return wrap("updating the MemberCluster", err)
}

// createMemberCluster brings a deleted MemberCluster back with the spec and labels that it had. Otherwise, deleting it
// would open every namespace to Warren and change which grants select the cluster.
func (w *clusterWorker) createMemberCluster(ctx context.Context, entry registryEntry) (err error) {
	last := entry.deleted
	if last == nil {
		// This replica saw no deletion, but there may have been one before it started.
		if last, err = w.readBackup(ctx); err != nil {
			return err
		}
	} else if !w.isDue(entry.deletedAt.Add(recreateAfter)) {
		return nil
	}
	if last == nil {
		return w.fleet.hub.Create(ctx, newMemberCluster(w.fleet.options.Namespace, w.name, entry.secret))
	}
	return w.fleet.hub.Create(ctx, restoredMemberCluster(last, entry.secret))
}

func logReadiness(ctx context.Context, before, after *metav1.Condition) {
	if after != nil && after.Reason != v1alpha1.ReasonConnecting && (before == nil || before.Message != after.Message) {
		log.FromContext(ctx).Info("Cluster readiness changed", "ready", after.Status, "reason", after.Reason, "message", after.Message)
	}
}
