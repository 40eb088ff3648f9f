// Package cloudplugin reads the exec stanzas of the clouds' kubeconfig plugins, and says which token each asks for.
// The package hub/cloudauth gets those tokens. This one imports no cloud's library, so that pkg/fleet need not.
//
// A stanza comes from a Secret, and is not trusted. It may name a cluster and one of the hub's identities. Any other option or
// variable is refused, so no Request has a field for an endpoint, an authority, a scope or a file.
package cloudplugin

// Request says which token a stanza asks for. It is an EKS, a GKE or an AKS, and equal Requests may share a token.
type Request interface {
	// Cloud names who issues the token, for messages.
	Cloud() string
}

// EKS asks for a token for one cluster. Only Cluster is always set.
type EKS struct {
	Cluster, Region string
	// Profile is one in the hub's own AWS configuration.
	Profile string
	// RoleARN is a role for the hub to assume, with SessionName and ExternalID.
	RoleARN, SessionName, ExternalID string
	// VerifyHost is set if the rule that allows the stanza has a *. EKS must then confirm that this host is that cluster's.
	VerifyHost string
}

// GKE asks for a Google access token.
type GKE struct {
	// ServiceAccount, if set, is one for the hub to impersonate.
	ServiceAccount string
}

// AKS asks for an Entra access token for AKSServerID. What is empty is taken from the hub's workload identity.
type AKS struct {
	TenantID, ClientID string
}

// AKSServerID is the Entra application that stands for the API servers of all AKS clusters.
const AKSServerID = "6dae42f8-4368-4678-94ff-3960e28e3630"

// Cloud implements Request.
func (EKS) Cloud() string { return "AWS" }

// Cloud implements Request.
func (GKE) Cloud() string { return "Google Cloud" }

// Cloud implements Request.
func (AKS) Cloud() string { return "Microsoft Entra" }

// SignInError says why the hub cannot sign in to a cluster with its cloud identity.
type SignInError struct {
	// Message has the cause and the remedy. It is the same each time that the failure recurs, and holds no credential.
	Message string
	// Refused is false if the cloud gave no answer, or one that may change by itself.
	Refused bool
}

func (e *SignInError) Error() string { return e.Message }
