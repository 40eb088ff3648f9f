package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// AccessTunnel is the client end of a tunnel: it offers a TCP service that is
// published through Cloudflare as a Service in this cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.target.fqdn`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
type AccessTunnel struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Target is the remote service and how to offer it here.
	// +optional
	Target AccessTarget `json:"target,omitzero"`

	// ServiceToken authenticates to Cloudflare Access, if that guards the target.
	ServiceToken *AccessServiceToken `json:"serviceToken,omitempty"`

	// OperatorSpec exports values of this object to ConfigMaps and Secrets.
	OperatorSpec *warrenv1alpha1.OperatorSpec `json:"operatorSpec,omitempty"`

	// +optional
	Status AccessTunnelStatus `json:"status,omitzero"`
}

// AccessTarget is a service at the far end of a tunnel.
type AccessTarget struct {
	// FQDN is the hostname that the service is published under.
	FQDN string `json:"fqdn"`

	// Image replaces the cloudflared image that Warren would choose.
	Image string `json:"image,omitempty"`

	// Protocol is what the service speaks.
	// +kubebuilder:validation:Enum=tcp;rdp;smb;ssh
	// +kubebuilder:default=tcp
	Protocol string `json:"protocol,omitempty"`

	// Service is the Service that clients in this cluster connect to.
	// +optional
	Service AccessService `json:"svc,omitzero"`
}

// AccessService describes the Service of an AccessTunnel.
type AccessService struct {
	// Name is the Service's name. By default it is the AccessTunnel's.
	Name string `json:"name,omitempty"`

	// Port is the Service's port.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:default=8000
	Port int32 `json:"port,omitempty"`
}

// AccessServiceToken locates a Cloudflare Access service token.
type AccessServiceToken struct {
	// SecretRef names a Secret in the AccessTunnel's namespace.
	SecretRef string `json:"secretRef"`

	// The Secret's key for the token's client ID.
	// +kubebuilder:default=CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID
	IDKey string `json:"CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID,omitempty"`

	// The Secret's key for the token's client secret.
	// +kubebuilder:default=CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN
	TokenKey string `json:"CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN,omitempty"`
}

// AccessTunnelStatus is the observed state of an AccessTunnel.
type AccessTunnelStatus struct {
	// Conditions holds Ready, and Stalled when only the user can fix a failure.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AccessTunnelList is a list of AccessTunnels.
//
// +kubebuilder:object:root=true
type AccessTunnelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AccessTunnel `json:"items"`
}
