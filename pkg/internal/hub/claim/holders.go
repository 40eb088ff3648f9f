package claim

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

// ReconcileHolders returns the Initial function for the controller of a kind that holds claims. It names the kind's holders in
// the cluster, even those that have gone. From then on it queues each object that gains a claim which this replica did not take for it.
//
// A restore of the hub brings back claims that were released, and the watch may show them only after the controllers
// have started again. No subscription covers those: a reconcile subscribes to the claims that it knows, and a deleted object to none.
func (x *index) ReconcileHolders(kind string) func(context.Context) ([]types.NamespacedName, error) {
	return func(ctx context.Context) (keys []types.NamespacedName, _ error) {
		select {
		case <-x.started:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		member, _ := fleet.MemberFrom(ctx)
		enqueue := fairqueue.EnqueueFuncFrom(ctx)
		present := x.followHolders(ctx, clusterKind{member.Name, kind}, func(holder Identity) {
			if current, _ := fleet.MemberFrom(ctx); holder.isServedIn(current) {
				enqueue(holder.objectKey())
			}
		})
		for _, holder := range present {
			if holder.isServedIn(member) {
				keys = append(keys, holder.objectKey())
			}
		}
		return keys, nil
	}
}

func (i Identity) objectKey() types.NamespacedName {
	return types.NamespacedName{Namespace: i.Namespace, Name: i.Name}
}

// isServedIn is false for a holder in an earlier cluster of the same name, and for one in a namespace that the hub cannot read.
func (i Identity) isServedIn(member fleet.Member) bool {
	served := member.Spec.Namespaces
	return i.ClusterID == member.ID && (len(served) == 0 || i.Namespace == "" || slices.Contains(served, i.Namespace))
}

// clusterKind names the holders that one controller reconciles in one cluster.
type clusterKind struct{ cluster, kind string }

// holderIndex has the holders of claims, and the controllers that follow them. The index's lock guards it.
type holderIndex struct {
	claimCounts map[clusterKind]map[Identity]int
	// followers can have two entries for a moment, while a controller starts again.
	followers map[clusterKind][]*follower
}

type follower struct{ wake func(Identity) }

func newHolderIndex() holderIndex {
	return holderIndex{claimCounts: map[clusterKind]map[Identity]int{}, followers: map[clusterKind][]*follower{}}
}

// count changes the number of claims that a holder has.
func (x holderIndex) count(h Holder, by int) {
	group, holder := clusterKind{h.Cluster, h.Kind}, IdentityOf(h)
	if x.claimCounts[group] == nil {
		x.claimCounts[group] = map[Identity]int{}
	}
	if x.claimCounts[group][holder] += by; x.claimCounts[group][holder] == 0 {
		delete(x.claimCounts[group], holder)
	}
	if len(x.claimCounts[group]) == 0 {
		delete(x.claimCounts, group)
	}
}

// followHolders returns a group's holders, and calls wake for later ones until ctx ends. wake runs under the index's lock.
func (x *index) followHolders(ctx context.Context, group clusterKind, wake func(Identity)) []Identity {
	x.mu.Lock()
	defer x.mu.Unlock()
	followers, added := x.holders.followers, &follower{wake}
	followers[group] = append(followers[group], added)
	context.AfterFunc(ctx, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if followers[group] = slices.DeleteFunc(followers[group], func(f *follower) bool { return f == added }); len(followers[group]) == 0 {
			delete(followers, group)
		}
	})
	return slices.Collect(maps.Keys(x.holders.claimCounts[group]))
}

// wakeNewHolders leaves out a holder that this replica is adding, whose reconcile knows of the claim. To wake that one
// would defeat its backoff, since each attempt to create something at a provider claims an Intent. The caller holds the lock.
func (x *index) wakeNewHolders(before, after *v1alpha1.FleetClaim) {
	for _, h := range addedHolders(before, after) {
		if slices.ContainsFunc(x.requests[KeyOf(&after.Spec)], func(r *request) bool { return slices.ContainsFunc(r.adds, Is(h)) }) {
			continue
		}
		for _, f := range x.holders.followers[clusterKind{h.Cluster, h.Kind}] {
			f.wake(IdentityOf(h))
		}
	}
}

// addedHolders returns the holders that a claim has after a change, and lacked before it. before is nil for a new claim.
func addedHolders(before, after *v1alpha1.FleetClaim) (added []Holder) {
	for _, h := range after.Spec.Holders {
		if before == nil || Find(&before.Spec, h) == nil {
			added = append(added, h)
		}
	}
	return added
}
