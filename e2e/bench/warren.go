package main

import (
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// features must all run in a cluster before it counts as Ready.
var features = []string{"cloudflare", "ingress", "ngrok", "placeholder"}

type warren struct{}

func (warren) name() string { return "warren" }

func (warren) replicaOptions() rig.ReplicaOptions { return rig.ReplicaOptions{} }

func (warren) owners(leases []coordinationv1.Lease) owners {
	replicas := map[string]string{}
	for _, lease := range leases {
		if isHeartbeat(&lease) && holder(&lease) != "" {
			replicas[holder(&lease)] = lease.Annotations["warren.dev/replica"]
		}
	}
	found := owners{}
	for _, lease := range leases {
		if cluster, ok := lease.Annotations["warren.dev/cluster"]; ok {
			found[cluster] = owner{replica: replicas[holder(&lease)], epoch: ptr.Deref(lease.Spec.LeaseTransitions, 0)}
		}
	}
	return found
}

// checkConverged does not ask for an even spread, which is for the scenarios to measure.
func (warren) checkConverged(ctx context.Context, f *fleet, now owners) error {
	if working := len(now.loads()); working < min(len(f.replicas), len(f.spokes)) {
		return fmt.Errorf("only %d of %d replicas own a cluster", working, len(f.replicas))
	}
	return f.checkReady(ctx)
}

// writer takes a write that has no stamp for the work of yet another replica.
func (warren) writer(userAgent string) string {
	if stamp, err := rig.ParseStamp(userAgent); err == nil {
		return stamp.Replica
	}
	return userAgent
}

func isHeartbeat(lease *coordinationv1.Lease) bool {
	return lease.Labels["warren.dev/lease"] == "replica"
}

func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// checkReady complains unless exactly the fleet's spokes are Ready with all features.
func (f *fleet) checkReady(ctx context.Context) error {
	members, err := f.members(ctx)
	if err != nil {
		return err
	}
	if len(members) != len(f.spokes) {
		return fmt.Errorf("there are %d MemberClusters, not %d", len(members), len(f.spokes))
	}
	for _, member := range members {
		if !isReady(&member) {
			return fmt.Errorf("cluster %s is not Ready with all features: %+v", member.Name, member.Status)
		}
	}
	return nil
}

// members belong to the cache and must not be changed.
func (f *fleet) members(ctx context.Context) ([]warrenv1alpha1.MemberCluster, error) {
	var members warrenv1alpha1.MemberClusterList
	err := f.view.List(ctx, &members, client.UnsafeDisableDeepCopy)
	return members.Items, err
}

func isReady(member *warrenv1alpha1.MemberCluster) bool {
	running := 0
	for _, feature := range member.Status.Features {
		if feature.State == warrenv1alpha1.FeatureRunning && slices.Contains(features, feature.Name) {
			running++
		}
	}
	return running == len(features) && meta.IsStatusConditionTrue(member.Status.Conditions, warrenv1alpha1.ConditionReady)
}
