package e2e

import (
	_ "embed"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

//go:embed testdata/foreign-tunnel-crd.yaml
var foreignTunnelCRD []byte

func (p place) installClassCRD() {
	p.t.Helper()
	require.NoError(p.t, p.server.ApplyYAML(p.t.Context(), "", rig.SecretProviderClassCRD))
	eventually(p.t, func(c *assert.CollectT) {
		require.NoError(c, p.server.List(p.t.Context(), &secretsstorev1.SecretProviderClassList{}))
	})
}

func TestAFeatureRunsForAsLongAsItsCRDIsInstalled(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", startServer(t))
	assert.Contains(t, east.awaitFeature("placeholder", warrenv1alpha1.FeatureCRDMissing), classCRD)
	east.expose("postgres")

	east.installClassCRD()
	east.awaitFeature("placeholder", warrenv1alpha1.FeatureRunning)
	east.expectServed()

	east.remove(crd(classCRD))
	east.awaitFeature("placeholder", warrenv1alpha1.FeatureCRDMissing)
	east.awaitConnected()
	east.expose("redis")

	east.installClassCRD()
	east.expectServed()
}

func TestAnotherOperatorsCRDsAndObjectsAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.newSpoke("east", startServer(t))
	require.NoError(t, east.server.ApplyYAML(t.Context(), "", foreignTunnelCRD))
	theirCRD, theirTunnel := crd(tunnelCRD), s.newTunnel("theirs")
	theirTunnel.Namespace = east.namespace
	eventually(t, func(c *assert.CollectT) { require.NoError(c, east.server.Create(t.Context(), theirTunnel)) })
	east.get(theirCRD)

	east.register(east.account.Kubeconfig())

	assert.Contains(t, east.awaitFeature("cloudflare", warrenv1alpha1.FeatureForeignCRD), tunnelCRD)
	east.awaitConnected()
	east.expose("postgres")
	east.awaitSyncRounds("serviceendpoint")
	east.expectUntouched(theirCRD)
	east.expectUntouched(theirTunnel)
	east.expectAbsent(crd(tunnelBindingCRD))
	assert.Empty(t, s.tunnelNames())
}

func TestDeletingACRDDeletesNothingAtProviders(t *testing.T) {
	t.Parallel()
	// The controller is the one that still has an object, and could take the loss for a wish.
	for name, controller := range map[string]model.LabelValue{
		tunnelBindingCRD: "tunnel",
		tunnelCRD:        "binding",
		agentEndpointCRD: "serviceendpoint",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t, "a")
			east := s.join("east", startServer(t))
			east.installClassCRD()
			deployed := east.deployOneOfEach()

			east.expectRestored(crd(name))

			east.awaitSyncRounds(controller, "placeholder")
			s.expectAtProviders(deployed)

			// What was kept must not depend on one process remembering it.
			s.terminate("a")
			s.startReplicas("b")
			east.awaitSyncRounds(controller, "placeholder")
			s.expectAtProviders(deployed)
		})
	}
}
