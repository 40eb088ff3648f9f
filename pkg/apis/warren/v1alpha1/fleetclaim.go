package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// FleetClaim says who in the fleet holds one name at a provider. Warren writes
// these; `warren cluster release` frees those of a cluster that is gone.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Claimed",type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.status.serving.cluster`
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.status.serving.kind`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.status.serving.namespace`
// +kubebuilder:printcolumn:name="Object",type=string,JSONPath=`.status.serving.name`
// +kubebuilder:printcolumn:name="Standby",type=string,JSONPath=`.status.standby`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FleetClaim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetClaimSpec `json:"spec"`
	// +optional
	Status FleetClaimStatus `json:"status,omitzero"`
}

// FleetClaimStatus says who serves the name. It is written together with the spec, so the two always agree.
type FleetClaimStatus struct {
	// Serving is the holder that the name's traffic is sent to, or the first of an ngrok pool.
	// It is absent while the name is free or awaits release.
	// +optional
	Serving *ClaimedBy `json:"serving,omitempty"`

	// Standby has the other clusters to which a shared hostname can fail over.
	// +optional
	// +listType=atomic
	Standby []string `json:"standby,omitempty"`
}

// ClaimedBy names an object in a spoke.
type ClaimedBy struct {
	Cluster string `json:"cluster"`
	Kind    string `json:"kind"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// ClaimType says what sort of name is claimed.
type ClaimType string

// The types of claim.
const (
	ClaimHostname ClaimType = "Hostname"
	ClaimTunnel   ClaimType = "Tunnel"
	ClaimAddress  ClaimType = "Address"
	ClaimDomain   ClaimType = "Domain"
	ClaimURL      ClaimType = "URL"
	ClaimIPPolicy ClaimType = "IPPolicy"
)

// FleetClaimSpec is a name and its holders.
type FleetClaimSpec struct {
	Type ClaimType `json:"type"`
	// Scope is the zone or account in which the name is unique, by an ID that the provider confirmed.
	Scope string `json:"scope"`
	Name  string `json:"name"`

	// Holders has one entry, unless all of them share the name. The first
	// writes to the provider. With none, the name is free.
	// +optional
	// +listType=atomic
	Holders []ClaimHolder `json:"holders,omitempty"`

	// Released are former holders whose mark may still be on the name at the
	// provider. The next holder may replace such a mark.
	// +optional
	// +listType=atomic
	Released []ClaimHolder `json:"released,omitempty"`

	// Created says that Warren made the thing, or is about to, and so may delete it.
	// +optional
	Created bool `json:"created,omitempty"`

	// ProviderID is the provider's ID of the thing, where the name is not that.
	// +optional
	ProviderID string `json:"providerID,omitempty"`

	// Rules are those that Warren wrote to a tunnel.
	// +optional
	// +listType=atomic
	Rules []ClaimedRule `json:"rules,omitempty"`

	// DerivedRules are those that Warren added to them for AccessPolicies.
	// +optional
	// +listType=atomic
	DerivedRules []DerivedRule `json:"derivedRules,omitempty"`

	// TakenOverBy is the mark of an object or hub that has been seen to have taken a tunnel over.
	// While it is set, the holder changes nothing at Cloudflare, whatever a later listing shows or lacks.
	// +optional
	TakenOverBy string `json:"takenOverBy,omitempty"`

	// UsedTakeOver is the value of the holder's warren.dev/take-over-from that has had its effect. The same value is not honoured twice.
	// +optional
	UsedTakeOver string `json:"usedTakeOver,omitempty"`

	// Active is the ID of the tunnel that a shared hostname is to point at.
	// +optional
	Active string `json:"active,omitempty"`

	// MovedAt is when Active or the first holder last changed.
	// +optional
	MovedAt *metav1.MicroTime `json:"movedAt,omitempty"`

	// Finished is set only on a claim of type Rollout, which Warren turns into a FleetRollout.
	// +optional
	Finished int32 `json:"finished,omitempty"`
}

// ClaimHolder is an object in a spoke.
type ClaimHolder struct {
	// Cluster is the name of its MemberCluster.
	Cluster string `json:"cluster"`
	// ClusterID is the UID of that cluster's kube-system namespace.
	ClusterID types.UID `json:"clusterID"`
	Kind      string    `json:"kind"`
	// +optional
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`

	// Account is the ProviderAccount that the holder uses, unless it has a credential of its own.
	// +optional
	Account string `json:"account,omitempty"`

	// FleetGateway is the one that the holder was made for, if any. The holder loses its grants when that stops selecting the cluster.
	// +optional
	FleetGateway string `json:"fleetGateway,omitempty"`

	// OnBehalfOf is the namespace whose grants count for a FleetGateway's holder. A tunnel has this on each of its rules instead.
	// +optional
	OnBehalfOf string `json:"onBehalfOf,omitempty"`

	// AccessPolicy is the one that the holder's URL is under. A tunnel has this on each of its rules instead.
	// +optional
	AccessPolicy PolicyInForce `json:"accessPolicy,omitzero"`

	// KeyDigest stands for the API key with which the thing was last found, where an account has no ID.
	// +optional
	KeyDigest string `json:"keyDigest,omitempty"`

	// ResourceID is the provider's ID of the cloud endpoint or authtoken with which the holder serves the name.
	// +optional
	ResourceID string `json:"resourceID,omitempty"`

	// ReleaseAt is when the reservation of the address or domain is deleted at the provider. It is
	// set once the holder stops using it, and cleared if the holder returns.
	// +optional
	ReleaseAt *metav1.Time `json:"releaseAt,omitempty"`

	// Shared lets the holder share the name with others that have this set too.
	// +optional
	Shared bool `json:"shared,omitempty"`

	// WithdrawAt is when the holder stops being served, having lost its grant. A tunnel has this time on each of its rules instead.
	// +optional
	WithdrawAt *metav1.Time `json:"withdrawAt,omitempty"`

	// Candidate is the priority and health of the holder's tunnel, for a shared hostname.
	// +optional
	Candidate *Candidate `json:"candidate,omitempty"`

	// Progress is set only on a claim of type Rollout, which Warren turns into a FleetRollout.
	// +optional
	Progress RolloutProgress `json:"progress,omitempty"`

	// Since is when the holder took the claim, or began to create what the claim is for.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
}

