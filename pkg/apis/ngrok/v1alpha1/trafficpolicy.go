package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NgrokTrafficPolicy is a traffic policy that endpoints and Services in its
// namespace can refer to.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].reason`,priority=1
type NgrokTrafficPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NgrokTrafficPolicySpec `json:"spec,omitzero"`
	// +optional
	Status NgrokTrafficPolicyStatus `json:"status,omitzero"`
}

// NgrokTrafficPolicySpec holds the policy.
type NgrokTrafficPolicySpec struct {
	// Policy has rules under on_tcp_connect, on_http_request and on_http_response.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Policy *apiextensionsv1.JSON `json:"policy,omitempty"`
}

// NgrokTrafficPolicyStatus is the observed state of an NgrokTrafficPolicy.
type NgrokTrafficPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Policy is kept for objects from older releases of ngrok-operator.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Policy *apiextensionsv1.JSON `json:"policy,omitempty"`

	// Conditions holds Ready and the conditions that it sums up.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NgrokTrafficPolicyList is a list of NgrokTrafficPolicies.
//
// +kubebuilder:object:root=true
type NgrokTrafficPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NgrokTrafficPolicy `json:"items"`
}
