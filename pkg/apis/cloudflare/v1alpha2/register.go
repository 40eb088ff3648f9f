// Package v1alpha2 holds the stored version of Tunnel and ClusterTunnel. It
// accepts manifests written for cloudflare-operator.
//
// +kubebuilder:object:generate=true
// +groupName=networking.cfargotunnel.com
package v1alpha2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the kinds in this package.
var GroupVersion = schema.GroupVersion{Group: "networking.cfargotunnel.com", Version: "v1alpha2"}

// AddToScheme registers the kinds in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Tunnel{}, &TunnelList{},
		&ClusterTunnel{}, &ClusterTunnelList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