// Candidate is one tunnel that can serve a shared hostname.
type Candidate struct {
	TunnelID string `json:"tunnelID"`
	// Priority is lowest for the preferred one.
	Priority int32 `json:"priority"`

	// AccessPolicy is the one that the hostname is under in this tunnel.
	// +optional
	AccessPolicy PolicyInForce `json:"accessPolicy,omitzero"`

	// Routed says that the tunnel has the hostname's rules, with that policy's check.
	// +optional
	Routed bool `json:"routed,omitempty"`
	// Ready says that their Services had a ready endpoint when the hub last saw the cluster.
	// +optional
	Ready bool `json:"ready,omitempty"`
	// Connected is what Cloudflare has said of the tunnel since ConnectedAsOf.
	// +optional
	Connected bool `json:"connected,omitempty"`
	// +optional
	ConnectedAsOf *metav1.MicroTime `json:"connectedAsOf,omitempty"`
	// Leaving says that the holder no longer wants the hostname.
	// +optional
	Leaving bool `json:"leaving,omitempty"`

	// Failed says that the tunnel was healthy and is not now.
	// +optional
	Failed bool `json:"failed,omitempty"`
	// SteadyAt is when the tunnel may take the hostname back, having recovered.
	// +optional
	SteadyAt *metav1.MicroTime `json:"steadyAt,omitempty"`
}

// ClaimedRule identifies a rule of a tunnel. The catch-all has no hostname.
type ClaimedRule struct {
	// +optional
	Hostname string `json:"hostname,omitempty"`
	// PathDigest stands for the rule's path, if it has one.
	// +optional
	PathDigest string `json:"pathDigest,omitempty"`
	// Namespace is that of the rule's binding.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// OnBehalfOf is the namespace whose Ingress or route asks for the rule, if the tunnel is a FleetGateway's.
	// +optional
	OnBehalfOf string `json:"onBehalfOf,omitempty"`
	// WithinNamespace says that the rule was admitted only because it leads to a Service of that
	// namespace. The rule is removed if that Service is turned into a way out, such as an ExternalName.
	// +optional
	WithinNamespace bool `json:"withinNamespace,omitempty"`
	// RecordID is the ID of the hostname's DNS record, by which Warren asks whether the record has gone.
	// +optional
	RecordID string `json:"recordId,omitempty"`
	// KeptTarget is a digest of the rule's backend when the rule was first kept without allowTargets. The rule is removed if its backend changes.
	// +optional
	KeptTarget string `json:"keptTarget,omitempty"`
	// InheritsAccess and InheritsIPRules say that the rule takes those settings from its tunnel's object.
	// They are set only on an existing tunnel, whose own settings are someone else's.
	// +optional
	InheritsAccess bool `json:"inheritsAccess,omitempty"`
	// +optional
	InheritsIPRules bool `json:"inheritsIPRules,omitempty"`
	// AccessPolicy is the one that the rule's hostname is under, and AUD that of the application which Warren last had the rule check for it.
	// +optional
	AccessPolicy PolicyInForce `json:"accessPolicy,omitzero"`
	// +optional
	AUD string `json:"aud,omitempty"`
	// WithdrawAt is when the rule is removed, having lost its grant.
	// +optional
	WithdrawAt *metav1.Time `json:"withdrawAt,omitempty"`
}

// Grantee returns the namespace whose grants count for the rule.
func (r ClaimedRule) Grantee() string { return cmp.Or(r.OnBehalfOf, r.Namespace) }

// FleetClaimList is a list of FleetClaims.
//
// +kubebuilder:object:root=true
type FleetClaimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetClaim `json:"items"`
}
