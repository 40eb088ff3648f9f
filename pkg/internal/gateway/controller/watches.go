package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Routes are indexed by their own fields alone, so that no key can go stale.
const (
	parentIndex  = "gateway.parent"
	backendIndex = "gateway.backend"
	// backendNamespaceIndex has the other namespaces that a route's backends are in.
	backendNamespaceIndex = "gateway.reach"
	namespaceIndex        = "gateway.namespace"
	// reportedKindIndex has the kinds of parent for which a route's status has an entry of Warren's.
	reportedKindIndex = "gateway.reported"
)

// watches leave out certificates and parameters, which are looked up one by one.
func watches(remembered *memories) []fleet.Watch {
	// Only the selector of a Deployment of connectors or agents matters, and a selector is immutable.
	peers := reconcile.Children(&appsv1.Deployment{}, translate.GatewayKind)
	peers.Changed, peers.Map = func(before, after client.Object) bool { return before.GetUID() != after.GetUID() }, toGatewaysServedBy
	all := slices.Concat(routeWatches(), childIndex.Watches(), []fleet.Watch{
		peers,
		{Object: &gatewayv1.GatewayClass{}, Changed: reconcile.BeyondStatus, Map: toGatewaysOfClass},
		{Object: &corev1.Namespace{}, WholeCluster: true, Changed: labelsChanged, Map: toGatewaysSelecting},
	})
	for i := range all {
		all[i].Map = servedOnly(all[i].Map)
		if _, isSecret := all[i].Object.(*corev1.Secret); isSecret {
			all[i].Changed = func(before, after client.Object) bool {
				return !remembered.isOwnWrite(before.(*corev1.Secret), after.(*corev1.Secret)) && reconcile.BeyondStatus(before, after)
			}
		}
	}
	return all
}

// routeWatches map routes, and what routes refer to, to their Gateways.
func routeWatches() []fleet.Watch {
	return []fleet.Watch{
		routes(&gatewayv1.HTTPRoute{}),
		routes(&gatewayv1.GRPCRoute{}),
		listenerSets(),
		backendTLSPolicies(),
		{Object: &gatewayv1beta1.ReferenceGrant{}, Map: toGatewaysReferringInto},
		{Object: &corev1.Service{}, Changed: reconcile.BeyondStatus, Map: toGatewaysUsing(translate.ServiceKind)},
		{Object: &mcsv1alpha1.ServiceImport{}, Requires: importCRD, Changed: reconcile.BeyondStatus, Map: toGatewaysUsing(translate.ImportKind)},
	}
}

// SharedRouteWatches are routeWatches for the controller of SharedGateways, which runs without Gateway API too.
// They leave out the indexes, which the Gateway controller has added to every cluster's cache.
func SharedRouteWatches() []fleet.Watch {
	all := routeWatches()
	for i := range all {
		switch all[i].Indexes = nil; all[i].Object.(type) {
		case *gatewayv1.HTTPRoute:
			all[i].Requires = httpRouteCRD
		case *gatewayv1.GRPCRoute:
			all[i].Requires = grpcRouteCRD
		case *gatewayv1beta1.ReferenceGrant:
			all[i].Requires = grantCRD
		}
	}
	return all
}

// servedOnly drops Gateways outside the namespaces of a namespace-scoped cluster, whose cache cannot be asked about them.
func servedOnly(mapping reconcile.MapFunc) reconcile.MapFunc {
	return func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
		member, _ := fleet.MemberFrom(ctx)
		return slices.DeleteFunc(mapping(ctx, cache, changed), func(gateway types.NamespacedName) bool { return !serves(member, gateway.Namespace) })
	}
}

func routes(kind client.Object) fleet.Watch {
	return fleet.Watch{
		Object: kind,
		Indexes: map[string]client.IndexerFunc{
			parentIndex: func(route client.Object) []string { return indexKeys(translate.NewRoute(route).Parents()) },
			reportedKindIndex: func(route client.Object) (kinds []string) {
				for _, parent := range translate.NewRoute(route).ReportedParents() {
					kinds = append(kinds, parent.Kind.Kind)
				}
				return kinds
			},
			namespaceIndex: func(route client.Object) []string { return []string{route.GetNamespace()} },
			backendIndex: func(route client.Object) (backends []string) {
				for _, ref := range translate.NewRoute(route).Backends() {
					backends = append(backends, ref.String())
				}
				return backends
			},
			backendNamespaceIndex: func(route client.Object) (namespaces []string) {
				for _, ref := range translate.NewRoute(route).Backends() {
					if ref.Key.Namespace != route.GetNamespace() {
						namespaces = append(namespaces, ref.Key.Namespace)
					}
				}
				return namespaces
			},
		},
		Changed: routeChanged,
		Map: func(ctx context.Context, cache client.Reader, route client.Object) []types.NamespacedName {
			return gatewaysOf(ctx, cache, translate.NewRoute(route))
		},
	}
}

// routeChanged ignores a change of status, unless entries were lost or one of Warren's is for a parent that the route does not name.
func routeChanged(before, after client.Object) bool {
	was, is := translate.NewRoute(before), translate.NewRoute(after)
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		len(is.Status.Parents) < len(was.Status.Parents) ||
		slices.ContainsFunc(is.Status.Parents, func(entry gatewayv1.RouteParentStatus) bool {
			return entry.ControllerName == translate.ControllerName &&
				!slices.ContainsFunc(is.ParentRefs, func(ref gatewayv1.ParentReference) bool { return sameParentRef(ref, entry.ParentRef) })
		})
}

func labelsChanged(before, after client.Object) bool {
	return !maps.Equal(before.GetLabels(), after.GetLabels())
}

