package tunnel

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

func inputsWith(spec v1alpha2.TunnelSpec) connectorInputs {
	return connectorInputs{object: &v1alpha2.Tunnel{ObjectMeta: metav1.ObjectMeta{Name: "edge"}, Spec: spec}, running: &appsv1.Deployment{}}
}

var defaults = workload.Settings{Image: DefaultImage}

func TestADeployPatchMergesOverTheOlderFields(t *testing.T) {
	deployment, err := inputsWith(v1alpha2.TunnelSpec{
		Size: new(int32(0)), Image: "old", NodeSelectors: map[string]string{"pool": "edge"},
		DeployPatch: "metadata: {name: other}\r\nspec: {template: {spec: {containers: [{name: cloudflared, image: new}]}}}\r\n",
	}).deployment(defaults)
	require.NoError(t, err)

	pod := deployment.Spec.Template.Spec
	assert.Equal(t, "edge", deployment.Name)
	assert.Zero(t, *deployment.Spec.Replicas)
	assert.Equal(t, "new", pod.Containers[0].Image)
	assert.Contains(t, pod.Containers[0].Args, "run")
	assert.Equal(t, map[string]string{"pool": "edge", "kubernetes.io/os": "linux"}, pod.NodeSelector)
}

func TestAMistypedDeployPatchIsRefusedByName(t *testing.T) {
	_, err := inputsWith(v1alpha2.TunnelSpec{DeployPatch: "spec: {replica: 3}"}).deployment(defaults)
	require.ErrorContains(t, err, `"replica"`)
}

func TestARunningDeploymentKeepsItsSelectorAndItsScale(t *testing.T) {
	in := inputsWith(v1alpha2.TunnelSpec{})
	in.running.Spec = appsv1.DeploymentSpec{Replicas: new(int32(5)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"old": "label"}}}
	deployment, err := in.deployment(defaults)
	require.NoError(t, err)
	assert.Equal(t, in.running.Spec.Selector, deployment.Spec.Selector)
	assert.Equal(t, "label", deployment.Spec.Template.Labels["old"])
	assert.EqualValues(t, 5, *deployment.Spec.Replicas)
}

func TestAPatchsMemoryLimitIsNeverBelowTheRequest(t *testing.T) {
	deployment, err := inputsWith(v1alpha2.TunnelSpec{
		DeployPatch: "spec: {template: {spec: {containers: [{name: cloudflared, resources: {limits: {memory: 50Mi}}}]}}}",
	}).deployment(defaults)
	require.NoError(t, err)
	assert.Equal(t, "50Mi", deployment.Spec.Template.Spec.Containers[0].Resources.Requests.Memory().String())
}

func TestAPatchCanProvideForSomeoneElsesRule(t *testing.T) {
	for patch, rule := range map[string]cloudflareapi.Rule{
		"spec: {template: {spec: {containers: [{name: sidecar}]}}}": {Service: "http://localhost:8080"},
		"spec: {template: {spec: {hostNetwork: true}}}":             {Service: "ssh://[::1]"},
		"spec: {template: {spec: {containers: [{name: cloudflared, volumeMounts: [{name: ca, mountPath: /home}]}]}}}": {
			Service: "https://nas", Origin: cloudflareapi.Origin{CAPool: "/home/ca.pem"},
		},
	} {
		for _, patch := range []string{"", patch} {
			deployment, err := inputsWith(v1alpha2.TunnelSpec{DeployPatch: patch}).deployment(defaults)
			require.NoError(t, err)
			_, err = checkServable(&routing.SyncResult{ForeignRules: []cloudflareapi.Rule{rule}}, deployment, nil)
			assert.Equal(t, patch == "", err != nil, rule.Service)
		}
	}
}

func TestOnlyAnImageThatMayLackANumericUserIsGivenOne(t *testing.T) {
	const patchImage = "spec: {template: {spec: {containers: [{name: cloudflared, image: '%s'}]}}}"
	for image, want := range map[string]*int64{
		DefaultImage: nil, "cloudflare/cloudflared:2026.1.1": nil,
		"cloudflare/cloudflared:2024.9.1": new(int64(FallbackUser)), "example.com/own:1": new(int64(FallbackUser)),
	} {
		for _, spec := range []v1alpha2.TunnelSpec{{Image: image}, {DeployPatch: fmt.Sprintf(patchImage, image)}} {
			deployment, err := inputsWith(spec).deployment(defaults)
			require.NoError(t, err)
			assert.Equal(t, want, deployment.Spec.Template.Spec.Containers[0].SecurityContext.RunAsUser, spec)
		}
	}
}

func TestAPatchFromBeforeTheMemoryLimitStillGivesAValidPod(t *testing.T) {
	deployment, err := inputsWith(v1alpha2.TunnelSpec{DeployPatch: `spec: {template: {spec: {containers: [{name: cloudflared, resources: {requests: {memory: 2Gi}}, env: [{name: GOMEMLIMIT, value: 1GiB}]}]}}}`}).deployment(defaults)
	require.NoError(t, err)
	container := deployment.Spec.Template.Spec.Containers[0]
	assert.Equal(t, "2Gi", container.Resources.Requests.Memory().String())
	assert.Equal(t, "2Gi", container.Resources.Limits.Memory().String())
	assert.Contains(t, container.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "1GiB"})
}

func TestATunnelsOwnFieldsWinOverPodSettings(t *testing.T) {
	settings := defaults.With(warrenv1alpha1.PodSettings{NodeSelector: map[string]string{"fleet": "edge"}, PriorityClassName: new("fleet"), Labels: map[string]string{"team": "fleet"}})
	deployment, err := inputsWith(v1alpha2.TunnelSpec{
		NodeSelectors: map[string]string{"pool": "own"}, DeployPatch: "spec: {template: {spec: {priorityClassName: own}}}",
	}).deployment(settings)
	require.NoError(t, err)
	pod := deployment.Spec.Template
	assert.Equal(t, map[string]string{"pool": "own", corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	assert.Equal(t, "own", pod.Spec.PriorityClassName)
	assert.Equal(t, "fleet", pod.Labels["team"])

	deployment, err = inputsWith(v1alpha2.TunnelSpec{NodeSelectors: map[string]string{}}).deployment(settings)
	require.NoError(t, err)
	assert.Equal(t, "edge", deployment.Spec.Template.Spec.NodeSelector["fleet"], "an empty field overrides nothing")
}
