package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Periodic reconciles are off here, so each change must requeue the Gateways that it affects.
func TestGateways(t *testing.T) {
	t.Parallel()
	s, server := openStory(t, hubServer), startServer(t)
	s.Flags = []string{"--sync-period=never"}
	s.startReplicas("a")
	east := s.joinWholeServer(server)
	assert.Contains(t, east.awaitFeature("gateway", warrenv1alpha1.FeatureCRDMissing), "gateways.gateway.networking.k8s.io")
	installGatewayAPI(t, server)
	east.awaitFeature("gateway", warrenv1alpha1.FeatureRunning)
	collectGarbage(t, server)

	for name, test := range map[string]func(*testing.T, *rig.Cluster){
		"statuses do not wait for pods, but Programmed does":               statusesComeBeforePods,
		"children are restored, and go with the Gateway":                   childrenFollowTheGateway,
		"another controller's Gateway is left alone":                       othersGatewaysAreLeftAlone,
		"bad parameters are reported while the proxy serves on":            badParametersStopNothing,
		"a static address can change, and a bad one loses nothing":         staticAddressesChange,
		"a route that there is no room for holds up no other":              largeRoutesAreRefused,
		"a withdrawn grant takes its Role despite bad parameters":          accessFollowsGrants,
		"labels and annotations go when they are no longer asked for":      removedInfrastructureKeysGo,
		"scaling outlasts a change and a new Gateway, which tidies up":     detachedProxiesAreAdopted,
		"a tunnel that serves nothing is not trusted, and failures show":   failedPublishingShows,
		"a Gateway that changes hands keeps what it detaches":              handingOverFollowsThePolicy,
		"what the garbage collector orphans first stays whole":             orphanedProxiesStayWhole,
		"a deleted route is unpublished though the proxy is held up":       unpublishingWaitsForNoProxy,
		"gRPC keeps its errors, trailers and streams":                      grpcPassesWhole,
		"gRPC is served over TLS, and follows a new certificate":           grpcOverTLS,
		"streams and WebSockets outlive a change and a shutdown":           streamsAreDrained,
		"a grant for GRPCRoutes counts, and one for HTTPRoutes does not":   grantsMatchTheRoutesKind,
		"deleting a grant stops the traffic":                               withdrawnGrantsStopTraffic,
		"grants add up":                                                    grantsAddUp,
		"a ServiceImport is followed from the arrival of its CRD":          importsAreFollowed,
		"a GRPCRoute serves on a listener that lists its kind":             listedKindsServe,
		"a strict listener neither serves a route nor vetoes it":           listenersAreJudgedAlone,
		"a namespace's labels attach and detach its routes":                labelsAttachRoutes,
		"a removed parent is pruned, and another controller's entry stays": removedParentsArePruned,
		"two parents have one stable entry each":                           twoParentsKeepTheirEntries,
		"several replicas have a budget, unless the user has one":          replicasHaveABudget,
		"a parameter turns on the access log":                              requestsAreLogged,
		"an HTTPRoute and a GRPCRoute share a hostname":                    kindsShareAHostname,
		"a port that the Service lacks is not found":                       absentPortsAreNotFound,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
	t.Run("later kinds are served as their CRDs and permissions arrive", func(t *testing.T) { laterKindsArrive(t, server) })
}

func statusesComeBeforePods(t *testing.T, server *rig.Cluster) {
	g := planGatewayFixture(newPlace(t, server, "site"))
	g.runBackend("shop")
	route := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"]}")

	g.awaitRouteStatus(route, "Accepted", "Accepted")
	g.awaitGateway("Accepted", "Accepted")
	assert.Contains(t, g.awaitGateway("Programmed", "Pending"), "no ready pod")
	workload := deployment(edgeProxy)
	g.get(workload)
	pod := workload.Spec.Template.Spec
	pod.ServiceAccountName, pod.DeprecatedServiceAccount = "", ""
	g.expectRestricted(pod)

	g.startProxy("first")
	assert.Equal(t, "shop", g.ask(g.a, ""), "a ready proxy has its routes and endpoints")
	g.awaitGateway("Programmed", "Programmed")

	// A listener that the proxy cannot open is not programmed, and the others serve on.
	taken := g.startPod("squatter").HTTPAddr.Port
	g.put(g.place, "Gateway", "edge", fmt.Sprintf("{gatewayClassName: warren, listeners: [%s, {name: more, port: %d, protocol: HTTP}]}", webListener, taken))
	assert.Contains(t, g.awaitGateway("Programmed", "Invalid"), "address already in use")
	assert.Equal(t, "shop", g.ask(g.a, ""))
}

