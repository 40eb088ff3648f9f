package workload

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

var ownSysctl = corev1.Sysctl{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}

func parsed(t *testing.T, text string) v1alpha1.PodSettingsByWorkload {
	t.Helper()
	settings, err := ParseSettings(text)
	require.NoError(t, err)
	return settings
}

// proxyPod returns a proxy's pod under the fleet's and the cluster's settings.
func proxyPod(t *testing.T, fleet, cluster string) corev1.PodTemplateSpec {
	t.Helper()
	// The cluster's settings pass through JSON, as they do in the hub's copy of a MemberCluster.
	stored, err := json.Marshal(v1alpha1.MemberClusterSpec{PodSettings: parsed(t, cluster)})
	require.NoError(t, err)
	var spec v1alpha1.MemberClusterSpec
	require.NoError(t, json.Unmarshal(stored, &spec))
	settings, err := Defaults{FleetSettings: FleetSettings{Pods: parsed(t, fleet)}, Workload: v1alpha1.WorkloadProxy, PullSecrets: []string{"hub"}}.In(spec)
	require.NoError(t, err)

	pod := Pod(corev1.Container{Resources: Sized("20m", "64Mi", "1Gi")})
	pod.SecurityContext.Sysctls = []corev1.Sysctl{ownSysctl}
	RunAs(&pod, 1002)
	d := settings.Deployment(metav1.ObjectMeta{}, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "own"}},
		corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "own"}}, Spec: pod})
	return d.Spec.Template
}

func TestTheMostSpecificSettingWinsAndWarrensLabelsStay(t *testing.T) {
	pod := proxyPod(t,
		`{all: {labels: {app: x, a: fleet, b: fleet, c: fleet, d: fleet}, nodeSelector: {pool: edge}, priorityClassName: high},
  proxy: {labels: {b: fleet-proxy, c: fleet-proxy, d: fleet-proxy}}, agent: {labels: {e: agent}}}`,
		`{all: {labels: {c: cluster, d: cluster}, nodeSelector: {zone: a}}, proxy: {labels: {d: cluster-proxy}}}`)

	assert.Equal(t, map[string]string{
		"app": "own", "app.kubernetes.io/name": "warren-proxy", "a": "fleet", "b": "fleet-proxy", "c": "cluster", "d": "cluster-proxy",
	}, pod.Labels)
	assert.Equal(t, map[string]string{"zone": "a", corev1.LabelOSStable: "linux"}, pod.Spec.NodeSelector)
	assert.Equal(t, "high", pod.Spec.PriorityClassName)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "hub"}}, pod.Spec.ImagePullSecrets)
}

func TestAnEmptyValueUndoesTheFleetsSetting(t *testing.T) {
	pod := proxyPod(t,
		`all: {nodeSelector: {pool: edge}, tolerations: [{operator: Exists}], priorityClassName: high, podSecurityContext: {fsGroup: 5}}`,
		`all: {nodeSelector: {}, tolerations: [], priorityClassName: "", podSecurityContext: {}, imagePullSecrets: [], topologySpreadConstraints: []}`).Spec

	assert.Equal(t, map[string]string{corev1.LabelOSStable: "linux"}, pod.NodeSelector)
	for _, setting := range []any{pod.Tolerations, pod.PriorityClassName, pod.SecurityContext.FSGroup, pod.ImagePullSecrets, pod.TopologySpreadConstraints} {
		assert.Empty(t, setting)
	}
}

func TestARequestIsNeverLeftAboveItsLimit(t *testing.T) {
	for _, c := range []struct{ fleet, cluster, request, limit string }{
		{"{}", "{}", "64Mi", "1Gi"},
		{"{requests: {memory: 2Gi}}", "{}", "2Gi", "2Gi"},
		{"{limits: {memory: 32Mi}}", "{}", "32Mi", "32Mi"},
		{"{requests: {memory: 2Gi}}", "{limits: {memory: 128Mi}}", "128Mi", "128Mi"},
		{"{limits: {memory: 128Mi}}", "{requests: {memory: 256Mi}}", "256Mi", "256Mi"},
	} {
		got := proxyPod(t, "all: {resources: "+c.fleet+"}", "all: {resources: "+c.cluster+"}").Spec.Containers[0].Resources
		assert.Equal(t, []string{"20m", c.request, c.limit}, []string{got.Requests.Cpu().String(), got.Requests.Memory().String(), got.Limits.Memory().String()}, c)
	}
}

