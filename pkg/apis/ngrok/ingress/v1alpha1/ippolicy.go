package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// IPPolicy is a list of address ranges at ngrok. A restrict-ips action uses it
// by naming its status.id under ip_policies.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="ID",type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].reason`,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].message`,priority=1
type IPPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec IPPolicySpec `json:"spec,omitzero"`
	// +optional
	Status IPPolicyStatus `json:"status,omitzero"`
}

// IPPolicySpec lists the ranges.
type IPPolicySpec struct {
	// Description is shown beside the policy in ngrok's dashboard.
	// +kubebuilder:default="Created by ngrok-operator"
	Description string `json:"description,omitempty"`

	// Metadata is stored with the policy at ngrok. It is either a map of
	// strings or a string that holds JSON.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:default=`{"owned-by":"ngrok-operator"}`
	Metadata *apiextensionsv1.JSON `json:"metadata,omitempty"`

	// Rules admit a source that matches an allow and no deny.
	Rules []IPPolicyRule `json:"rules,omitempty"`

	// OperatorSpec exports values of this object to ConfigMaps and Secrets.
	OperatorSpec *warrenv1alpha1.OperatorSpec `json:"operatorSpec,omitempty"`
}

// IPPolicyRule allows or denies one range.
type IPPolicyRule struct {
	// CIDR is an IPv4 or IPv6 range, such as 192.0.2.0/24.
	CIDR string `json:"cidr"`

	// Action is allow or deny.
	// +kubebuilder:validation:Enum=allow;deny
	Action string `json:"action"`

	// Description is shown beside the rule in ngrok's dashboard.
	// +kubebuilder:default="Created by ngrok-operator"
	// +kubebuilder:validation:MaxLength=255
	Description string `json:"description,omitempty"`

	// Metadata is stored with the rule at ngrok. It is either a map of
	// strings or a string that holds JSON.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:pruning:PreserveUnknownFields
	// +kubebuilder:default=`{"owned-by":"ngrok-operator"}`
	Metadata *apiextensionsv1.JSON `json:"metadata,omitempty"`
}

// IPPolicyStatus is the observed state of an IPPolicy.
type IPPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ID is the policy's ID at ngrok.
	ID string `json:"id,omitempty"`

	// Rules is kept for objects from older releases of ngrok-operator.
	Rules []IPPolicyRuleStatus `json:"rules,omitempty"`

	// Conditions holds Ready and the conditions that it sums up.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=8
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// IPPolicyRuleStatus is a rule as ngrok has it.
type IPPolicyRuleStatus struct {
	// ID is the rule's ID at ngrok.
	ID string `json:"id,omitempty"`

	// CIDR is the rule's range.
	CIDR string `json:"cidr,omitempty"`

	// Action is allow or deny.
	Action string `json:"action,omitempty"`
}

// IPPolicyList is a list of IPPolicies.
//
// +kubebuilder:object:root=true
type IPPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []IPPolicy `json:"items"`
}