func childrenFollowTheGateway(t *testing.T, server *rig.Cluster) {
	g, depot := newGatewayFixture(t, server, webListener), newPlace(t, server, "depot")
	depot.runBackend("stock")
	g.grant(depot, "all", "HTTPRoute", toServices)
	route := g.route(g.place, "HTTPRoute", "stock", "name: stock, port: 80, namespace: "+depot.namespace)
	g.awaitHTTP(g.a, "stock")
	children := []client.Object{
		secret(edgeProxy), service(edgeProxy), &corev1.ConfigMap{ObjectMeta: named(edgeProxy)},
		&rbacv1.Role{ObjectMeta: named(edgeProxy)}, &rbacv1.RoleBinding{ObjectMeta: named(edgeProxy)},
	}
	for _, child := range children {
		g.expectRestored(child)
		assert.Equal(t, "stock", g.ask(g.a, ""))
	}
	g.awaitGateway("Programmed", "Programmed")
	var access rbacv1.RoleBindingList
	require.NoError(t, server.List(t.Context(), &access, client.InNamespace(depot.namespace)))
	require.Len(t, access.Items, 1)

	g.remove(&gatewayv1.Gateway{ObjectMeta: named("edge")})

	g.awaitGone(append(children, deployment(edgeProxy))...)
	depot.awaitGone(&access.Items[0])
	g.await(route, func(c *assert.CollectT) { assert.Empty(c, parentsOf(route)) })
}

func othersGatewaysAreLeftAlone(t *testing.T, server *rig.Cluster) {
	g := newGatewayFixture(t, server, webListener)
	class := unique("other")
	g.put(g.place, "GatewayClass", class, "{controllerName: example.com/other}")
	g.put(g.place, "Gateway", "theirs", "{gatewayClassName: "+class+", listeners: ["+webListener+"]}")
	theirs := &gatewayv1.Gateway{ObjectMeta: named("theirs")}
	g.get(theirs)
	route := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitRouteStatus(route, "Accepted", "Accepted")

	// A class that does not exist may be a typo, so nothing is deleted.
	edge := &gatewayv1.Gateway{ObjectMeta: named("edge")}
	g.edit(edge, func() { edge.Spec.GatewayClassName = "waren" })
	assert.Contains(t, g.awaitGateway("Accepted", "Pending"), "waren")
	g.get(deployment(edgeProxy))

	g.edit(edge, func() { edge.Spec.GatewayClassName = gatewayv1.ObjectName(class) })
	g.await(edge, func(c *assert.CollectT) { assert.Empty(c, edge.Finalizers) })
	g.expectAbsent(deployment(edgeProxy))
	g.get(route)
	assert.Empty(t, parentsOf(route))
	g.expectUntouched(theirs)
	assert.Empty(t, theirs.Finalizers)
}

// configure gives the Gateway parameters.
func (g *gatewayFixture) configure(data map[string]string) *corev1.ConfigMap {
	g.t.Helper()
	settings, edge := &corev1.ConfigMap{ObjectMeta: named("settings"), Data: data}, &gatewayv1.Gateway{ObjectMeta: named("edge")}
	g.create(settings)
	g.edit(edge, func() {
		edge.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{ParametersRef: &gatewayv1.LocalParametersReference{Kind: "ConfigMap", Name: settings.Name}}
	})
	return settings
}

func badParametersStopNothing(t *testing.T, server *rig.Cluster) {
	g, workload := newGatewayFixture(t, server, webListener), deployment(edgeProxy)
	settings := g.configure(map[string]string{"replicas": "3"})
	g.await(workload, func(c *assert.CollectT) { assert.Equal(c, new(int32(3)), workload.Spec.Replicas) })

	g.edit(settings, func() { settings.Data["replicas"] = "many" })

	assert.Contains(t, g.awaitGateway("Accepted", "InvalidParameters"), `"many"`)
	g.runBackend("shop")
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitHTTP(g.a, "shop")
	g.expectUntouched(workload)
}

