package annotations

import (
	"slices"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	warrenDomain     = "warren.dev"
	ngrokDomain      = "ngrok.com"
	cloudflareDomain = "cfargotunnel.com"
)

// NgrokPrefixes are the two that ngrok-operator's annotations may have. The first wins.
var NgrokPrefixes = []string{"ngrok.com/", "k8s.ngrok.com/"}

// The Gateway controller passes these to Check in place of a kind. The kind Gateway itself
// stands for any Gateway, which may be another controller's.
const (
	// OwnGateway is the metadata of a Gateway of Warren's class.
	OwnGateway = "a Gateway of Warren's"
	// Infrastructure is such a Gateway's spec.infrastructure.annotations.
	Infrastructure = "a Gateway's spec.infrastructure"
)

var (
	tunnels    = []string{"Tunnel", "ClusterTunnel"}
	endpoints  = []string{"AgentEndpoint", "CloudEndpoint"}
	ngrokKinds = slices.Concat(endpoints, []string{"Service", "Domain", "IPPolicy", Infrastructure})
	classes    = []string{"SecretProviderClass"}
	// trafficKinds are the kinds that send traffic to a pod.
	trafficKinds = slices.Concat(tunnels, endpoints, ownIngresses, []string{"TunnelBinding", "Service", "HTTPRoute", "GRPCRoute", OwnGateway, Infrastructure})
	// reconciled are the kinds that have a reconcile policy.
	reconciled = slices.Concat(tunnels, ngrokKinds, classes, []string{
		"TunnelBinding", "AccessTunnel", "TrafficPolicy", "NgrokTrafficPolicy", "Ingress", "NginxIngressController", "GatewayClass", "Gateway", OwnGateway, "Namespace",
	})
)

// maxSeverity returns the highest severity of a finding on a kind. Warren can stop traffic only for trafficKinds.
func maxSeverity(kind string) Severity {
	switch {
	case slices.Contains(trafficKinds, kind):
		return Unprotected
	case slices.Contains([]string{"Gateway", "GatewayClass", "TrafficPolicy", "NgrokTrafficPolicy", "ProviderAccount"}, kind):
		return Ignored
	}
	return Unknown
}

// isRoutedByOthers reports whether Warren only fetches certificates for a kind, while another controller carries its
// traffic.
func isRoutedByOthers(kind string) bool { return kind == "Ingress" || kind == "Gateway" }

// entry describes one known key.
type entry struct {
	// kinds are those on which the key is served.
	kinds []string
	// generated marks a key that Warren or a replaced operator writes, and users do not.
	generated bool
	// protects marks a key that restricts access, unless its value equals harmless.
	protects bool
	harmless string
	// optsIn marks a key by which an object asks Warren to serve it.
	optsIn bool
	// ngrok marks a key of ngrok-operator's.
	ngrok  bool
	remedy string
}

// isLeftToNgrokOperator reports whether the key, on this kind, is for ngrok-operator to serve, so that Warren ignores it.
func (e entry) isLeftToNgrokOperator(kind string) bool { return e.ngrok && isRoutedByOthers(kind) }

const usePolicy = "put the same in an NgrokTrafficPolicy and name that with ngrok.com/traffic-policy, or remove the annotation"

