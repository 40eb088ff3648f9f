package fleetgateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestGracePeriodRunsFromTheRecordedWithdrawal(t *testing.T) {
	installed := v1alpha1.InstalledGateway{Name: "public", Namespace: "edge", ProviderAccount: "main"}
	facts := placementFacts{name: "public", last: &installed, now: time.Unix(1000, 0), grace: time.Hour}

	withdrawn := facts.place()
	require.Equal(t, stepServe, withdrawn.step)
	require.ErrorContains(t, withdrawn.withdrawal, "the FleetGateway is gone")

	facts.last, facts.now = &withdrawn.record, facts.now.Add(59*time.Minute)
	assert.Equal(t, withdrawn.record, facts.place().record)
	assert.Equal(t, stepServe, facts.place().step)

	facts.now = facts.now.Add(2 * time.Minute)
	assert.Equal(t, stepRemove, facts.place().step)
}

func TestNothingIsInstalledInANamespaceThatIsNotServed(t *testing.T) {
	gateway := &v1alpha1.FleetGateway{Spec: v1alpha1.FleetGatewaySpec{Namespace: "edge"}}
	facts := placementFacts{name: "public", gateway: gateway, account: &v1alpha1.ProviderAccount{}, selected: true}
	facts.member.Spec.Namespaces = []string{"shop", "blog"}

	placed := facts.place()

	assert.Equal(t, stepWait, placed.step)
	assert.ErrorContains(t, placed.obstacle, "namespace edge")
}