func staticAddressesChange(t *testing.T, server *rig.Cluster) {
	g, edge, front := newGatewayFixture(t, server, webListener), &gatewayv1.Gateway{ObjectMeta: named("edge")}, service(edgeProxy)
	ask := func(address string) {
		g.edit(edge, func() { edge.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Value: address}} })
	}
	ask("10.96.0.77")
	g.await(edge, func(c *assert.CollectT) {
		assert.Equal(c, []gatewayv1.GatewayStatusAddress{{Type: new(gatewayv1.IPAddressType), Value: "10.96.0.77"}}, edge.Status.Addresses)
	})
	g.get(front)

	for _, unusable := range []string{"192.0.2.1", "10.96.0.1"} {
		ask(unusable)
		assert.Contains(t, g.awaitGateway("Programmed", "AddressNotUsable"), unusable)
		g.expectUntouched(front)
	}

	ask("192.0.2.80")
	assert.Contains(t, g.awaitGateway("Programmed", "AddressNotUsable"), "serviceType: LoadBalancer")
	g.configure(map[string]string{"serviceType": "LoadBalancer"})
	g.await(front, func(c *assert.CollectT) { assert.Equal(c, "192.0.2.80", front.Spec.LoadBalancerIP) })
}

func largeRoutesAreRefused(t *testing.T, server *rig.Cluster) {
	g := newGatewayFixture(t, server, webListener)
	g.runBackend("shop")
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitHTTP(g.a, "shop")

	// Each route has nearly 1 MiB of text that compresses badly.
	var large []client.Object
	for i := range 2 {
		route := &gatewayv1.HTTPRoute{ObjectMeta: named(fmt.Sprint("large-", i))}
		route.Spec.ParentRefs, route.Spec.Hostnames = []gatewayv1.ParentReference{{Name: "edge"}}, []gatewayv1.Hostname{"large.example.com"}
		for range 16 {
			edits := &gatewayv1.HTTPHeaderFilter{}
			for j := range 16 {
				var value strings.Builder
				for value.Len() < 4000 {
					value.WriteString(rand.Text())
				}
				edits.Set = append(edits.Set, gatewayv1.HTTPHeader{Name: gatewayv1.HTTPHeaderName(fmt.Sprint("x-", j)), Value: value.String()})
			}
			route.Spec.Rules = append(route.Spec.Rules, gatewayv1.HTTPRouteRule{
				Filters: []gatewayv1.HTTPRouteFilter{{Type: gatewayv1.HTTPRouteFilterRequestHeaderModifier, RequestHeaderModifier: edits}},
			})
		}
		g.create(route)
		g.awaitRouteStatus(route, "Accepted", []string{"Accepted", "TooLarge"}[i])
		large = append(large, route)
	}

	g.runBackend("next")
	g.route(g.place, "HTTPRoute", "shop", "name: next, port: 80")
	g.awaitHTTP(g.a, "next")
	g.awaitGateway("Programmed", "Programmed")
	g.remove(large[0])
	g.awaitRouteStatus(large[1], "Accepted", "Accepted")
}

// routeToOtherNamespace routes to a backend in another namespace, and returns the grant and the Role that this takes.
func (g *gatewayFixture) routeToOtherNamespace(depot place) (grant, role client.Object) {
	g.t.Helper()
	depot.runBackend("stock")
	grant = g.grant(depot, "all", "HTTPRoute", toServices)
	g.route(g.place, "HTTPRoute", "stock", "name: stock, port: 80, namespace: "+depot.namespace)
	g.awaitHTTP(g.a, "stock")
	var roles rbacv1.RoleList
	require.NoError(g.t, g.server.List(g.t.Context(), &roles, client.InNamespace(depot.namespace)))
	require.Len(g.t, roles.Items, 1)
	return grant, &roles.Items[0]
}

func accessFollowsGrants(t *testing.T, server *rig.Cluster) {
	g, depot := newGatewayFixture(t, server, webListener), newPlace(t, server, "depot")
	grant, role := g.routeToOtherNamespace(depot)
	g.configure(map[string]string{"replicas": "many"})
	g.awaitGateway("Accepted", "InvalidParameters")

	depot.delete(grant)

	depot.awaitGone(role, &rbacv1.RoleBinding{ObjectMeta: named(role.GetName())})
	g.get(deployment(edgeProxy))
}

func removedInfrastructureKeysGo(t *testing.T, server *rig.Cluster) {
	g, front := newGatewayFixture(t, server, webListener), service(edgeProxy)
	ask := func(infrastructure string) {
		g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"], infrastructure: {"+infrastructure+"}}")
	}
	ask("labels: {team: a, tier: web}, annotations: {example.com/internal: 'true'}")
	g.await(front, func(c *assert.CollectT) { assert.Contains(c, front.Annotations, "example.com/internal") })
	g.edit(front, func() { front.Annotations["example.com/theirs"] = "kept" })

	ask("labels: {team: a}")

	g.await(front, func(c *assert.CollectT) {
		assert.NotContains(c, front.Annotations, "example.com/internal")
		assert.NotContains(c, front.Labels, "tier")
	})
	assert.Contains(t, front.Annotations, "example.com/theirs")
	assert.Contains(t, front.Labels, "team")
}

