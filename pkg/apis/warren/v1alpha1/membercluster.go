package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// A Secret in the hub's namespace registers a cluster under its own name.
const (
	// KubeconfigLabel, set to "true", marks such a Secret.
	KubeconfigLabel = "sigs.k8s.io/multicluster-runtime-kubeconfig"
	// KubeconfigKey is the key that holds its kubeconfig.
	KubeconfigKey = "kubeconfig"
	// RelayKey is the key that says which relay may speak for a cluster that dials out.
	RelayKey = "relay"
)

// Warren keeps these labels on the MemberCluster of a discovered cluster: one that another tool's Secret registers.
// Whoever writes that Secret chooses the cluster's other labels, but can neither set nor remove these.
const (
	// SourceLabel names the tool: argocd or cluster-api.
	SourceLabel = "warren.dev/source"
	// SourceNamespaceLabel names the Secret's namespace on the hub.
	SourceNamespaceLabel = "warren.dev/source-namespace"
)

// IsSourceLabel reports whether a key is that of SourceLabel or SourceNamespaceLabel.
func IsSourceLabel(key string) bool { return key == SourceLabel || key == SourceNamespaceLabel }

// The reasons of a MemberCluster's Ready condition.
const (
	ReasonConnected         = "Connected"
	ReasonConnecting        = "Connecting"
	ReasonSecretMissing     = "SecretMissing"
	ReasonInvalidKubeconfig = "InvalidKubeconfig"
	ReasonNotJoined         = "NotJoined"
	ReasonUnreachable       = "Unreachable"
	ReasonUnauthorized      = "Unauthorized"
	ReasonForbidden         = "Forbidden"
	ReasonOverlap           = "Overlap"
	ReasonOtherHub          = "OtherHub"
	ReasonNoNamespaces      = "NoNamespaces"
	ReasonLimitExceeded     = "LimitExceeded"
	ReasonThrottled         = "Throttled"
	ReasonKubernetesTooOld  = "KubernetesTooOld"
	ReasonSuspended         = "Suspended"
)

// MemberCluster is one registration of a cluster with the hub. Warren makes it
// from the kubeconfig Secret of the same name, unless it exists already, and
// keeps it when the Secret goes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.status.owner`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.kubernetesVersion`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Relay seen",type=date,priority=1,JSONPath=`.status.relay.lastSeen`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type MemberCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec MemberClusterSpec `json:"spec,omitempty"`
	// +optional
	Status MemberClusterStatus `json:"status,omitzero"`
}

// MemberClusterSpec says how Warren treats a cluster.
type MemberClusterSpec struct {
	// Namespaces are the only ones that Warren watches and writes to. Empty
	// means all. Registrations of one API server must not share a namespace.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`

	// ClusterDomain is the cluster's DNS domain, as in
	// SERVICE.NAMESPACE.svc.DOMAIN. Empty means cluster.local.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([-a-zA-Z0-9]+\.?)*$`
	ClusterDomain string `json:"clusterDomain,omitempty"`

	// Suspend stops every write to the cluster, and to providers for it.
	// Whatever is running keeps running.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// Drain moves shared hostnames to other clusters and leaves shared pools,
	// as for maintenance. Names that only this cluster serves stay.
	// +optional
	Drain bool `json:"drain,omitempty"`

	// DisabledFeatures names features that stay off in this cluster.
	// +optional
	// +listType=set
	DisabledFeatures []string `json:"disabledFeatures,omitempty"`

	// Adopt names the operators whose objects Warren takes over in this
	// cluster. Stop the operator first.
	// +optional
	// +listType=set
	Adopt []Predecessor `json:"adopt,omitempty"`

	// ImageRegistry is the cluster's mirror of the images that Warren runs, in place of the hub's.
	// +optional
	// +kubebuilder:validation:Pattern=`^([-a-zA-Z0-9.]+(:[0-9]+)?(/[-a-z0-9._]+)*/?)?$`
	ImageRegistry string `json:"imageRegistry,omitempty"`

	// PodSettings override the hub's settings for the pods that Warren runs in this
	// cluster. The keys are all, connector, agent, proxy and placeholder.
	// +optional
	PodSettings PodSettingsByWorkload `json:"podSettings,omitempty"`

	// Ngrok has the cluster's settings for the feature ngrok.
	// +optional
	Ngrok NgrokSettings `json:"ngrok,omitzero"`

	// KeyVault overrides the hub's settings for certificates from Azure Key Vault.
	// +optional
	KeyVault *KeyVaultSettings `json:"keyVault,omitempty"`
}

