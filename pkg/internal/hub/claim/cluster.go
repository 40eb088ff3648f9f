package claim

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// clusterField is the index of the hub's cache that has each FleetClaim under its holders' clusters.
const clusterField = "spec.holders.cluster"

// HeldInCluster selects, from the hub's cache, the FleetClaims with a holder in a cluster. It works once Claims have Started.
func HeldInCluster(name string) client.ListOption { return client.MatchingFields{clusterField: name} }

func clustersOf(claim client.Object) (clusters []string) {
	for _, h := range claim.(*v1alpha1.FleetClaim).Spec.Holders {
		clusters = append(clusters, h.Cluster)
	}
	return clusters
}
