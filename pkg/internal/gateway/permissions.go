package gateway

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/warren-operator/warren/pkg/internal/rbac"
)

const group = "gateway.networking.k8s.io"

// permissions are what the hub needs in a spoke for Gateways.
var permissions = slices.Concat([]rbac.Grant{
	// Even in a namespace-scoped spoke, the hub must know which controller a Gateway's class names.
	rbac.Cluster.Allow(rbac.Read, group, "gatewayclasses"),
	rbac.WholeCluster.Allow(rbac.Patch, group, "gatewayclasses/status"),
	rbac.Served.Allow(rbac.Finalize, group, "gateways"),
}, proxyPermissions)

// ingressPermissions are what it needs for FleetGateways.
var ingressPermissions = slices.Concat([]rbac.Grant{
	rbac.Served.Allow(rbac.Read, networkingv1.GroupName, "ingresses"),
	rbac.Served.Allow(rbac.Patch, networkingv1.GroupName, "ingresses/status"),
	// Even in a namespace-scoped spoke, the hub must know that a class is no other controller's.
	rbac.Cluster.Allow(rbac.Get, networkingv1.GroupName, "ingressclasses"),
	rbac.WholeCluster.Allow(rbac.Own, networkingv1.GroupName, "ingressclasses"),
	// A takeover removes the predecessor's finalizers. For ngrok-operator's CloudEndpoints and traffic policies it relies
	// on the ngrok feature's permissions, so that a cluster which disables that feature does not grant them.
	rbac.WholeCluster.Allow(rbac.Patch, networkingv1.GroupName, "ingresses"),
	// The proxy's namespace may be missing.
	rbac.WholeCluster.Allow(rbac.Create, rbac.Core, "namespaces"),
	rbac.Served.Allow(rbac.Own, "networking.cfargotunnel.com", "tunnels"),
	// An Ingress's address at ngrok is its Domain's.
	rbac.Served.Allow(rbac.Read, "ingress.k8s.ngrok.com", "domains"),
	// Routes attach to a Gateway that Warren makes.
	rbac.Served.Allow(rbac.Own, group, "gateways"),
	rbac.WholeCluster.Allow(rbac.Own, group, "gatewayclasses"),
}, proxyPermissions)

// proxyPermissions are those for running a proxy, attaching routes to it and publishing its hostnames.
var proxyPermissions = []rbac.Grant{
	rbac.Served.Allow(rbac.Patch, group, "gateways/status"),
	rbac.Served.Allow(rbac.Read, group, "httproutes"),
	rbac.Served.Allow(rbac.Patch, group, "httproutes/status"),
	rbac.Served.Allow(rbac.Read, group, "grpcroutes"),
	rbac.Served.Allow(rbac.Patch, group, "grpcroutes/status"),
	rbac.Served.Allow(rbac.Read, group, "listenersets"),
	rbac.Served.Allow(rbac.Patch, group, "listenersets/status"),
	rbac.Served.Allow(rbac.Read, group, "backendtlspolicies"),
	rbac.Served.Allow(rbac.Patch, group, "backendtlspolicies/status"),
	rbac.Served.Allow(rbac.Read, group, "referencegrants"),
	rbac.Served.Allow(rbac.Read, "multicluster.x-k8s.io", "serviceimports"),

	// A proxy's objects. Certificates and parameters are read under the same rules.
	rbac.Served.Allow(rbac.Own, rbac.Apps, "deployments"),
	rbac.Served.Allow(rbac.Own, rbac.Core, "services"),
	rbac.Served.Allow(rbac.Own, rbac.Core, "secrets"),
	rbac.Served.Allow(rbac.Own, rbac.Core, "serviceaccounts"),
	rbac.Served.Allow(rbac.Own, rbacv1.GroupName, "roles"),
	rbac.Served.Allow(rbac.Own, rbacv1.GroupName, "rolebindings"),
	rbac.Served.Allow(rbac.Own, "policy", "poddisruptionbudgets"),
	// The hub must hold what it grants a proxy, which patches its report and follows endpoints.
	rbac.Served.Allow(rbac.Own, rbac.Core, "configmaps"),
	rbac.Served.Allow([]string{"list", "watch"}, rbac.Discovery, "endpointslices"),
	// A proxy's pod says why it does not run.
	rbac.Served.Allow(rbac.List, rbac.Core, "pods"),

	// The objects that publish its hostnames.
	rbac.Served.Allow(rbac.Own, "networking.cfargotunnel.com", "tunnelbindings"),
	rbac.Served.Allow(rbac.Own, "ngrok.k8s.ngrok.com", "agentendpoints"),
}
