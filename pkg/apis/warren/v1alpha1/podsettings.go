package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Workload is a sort of pod that Warren runs in spokes.
type Workload string

// The workloads.
const (
	// WorkloadAll stands for each of the others.
	WorkloadAll Workload = "all"
	// WorkloadConnector is cloudflared, for a Tunnel, a ClusterTunnel or an AccessTunnel.
	WorkloadConnector Workload = "connector"
	// WorkloadAgent is the ngrok agent.
	WorkloadAgent Workload = "agent"
	// WorkloadProxy is the proxy of a Gateway or a FleetGateway.
	WorkloadProxy Workload = "proxy"
	// WorkloadPlaceholder is the pod that mounts a SecretProviderClass.
	WorkloadPlaceholder Workload = "placeholder"
)

// PodSettingsByWorkload has the settings of all pods under the key all, and
// those of one workload, which override them, under that workload's name.
//
// +kubebuilder:validation:MaxProperties=5
// +kubebuilder:validation:XValidation:rule="self.all(key, key in ['all', 'connector', 'agent', 'proxy', 'placeholder'])",message="the keys are all, connector, agent, proxy and placeholder"
type PodSettingsByWorkload map[Workload]PodSettings

// PodSettings change the pods that Warren runs. Labels, annotations and resources are merged key by key with less
// specific settings. Any other field replaces the less specific one, even if it is empty.
type PodSettings struct {
	// Labels are added to the pod. Warren's own keep their values.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// Annotations are added to the pod. Warren's own keep their values.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`

	// Resources are the requests and limits of the pod's container.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`

	// NodeSelector is added to Warren's own, which asks for Linux.
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitzero"`

	// Tolerations are the pod's.
	// +optional
	// +listType=atomic
	Tolerations []corev1.Toleration `json:"tolerations,omitzero"`

	// Affinity is the pod's.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`

	// TopologySpreadConstraints replace Warren's preference for different nodes.
	// One with no labelSelector counts the pods of its own Deployment.
	// +optional
	// +listType=atomic
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitzero"`

	// PriorityClassName names a PriorityClass of the spoke.
	// +optional
	PriorityClassName *string `json:"priorityClassName,omitempty"`

	// PodSecurityContext is the pod's security context. The fields that it leaves out keep Warren's values.
	// +optional
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`

	// SecurityContext is the container's security context. The fields that it leaves out keep Warren's values.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`

	// ImagePullSecrets name Secrets in each pod's own namespace.
	// +optional
	// +listType=set
	ImagePullSecrets []string `json:"imagePullSecrets,omitzero"`
}