// keys has every annotation that Warren knows. ngrok-operator's are under their newer prefix.
var keys = func() map[string]entry {
	all := map[string]entry{}
	add := func(prefix string, e entry, names ...string) {
		for _, name := range names {
			all[prefix+name] = e
		}
	}

	add("", entry{kinds: reconciled}, v1alpha1.ReconcilePolicyAnnotation)
	add("", entry{kinds: slices.Concat(tunnels, ngrokKinds)}, v1alpha1.CredentialFromAnnotation, v1alpha1.TakeOverAnnotation)
	add("", entry{kinds: []string{"TunnelBinding", Infrastructure}}, v1alpha1.CNAMEInPlaceAnnotation)
	add("", entry{kinds: []string{"TunnelBinding", Infrastructure, "Ingress"}}, v1alpha1.FailoverPriorityAnnotation)
	add("", entry{kinds: []string{"Service"}}, v1alpha1.OperatorSpecAnnotation)
	add("", entry{kinds: []string{"a cluster's Secret on the hub"}}, v1alpha1.RenewTokenAnnotation)
	add("", entry{generated: true}, v1alpha1.NoReadyBackendAnnotation, v1alpha1.FleetGatewayAnnotation, v1alpha1.OnBehalfOfAnnotation, v1alpha1.WithdrawAtAnnotation)
	add("", entry{generated: true}, v1alpha1.AdoptRecordAnnotation)
	const warren = warrenDomain + "/"
	add(warren, entry{kinds: slices.Concat(tunnels, ngrokKinds)}, "provider-account")
	add(warren, entry{kinds: []string{"Service"}}, "all-ports", "ngrok-region")
	add(warren, entry{kinds: classes, optsIn: true}, "placeholder")
	add(warren+"placeholder-", entry{kinds: classes},
		"service-account", "node-publish-secret", "image", "image-pull-secrets", "pod-labels", "node-selector", "tolerations", "affinity", "expiry-warning")
	// Warren notes on an endpoint which policy it was made from. Anywhere else the user meant ngrok's key.
	add(warren, entry{kinds: endpoints, protects: true, remedy: "write ngrok.com/traffic-policy"}, "traffic-policy")
	add(warren, entry{
		kinds: slices.Concat(endpoints, ownIngresses, []string{"TunnelBinding", "Service", "HTTPRoute", "GRPCRoute", OwnGateway, Infrastructure}), protects: true,
		remedy: "put it on what publishes the hostname: a TunnelBinding, an ngrok endpoint or Service, or an Ingress, route or Gateway of Warren's",
	}, "access-policy")
	add(warren, entry{generated: true},
		"applied-digest", "exported-by", "reserved-for", "gateway", "detached-from-gateway", "infrastructure-labels", "infrastructure-annotations", "routes",
		"port-name", "listener", "nginx-class", "adopted-identity", "tls-entry", "synced", "class-digest", "template-digest", "secrets-digest",
		"synced-secrets", "restarted-at", "address-ids", "last-provider-account", "second-replica", "many-rules", "rollout")

	ngrok := func(e entry, names ...string) {
		e.ngrok = true
		add(NgrokPrefixes[0], e, names...)
	}
	ngrok(entry{kinds: []string{"Service"}}, "url")
	ngrok(entry{kinds: []string{"Service", NgrokIngress}}, "mapping-strategy")
	ngrok(entry{kinds: []string{"Service", "AgentEndpoint", Infrastructure, NgrokIngress}}, "pooling-enabled")
	ngrok(entry{
		kinds: []string{"Service", OwnGateway, Infrastructure, NgrokIngress}, protects: true,
		remedy: "it is read on a Service of class ngrok and on a Gateway that is published through ngrok, and an endpoint has spec.trafficPolicy",
	}, "traffic-policy")
	ngrok(entry{
		kinds: []string{"Service"}, protects: true, harmless: "public",
		remedy: "it is read on a Service of class ngrok, and an endpoint has spec.bindings",
	}, "bindings")
	ngrok(entry{protects: true, remedy: usePolicy}, "modules", "ip-policies", "tls-min-version", "request-headers-remove", "response-headers-remove",
		"webhook-verification-provider", "webhook-verification-secret-name", "webhook-verification-secret-key")
	ngrok(entry{remedy: usePolicy}, "https-compression", "request-headers-add", "response-headers-add")
	ngrok(entry{remedy: "to serve a Service at a domain, set ngrok.com/url to tls://HOST"}, "domain")
	ngrok(entry{kinds: []string{NgrokIngress}, remedy: "an endpoint has a field of that name"}, "description", "metadata")
	ngrok(entry{remedy: "an AgentEndpoint has spec.upstream.protocol, and a Gateway reads a port's appProtocol"}, "app-protocols")
	ngrok(entry{generated: true}, "computed-url")

	add(cloudflareDomain+"/", entry{generated: true}, "checksum")

	const aks = "kubernetes.azure.com/"
	add(aks, entry{kinds: []string{"Ingress"}, optsIn: true, remedy: "it is read on an Ingress, and in a Gateway listener's tls.options"}, "tls-cert-keyvault-uri")
	add(aks, entry{kinds: []string{"Ingress"}}, "tls-cert-keyvault-managed", "tls-cert-service-account")
	add(aks, entry{remedy: "Warren makes no Ingress from a Service, so write one"}, "ingress-host")
	add(aks, entry{remedy: "Warren does not configure Open Service Mesh"}, "use-osm-mtls", "insecure-disable-osm")
	return all
}()
