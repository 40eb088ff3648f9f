package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AccessPolicyStatus says what a policy protects, and what has been made for it.
type AccessPolicyStatus struct {
	// ProtectedCount counts the published hostnames and URLs that are under the policy.
	// +optional
	ProtectedCount int32 `json:"protectedCount"`

	// Protected lists the first 1000 of them.
	// +optional
	// +listType=atomic
	Protected []ProtectedName `json:"protected,omitempty"`

	// Cloudflare has an entry for each account in which the policy has hostnames.
	// +optional
	// +listType=atomic
	Cloudflare []CloudflareAccessStatus `json:"cloudflare,omitempty"`

	// ServiceTokens has an entry for each token that Warren issues.
	// +optional
	// +listType=atomic
	ServiceTokens []ServiceTokenStatus `json:"serviceTokens,omitempty"`

	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ProtectedName is a published hostname or URL.
type ProtectedName struct {
	Name string `json:"name"`

	// Clusters are those that publish it.
	// +listType=atomic
	Clusters []string `json:"clusters"`

	// Retained says that nothing asks for the policy any more, and that the name stays protected until it is unprotected.
	// +optional
	Retained bool `json:"retained,omitempty"`
}

// CloudflareAccessStatus is what a policy has in one Cloudflare account.
type CloudflareAccessStatus struct {
	AccountID string `json:"accountID"`
	// ProviderAccount is the one whose credential is used.
	ProviderAccount string `json:"providerAccount"`
	// ObservedGeneration is the generation of the policy that this entry is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// TeamName is the first label of the account's TEAM.cloudflareaccess.com.
	// +optional
	TeamName string `json:"teamName,omitempty"`

	// Applications are those that sign people in. A hostname is served only once it is listed here.
	// +optional
	// +listType=atomic
	Applications []AccessApplication `json:"applications,omitempty"`

	// Problems are what has gone wrong in the account.
	// +optional
	// +listType=atomic
	Problems []AccessProblem `json:"problems,omitempty"`
}

// AccessApplication is an application at Cloudflare Access.
type AccessApplication struct {
	ID string `json:"id"`
	// AUD is the audience of its tokens, which connectors check.
	AUD string `json:"aud"`
	// +listType=atomic
	Hostnames []string `json:"hostnames"`
}

// AccessProblem is a failure, with the hostnames that it concerns, if only some.
type AccessProblem struct {
	Reason string `json:"reason"`
	// Message gives the cause and the remedy.
	Message string `json:"message"`
	// Stalled says that only an administrator can end the failure.
	// +optional
	Stalled bool `json:"stalled,omitempty"`
	// +optional
	// +listType=atomic
	Hostnames []string `json:"hostnames,omitempty"`
}

// ServiceTokenStatus is a service token that Warren issues.
type ServiceTokenStatus struct {
	// Name is as in the spec.
	Name string `json:"name"`
	// ProviderAccount and AccountID say where the token is.
	// +optional
	ProviderAccount string `json:"providerAccount,omitempty"`
	// +optional
	AccountID string `json:"accountID,omitempty"`
	// ID is the token's at Cloudflare. The policy admits the token from when this is set.
	// +optional
	ID string `json:"id,omitempty"`
	// ClientID is what a machine sends beside the secret.
	// +optional
	ClientID string `json:"clientID,omitempty"`
	// ExpiresAt is when the token stops working, unless it is rotated.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Problem is why the token is not issued, rotated or delivered.
	// +optional
	Problem *AccessProblem `json:"problem,omitempty"`
}

// PolicyInForce is the hub's record of the AccessPolicy that a published name is under. It outlasts
// the policy and the annotation, so that losing either opens nothing.
type PolicyInForce struct {
	// Name is the policy's.
	Name string `json:"name"`
	// Pattern is the entry of the policy's hostnames that covered the name. It is empty if an annotation asked for the policy.
	// +optional
	Pattern string `json:"pattern,omitempty"`
	// Retained says that the pattern has gone since, or that this object has no such annotation.
	// +optional
	Retained bool `json:"retained,omitempty"`
}

// DerivedRule is a rule of a tunnel that no binding asks for, and that Warren adds for
// an AccessPolicy: it opens an exempt path, or keeps a broader rule from serving a protected name.
type DerivedRule struct {
	Hostname string `json:"hostname"`
	// Digest stands for the whole rule.
	Digest string `json:"digest"`
	// AccessPolicy is set on a rule that keeps a broader one from serving the name.
	// +optional
	AccessPolicy PolicyInForce `json:"accessPolicy,omitzero"`
}