func TestSpreadCountsTheDeploymentsOwnPods(t *testing.T) {
	for fleet, key := range map[string]string{
		"{}": corev1.LabelHostname,
		"all: {topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}]}": "zone",
	} {
		assert.Equal(t, []corev1.TopologySpreadConstraint{{
			TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "own"}},
		}}, proxyPod(t, fleet, "{}").Spec.TopologySpreadConstraints)
	}
}

func TestASecurityContextChangesOnlyWhatItNames(t *testing.T) {
	pod := proxyPod(t, `all: {podSecurityContext: {runAsUser: 5000, sysctls: [{name: net.ipv4.tcp_keepalive_time, value: "60"}]},
  securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}`, "{}").Spec

	container := pod.Containers[0].SecurityContext
	assert.Equal(t, new(int64(5000)), pod.SecurityContext.RunAsUser)
	assert.Nil(t, container.RunAsUser, "the container's default would hide the pod's user")
	assert.Equal(t, new(true), pod.SecurityContext.RunAsNonRoot)
	assert.Equal(t, []corev1.Sysctl{{Name: "net.ipv4.tcp_keepalive_time", Value: "60"}, ownSysctl}, pod.SecurityContext.Sysctls)
	assert.Equal(t, &corev1.Capabilities{Add: []corev1.Capability{"NET_BIND_SERVICE"}, Drop: []corev1.Capability{"ALL"}}, container.Capabilities)
	assert.Equal(t, new(true), container.ReadOnlyRootFilesystem)
}

func TestAnEmptyValueMeansTheSameInAMemberClusterAsInTheFlag(t *testing.T) {
	for _, setting := range []string{
		"labels: {}", "annotations: {}", "resources: {limits: {}}", "nodeSelector: {}", "tolerations: []", "affinity: {}", "imagePullSecrets: []",
		"topologySpreadConstraints: []", "podSecurityContext: {sysctls: []}", "securityContext: {capabilities: {drop: []}}",
		"topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]",
	} {
		assert.Equal(t, proxyPod(t, "all: {"+setting+"}", "{}"), proxyPod(t, "{}", "all: {"+setting+"}"), setting)
	}
}

func TestABadSettingIsRefusedByItsPath(t *testing.T) {
	for text, cause := range map[string]string{
		"nodeSelector: {pool: edge}":                               `unknown field "pool"`,
		"connectors: {}":                                           `Unsupported value: "connectors"`,
		"all: {nodeSelectors: {}}":                                 `unknown field "nodeSelectors"`,
		"all: {labels: {team: a b}}":                               "podSettings.all.labels",
		"agent: {labels: {warren.dev/agent: x}}":                   "agent.labels[warren.dev/agent]: Forbidden",
		"all: {labels: {app.kubernetes.io/managed-by: x}}":         "reserved",
		"all: {annotations: {cfargotunnel.com/checksum: x}}":       "reserved",
		"all: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}": "above the limit of 1",
		"all: {resources: {limits: {mem: 1Gi}}}":                   `Unsupported value: "mem"`,
		"all: {resources: {limits: {cpu: -1}}}":                    "negative",
		"all: {tolerations: [{key: a, effect: Never}]}":            "tolerations[0].effect",
		"all: {tolerations: [{value: a}]}":                         "tolerations[0].key",
		"all: {topologySpreadConstraints: [{topologyKey: zone}]}":  "maxSkew",
		"all: {priorityClassName: High}":                           "priorityClassName",
		"all: {imagePullSecrets: [a, a]}":                          "Duplicate",
		"all: {podSecurityContext: {runAsUser: 0}}":                "runAsNonRoot: false",
	} {
		_, err := ParseSettings(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func TestAClustersBadSettingStallsItsObjects(t *testing.T) {
	_, err := Defaults{}.In(v1alpha1.MemberClusterSpec{PodSettings: v1alpha1.PodSettingsByWorkload{"all": {PriorityClassName: new("High")}}})
	assert.True(t, failure.IsStalled(err))
	assert.ErrorContains(t, err, "spec.podSettings.all.priorityClassName")
}
