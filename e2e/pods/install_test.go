//go:build e2e

package pods

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const spokeReleaseName = "warren-spoke"

func (r *release) install(t *testing.T) {
	r.helm(t, append([]string{
		"install", releaseName, packaged("warren"),
		"--set=image.repository=" + *image,
		"--set=relay.enabled=true,relay.service.type=ClusterIP",
		`--set-json=extraEnv=[{"name": "WARREN_RELEASE_DELAY", "value": "2s"}]`,
		"--set=providers.cloudflareURL=" + r.cloudflare.URL, "--set=providers.ngrokURL=" + r.ngrok.URL,
		"--set-json=metrics.readers=" + `[{"kind": "ServiceAccount", "namespace": "` + hubNamespace + `", "name": "` + metricsReader + `"}]`,
	}, r.edgeValues(t)...)...)

	replicas := r.replicas(t.Context(), t)
	require.Len(t, replicas, 2)
	expectArbitraryUser(t, r.hub, hubNamespace, client.MatchingLabels{"app.kubernetes.io/name": "warren"})
	stamped := r.run(t, "kubectl", "exec", "--namespace="+hubNamespace, replicas[0].Name, "--", "warren", "version")
	assert.Equal(t, *version, strings.TrimSpace(stamped))
}

func (r *release) registerSpokes(t *testing.T) {
	for _, cluster := range []*rig.Cluster{r.hub, r.second} {
		require.NoError(t, cluster.ApplyYAML(t.Context(), "", rig.SecretProviderClassCRD))
	}
	r.registerThroughSpokeChart(t, r.charted)
	t.Log(r.run(t, r.warrenPath, "cluster", "add", r.self.name, "--self", "--namespaces="+r.self.namespace))
	t.Log(r.run(t, r.warrenPath, "cluster", "add", r.remote.name, "--spoke-kubeconfig="+r.second.KubeconfigPath,
		"--server="+r.secondURL, "--tls-server-name=127.0.0.1"))
	r.joinWithTokens(t)
	r.awaitServedByAllReplicas(t)
}

// registerThroughSpokeChart puts the spoke's chart in the hub's own namespace.
func (r *release) registerThroughSpokeChart(t *testing.T, s *spoke) {
	t.Helper()
	r.helm(t, "install", spokeReleaseName, packaged("warren-spoke"),
		"--set=namespaces={"+s.namespace+"},crds.install=true,crds.managedByHub=false,tokenSecret=true")
	token := &corev1.Secret{ObjectMeta: onHub(spokeReleaseName)}
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, r.hub.Get(t.Context(), client.ObjectKeyFromObject(token), token))
		require.NotEmpty(c, token.Data[corev1.ServiceAccountTokenKey])
	})
	kubeconfig := rig.KubeconfigSecret(s.name, rig.Account{
		Cluster: s.name, Server: "https://kubernetes.default.svc",
		CA: token.Data[corev1.ServiceAccountRootCAKey], Token: string(token.Data[corev1.ServiceAccountTokenKey]),
	}.Kubeconfig())
	kubeconfig.Namespace = hubNamespace
	member := &warrenv1alpha1.MemberCluster{ObjectMeta: onHub(s.name), Spec: warrenv1alpha1.MemberClusterSpec{Namespaces: []string{s.namespace}}}
	// The Service may take a moment to route to the webhooks.
	eventually(t, func(c *assert.CollectT) { require.NoError(c, r.hub.Create(t.Context(), member)) })
	require.NoError(t, r.hub.Create(t.Context(), kubeconfig))
}

// awaitServedByAllReplicas waits until every feature runs in every spoke, and the pods share them.
func (r *release) awaitServedByAllReplicas(t *testing.T) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var pods, owners []string
		for _, pod := range r.replicas(t.Context(), c) {
			pods = append(pods, pod.Name)
		}
		for _, s := range r.spokes() {
			member := &warrenv1alpha1.MemberCluster{ObjectMeta: onHub(s.name)}
			require.NoError(c, r.hub.Get(t.Context(), client.ObjectKeyFromObject(member), member))
			requireReady(c, member, member.Status.Conditions)
			require.Len(c, member.Status.Features, 5)
			for _, feature := range member.Status.Features {
				if feature.Name == "gateway" { // `make conformance` installs its CRDs and runs it.
					assert.Equal(c, warrenv1alpha1.FeatureCRDMissing, feature.State, s.name)
					continue
				}
				assert.Equal(c, warrenv1alpha1.FeatureStatus{Name: feature.Name, State: warrenv1alpha1.FeatureRunning}, feature, s.name)
			}
			owners = append(owners, member.Status.Owner)
		}
		assert.Subset(c, pods, owners)
		assert.Subset(c, owners, pods)
	})
}

func (r *release) uninstall(t *testing.T) {
	r.expectHealthy(t)
	connectors, addresses := r.self.connectors(t.Context(), t), r.ngrok.Account.Addresses()
	var before, after apiextensionsv1.CustomResourceDefinitionList
	require.NoError(t, r.hub.List(t.Context(), &before))

	r.helm(t, "uninstall", releaseName, spokeReleaseName)
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, r.replicas(t.Context(), c)) })

	require.NoError(t, r.hub.List(t.Context(), &after))
	assert.Equal(t, before.Items, after.Items)
	assert.Equal(t, connectors, r.self.connectors(t.Context(), t))
	assert.Equal(t, addresses, r.ngrok.Account.Addresses())
	r.expectRouted(t, r.self)

	var webhooks admissionv1.ValidatingWebhookConfigurationList
	require.NoError(t, r.hub.List(t.Context(), &webhooks, client.MatchingLabels{"app.kubernetes.io/part-of": "warren"}))
	assert.Empty(t, webhooks.Items, "a webhook with no server would block edits")

	// A connector needs no hub to start again.
	require.NoError(t, r.hub.Delete(t.Context(), &connectors[0]))
	eventually(t, func(c *assert.CollectT) {
		assert.NotEqual(c, connectors[0].UID, r.self.connectors(t.Context(), c)[0].UID)
	})
	if r.edge != nil {
		r.edge.await(t, r.self.hostname(), "200 "+steadyBackend)
	}
}

// expectHealthy looks for what no object would show: crashes, and refused requests.
func (r *release) expectHealthy(t *testing.T) {
	t.Helper()
	r.run(t, r.warrenPath, "check", "--cloudflare-api-url="+r.cloudflare.URL, "--ngrok-api-url="+r.ngrok.URL)
	for _, pod := range r.replicas(t.Context(), t) {
		assert.Zero(t, pod.Status.ContainerStatuses[0].RestartCount, pod.Name)
		for line := range strings.Lines(r.run(t, "kubectl", "logs", "--namespace="+hubNamespace, pod.Name)) {
			assert.NotContains(t, line, "is forbidden", pod.Name)
		}
	}
}
