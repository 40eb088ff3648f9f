package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// AccessPolicyAnnotation puts an object's hostnames under an AccessPolicy. Removing it leaves them protected.
	AccessPolicyAnnotation = "warren.dev/access-policy"
	// NoAccessPolicy is the value of that annotation which takes an earlier value back.
	NoAccessPolicy = "none"
)

// AccessPolicy says who may reach some hostnames. They are not served until it is in force.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name has at most 63 characters"
// +kubebuilder:validation:XValidation:rule="self.metadata.name != 'none'",message="the name none is reserved"
// +kubebuilder:printcolumn:name="Hostnames",type=string,JSONPath=`.spec.hostnames`
// +kubebuilder:printcolumn:name="Protected",type=integer,JSONPath=`.status.protectedCount`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AccessPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec AccessPolicySpec `json:"spec,omitzero"`
	// +optional
	Status AccessPolicyStatus `json:"status,omitzero"`
}

// AccessPolicySpec says what is protected, and who may enter.
type AccessPolicySpec struct {
	// Hostnames are always protected, whoever publishes them with a hub's credential. *.example.com covers every depth.
	// The policy with the most specific match wins, and a tie serves nothing. A published name that
	// is taken off this list stays protected until it is listed in unprotect.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=300
	// +kubebuilder:validation:items:Pattern=`^\s*(\*\.)?[^\s*/:,;@]+\s*$`
	Hostnames []string `json:"hostnames,omitempty"`

	// Unprotect releases names that this policy, or one that was deleted, still protects although nothing asks for that any more.
	// It has no effect on a name that hostnames or an annotation covers.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=300
	// +kubebuilder:validation:items:Pattern=`^\s*(\*\.)?[^\s*/:,;@]+\s*$`
	Unprotect []string `json:"unprotect,omitempty"`

	// Allow says who may enter. Matching any one entry is enough. With none, nobody may.
	// +optional
	Allow AccessAllow `json:"allow,omitzero"`

	// ExemptPaths are open to everybody, for health checks and webhooks. /healthz is that path alone, and /hooks/* all below /hooks/.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=200
	ExemptPaths []string `json:"exemptPaths,omitempty"`

	// IdentityProviders are the names or IDs of the Cloudflare account's login methods that people may use. By default they may use all.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=50
	IdentityProviders []string `json:"identityProviders,omitempty"`

	// SessionDuration is how long a sign-in lasts, from 1m to 730h. By default it is 24h.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1m') && duration(self) <= duration('730h')",message="write a duration from 1m to 730h"
	SessionDuration *metav1.Duration `json:"sessionDuration,omitempty"`

	// Cloudflare has the settings that only Cloudflare Access has.
	// +optional
	Cloudflare CloudflareAccessSettings `json:"cloudflare,omitzero"`

	// Ngrok says how people sign in at ngrok.
	// +optional
	Ngrok NgrokSignIn `json:"ngrok,omitzero"`
}

// AccessAllow lists who may enter. An entry with a mistake admits nobody, and is reported.
type AccessAllow struct {
	// Emails are the addresses of people who may sign in.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=500
	Emails []string `json:"emails,omitempty"`

	// EmailDomains admit everyone who signs in with an address at exactly that domain.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	EmailDomains []string `json:"emailDomains,omitempty"`

	// Groups are the names or IDs of Access groups at Cloudflare.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Groups []string `json:"groups,omitempty"`

	// IPRanges are addresses, or ranges such as 203.0.113.0/24, that enter without signing in.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=200
	IPRanges []string `json:"ipRanges,omitempty"`

	// ServiceTokens let machines in at Cloudflare.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=50
	ServiceTokens []ServiceToken `json:"serviceTokens,omitempty"`

	// Everyone admits anybody who signs in, as whoever. Without it, ipRanges may not cover the whole internet either.
	// +optional
	Everyone bool `json:"everyone,omitempty"`
}