func toGatewaysOfClass(ctx context.Context, cache client.Reader, class client.Object) []types.NamespacedName {
	return reconcile.Matching(ctx, cache, &gatewayv1.GatewayList{}, "", func(gateway *gatewayv1.Gateway) bool {
		return string(gateway.Spec.GatewayClassName) == class.GetName()
	})
}

func toGatewaysUsing(kind schema.GroupKind) reconcile.MapFunc {
	return func(ctx context.Context, cache client.Reader, backend client.Object) []types.NamespacedName {
		return parentsBy(ctx, cache, backendIndex, translate.Reference{Kind: kind, Key: client.ObjectKeyFromObject(backend)}.String())
	}
}

func toGatewaysReferringInto(ctx context.Context, cache client.Reader, grant client.Object) []types.NamespacedName {
	target := grant.GetNamespace()
	refersInto := func(obj client.Object) bool {
		return obj.GetNamespace() != target &&
			slices.ContainsFunc(translate.CertificateRefsOf(obj), func(ref translate.CertificateRef) bool { return ref.To.Key.Namespace == target })
	}
	return slices.Concat(parentsBy(ctx, cache, backendNamespaceIndex, target),
		reconcile.Matching(ctx, cache, &gatewayv1.GatewayList{}, "", refersInto), gatewaysOfListenerSets(ctx, cache, refersInto))
}

func toGatewaysSelecting(ctx context.Context, cache client.Reader, namespace client.Object) []types.NamespacedName {
	name := namespace.GetName()
	candidates := append(parentsBy(ctx, cache, namespaceIndex, name), gatewaysOfListenerSets(ctx, cache, func(set client.Object) bool { return set.GetNamespace() == name })...)
	return slices.DeleteFunc(candidates, func(key types.NamespacedName) bool {
		gateway, err := cached[gatewayv1.Gateway](ctx, cache, key)
		listenerSets, _ := listenerSetsOf(ctx, cache, key) // The cluster may lack the kind.
		return err == nil && (gateway == nil || !translate.SelectsNamespaces(gateway, listenerSets))
	})
}

// gatewaysOfListenerSets returns the Gateways of the ListenerSets that match.
func gatewaysOfListenerSets(ctx context.Context, cache client.Reader, match func(client.Object) bool) (gateways []types.NamespacedName) {
	all, _ := listOf[*gatewayv1.ListenerSet](ctx, cache, &gatewayv1.ListenerSetList{}) // The cluster may lack the kind.
	for _, set := range all {
		if gateway, ok := translate.GatewayOf(set); ok && match(set) {
			gateways = append(gateways, gateway)
		}
	}
	return gateways
}

// toGatewaysServedBy maps a Deployment of connectors or agents to the Gateways whose publications it serves.
func toGatewaysServedBy(ctx context.Context, cache client.Reader, pods client.Object) (gateways []types.NamespacedName) {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pods), metav1.OwnerReference{})
	// Errors are ignored because either CRD may be missing, and then that kind publishes nothing.
	bindings, _ := reconcile.ListCached(ctx, cache, &cloudflarev1alpha1.TunnelBindingList{})
	for _, binding := range bindings {
		if ref, served := dataplane.ServingTunnel(binding.(*cloudflarev1alpha1.TunnelBinding)); served && ref.Kind == owner.Kind && ref.Name == owner.Name {
			gateways = append(gateways, gatewayOf(binding)...)
		}
	}
	endpoints, _ := reconcile.ListCached(ctx, cache, &ngrokv1alpha1.AgentEndpointList{}, client.InNamespace(pods.GetNamespace()))
	for _, endpoint := range endpoints {
		if admitted := endpoint.(*ngrokv1alpha1.AgentEndpoint).Status.Admitted; admitted != nil && admitted.Agent == pods.GetName() {
			gateways = append(gateways, gatewayOf(endpoint)...)
		}
	}
	return gateways
}

// parentsBy returns the Gateways of the routes that an index finds.
func parentsBy(ctx context.Context, cache client.Reader, index, value string) []types.NamespacedName {
	found, err := routesBy(ctx, cache, index, value)
	if err != nil && ctx.Err() == nil && !reconcile.IsUnwatched(err) {
		log.FromContext(ctx).Error(err, "Could not find what a change affects")
	}
	return gatewaysOf(ctx, cache, found...)
}

// gatewaysOf returns the Gateways that routes name in their specs or statuses, directly or through a ListenerSet.
func gatewaysOf(ctx context.Context, cache client.Reader, routes ...*translate.Route) (gateways []types.NamespacedName) {
	parents := sets.New[translate.Reference]()
	for _, route := range routes {
		parents.Insert(route.Parents()...)
	}
	for parent := range parents {
		if gateway, ok := gatewayBehind(ctx, cache, parent); ok {
			gateways = append(gateways, gateway)
		}
	}
	return gateways
}

// routesBy returns the routes that an index finds. They are the cache's own objects, and must not be changed.
func routesBy(ctx context.Context, cache client.Reader, index, value string) (found []*translate.Route, _ error) {
	for _, list := range []client.ObjectList{&gatewayv1.HTTPRouteList{}, &gatewayv1.GRPCRouteList{}} {
		routes, err := reconcile.ListCached(ctx, cache, list, client.MatchingFields{index: value})
		if err != nil {
			return nil, err
		}
		found = slices.Grow(found, len(routes))
		for _, route := range routes {
			found = append(found, translate.NewRoute(route))
		}
	}
	return found, nil
}

func indexKeys[T fmt.Stringer](values []T) (keys []string) {
	for _, value := range values {
		keys = append(keys, value.String())
	}
	return keys
}
