//go:build e2e

package pods

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// failOver has both spokes offer one hostname, each from a backend with the spoke's name. East is preferred.
func (v *visitorStories) failOver(t *testing.T) {
	const host = "shared.example.com"
	for s, priority := range map[*spoke]string{v.east: "1", v.west: "2"} {
		s.startBackends(t, s.name)
		s.apply(t, "shared.yaml", map[string]string{"NAME": s.name, "PRIORITY": priority})
	}
	v.awaitServing(t, v.east, "shared-east")
	v.awaitServing(t, v.west, "shared-west")
	v.edge.await(t, host, "200 east")

	t.Run("no request fails as a cluster is drained and comes back", func(t *testing.T) {
		load := v.edge.startLoad(t, host)
		v.warren(t, "cluster", "drain", "east")
		load.await(t, "200 west")
		v.warren(t, "cluster", "undrain", "east")
		v.edge.await(t, host, "200 east")
		load.expectOnly(t, "200 east", "200 west")
	})
	t.Run("no request fails as the application stops and comes back", func(t *testing.T) {
		application := &appsv1.Deployment{ObjectMeta: v.east.named("east")}
		load := v.edge.startLoad(t, host)
		v.east.patch(t, application, "spec: {replicas: 0}")
		load.await(t, "200 west")
		v.east.patch(t, application, "spec: {replicas: 1}")
		v.edge.await(t, host, "200 east")
		load.expectOnly(t, "200 east", "200 west")
	})
	// Requests do fail here, until Warren's next look at the tunnels.
	t.Run("the other tunnel serves once the first has lost its connectors", func(t *testing.T) {
		v.east.patch(t, &cloudflarev1alpha2.Tunnel{ObjectMeta: v.east.named("shared-east")}, "spec: {size: 0}")
		v.edge.await(t, host, "200 west")
		tunnel, _ := v.hub.Cloudflare.Account.TunnelNamed("shared-east")
		assert.Zero(t, tunnel.Connectors)
	})
}

// grantHostnames puts a credential on the hub, for the stories whose tunnels have none of their own.
func (v *visitorStories) grantHostnames(t *testing.T) {
	t.Helper()
	cloudflare := v.hub.Cloudflare.Account
	secret := &corev1.Secret{ObjectMeta: onHub("sharing"), StringData: map[string]string{"CLOUDFLARE_API_TOKEN": cloudflare.Token}}
	require.NoError(t, v.hub.Cluster.Create(t.Context(), secret))
	require.NoError(t, v.hub.Cluster.Create(t.Context(), &warrenv1alpha1.ProviderAccount{
		ObjectMeta: onHub("sharing"),
		Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: warrenv1alpha1.ProviderCloudflare, AccountID: cloudflare.ID, SecretRef: warrenv1alpha1.SecretReference{Name: secret.Name},
			Grants: []warrenv1alpha1.Grant{{Hostnames: []string{"shared.example.com", "grafana.example.com"}, AllowSharing: true}},
		},
	}))
}