func detachedProxiesAreAdopted(t *testing.T, server *rig.Cluster) {
	g, depot := newGatewayFixture(t, server, webListener), newPlace(t, server, "depot")
	grant, role := g.routeToOtherNamespace(depot)
	edge, workload := &gatewayv1.Gateway{ObjectMeta: named("edge")}, deployment(edgeProxy)
	g.edit(workload, func() {
		workload.Spec.Replicas = new(int32(4))
		metav1.SetMetaDataAnnotation(&workload.Spec.Template.ObjectMeta, kubectlRestartedAt, "noon")
	})
	g.edit(edge, func() {
		metav1.SetMetaDataAnnotation(&edge.ObjectMeta, "warren.dev/reconcile-policy", "detach-on-delete")
	})
	g.remove(edge)
	depot.delete(grant)
	depot.get(role)

	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"]}")

	depot.awaitGone(role)
	g.await(workload, func(c *assert.CollectT) { assert.NotEmpty(c, workload.OwnerReferences) })
	assert.Equal(t, new(int32(4)), workload.Spec.Replicas)
	assert.Contains(t, workload.Spec.Template.Annotations, kubectlRestartedAt)
}

func failedPublishingShows(t *testing.T, server *rig.Cluster) {
	g := newGatewayFixture(t, server, webListener)
	// This Deployment stands in for the connectors of a tunnel that does not take the binding.
	connectors, pods := deployment("closed"), map[string]string{"app": "closed"}
	connectors.Labels = map[string]string{"app.kubernetes.io/managed-by": "warren"}
	connectors.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Tunnel", Name: "closed", UID: "1", Controller: new(true)}}
	connectors.Spec.Selector, connectors.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: pods}, pods
	connectors.Spec.Template.Spec.Containers = []corev1.Container{{Name: "connector", Image: "localhost/connector"}}
	g.create(connectors)
	g.configure(map[string]string{"cloudflareTunnel": "closed"})
	route := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: [shop.example.com]")
	g.awaitRefusal(route, "shop.example.com: ")
	var services corev1.ServiceList
	require.NoError(t, server.List(t.Context(), &services, client.InNamespace(g.namespace)))
	assert.Len(t, services.Items, 1, "only the proxy's")

	var bindings cloudflarev1alpha1.TunnelBindingList
	require.NoError(t, server.List(t.Context(), &bindings, client.InNamespace(g.namespace)))
	require.Len(t, bindings.Items, 1)
	theirs := &bindings.Items[0]
	g.edit(theirs, func() { theirs.Labels, theirs.Annotations, theirs.OwnerReferences = nil, nil, nil })

	assert.Contains(t, g.awaitRouteStatus(route, gatewayPublished, "NameTaken"), theirs.Name)
	g.awaitGateway(gatewayPublished, "NameTaken")
	g.awaitGateway("Programmed", "Programmed")
}

// bindShop publishes a route through a tunnel that does not exist, and returns the route and its binding.
func (g *gatewayFixture) bindShop() (route, binding client.Object) {
	g.t.Helper()
	g.configure(map[string]string{"cloudflareTunnel": "absent"})
	route = g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: [shop.example.com]")
	var bindings cloudflarev1alpha1.TunnelBindingList
	eventually(g.t, func(c *assert.CollectT) {
		require.NoError(c, g.server.List(g.t.Context(), &bindings, client.InNamespace(g.namespace)))
		require.Len(c, bindings.Items, 1)
	})
	return route, &bindings.Items[0]
}

