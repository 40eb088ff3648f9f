package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// TunnelBinding publishes Services through a tunnel, each under a hostname.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:printcolumn:name="FQDNs",type=string,JSONPath=`.status.hostnames`
// +kubebuilder:printcolumn:name="Role",type=string,priority=1,JSONPath=`.status.routes[0].role`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=='Ready')].status`
// +kubebuilder:printcolumn:name="Endpoints",type=string,JSONPath=`.status.endpoints`
type TunnelBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Subjects are the Services to publish.
	Subjects []Subject `json:"subjects"`

	// TunnelRef is the tunnel that carries their traffic.
	TunnelRef TunnelRef `json:"tunnelRef"`

	// OperatorSpec exports values of this object to ConfigMaps and Secrets.
	OperatorSpec *warrenv1alpha1.OperatorSpec `json:"operatorSpec,omitempty"`

	// +optional
	Status TunnelBindingStatus `json:"status,omitzero"`
}

// Subject is one Service to publish. It becomes one ingress rule.
type Subject struct {
	// Kind is the kind of object that name refers to. Only Service is served.
	// +kubebuilder:default=Service
	Kind string `json:"kind,omitempty"`

	// Name is a Service in the binding's namespace. It need not exist when
	// spec.target is set.
	Name string `json:"name"`

	// +optional
	Spec SubjectSpec `json:"spec,omitzero"`
}

// SubjectSpec says which requests reach a subject, and how.
type SubjectSpec struct {
	// FQDN is the public hostname, which may start with "*.". By default it is
	// the subject's name under the tunnel's domain.
	FQDN string `json:"fqdn,omitempty"`

	// Protocol is what the Service speaks: http, https, tcp, ssh, rdp or smb.
	// By default it follows from the port.
	Protocol string `json:"protocol,omitempty"`

	// Port is the name or number of one of the Service's ports. By default it is the first.
	Port *intstr.IntOrString `json:"port,omitempty"`

	// OriginRequest has cloudflared's other options. They beat the tunnel's.
	OriginRequest *v1alpha2.OriginRequest `json:"originRequest,omitempty"`

	// Path limits the rule to request paths that contain a match of this Go
	// regular expression.
	Path string `json:"path,omitempty"`

	// Target is a cloudflared service, such as https://10.0.0.7:8443, to use in
	// place of the Service's address.
	Target string `json:"target,omitempty"`

	// CAPool is the key, in the tunnel's originCaPool Secret, of the CA that
	// verifies this origin.
	CAPool string `json:"caPool,omitempty"`

	// NoTLSVerify accepts any certificate from this origin.
	// +kubebuilder:default=false
	NoTLSVerify bool `json:"noTlsVerify,omitempty"`

	// HTTP2Origin speaks HTTP/2 to the origin, which must use https.
	// +kubebuilder:default=false
	HTTP2Origin bool `json:"http2Origin,omitempty"`

	// ProxyAddress is the IPv4 or IPv6 address of cloudflared's local proxy for
	// protocols other than HTTP.
	// +kubebuilder:validation:Pattern=`^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f:.]+(%\w+)?)$`
	// +kubebuilder:default="127.0.0.1"
	ProxyAddress string `json:"proxyAddress,omitempty"`

	// ProxyPort is the port of that proxy. Zero picks a free one.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	// +kubebuilder:default=0
	ProxyPort int32 `json:"proxyPort,omitempty"`

	// ProxyType is "socks" for a SOCKS5 proxy, or empty for a plain one.
	// +kubebuilder:validation:Enum="";socks
	// +kubebuilder:default=""
	ProxyType string `json:"proxyType,omitempty"`
}

// TunnelRef points at a ClusterTunnel, or at a Tunnel in the same namespace.
type TunnelRef struct {
	// Kind is the tunnel's kind.
	// +kubebuilder:validation:Enum=ClusterTunnel;Tunnel
	Kind string `json:"kind"`

	// Name is the name of that object, not of the tunnel at Cloudflare.
	Name string `json:"name"`

	// DisableDNSUpdates adds the ingress rules and leaves DNS to someone else.
	// Turning it on later hands the records over: they stay, and lose Warren's mark.
	DisableDNSUpdates bool `json:"disableDNSUpdates,omitempty"`
}

// TunnelBindingStatus is what the subjects resolved to.
type TunnelBindingStatus struct {
	// Tunnel is the Tunnel that serves the binding. After tunnelRef changes, it
	// is the old one until the new one has taken over.
	// +optional
	Tunnel string `json:"tunnel,omitempty"`

	// TunnelKind is that tunnel's kind.
	// +optional
	TunnelKind string `json:"tunnelKind,omitempty"`

	// Routes says what came of each subject, in their order.
	// +optional
	// +listType=atomic
	Routes []RouteStatus `json:"routes,omitempty"`

	// Hostnames joins the subjects' hostnames with commas, for display.
	Hostnames string `json:"hostnames,omitempty"`

	// Endpoints says how many of the routes to a Service have a ready endpoint, as in 1/2, for display.
	Endpoints string `json:"endpoints,omitempty"`

	// Services lists what is served, in the order of the subjects.
	Services []ServiceInfo `json:"services,omitempty"`

	// Conditions holds Ready, and Stalled when only the user can fix a failure.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RouteStatus is the state of one subject.
type RouteStatus struct {
	// Subject is the subject's name.
	Subject string `json:"subject"`
	// Hostname is its clean form, if it is one.
	Hostname string `json:"hostname,omitempty"`
	Path     string `json:"path,omitempty"`

	// Ready says that requests get as far as its Service: DNS leads to the tunnel, and a connector has the rule.
	Ready bool `json:"ready"`
	// EndpointReady says whether its Service has a ready endpoint. It is not set for other
	// targets. Ready does not depend on it, so that an application may scale to zero.
	EndpointReady *bool `json:"endpointReady,omitempty"`
	// AppliedRule is a digest of the rule that a connector was last seen to have for it. While
	// that is still its rule, the route stays ready as changes to other rules reach the connectors.
	AppliedRule string `json:"appliedRule,omitempty"`
	// Reason and Message give the cause if it is not ready, and otherwise why it has its Role.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// AccessPolicy names the AccessPolicy that is in force: the tunnel's rule has its check.
	AccessPolicy string `json:"accessPolicy,omitempty"`
	// Role is Active or Standby, for a hostname that clusters share.
	Role FailoverRole `json:"role,omitempty"`
	// Warning is about something that may keep a ready route from working as meant.
	Warning string `json:"warning,omitempty"`
}

// FailoverRole says whether a shared hostname points at a binding's tunnel.
type FailoverRole string

// The roles.
const (
	RoleActive  FailoverRole = "Active"
	RoleStandby FailoverRole = "Standby"
)

// ServiceInfo pairs a public hostname with its origin.
type ServiceInfo struct {
	// Hostname is the public hostname.
	Hostname string `json:"hostname,omitempty"`

	// Target is the origin, written as a cloudflared service.
	Target string `json:"target,omitempty"`
}

// TunnelBindingList is a list of TunnelBindings.
//
// +kubebuilder:object:root=true
type TunnelBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TunnelBinding `json:"items"`
}
