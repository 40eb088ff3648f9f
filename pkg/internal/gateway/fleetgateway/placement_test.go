package fleetgateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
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

// selectedFacts are those of a cluster in which a FleetGateway can be installed.
func selectedFacts(namespaces ...string) placementFacts {
	facts := placementFacts{
		name: "public", selected: true, now: time.Unix(1000, 0), grace: time.Hour,
		gateway:  &v1alpha1.FleetGateway{Spec: v1alpha1.FleetGatewaySpec{Namespace: "edge", ProviderAccount: "main"}},
		account:  &v1alpha1.ProviderAccount{ObjectMeta: metav1.ObjectMeta{Name: "main"}, Spec: v1alpha1.ProviderAccountSpec{Provider: v1alpha1.ProviderNgrok}},
		features: []v1alpha1.FeatureStatus{{Name: "ngrok", State: v1alpha1.FeatureRunning}},
	}
	facts.member.Spec.Namespaces = namespaces
	return facts
}

func TestNothingIsInstalledUntilTheProvidersFeatureHasReported(t *testing.T) {
	facts := selectedFacts()
	require.Equal(t, stepServe, facts.place().step)

	facts.features = nil
	assert.Equal(t, stepWait, facts.place().step)
}

func TestProxyMovesOnlyToANamespaceThatIsServed(t *testing.T) {
	facts := selectedFacts("shop")
	facts.last, facts.publishes = new(facts.place().record), true

	facts.member.Spec.Namespaces = []string{"shop", "blog"}
	stays := facts.place()
	assert.Equal(t, stepServe, stays.step)
	assert.Equal(t, *facts.last, stays.record)
	require.ErrorContains(t, stays.lack, "only the Ingresses of namespace shop")

	facts.member.Spec.Namespaces = []string{"shop", "blog", "edge"}
	assert.ErrorContains(t, facts.place().withdrawal, "to be replaced")
}

func TestUnknownFleetGatewayIsServedFromItsRecord(t *testing.T) {
	facts := selectedFacts()
	facts.last = new(facts.place().record)
	facts.gateway, facts.selected, facts.unknown = nil, false, account.GatewayUnknown.Stalled("the CRD is lost")

	assert.Equal(t, placement{step: stepServe, record: *facts.last, lack: facts.unknown}, facts.place())
}

func TestOldReadinessIsNotRecordedForANewGeneration(t *testing.T) {
	facts := selectedFacts()
	facts.last = new(facts.place().record)
	facts.last.ObservedGeneration, facts.last.Ready, facts.gateway.Generation = 1, true, 2

	assert.EqualValues(t, 1, facts.place().record.ObservedGeneration)
}

func TestProxyWithNoRecordGetsANewGracePeriod(t *testing.T) {
	facts := selectedFacts()
	facts.selected, facts.found = false, "edge"
	trusted := facts.place()
	assert.Equal(t, stepServe, trusted.step)
	assert.Equal(t, facts.now.Add(time.Hour), trusted.record.WithdrawAt.Time)

	facts.found = "tenant"
	imitated := facts.place()
	assert.Equal(t, stepWait, imitated.step, "nothing is written beside what a tenant may have made")

	facts.last, facts.now = &imitated.record, facts.now.Add(time.Hour)
	assert.Equal(t, stepRemove, facts.place().step)

	facts.selected = true
	assert.Equal(t, "edge", facts.place().record.Namespace, "an imitation holds up no installation")
}