func handingOverFollowsThePolicy(t *testing.T, server *rig.Cluster) {
	g, edge, class := newGatewayFixture(t, server, webListener), &gatewayv1.Gateway{ObjectMeta: named("edge")}, unique("other")
	g.put(g.place, "GatewayClass", class, "{controllerName: example.com/other}")
	_, binding := g.bindShop()
	g.await(edge, func(c *assert.CollectT) {
		assert.NotNil(c, meta.FindStatusCondition(edge.Status.Conditions, gatewayPublished))
	})
	g.annotate(edge, warrenv1alpha1.ReconcilePolicyAnnotation, "detach-on-delete")

	g.edit(edge, func() { edge.Spec.GatewayClassName = gatewayv1.ObjectName(class) })

	g.await(edge, func(c *assert.CollectT) { assert.Empty(c, edge.Finalizers) })
	for _, child := range []client.Object{binding, deployment(edgeProxy), service(edgeProxy), secret(edgeProxy)} {
		g.await(child, func(c *assert.CollectT) { assert.Empty(c, child.GetOwnerReferences(), "%T", child) })
	}
	g.await(edge, func(c *assert.CollectT) {
		assert.Nil(c, meta.FindStatusCondition(edge.Status.Conditions, gatewayPublished))
	})
}

func orphanedProxiesStayWhole(t *testing.T, server *rig.Cluster) {
	g, depot := newGatewayFixture(t, server, webListener), newPlace(t, server, "depot")
	_, role := g.routeToOtherNamespace(depot)
	route, binding := g.bindShop()
	edge := &gatewayv1.Gateway{ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: "edge"}}

	// A mistyped policy keeps Warren from acting until the garbage collector has orphaned the children.
	g.annotate(edge, warrenv1alpha1.ReconcilePolicyAnnotation, "wait")
	g.awaitLatestEvent(edge, "InvalidPolicy")
	require.NoError(t, server.Delete(t.Context(), edge, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	g.await(edge, func(c *assert.CollectT) { assert.NotContains(c, edge.Finalizers, metav1.FinalizerOrphanDependents) })
	g.annotate(edge, warrenv1alpha1.ReconcilePolicyAnnotation, "")

	g.awaitGone(edge)
	g.expectUncollected(binding, deployment(edgeProxy), service(edgeProxy), secret(edgeProxy), serviceAccount(edgeProxy, nil),
		&corev1.ConfigMap{ObjectMeta: named(edgeProxy)}, &rbacv1.Role{ObjectMeta: named(edgeProxy)}, &rbacv1.RoleBinding{ObjectMeta: named(edgeProxy)})
	depot.get(role)
	g.remove(route)
	g.get(binding)
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"]}")
	g.awaitGone(binding)
}

func unpublishingWaitsForNoProxy(t *testing.T, server *rig.Cluster) {
	g, edge, front := newGatewayFixture(t, server, webListener), &gatewayv1.Gateway{ObjectMeta: named("edge")}, service(edgeProxy)
	route, binding := g.bindShop()
	g.get(front)
	g.edit(edge, func() { edge.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Value: "192.0.2.1"}} })
	g.awaitGateway("Programmed", "AddressNotUsable")

	g.remove(route)

	g.awaitGone(binding)
	g.expectUntouched(front)
}

func (p place) label(key, value string) {
	p.t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: named(p.namespace)}
	p.edit(namespace, func() { metav1.SetMetaDataLabel(&namespace.ObjectMeta, key, value) })
}

// outdatedProxySkipsTheRollout replaces replica b with one whose image has failed in another cluster.
func outdatedProxySkipsTheRollout(s *story, g *gatewayFixture) {
	const image = "localhost/warren:later"
	s.terminate("b")
	stopped := &warrenv1alpha1.FleetRollout{
		ObjectMeta: named(fmt.Sprintf("proxy-%.8x", sha256.Sum256([]byte(image)))),
		Spec:       warrenv1alpha1.FleetRolloutSpec{Workload: "proxy", Image: image},
		Status: warrenv1alpha1.FleetRolloutStatus{Wave: []warrenv1alpha1.RolloutDeployment{
			{Cluster: "west", Namespace: "shop", Name: edgeProxy, Progress: warrenv1alpha1.RolloutFailed, Since: metav1.Now()},
		}},
	}
	s.hub.create(stopped)
	s.Flags = append(s.Flags, "--image="+image)
	s.startReplicas("c")
	workload := deployment(edgeProxy)
	g.await(workload, func(c *assert.CollectT) { assert.Contains(c, workload.Annotations["warren.dev/rollout"], image) })
	require.NotEqual(g.t, image, workload.Spec.Template.Spec.Containers[0].Image)

	refusal := client.RawPatch(types.MergePatchType, []byte(`{"data": {"earlier": "{\"error\": \"reading the snapshot: json: unknown field\"}"}}`))
	g.await(workload, func(c *assert.CollectT) {
		// A running pod restores its report too.
		if !assert.Equal(c, image, workload.Spec.Template.Spec.Containers[0].Image) {
			assert.NoError(c, g.server.Patch(g.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: edgeProxy}}, refusal))
		}
	})
}

