// Package v1alpha1 holds the ngrok kinds. It accepts manifests written for
// ngrok-operator.
//
// +kubebuilder:object:generate=true
// +groupName=ngrok.k8s.ngrok.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "ngrok.k8s.ngrok.com", Version: "v1alpha1"}

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&AgentEndpoint{}, &AgentEndpointList{},
		&CloudEndpoint{}, &CloudEndpointList{},
		&NgrokTrafficPolicy{}, &NgrokTrafficPolicyList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
