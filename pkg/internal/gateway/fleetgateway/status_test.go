package fleetgateway

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestStatusCountsAllClustersAndListsSome(t *testing.T) {
	members := make([]v1alpha1.MemberCluster, 100)
	for i := range members {
		members[i].Name = fmt.Sprint("cluster-", i)
	}
	members[0].Status.FleetGateways = []v1alpha1.InstalledGateway{{GatewayReadiness: v1alpha1.GatewayReadiness{Ready: true}}}

	status := summarize(&v1alpha1.FleetGateway{}, members)

	assert.EqualValues(t, 100, status.SelectedClusters)
	assert.EqualValues(t, 1, status.ReadyClusters)
	assert.Len(t, status.Problems, maxProblems)
}
