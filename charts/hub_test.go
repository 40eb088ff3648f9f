//go:build e2e

package charts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/cert"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

func hubPod(t *testing.T, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	return theOne[appsv1.Deployment](t, render(t, hub, args...), "Deployment").Spec.Template
}

func TestHubPodsMeetRestrictedPodSecurity(t *testing.T) {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	require.NoError(t, err)
	restricted := api.LevelVersion{Level: api.LevelRestricted, Version: api.LatestVersion()}
	for _, pod := range []corev1.PodTemplateSpec{hubPod(t), hubPod(t, everything)} {
		verdict := policy.AggregateCheckResults(evaluator.EvaluatePod(restricted, &pod.ObjectMeta, &pod.Spec))
		assert.True(t, verdict.Allowed, verdict.ForbiddenDetail())
	}
}

func TestHubPodsNameNoUserAndKnowTheirMemoryLimit(t *testing.T) {
	pod := hubPod(t).Spec
	assert.Nil(t, pod.SecurityContext.RunAsUser)
	assert.Nil(t, pod.SecurityContext.RunAsGroup)
	assert.False(t, pod.Containers[0].Resources.Limits.Memory().IsZero())
	assert.Equal(t, "limits.memory", pod.Containers[0].Env[0].ValueFrom.ResourceFieldRef.Resource)

	own := hubPod(t, "--set=extraEnv[0].name=GOMEMLIMIT,extraEnv[0].value=1GiB").Spec.Containers[0].Env
	assert.Equal(t, []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: "1GiB"}}, own)
}

// The hub validates its flags before it reads a kubeconfig, so a missing one shows that they passed.
func TestTheHubAcceptsEveryFlagThatValuesSet(t *testing.T) {
	container := hubPod(t, everything).Spec.Containers[0]
	args := container.Args
	assert.Subset(t, args, []string{
		"--spoke-rate-limit=0", "--provider-rate-limit=2.5", "--crd-pattern=*/Tunnel*;ngrok.k8s.ngrok.com/*",
		"--target-namespaces=shop,store",
		`--pod-settings={"all":{"nodeSelector":{"pool":"edge"},"podSecurityContext":{"runAsUser":1000660000}},` +
			`"proxy":{"resources":{"limits":{"cpu":2,"memory":"2Gi"}},"tolerations":[]}}`,
		"--placeholder-image=example.com/pause:3.10", "--keyvault-ingress-classes=traefik,nginx",
		"--keyvault-node-allow=shop/shop-vault", "--keyvault-node-allow=shop/blog-vault", "--keyvault-node-allow=*/shared-vault",
		"--allow-exec=https://east.example.com /plugins/login get-token", "--allow-exec=https://west.example.com /plugins/other --scopes a,b",
	})
	mounted := slices.Index(args, "--metrics-cert-dir="+container.VolumeMounts[0].MountPath)
	require.NotEqual(t, -1, mounted)
	args[mounted] = "--metrics-cert-dir=" + certificateDir(t)
	// The kubelet fills this in, if the container has the variable.
	advertised := slices.Index(args, "--relay-advertise-address=$(POD_IP)")
	require.NotEqual(t, -1, advertised)
	assert.True(t, slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "POD_IP" }))
	args[advertised] = "--relay-advertise-address=127.0.0.1"
	args = append(args, "--kubeconfig=absent")
	message, err := exec.CommandContext(t.Context(), "go", append([]string{"run", "../cmd/warren"}, args...)...).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(message), "reading the hub's kubeconfig")
}

func certificateDir(t *testing.T) string {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, corev1.TLSCertKey), certificate, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, corev1.TLSPrivateKeyKey), key, 0o600))
	return dir
}

func TestAMirrorReplacesTheRegistryOfEveryImage(t *testing.T) {
	for repository, want := range map[string]string{
		"localhost/warren":              "mirror.example.com/warren:v1",
		"example.com:5000/fleet/warren": "mirror.example.com/fleet/warren:v1",
		"fleet/warren":                  "mirror.example.com/fleet/warren:v1",
	} {
		container := hubPod(t, "--set=imageRegistry=mirror.example.com,image.tag=v1,image.repository="+repository).Spec.Containers[0]
		assert.Equal(t, want, container.Image)
		assert.Subset(t, container.Args, []string{"--image-registry=mirror.example.com", "--image=" + repository + ":v1"})
	}
}

func TestWebhooksLeaveTheCertificateToWarrenAndExemptIt(t *testing.T) {
	configuration := theOne[admissionv1.ValidatingWebhookConfiguration](t, render(t, hub), "ValidatingWebhookConfiguration")
	pod := hubPod(t).Spec
	assert.Contains(t, pod.Containers[0].Args, "--webhook-name="+configuration.Name)
	require.Len(t, configuration.Webhooks, 2)
	for _, webhook := range configuration.Webhooks {
		assert.Empty(t, webhook.ClientConfig.CABundle)
		assert.Contains(t, webhook.MatchConditions[0].Expression, `!= "system:serviceaccount:warren-system:`+pod.ServiceAccountName+`"`)
	}
}

func TestTheWebhooksAreServedOnTheChosenPort(t *testing.T) {
	container := hubPod(t, everything).Spec.Containers[0]
	assert.Contains(t, container.Args, "--webhook-bind-address=:10250")
	assert.Contains(t, container.Ports, corev1.ContainerPort{Name: "webhooks", ContainerPort: 10250})
}

func TestTheLongestReleaseNameGivesValidServiceNames(t *testing.T) {
	all := parse(t, output(t, exec.CommandContext(t.Context(), "helm", "template", strings.Repeat("a.", 26)+"a", hub)))
	services := ofKind[corev1.Service](t, all, "Service")
	require.Len(t, services, 2)
	for _, service := range services {
		assert.Empty(t, validation.IsDNS1035Label(service.Name), service.Name)
	}
}

func TestTheNetworkPolicyOpensEachPortOfThePod(t *testing.T) {
	var served, open []string
	for _, port := range hubPod(t, everything).Spec.Containers[0].Ports {
		served = append(served, port.Name)
	}
	for _, rule := range theOne[networkingv1.NetworkPolicy](t, render(t, hub, everything), "NetworkPolicy").Spec.Ingress {
		for _, port := range rule.Ports {
			open = append(open, port.Port.String())
		}
	}
	assert.ElementsMatch(t, served, open)
}
