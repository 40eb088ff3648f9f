package tunnel

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
)

func tunnelWith(spec v1alpha2.TunnelSpec) *v1alpha2.Tunnel {
	return &v1alpha2.Tunnel{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Spec: spec}
}

func TestADeployPatchMergesOverTheOlderFields(t *testing.T) {
	deployment, err := connectors(tunnelWith(v1alpha2.TunnelSpec{
		Size: new(int32(0)), Image: "old", NodeSelectors: map[string]string{"pool": "edge"},
		DeployPatch: "metadata: {name: other}\r\nspec: {template: {spec: {containers: [{name: cloudflared, image: new}]}}}\r\n",
	}), "token", DefaultImage, 0)
	require.NoError(t, err)

	pod := deployment.Spec.Template.Spec
	assert.Equal(t, "edge", deployment.Name)
	assert.Zero(t, *deployment.Spec.Replicas)
	assert.Equal(t, "new", pod.Containers[0].Image)
	assert.Contains(t, pod.Containers[0].Args, "run")
	assert.Equal(t, map[string]string{"pool": "edge", "kubernetes.io/os": "linux"}, pod.NodeSelector)
}

func TestAMistypedDeployPatchIsRefusedByName(t *testing.T) {
	_, err := connectors(tunnelWith(v1alpha2.TunnelSpec{DeployPatch: "spec: {replica: 3}"}), "token", DefaultImage, 0)
	require.ErrorContains(t, err, `"replica"`)
}

func TestConnectorsRollWithTheirTokenAndNeverShowIt(t *testing.T) {
	before, err := connectors(tunnelWith(v1alpha2.TunnelSpec{}), "s3cr3t", DefaultImage, 0)
	require.NoError(t, err)
	after, err := connectors(tunnelWith(v1alpha2.TunnelSpec{}), "rotated", DefaultImage, 0)
	require.NoError(t, err)
	assert.NotEqual(t, before.Spec.Template, after.Spec.Template)
	assert.NotContains(t, before.String(), "s3cr3t")
}
