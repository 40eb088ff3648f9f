package rig

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Placement lists, for each running replica, the clusters that it owns, by name.
type Placement map[string][]string

// AwaitPlacement waits until the hub has as many MemberClusters as given, all
// of them Ready and spread evenly over the running replicas.
func (h *Hub) AwaitPlacement(ctx context.Context, clusters int) (placement Placement, err error) {
	err = Await(ctx, func(ctx context.Context) error {
		var members warrenv1alpha1.MemberClusterList
		if err := h.Cluster.List(ctx, &members, client.InNamespace(h.Namespace)); err != nil {
			return err
		}
		if len(members.Items) != clusters {
			return fmt.Errorf("there are %d MemberClusters, not %d", len(members.Items), clusters)
		}
		placement, err = evenPlacement(members.Items, h.RunningReplicas())
		return err
	})
	return placement, err
}

func evenPlacement(members []warrenv1alpha1.MemberCluster, replicas []*Replica) (Placement, error) {
	placement := Placement{}
	for _, replica := range replicas {
		placement[replica.Name] = nil
	}
	for _, member := range members {
		if !meta.IsStatusConditionTrue(member.Status.Conditions, warrenv1alpha1.ConditionReady) {
			return nil, fmt.Errorf("cluster %s is not ready: %v", member.Name, member.Status.Conditions)
		}
		owned, running := placement[member.Status.Owner]
		if !running {
			return nil, fmt.Errorf("cluster %s names the owner %q, which is not running", member.Name, member.Status.Owner)
		}
		placement[member.Status.Owner] = append(owned, member.Name)
	}
	fewest, most := len(members), 0
	for _, owned := range placement {
		fewest, most = min(fewest, len(owned)), max(most, len(owned))
	}
	if most-fewest > 1 {
		return nil, fmt.Errorf("the placement is uneven: %v", placement)
	}
	return placement, nil
}
