package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// AgentEndpoint is an ngrok URL that an agent in this cluster serves by
// forwarding to an upstream.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:resource:shortName=aep
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Upstream URL",type=string,JSONPath=`.spec.upstream.url`
// +kubebuilder:printcolumn:name="Bindings",type=string,JSONPath=`.spec.bindings`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].reason`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`,priority=1
type AgentEndpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec AgentEndpointSpec `json:"spec,omitzero"`
	// +optional
	Status AgentEndpointStatus `json:"status,omitzero"`
}

// AgentEndpointSpec says where to listen and where to forward.
//
// +kubebuilder:validation:XValidation:rule="!has(self.tlsTermination) || self.url.startsWith('tls://')",message="tlsTermination needs a url that starts with tls://"
type AgentEndpointSpec struct {
	// URL is where ngrok listens, such as tcp://1.tcp.ngrok.io:20000 or
	// https://shop.example.com. A host under .internal is private to the account.
	URL string `json:"url"`

	// Upstream is where the agent sends the traffic.
	Upstream Upstream `json:"upstream"`

	// Description is shown beside the endpoint in ngrok's dashboard.
	// +kubebuilder:default="Created by the ngrok-operator"
	Description string `json:"description,omitempty"`

	// Metadata is stored with the endpoint at ngrok. It is either a map of
	// strings or a string that holds JSON.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:default=`{"owned-by":"ngrok-operator"}`
	Metadata *apiextensionsv1.JSON `json:"metadata,omitempty"`

	// Bindings says who can reach the endpoint: public, internal or kubernetes.
	// +kubebuilder:validation:MaxItems=1
	// +kubebuilder:validation:items:Pattern=`^(public|internal|kubernetes)$`
	Bindings []string `json:"bindings,omitempty"`

	// TrafficPolicy runs at ngrok's edge, before traffic reaches the agent.
	TrafficPolicy *TrafficPolicy `json:"trafficPolicy,omitempty"`

	// ClientCertificateRefs names Secrets, each with tls.crt and tls.key, that
	// the agent identifies itself with to the upstream.
	ClientCertificateRefs []ClientCertificateRef `json:"clientCertificateRefs,omitempty"`

	// TLSTermination ends TLS at the agent, so that ngrok never sees plaintext.
	TLSTermination *TLSTermination `json:"tlsTermination,omitempty"`

	// OperatorSpec exports values of this object to ConfigMaps and Secrets.
	OperatorSpec *warrenv1alpha1.OperatorSpec `json:"operatorSpec,omitempty"`
}

// Upstream is the destination of an endpoint's traffic.
type Upstream struct {
	// URL is the address that the agent dials, such as tcp://db.shop:5432.
	URL string `json:"url"`

	// Protocol is the HTTP version that the upstream speaks. Unset means http1.
	// +kubebuilder:validation:Enum=http1;http2
	Protocol string `json:"protocol,omitempty"`

	// ProxyProtocolVersion opens each connection with a PROXY protocol header of
	// this version.
	// +kubebuilder:validation:Enum="1";"2"
	ProxyProtocolVersion string `json:"proxyProtocolVersion,omitempty"`

	// VerifyTLS makes the agent check the certificate of an https:// or tls://
	// upstream. Without it any certificate is accepted, as by ngrok-operator.
	VerifyTLS *VerifyTLS `json:"verifyTLS,omitempty"`
}

// VerifyTLS says which certificate to expect of an upstream.
type VerifyTLS struct {
	// CAsRef names the Secret whose ca.crt holds the trusted authorities. By
	// default they are the public ones.
	CAsRef *ObjectRef `json:"caRef,omitempty"`

	// ServerName is the name to ask for and expect. By default it is the upstream's host.
	ServerName string `json:"serverName,omitempty"`
}

// ClientCertificateRef points at a Secret with tls.crt and tls.key.
type ClientCertificateRef struct {
	// Name is the Secret's name.
	Name string `json:"name"`

	// Namespace is kept for objects from older releases of ngrok-operator. Any
	// but the endpoint's own is refused.
	Namespace string `json:"namespace,omitempty"`
}

// TrafficPolicy gives a policy in place or by reference.
//
// +kubebuilder:validation:XValidation:rule="has(self.inline) != has(self.targetRef)",message="set exactly one of inline and targetRef"
type TrafficPolicy struct {
	// Inline is the policy itself.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Inline *apiextensionsv1.JSON `json:"inline,omitempty"`

	// TargetRef names an NgrokTrafficPolicy.
	TargetRef *ObjectRef `json:"targetRef,omitempty"`
}

// TLSTermination is the agent's side of the TLS handshake with clients.
type TLSTermination struct {
	// ServerCertificateRef names the Secret whose tls.crt and tls.key the agent serves.
	ServerCertificateRef ObjectRef `json:"serverCertificateRef"`

	// MutualTLS makes the agent check clients' certificates.
	MutualTLS *MutualTLS `json:"mutualTLS,omitempty"`
}

// MutualTLS says which clients to trust.
type MutualTLS struct {
	// ClientCAsRef names the Secret whose ca.crt holds the trusted authorities.
	ClientCAsRef ObjectRef `json:"clientCAsRef"`

	// Mode is "require" to turn away clients without a certificate, or "request"
	// to verify one only when it is offered.
	// +kubebuilder:validation:Enum=require;request
	// +kubebuilder:default=require
	Mode string `json:"mode,omitempty"`
}

// ObjectRef points at an object in the same namespace.
type ObjectRef struct {
	// Name is the object's name.
	Name string `json:"name"`
}

// AgentEndpointStatus is the observed state of an AgentEndpoint.
type AgentEndpointStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// AssignedURL is the URL that ngrok gave the endpoint.
	AssignedURL string `json:"assignedURL,omitempty"`

	// TrafficPolicy is "none", "inline" or the name of the referenced policy.
	TrafficPolicy string `json:"trafficPolicy,omitempty"`

	// AccessPolicy names the AccessPolicy that is in force.
	AccessPolicy string `json:"accessPolicy,omitempty"`

	// DomainRef is the Domain that reserves the endpoint's host, if it needs one.
	// +nullable
	DomainRef *DomainRef `json:"domainRef,omitempty"`

	// Admitted is what agents serve: the latest spec that the hub accepted, with
	// its policy resolved. Without it the endpoint is not served.
	Admitted *Admission `json:"admitted,omitempty"`

	// Conditions holds Ready and the conditions that it sums up.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DomainRef points at a Domain.
type DomainRef struct {
	// Name is the Domain's name.
	Name string `json:"name"`

	// Namespace is the Domain's namespace. By default it is the endpoint's.
	Namespace string `json:"namespace,omitempty"`
}

// AgentEndpointList is a list of AgentEndpoints.
//
// +kubebuilder:object:root=true
type AgentEndpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []AgentEndpoint `json:"items"`
}