func TestAGatewayIsQuietAndOutlivesItsHubAndItsCRDs(t *testing.T) {
	t.Parallel()
	s, server := newStory(t, "a"), startServer(t)
	installGatewayAPI(t, server)
	collectGarbage(t, server)
	// This spoke is scoped to one namespace.
	east := s.join("east", server)
	east.awaitFeature("cloudflare", warrenv1alpha1.FeatureRunning)
	east.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning)
	g := planGatewayFixture(east.place)
	g.label("team", "a")
	g.open("{name: web, port: $A, protocol: HTTP, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {team: a}}}}}")
	old := g.runBackend("shop")
	route := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitHTTP(g.a, "shop")
	g.put(g.place, "HTTPRoute", "astray", "{parentRefs: [{name: edge, namespace: unserved}]}")
	east.awaitSyncRounds("gateway")
	assert.NotContains(t, s.logOf(s.Replicas()[0]), "unserved")
	s.expectNoWrites(func() { east.awaitSyncRounds("gateway") }, east)

	// The API server's own Service has this address, in a namespace that Warren cannot read.
	edge, front := &gatewayv1.Gateway{ObjectMeta: named("edge")}, service(edgeProxy)
	g.get(front)
	g.edit(edge, func() { edge.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Value: "10.96.0.1"}} })
	assert.Contains(t, g.awaitGateway("Programmed", "AddressNotUsable"), "delete Service "+edgeProxy)
	g.expectUntouched(front)
	g.edit(edge, func() { edge.Spec.Addresses[0].Value = "10.96.0.77" })
	g.awaitGateway("Programmed", "AddressNotUsable")
	g.expectRestored(front)
	assert.Equal(t, "10.96.0.77", front.Spec.ClusterIP)

	s.terminate("a")
	require.NoError(t, g.proxy.Terminate(t.Context()))
	g.startProxy("second")
	assert.Equal(t, "shop", g.ask(g.a, ""))
	g.create(g.startPod("successor").Slice(g.namespace, discoveryv1.LabelServiceName, "shop"))
	g.delete(old.Slice(g.namespace, discoveryv1.LabelServiceName, "shop"))
	old.Close()
	g.awaitHTTP(g.a, "successor")

	stored := secret(edgeProxy)
	g.edit(stored, func() { stored.Data["snapshot.json.gz"] = []byte("damaged") })
	eventually(t, func(c *assert.CollectT) {
		metrics, err := g.proxy.Metrics(t.Context())
		require.NoError(c, err)
		assert.Equal(c, 1, metrics.Select("warren_proxy_snapshot_stale", nil).Total())
		assert.Positive(c, metrics.Select("warren_proxy_requests_total", model.LabelSet{"code": "200"}).Total())
	})
	assert.Equal(t, "successor", g.ask(g.a, ""))

	const upgraded = "localhost/warren:next"
	s.Flags = append(s.Flags, "--image="+upgraded, "--image-pull-secrets=registry")
	s.startReplicas("b")
	workload := deployment(edgeProxy)
	g.await(workload, func(c *assert.CollectT) { assert.Equal(c, upgraded, workload.Spec.Template.Spec.Containers[0].Image) })
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, workload.Spec.Template.Spec.ImagePullSecrets)
	require.Len(t, s.rollouts(t), 1, "a new image comes in a wave")
	assert.Equal(t, upgraded, s.rollouts(t)[0].Spec.Image)
	g.await(stored, func(c *assert.CollectT) { assert.NotEqual(c, "damaged", string(stored.Data["snapshot.json.gz"])) })
	outdatedProxySkipsTheRollout(s, g)
	g.remove(crd("httproutes.gateway.networking.k8s.io"))
	east.awaitFeature("gateway", warrenv1alpha1.FeatureCRDMissing)
	g.awaitFinalizers(nil, &gatewayv1.Gateway{ObjectMeta: named("edge")})
	assert.Equal(t, stored.Data, reread(t, g.place, stored).Data)
	assert.Equal(t, "successor", g.ask(g.a, ""))

	installGatewayAPI(t, server)
	east.awaitFeature("gateway", warrenv1alpha1.FeatureRunning)
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitRouteStatus(route, "Accepted", "Accepted")
	g.remove(crd("gateways.gateway.networking.k8s.io"))
	g.expectUncollected(workload, stored)
	g.awaitHTTP(g.a, "successor")
}
