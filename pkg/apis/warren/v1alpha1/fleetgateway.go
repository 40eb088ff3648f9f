package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The annotations that Warren writes on what it makes in a spoke for a FleetGateway.
const (
	// FleetGatewayAnnotation names the FleetGateway. An object that has it is granted nothing,
	// unless that FleetGateway selects the cluster and has its proxy in the object's namespace.
	FleetGatewayAnnotation = "warren.dev/fleet-gateway"
	// OnBehalfOfAnnotation names the namespace whose Ingress or route asks for a hostname, and whose grants count.
	// It has no effect on anything but a FleetGateway's objects.
	OnBehalfOfAnnotation = "warren.dev/on-behalf-of"
	// AdoptRecordAnnotation is on a FleetGateway's TunnelBinding until its hostname has been taken over from STRRL's controller.
	// It lists the addresses of that controller's tunnels, and is empty while the DNS record must stay as it is.
	AdoptRecordAnnotation = "warren.dev/adopt-record"
	// WithdrawAtAnnotation is on the Tunnel of a cluster that is no longer selected. It says when the Tunnel will be deleted.
	WithdrawAtAnnotation = "warren.dev/withdraw-at"
)

// IngressControllerName is the spec.controller of Warren's IngressClasses.
const IngressControllerName = "warren.dev/ingress-controller"

// FleetGateway serves Ingresses in the clusters that it selects. Each gets an
// IngressClass with the FleetGateway's name, a proxy, and a tunnel or an agent.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=warren
// +kubebuilder:metadata:labels="app.kubernetes.io/part-of=warren"
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name has at most 63 characters"
// +kubebuilder:printcolumn:name="Account",type=string,JSONPath=`.spec.providerAccount`
// +kubebuilder:printcolumn:name="Selected",type=integer,JSONPath=`.status.selectedClusters`
// +kubebuilder:printcolumn:name="Serving",type=integer,JSONPath=`.status.readyClusters`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type FleetGateway struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetGatewaySpec `json:"spec"`
	// +optional
	Status FleetGatewayStatus `json:"status,omitzero"`
}

// FleetGatewaySpec says which clusters get a proxy, and how it runs.
type FleetGatewaySpec struct {
	// ClusterSelector selects MemberClusters by their labels on the hub. Without it, all are selected.
	// A cluster that is no longer selected is served until the grace period of a withdrawn grant ends.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ProviderAccount names the account through which hostnames are published.
	// Its grants say which namespace may have which hostname.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the account cannot change; create another FleetGateway"
	ProviderAccount string `json:"providerAccount"`

	// DefaultClass makes the IngressClass each cluster's default. Ingresses
	// that name no class are then published, including those that exist already.
	// +optional
	DefaultClass bool `json:"defaultClass,omitempty"`

	// Namespace holds the proxy and its tunnel or agent in each cluster, and is created if it is missing.
	// Whoever can write there can use the grants of all the cluster's namespaces.
	// A cluster that is served in only one namespace has them in that one.
	// +optional
	// +kubebuilder:default=warren-system
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the namespace cannot change; create another FleetGateway"
	Namespace string `json:"namespace,omitempty"`

	// Replicas is the number of the proxy's pods in each cluster.
	// +optional
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	Replicas int32 `json:"replicas,omitempty"`

	// AccessLog has the proxy write a line of JSON for each request to its standard output.
	// +optional
	AccessLog bool `json:"accessLog,omitempty"`

	// PodSettings change the proxy's pods. They override those of the hub and of the MemberCluster.
	// +optional
	PodSettings PodSettings `json:"podSettings,omitzero"`

	// FailoverPriorities let clusters share their hostnames. A cluster has the priority of the first
	// entry that selects it, and an Ingress's annotation warren.dev/failover-priority overrides that.
	// At ngrok, clusters with any priority serve a hostname together, as a pool.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	FailoverPriorities []FailoverPriority `json:"failoverPriorities,omitempty"`
}

// FailoverPriority gives some clusters a priority.
type FailoverPriority struct {
	// ClusterSelector selects MemberClusters by their labels on the hub. Without it, all are selected.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// Priority is lowest for the preferred clusters.
	Priority int32 `json:"priority"`
}

// FleetGatewayStatus sums up the MemberClusters' status.fleetGateways.
type FleetGatewayStatus struct {
	// SelectedClusters counts the clusters that the selector matches.
	// +optional
	SelectedClusters int32 `json:"selectedClusters"`

	// ReadyClusters counts those of them that can serve an Ingress.
	// +optional
	ReadyClusters int32 `json:"readyClusters"`

	// Problems has the clusters that are not ready, and then those that are ready but lack something, up to 20 in all.
	// +optional
	// +listType=atomic
	Problems []ClusterProblem `json:"problems,omitempty"`

	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ClusterProblem says what is wrong with a FleetGateway in one cluster.
type ClusterProblem struct {
	// Cluster is the name of the MemberCluster.
	Cluster string `json:"cluster"`

	GatewayReadiness `json:",inline"`
}

// GatewayReadiness says whether a FleetGateway can serve an Ingress in one cluster.
type GatewayReadiness struct {
	// Ready says that the proxy has a ready pod, and that hostnames can be published.
	Ready bool `json:"ready"`
	// Reason is set if the cluster is not ready, or is ready but lacks something.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Message gives the cause and the remedy.
	// +optional
	Message string `json:"message,omitempty"`
}

// InstalledGateway is the hub's record of a FleetGateway in one cluster. It outlasts
// the FleetGateway, so that the cluster can be served for the grace period and then cleaned up.
type InstalledGateway struct {
	// Name is the FleetGateway's.
	Name string `json:"name"`
	// ObservedGeneration is the generation of the FleetGateway that this entry is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Namespace holds the proxy. It is empty while nothing can be installed.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// OwnNamespaceOnly says that the proxy is in a tenant's namespace, and so publishes for no other.
	// +optional
	OwnNamespaceOnly bool `json:"ownNamespaceOnly,omitempty"`
	// ProviderAccount is the account through which hostnames are published. It is empty if the proxy was only found in the cluster.
	// +optional
	ProviderAccount string `json:"providerAccount,omitempty"`
	// Provider is that account's.
	// +optional
	Provider Provider `json:"provider,omitempty"`
	// DefaultClass is as in the FleetGateway.
	// +optional
	DefaultClass bool `json:"defaultClass,omitempty"`
	// FailoverPriority is the one that the FleetGateway gives this cluster, if any.
	// +optional
	FailoverPriority *int32 `json:"failoverPriority,omitempty"`

	// AdoptedClasses are the IngressClasses that were taken over from another controller, and are served too.
	// +optional
	// +listType=atomic
	AdoptedClasses []string `json:"adoptedClasses,omitempty"`
	// AdoptedTunnels are the addresses of that controller's Cloudflare tunnels, from which DNS records may be switched.
	// +optional
	// +listType=atomic
	AdoptedTunnels []string `json:"adoptedTunnels,omitempty"`

	// WithdrawAt is when everything is removed, because the FleetGateway is gone or no longer selects the cluster.
	// +optional
	WithdrawAt *metav1.Time `json:"withdrawAt,omitempty"`

	GatewayReadiness `json:",inline"`
}

// FleetGatewayList is a list of FleetGateways.
//
// +kubebuilder:object:root=true
type FleetGatewayList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FleetGateway `json:"items"`
}
