package v1alpha1

import "k8s.io/apimachinery/pkg/types"

// Admission is the hub's leave to serve an AgentEndpoint, and all that an agent
// needs in order to do so.
type Admission struct {
	// UID is that of the AgentEndpoint that was admitted. A copy has another, and is not served.
	UID types.UID `json:"uid"`

	// Agent names the Deployment, in the same namespace, that serves the endpoint.
	Agent string `json:"agent"`

	// URL is where ngrok listens.
	URL string `json:"url"`

	// Binding is public, internal or kubernetes. By default ngrok infers it.
	Binding string `json:"binding,omitempty"`

	// TrafficPolicy is the whole policy as JSON, or empty for none.
	TrafficPolicy string `json:"trafficPolicy,omitempty"`

	// Description is shown beside the endpoint in ngrok's dashboard.
	Description string `json:"description,omitempty"`

	// Metadata is stored with the endpoint at ngrok.
	Metadata string `json:"metadata,omitempty"`

	// Upstream is where the agent sends the traffic.
	Upstream Upstream `json:"upstream"`

	// ClientCertificateRefs names the Secrets that the agent identifies itself with to the upstream.
	ClientCertificateRefs []ObjectRef `json:"clientCertificateRefs,omitempty"`

	// TLSTermination ends TLS at the agent.
	TLSTermination *TLSTermination `json:"tlsTermination,omitempty"`

	// Shared says that other clusters serve the URL too, so that it must be pooled.
	Shared bool `json:"shared,omitempty"`

	// WhileReady names a Service. The endpoint is offline while that has no ready endpoint.
	WhileReady string `json:"whileReady,omitempty"`
}
