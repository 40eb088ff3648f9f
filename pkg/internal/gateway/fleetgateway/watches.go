package fleetgateway

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	tunnelCRD = "tunnels.networking.cfargotunnel.com"
	domainCRD = "domains.ingress.k8s.ngrok.com"
	// These are read only for ngrok-operator's Ingresses, with the permissions of ngrokFeature.
	cloudEndpointCRD = "cloudendpoints.ngrok.k8s.ngrok.com"
	ngrokPolicyCRD   = "ngroktrafficpolicies.ngrok.k8s.ngrok.com"
	policyCRD        = "trafficpolicies.ngrok.com"
	ngrokFeature     = string(v1alpha1.ProviderNgrok)

	// backendIndex finds Ingresses by the Services that they refer to.
	backendIndex = "ingress.backend"
)

// CRDs names those that the controller uses where a cluster has them. It needs none.
func CRDs() []string {
	return append(gatewaycontroller.CRDs(), tunnelCRD, domainCRD, cloudEndpointCRD, ngrokPolicyCRD, policyCRD)
}

var childIndex = dataplane.OwnerIndex{Name: "fleetgateway.child", OwnerOf: func(child client.Object) []types.NamespacedName {
	if name := child.GetAnnotations()[v1alpha1.FleetGatewayAnnotation]; name != "" {
		return []types.NamespacedName{{Name: name}}
	}
	return nil
}}

// watches are all lazy, and name only FleetGateways that are in the cluster or have a proxy there. So a cluster that none selects has no reconcile, which would open them.
func (c *controller) watches() []fleet.Watch {
	toAll := func(ctx context.Context, _ client.Reader, _ client.Object) []types.NamespacedName {
		return c.inCluster(ctx)
	}
	// Only the selector of a Deployment of connectors or agents matters, and a selector is immutable.
	peers := reconcile.Children(&appsv1.Deployment{}, schema.GroupKind{})
	peers.Changed, peers.Map = func(before, after client.Object) bool { return before.GetUID() != after.GetUID() }, c.toProxiesBeside
	gatewayClasses := childIndex.Watch(&gatewayv1.GatewayClass{}, gatewaycontroller.ClassCRD)
	gatewayClasses.WholeCluster = true
	// Another's IngressClass may have a FleetGateway's name, or be the default.
	ingressClasses := childIndex.Watch(&networkingv1.IngressClass{}, "")
	ingressClasses.Map, ingressClasses.WholeCluster = toAll, true

	all := slices.Concat(childIndex.Watches(), gatewaycontroller.SharedRouteWatches(), []fleet.Watch{
		peers, gatewayClasses, ingressClasses,
		childIndex.Watch(&gatewayv1.Gateway{}, gatewaycontroller.GatewayCRD),
		childIndex.Watch(&cloudflarev1alpha2.Tunnel{}, tunnelCRD),
		childIndex.Watch(&ngrokingressv1alpha1.Domain{}, domainCRD),
		{Object: &ngrokv1alpha1.AgentEndpoint{}, Requires: dataplane.AgentEndpointCRD, Changed: reconcile.BeyondStatus, Map: c.toAdoptersOfEndpoint},
		{Object: &ngrokv1alpha1.CloudEndpoint{}, Requires: cloudEndpointCRD, WithFeature: ngrokFeature, Map: c.toAdoptersOfEndpoint},
		{Object: &ngrokv1alpha1.NgrokTrafficPolicy{}, Requires: ngrokPolicyCRD, WithFeature: ngrokFeature, Changed: reconcile.BeyondStatus, Map: c.toAdopters},
		{Object: &ngrokv1.TrafficPolicy{}, Requires: policyCRD, WithFeature: ngrokFeature, Changed: reconcile.BeyondStatus, Map: c.toAdopters},
		{Object: &networkingv1.Ingress{}, Indexes: map[string]client.IndexerFunc{backendIndex: backendsOf}, Map: c.toGatewaysOfIngress},
		{Object: &corev1.Service{}, Changed: reconcile.BeyondStatus, Map: c.toGatewaysUsing},
		{Object: &v1alpha1.FleetGateway{}, OnHub: true, Changed: reconcile.BeyondStatus, Map: c.toItselfIfInCluster},
		{Object: &v1alpha1.ProviderAccount{}, OnHub: true, Changed: grantsOrZonesChanged, Map: toAll},
	})
	for i := range all {
		if w := &all[i]; !w.OnHub {
			w.Lazy, w.Map = true, c.onlyInCluster(w.Map)
		}
	}
	// A MemberCluster that was deleted and restored has lost its records, and only the snapshots then name its FleetGateways.
	snapshots := reconcile.Children(&corev1.Secret{}, schema.GroupKind{})
	snapshots.Changed, snapshots.Map = peers.Changed, toGatewayOfSnapshot
	return append(all, snapshots)
}

