package main

import (
	"context"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// The Leases' stored format, as docs/sharding.md gives it.
const (
	leaseLabel        = "warren.dev/lease"
	clusterAnnotation = "warren.dev/cluster"
	replicaAnnotation = "warren.dev/replica"
)

func holderOf(lease coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func (w *world) leases(ctx context.Context) ([]coordinationv1.Lease, error) {
	var leases coordinationv1.LeaseList
	err := w.hub.Cluster.List(ctx, &leases, client.InNamespace(w.hub.Namespace), client.HasLabels{leaseLabel})
	return leases.Items, err
}

// ownerOf returns the replica that last reported on a cluster.
func (w *world) ownerOf(ctx context.Context, cluster string) (string, error) {
	var member warrenv1alpha1.MemberCluster
	if err := w.hub.Cluster.Get(ctx, client.ObjectKey{Namespace: w.hub.Namespace, Name: cluster}, &member); err != nil {
		return "", err
	}
	if member.Status.Owner == "" {
		return "", fmt.Errorf("cluster %s has no owner", cluster)
	}
	return member.Status.Owner, nil
}

func (w *world) inspectOwnership(ctx context.Context) (defects, error) {
	leases, err := w.leases(ctx)
	if err != nil {
		return nil, err
	}
	var members warrenv1alpha1.MemberClusterList
	if err := w.hub.Cluster.List(ctx, &members, client.InNamespace(w.hub.Namespace)); err != nil {
		return nil, err
	}
	return compareOwnership(spokeNames, steadyReplicas, members.Items, leases), nil
}

// compareOwnership wants one heartbeat per replica, one Lease per cluster that
// names one of them, a status that agrees, and no other Lease.
func compareOwnership(clusters, replicas []string, members []warrenv1alpha1.MemberCluster, leases []coordinationv1.Lease) defects {
	var found defects
	heartbeats, ownerships := map[string]string{}, map[string]coordinationv1.Lease{}
	for _, lease := range leases {
		cluster, replica := lease.Annotations[clusterAnnotation], lease.Annotations[replicaAnnotation]
		switch {
		case slices.Contains(clusters, cluster):
			ownerships[cluster] = lease
		case !slices.Contains(replicas, replica) || holderOf(lease) == "":
			found = append(found, defect{object{cluster, "leases", lease.Name}, leaked})
		case heartbeats[replica] != "":
			found = append(found, defect{object{cluster, "leases", lease.Name}, duplicated})
		default:
			heartbeats[replica] = holderOf(lease)
		}
	}
	for _, replica := range replicas {
		if heartbeats[replica] == "" {
			found = append(found, defect{object{resource: "leases", name: replica}, missing})
		}
	}
	for _, cluster := range clusters {
		if problem := memberProblem(cluster, members, ownerships[cluster], heartbeats); problem != "" {
			found = append(found, defect{object{cluster, "memberclusters", cluster}, problem})
		}
	}
	return found
}

func memberProblem(cluster string, members []warrenv1alpha1.MemberCluster, lease coordinationv1.Lease, heartbeats map[string]string) problem {
	i := slices.IndexFunc(members, func(member warrenv1alpha1.MemberCluster) bool { return member.Name == cluster })
	if i < 0 {
		return missing
	}
	switch status := members[i].Status; {
	case holderOf(lease) == "" || holderOf(lease) != heartbeats[status.Owner]:
		return unowned
	case status.Epoch != ptr.Deref(lease.Spec.LeaseTransitions, 0):
		return outdated
	case !meta.IsStatusConditionTrue(status.Conditions, warrenv1alpha1.ConditionReady):
		return unready
	}
	return ""
}
