package v1alpha1

const (
	// ConditionExported says whether all of an object's exports are up to date. It has no bearing on Ready.
	ConditionExported = "Exported"
	// OperatorSpecAnnotation holds an OperatorSpec as YAML, on a kind that has no field for one.
	OperatorSpecAnnotation = "warren.dev/operator-spec"
)

// OperatorSpec exports values of an object to ConfigMaps and Secrets beside it.
type OperatorSpec struct {
	// ConfigMapExpressions are written to ConfigMaps. They can read self, which is the object.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	ConfigMapExpressions []DestinationExpression `json:"configMapExpressions,omitempty"`

	// SecretExpressions are written to Secrets. They can read self, and secret, which has a tunnel's token.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	SecretExpressions []DestinationExpression `json:"secretExpressions,omitempty"`
}

// DestinationExpression is a value and where to put it.
type DestinationExpression struct {
	// Name is that of the ConfigMap or Secret, which Warren creates.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`

	// Key is where a string goes. Without it, the value must be a map of strings.
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`

	// Value is a CEL expression.
	// +kubebuilder:validation:MaxLength=2048
	Value string `json:"value"`
}