// Predecessor names an operator that Warren can take over from.
//
// +kubebuilder:validation:Enum=cloudflare;ngrok;keyvault;strrl
type Predecessor string

// The operators that Warren can take over from.
const (
	// AdoptCloudflare is cloudflare-operator.
	AdoptCloudflare Predecessor = "cloudflare"
	// AdoptNgrok is ngrok-operator.
	AdoptNgrok Predecessor = "ngrok"
	// AdoptKeyVault is the Key Vault path of AKS's application routing add-on.
	AdoptKeyVault Predecessor = "keyvault"
	// AdoptSTRRL is STRRL's cloudflare-tunnel-ingress-controller.
	AdoptSTRRL Predecessor = "strrl"
)

// MemberClusterStatus is what the owning replica last saw.
type MemberClusterStatus struct {
	// Owner is the name of the replica that works on this cluster.
	// +optional
	Owner string `json:"owner,omitempty"`

	// Epoch grows each time the cluster is claimed.
	// +optional
	Epoch int32 `json:"epoch,omitempty"`

	// ClusterID is the UID of the cluster's kube-system namespace.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`

	// IdentifiedAt is when ClusterID was first read. It orders registrations
	// that were created within the same second.
	// +optional
	IdentifiedAt *metav1.MicroTime `json:"identifiedAt,omitempty"`

	// FormerClusterID is the first cluster that the kubeconfig led to, while it leads
	// to another. The registration's age then counts from IdentifiedAt.
	// +optional
	FormerClusterID string `json:"formerClusterID,omitempty"`

	// SecretVersion is the resource version of the Secret that the Ready
	// condition is about.
	// +optional
	SecretVersion string `json:"secretVersion,omitempty"`

	// Namespaces are those that are served, once the hub's own limits are
	// applied to the spec's. Empty means all.
	// +optional
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// KubernetesVersion is the API server's version.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// Relay is set for a cluster that dials out.
	// +optional
	Relay *RelayStatus `json:"relay,omitempty"`

	// Features says which features run in the cluster, and why the others do not.
	// +optional
	// +listType=map
	// +listMapKey=name
	Features []FeatureStatus `json:"features,omitempty"`

	// FleetGateways has each FleetGateway that selects the cluster, or has yet to be removed from it.
	// +optional
	// +listType=map
	// +listMapKey=name
	FleetGateways []InstalledGateway `json:"fleetGateways,omitempty"`

	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RelayStatus describes the relay through which the hub reaches a cluster.
type RelayStatus struct {
	// Connected says whether at least one of the relay's pods answers.
	Connected bool `json:"connected"`
	// LastSeen is when one last did. While the relay is connected, it is updated every ten minutes.
	// +optional
	LastSeen *metav1.Time `json:"lastSeen,omitempty"`
	// Message says why the hub cannot keep the relay's image up to date.
	// +optional
	Message string `json:"message,omitempty"`
}

// FeatureState says whether a feature runs in a cluster.
type FeatureState string

// The states of a feature.
const (
	FeatureRunning    FeatureState = "Running"
	FeatureCRDMissing FeatureState = "CRDMissing"
	FeatureForeignCRD FeatureState = "ForeignCRD"
	FeatureForbidden  FeatureState = "Forbidden"
	FeatureDisabled   FeatureState = "Disabled"
	FeatureFailed     FeatureState = "Failed"
)

// FeatureStatus is the state of one feature in one cluster.
type FeatureStatus struct {
	Name string `json:"name"`
	// State is Running, CRDMissing, ForeignCRD, Forbidden, Disabled or Failed.
	State FeatureState `json:"state"`
	// Message gives the cause and the remedy when the feature is not running.
	// +optional
	Message string `json:"message,omitempty"`
}

// MemberClusterList is a list of MemberClusters.
//
// +kubebuilder:object:root=true
type MemberClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MemberCluster `json:"items"`
}