// inCluster names the FleetGateways that select the cluster, or that it has a record of.
func (c *controller) inCluster(ctx context.Context) []types.NamespacedName {
	member, _ := fleet.MemberFrom(ctx)
	keys, _ := c.recorded(ctx)
	for _, key := range reconcile.Matching(ctx, c.Accounts.Hub, &v1alpha1.FleetGatewayList{}, c.Accounts.Namespace, func(gateway *v1alpha1.FleetGateway) bool {
		selected, _ := account.Selects(gateway, member.Labels) // The FleetGateway's status names a mistake.
		return selected
	}) {
		keys = append(keys, types.NamespacedName{Name: key.Name})
	}
	return keys
}

// onlyInCluster goes by names alone, since a shared Gateway has the name of its FleetGateway.
func (c *controller) onlyInCluster(mapping reconcile.MapFunc) reconcile.MapFunc {
	return func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
		named := mapping(ctx, cache, changed)
		if len(named) == 0 {
			return nil
		}
		return slices.DeleteFunc(c.inCluster(ctx), func(key types.NamespacedName) bool {
			return !slices.ContainsFunc(named, func(other types.NamespacedName) bool { return other.Name == key.Name })
		})
	}
}

func (c *controller) toItselfIfInCluster(ctx context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
	member, _ := fleet.MemberFrom(ctx)
	if selected, _ := account.Selects(changed.(*v1alpha1.FleetGateway), member.Labels); selected || account.RecordOf(c.cachedMember(ctx), changed.GetName()) != nil {
		return []types.NamespacedName{{Name: changed.GetName()}}
	}
	return nil
}

// toGatewaysOfIngress includes the FleetGateway that wrote the status, which has to clear it after a change of class.
func (c *controller) toGatewaysOfIngress(ctx context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
	ing := changed.(*networkingv1.Ingress)
	if class := ingress.ClassOf(ing); class != "" {
		return append(c.toAdopters(ctx, nil, ing), types.NamespacedName{Name: class}, types.NamespacedName{Name: statusWriterOf(ing)})
	}
	return c.inCluster(ctx)
}

// toAdopters names the FleetGateways that may serve another controller's classes.
func (c *controller) toAdopters(ctx context.Context, _ client.Reader, _ client.Object) (keys []types.NamespacedName) {
	// The hub's cache may not show a class that has only just been adopted.
	if member, _ := fleet.MemberFrom(ctx); takeover.IsAsked(member.Spec.Adopt) {
		return c.inCluster(ctx)
	}
	for _, installed := range c.cachedMember(ctx).Status.FleetGateways {
		if len(installed.AdoptedClasses) > 0 {
			keys = append(keys, types.NamespacedName{Name: installed.Name})
		}
	}
	return keys
}

func (c *controller) toAdoptersOfEndpoint(ctx context.Context, cache client.Reader, endpoint client.Object) []types.NamespacedName {
	if takeover.IngressHostOf(endpoint) == "" {
		return nil
	}
	return c.toAdopters(ctx, cache, endpoint)
}

func (c *controller) toGatewaysUsing(ctx context.Context, cache client.Reader, service client.Object) (keys []types.NamespacedName) {
	// The list fails only while the Ingresses have not been listed, and each then causes a reconcile when it is.
	users, _ := reconcile.ListCached(ctx, cache, &networkingv1.IngressList{}, client.MatchingFields{backendIndex: client.ObjectKeyFromObject(service).String()})
	for _, ing := range users {
		keys = append(keys, c.toGatewaysOfIngress(ctx, cache, ing)...)
	}
	return keys
}

func (c *controller) toProxiesBeside(ctx context.Context, _ client.Reader, pods client.Object) (keys []types.NamespacedName) {
	for _, installed := range c.cachedMember(ctx).Status.FleetGateways {
		if installed.Namespace == pods.GetNamespace() {
			keys = append(keys, types.NamespacedName{Name: installed.Name})
		}
	}
	return keys
}

func backendsOf(ing client.Object) (keys []string) {
	for _, name := range ingress.ServiceNames(ing.(*networkingv1.Ingress)) {
		keys = append(keys, types.NamespacedName{Namespace: ing.GetNamespace(), Name: name}.String())
	}
	return keys
}

func grantsOrZonesChanged(before, after client.Object) bool {
	return before.GetGeneration() != after.GetGeneration() ||
		!slices.Equal(before.(*v1alpha1.ProviderAccount).Status.Zones, after.(*v1alpha1.ProviderAccount).Status.Zones)
}