// ServiceToken is a Cloudflare Access service token: one that exists, or one that Warren issues.
//
// +kubebuilder:validation:XValidation:rule="has(self.id) != has(self.secret)",message="set either id or secret"
type ServiceToken struct {
	// Name tells the policy's tokens apart.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// ID is that of a token which exists at Cloudflare. Warren never changes such a token.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	ID string `json:"id,omitempty"`

	// Secret has Warren issue the token, and says where to put it.
	// +optional
	Secret *ServiceTokenSecret `json:"secret,omitempty"`

	// ProviderAccount names the account that has the token. It is needed only if the hub has several for Cloudflare.
	// +optional
	ProviderAccount string `json:"providerAccount,omitempty"`

	// Duration is how long an issued token is valid. It is rotated before then. By default it is 8760h.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="write a duration such as 720h"
	Duration *metav1.Duration `json:"duration,omitempty"`

	// Overlap is how long the previous secret keeps working after a rotation.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="write a duration such as 24h"
	Overlap *metav1.Duration `json:"overlap,omitempty"`
}

// ServiceTokenSecret is where a token is delivered, under the keys that an AccessTunnel reads by default.
type ServiceTokenSecret struct {
	// ClusterSelector selects MemberClusters by their labels on the hub. All of them get the same token. An empty selector selects all.
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// Namespace must exist in those clusters.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`

	// Name is the Secret's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// CloudflareAccessSettings say which Access applications a policy uses.
type CloudflareAccessSettings struct {
	// Application is the name or ID of an application that someone else made, to use in place of Warren's own. Warren never
	// changes it, so at Cloudflare its policies count and allow does not. A hostname that it does not cover is not served.
	// +optional
	// +kubebuilder:validation:MaxLength=350
	Application string `json:"application,omitempty"`

	// HostnamesPerApplication is how many hostnames Warren puts into one application, where they share a sign-in.
	// By default it is 50, the most that Cloudflare allows. Lowering it moves no hostname.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=50
	HostnamesPerApplication int32 `json:"hostnamesPerApplication,omitempty"`
}

// NgrokSignIn chooses ngrok's oauth or openid-connect action.
//
// +kubebuilder:validation:XValidation:rule="!(has(self.oauth) && has(self.openIDConnect))",message="set either oauth or openIDConnect"
type NgrokSignIn struct {
	// OAuth signs people in with a provider that ngrok knows.
	// +optional
	OAuth *NgrokOAuth `json:"oauth,omitempty"`

	// OpenIDConnect signs people in with any OpenID provider.
	// +optional
	OpenIDConnect *NgrokOpenIDConnect `json:"openIDConnect,omitempty"`
}

// NgrokOAuth configures ngrok's oauth action.
//
// +kubebuilder:validation:XValidation:rule="has(self.clientID) == has(self.clientSecret)",message="set both clientID and clientSecret, or neither"
type NgrokOAuth struct {
	// Provider is ngrok's name for it, such as google, github or microsoft.
	// +kubebuilder:validation:MinLength=1
	Provider string `json:"provider"`

	// ClientID is that of your own OAuth application. Without it, ngrok's is used.
	// +optional
	ClientID string `json:"clientID,omitempty"`

	// ClientSecret is that application's secret.
	// +optional
	ClientSecret *NgrokVaultSecret `json:"clientSecret,omitempty"`

	// Scopes are asked for in addition to the usual ones.
	// +optional
	// +listType=atomic
	Scopes []string `json:"scopes,omitempty"`
}

// NgrokOpenIDConnect configures ngrok's openid-connect action.
type NgrokOpenIDConnect struct {
	// IssuerURL is the provider's.
	// +kubebuilder:validation:MinLength=1
	IssuerURL string `json:"issuerURL"`

	// ClientID is that of your application at the provider.
	// +kubebuilder:validation:MinLength=1
	ClientID string `json:"clientID"`

	// ClientSecret is that application's secret.
	ClientSecret NgrokVaultSecret `json:"clientSecret"`

	// Scopes are asked for in addition to the usual ones.
	// +optional
	// +listType=atomic
	Scopes []string `json:"scopes,omitempty"`
}

// NgrokVaultSecret names a secret in a vault at ngrok. A traffic policy can be read in the spoke, so it never holds the secret itself.
type NgrokVaultSecret struct {
	// +kubebuilder:validation:MinLength=1
	Vault string `json:"vault"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// AccessPolicyList is a list of AccessPolicies.
//
// +kubebuilder:object:root=true
type AccessPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AccessPolicy `json:"items"`
}
