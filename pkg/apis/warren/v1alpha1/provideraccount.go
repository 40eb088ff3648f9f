package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Provider names a service that Warren calls.
//
// +kubebuilder:validation:Enum=cloudflare;ngrok
type Provider string

// The providers.
const (
	ProviderCloudflare Provider = "cloudflare"
	ProviderNgrok      Provider = "ngrok"
)

// ProviderAccount is a credential that stays on the hub, with the grants that
// say which clusters may use it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Provider",type=string,JSONPath=`.spec.provider`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ProviderAccount struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ProviderAccountSpec `json:"spec"`
	// +optional
	Status ProviderAccountStatus `json:"status,omitzero"`
}

// ProviderAccountSpec names a credential and who may use it.
type ProviderAccountSpec struct {
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the provider cannot change; create another ProviderAccount"
	Provider Provider `json:"provider"`

	// SecretRef names a Secret in the hub's namespace, with the key
	// CLOUDFLARE_API_TOKEN or NGROK_API_KEY.
	SecretRef SecretReference `json:"secretRef"`

	// AccountID is the provider's ID of the account. ngrok needs none.
	// +optional
	AccountID string `json:"accountId,omitempty"`

	// Grants say who may use the account. With none, nobody may.
	// +optional
	Grants []Grant `json:"grants,omitempty"`
}

// SecretReference names a Secret in the same namespace.
type SecretReference struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// Grant allows whatever matches all of its parts. An omitted part matches everything.
type Grant struct {
	// ClusterSelector selects MemberClusters by their labels on the hub.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// Namespaces are the namespaces of those clusters that may use the account.
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`

	// Hostnames limits the names that may be published. A TCP address that the
	// provider picks has no such name, and is not limited by it.
	// +optional
	Hostnames []string `json:"hostnames,omitempty"`

	// AllowSharing lets several clusters serve one hostname.
	// +optional
	AllowSharing bool `json:"allowSharing,omitempty"`
}

// ProviderAccountStatus says whether the account can be used.
type ProviderAccountStatus struct {
	// SecretVersion is the resource version of the Secret that was last read.
	// +optional
	SecretVersion string `json:"secretVersion,omitempty"`

	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ProviderAccountList is a list of ProviderAccounts.
//
// +kubebuilder:object:root=true
type ProviderAccountList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ProviderAccount `json:"items"`
}
