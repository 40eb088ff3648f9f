// Package v1alpha1 holds the kinds that live on the hub.
//
// +kubebuilder:object:generate=true
// +groupName=warren.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "warren.dev", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&MemberCluster{}, &MemberClusterList{},
		&ProviderAccount{}, &ProviderAccountList{},
		&FleetGateway{}, &FleetGatewayList{},
		&AccessPolicy{}, &AccessPolicyList{},
		&FleetClaim{}, &FleetClaimList{},
		&FleetRollout{}, &FleetRolloutList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// The conditions that Warren sets, on the hub and on spokes.
const (
	// ConditionReady says whether the object has had its effect.
	ConditionReady = "Ready"
	// ConditionStalled is present while only the user can make the object ready.
	ConditionStalled = "Stalled"
)

// The annotations that users set on objects in a spoke.
const (
	// ReconcilePolicyAnnotation is manage, skip or detach-on-delete. It can be set on a namespace too.
	ReconcilePolicyAnnotation = "warren.dev/reconcile-policy"
	// CredentialFromAnnotation names a Secret in the same namespace that holds a provider's credential.
	CredentialFromAnnotation = "warren.dev/credential-from"
	// ProviderAccountAnnotation chooses among the ProviderAccounts that have a grant for an object.
	ProviderAccountAnnotation = "warren.dev/provider-account"
	// LastProviderAccountAnnotation is where Warren notes the ProviderAccount that an object uses, if the hub has several for the provider.
	LastProviderAccountAnnotation = "warren.dev/last-provider-account"
	// FailoverPriorityAnnotation lets a TunnelBinding or an Ingress share its hostnames with other clusters. The lowest number is preferred.
	FailoverPriorityAnnotation = "warren.dev/failover-priority"
	// TakeOverAnnotation lets a copy of an object take what the original has at a provider. Its value is the
	// original's ID, which the copy's status gives, so it does nothing in a later copy of the new owner.
	TakeOverAnnotation = "warren.dev/take-over-from"
	// CNAMEInPlaceAnnotation is "true" on a TunnelBinding whose hostnames are in a partial zone,
	// once the zone's own DNS provider points them at Cloudflare. Cloudflare's API does not show that.
	CNAMEInPlaceAnnotation = "warren.dev/cname-in-place"
)

// NoReadyBackendAnnotation is "true" on a Gateway's TunnelBinding while no route for
// its hostname has a ready backend. The binding's own Service is the proxy, which
// stays ready when the application has gone.
const NoReadyBackendAnnotation = "warren.dev/no-ready-backend"
