package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// CloudEndpoint is an ngrok URL that ngrok's edge serves by running a traffic policy.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:resource:shortName=clep
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=`.spec.url`
// +kubebuilder:printcolumn:name="Bindings",type=string,JSONPath=`.spec.bindings`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].reason`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`,priority=1
type CloudEndpoint struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec CloudEndpointSpec `json:"spec,omitzero"`
	// +optional
	Status CloudEndpointStatus `json:"status,omitzero"`
}

// CloudEndpointSpec says where to listen and which policy to run.
type CloudEndpointSpec struct {
	// URL is where ngrok listens, such as tcp://1.tcp.ngrok.io:20000 or
	// https://shop.example.com. A host under .internal is private to the account.
	URL string `json:"url"`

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

	// PoolingEnabled lets the endpoint share its URL with others that do the same.
	PoolingEnabled *bool `json:"poolingEnabled,omitempty"`

	// TrafficPolicy decides what happens to the traffic. It must end in an
	// action that answers or forwards.
	TrafficPolicy *CloudTrafficPolicy `json:"trafficPolicy,omitempty"`

	// TrafficPolicyName is the older form of trafficPolicy.targetRef.name. Any
	// form of trafficPolicy wins over it.
	TrafficPolicyName string `json:"trafficPolicyName,omitempty"`

	// OperatorSpec exports values of this object to ConfigMaps and Secrets.
	OperatorSpec *warrenv1alpha1.OperatorSpec `json:"operatorSpec,omitempty"`
}

// CloudTrafficPolicy gives a policy in place or by reference.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.inline) && has(self.targetRef))",message="set only one of inline and targetRef"
type CloudTrafficPolicy struct {
	// Inline is the policy itself.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Inline *apiextensionsv1.JSON `json:"inline,omitempty"`

	// TargetRef names an NgrokTrafficPolicy.
	TargetRef *ObjectRef `json:"targetRef,omitempty"`

	// Policy is the older form of inline. Both inline and targetRef win over it.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Policy *apiextensionsv1.JSON `json:"policy,omitempty"`
}

// CloudEndpointStatus is the observed state of a CloudEndpoint.
type CloudEndpointStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ID is the endpoint's ID at ngrok.
	ID string `json:"id,omitempty"`

	// AssignedURL is the URL that ngrok gave the endpoint.
	AssignedURL string `json:"assignedURL,omitempty"`

	// AccessPolicy names the AccessPolicy that is in force.
	AccessPolicy string `json:"accessPolicy,omitempty"`

	// DomainRef is the Domain that reserves the endpoint's host, if it needs one.
	// +nullable
	DomainRef *DomainRef `json:"domainRef,omitempty"`

	// Conditions holds Ready and the conditions that it sums up.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// CloudEndpointList is a list of CloudEndpoints.
//
// +kubebuilder:object:root=true
type CloudEndpointList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CloudEndpoint `json:"items"`
}
