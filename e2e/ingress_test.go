package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestIngressesAreServedByTheirNamespacesGrants(t *testing.T) {
	t.Parallel()
	s, server := cloudflareStory(t, "--grant-grace-period=0s"), startServer(t)
	shop, blog := s.joinWholeServer(server).place, newPlace(t, server, "blog")
	s.grantCloudflare("main", warrenv1alpha1.Grant{Namespaces: []string{shop.namespace}, Hostnames: []string{hostnameOf("*")}},
		warrenv1alpha1.Grant{Namespaces: []string{blog.namespace}, Hostnames: []string{hostnameOf("blog")}})
	shop.runBackend("shop")
	blog.runBackend("blog")
	gateway := fleetGateway("main")
	gateway.Spec.Namespace, gateway.Spec.DefaultClass = "edge", true
	s.hub.create(gateway)
	proxy := shop.in("edge").runIngressProxy()
	s.awaitClusters(gateway, 1)

	t.Log("With no Gateway API, Ingresses are served, with the class or without one.")
	wildcard, posts := publicIngress("all", hostnameOf("*"), "shop"), publicIngress("posts", hostnameOf("blog"), "blog")
	posts.Spec.IngressClassName = nil
	blog.create(posts)
	assert.Equal(t, blog.awaitAddress(posts), s.recordOf("blog").Content)
	shop.create(wildcard)
	proxy.awaitAnswer(hostnameOf("any"), "shop")
	proxy.awaitAnswer(hostnameOf("blog"), "blog")
	s.awaitOrigin(hostnameOf("blog"), proxy.origin())

	t.Log("A host that is not granted is refused, though another's wildcard brings its requests to the proxy.")
	greedy := annotate(publicIngress("greedy", hostnameOf("pay"), "blog"), warrenv1alpha1.OnBehalfOfAnnotation, shop.namespace)
	blog.create(greedy)
	blog.awaitLatestEvent(greedy, "NotGranted", hostnameOf("pay"))
	proxy.awaitAnswer(hostnameOf("pay"), "shop")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, s.terminal(server).run("status").Stdout, "greedy") })

	t.Log("Routes attach to the same proxy once Gateway API is there.")
	installGatewayAPI(t, server)
	require.NoError(t, server.ApplyYAML(t.Context(), shop.namespace, fmt.Appendf(nil, `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: api},
  spec: {parentRefs: [{name: public, namespace: edge}], hostnames: [%s], rules: [{backendRefs: [{name: api, port: 80}]}]}}`, hostnameOf("api"))))
	shop.runBackend("api")
	proxy.awaitAnswer(hostnameOf("api"), "api")

	t.Log("The proxy's two replicas have a budget, and log requests when asked to.")
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: named(publicProxy)}
	proxy.awaitPresent(budget)
	s.hub.edit(gateway, func() { gateway.Spec.AccessLog = true })
	eventually(t, func(c *assert.CollectT) {
		proxy.awaitAnswer(hostnameOf("api"), "api")
		assert.Contains(c, proxy.pod.LogTail(), "HTTPRoute/"+shop.namespace+"/api")
	})

	t.Log("Another class is a deletion.")
	blog.edit(posts, func() { posts.Spec.IngressClassName = new("nginx") })
	blog.await(posts, func(c *assert.CollectT) {
		assert.Empty(c, posts.Status.LoadBalancer.Ingress)
		assert.ElementsMatch(c, []string{"*", "api"}, s.namesInZone())
	})

	s.hub.delete(gateway)
	proxy.awaitGone(deployment(publicProxy), budget, &networkingv1.IngressClass{ObjectMeta: named(publicClass)})
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, append(s.namesInZone(), s.tunnelNames()...)) })
}

func TestDeselectedClusterServesThroughItsGracePeriod(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, gateway, shop := s.join("east", eastServer), fleetGateway("main"), publicIngress("shop", hostnameOf("shop"), "shop")
	east.runBackend("shop")
	east.create(shop)
	s.hub.create(gateway)
	proxy := east.runIngressProxy()
	address := east.awaitAddress(shop)
	s.awaitClusters(gateway, 1, "ClassMissing")

	s.hub.edit(gateway, func() { gateway.Spec.ClusterSelector.MatchLabels = map[string]string{"env": "mistyped"} })
	s.awaitClusters(gateway, 0, "GrantWithdrawn")
	s.terminate("a")
	s.startReplicas("b")
	east.runBackend("next")
	east.edit(shop, func() { shop.Spec.Rules[0].HTTP.Paths[0].Backend.Service.Name = "next" })
	proxy.awaitAnswer(hostnameOf("shop"), "next")
	assert.Equal(t, address, east.awaitAddress(shop))
	assert.Equal(t, address, s.recordOf("shop").Content)

	s.hub.edit(gateway, func() { gateway.Spec.ClusterSelector.MatchLabels = nil })
	s.awaitClusters(gateway, 1, "ClassMissing")
	assert.Equal(t, address, s.recordOf("shop").Content)
}

func TestIngressFailsOverByClusterPriority(t *testing.T) {
	t.Parallel()
	s := failoverStory(t)
	east, west, gateway := s.join("east", eastServer), s.join("west", westServer).joinTeam("first"), fleetGateway("main")
	gateway.Spec.FailoverPriorities = []warrenv1alpha1.FailoverPriority{
		{ClusterSelector: teamGrant("first").ClusterSelector, Priority: 1}, {ClusterSelector: &metav1.LabelSelector{}, Priority: 2},
	}
	s.hub.create(gateway)
	origins := map[*spoke]string{}
	for _, sp := range []*spoke{east, west} {
		sp.setBackendReady(service("shop"), true)
		sp.create(service("shop", 80), publicIngress("shop", hostnameOf("shop"), "shop"))
		origins[sp] = sp.runIngressProxy().origin()
	}
	s.awaitOrigin(hostnameOf("shop"), origins[west])

	west.setBackendReady(service("shop"), false)
	s.awaitOrigin(hostnameOf("shop"), origins[east])
	west.setBackendReady(service("shop"), true)
	s.awaitOrigin(hostnameOf("shop"), origins[west])

	shop := &networkingv1.Ingress{ObjectMeta: named("shop")}
	east.edit(shop, func() { annotate(shop, warrenv1alpha1.FailoverPriorityAnnotation, "0") })
	s.awaitOrigin(hostnameOf("shop"), origins[east])
}

func TestIngressIsPublishedThroughNgrok(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t, "--grant-grace-period=0s")
	const host = "shop.ngrok.app"
	s.grantNgrok(warrenv1alpha1.Grant{Hostnames: []string{host}})
	gateway, shop, other := fleetGateway("ngrok"), publicIngress("shop", host, "shop"), publicIngress("other", "other.ngrok.app", "shop")
	east.runBackend("shop")
	east.create(shop, other)
	s.hub.create(gateway)
	proxy := east.runIngressProxy()
	agent, err := east.server.StartAgent(t.Context(), s.Ngrok, rig.AgentOptions{
		Namespace: east.namespace, Name: east.awaitAgentName(), Replica: "agent", Flags: []string{"--connect-to=*.svc.cluster.local:80=" + proxy.address.String()},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, agent.Kill()) })

	assert.Equal(t, host, east.awaitAddress(shop))
	eventually(t, func(c *assert.CollectT) {
		answer, _ := askHTTP(t.Context(), s.Ngrok.HTTPClient(), "https://"+host, host)
		assert.Equal(c, "shop", answer)
	})
	east.awaitLatestEvent(other, "NotGranted")
	proxy.awaitAnswer("other.ngrok.app", "404")

	s.hub.delete(gateway)
	east.awaitGone(deployment(publicProxy))
	east.awaitNoAgentEndpoint()
}

func TestAnotherControllersIngressClassIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, gateway := s.join("east", eastServer), fleetGateway("main")
	gateway.Name = unique("taken")
	class := &networkingv1.IngressClass{ObjectMeta: named(gateway.Name), Spec: networkingv1.IngressClassSpec{Controller: "k8s.io/ingress-nginx"}}
	east.create(class)
	s.hub.create(gateway)

	s.awaitClusters(gateway, 0, "ClassTaken")
	east.expectUntouched(class)
}

func TestHostileSpokesIngressTakesNoNeighboursHostname(t *testing.T) {
	t.Parallel()
	n, gateway := newNeighbours(t), fleetGateway("main")
	gateway.Spec.ClusterSelector = teamGrant("blog").ClusterSelector
	n.hub.create(gateway)
	theirs, own := publicIngress("theirs", hostnameOf("shop"), "blog"), publicIngress("own", hostnameOf("blog"), "blog")
	n.hostile.runBackend("blog")
	n.hostile.create(theirs, own)
	proxy := n.hostile.runIngressProxy()

	n.hostile.awaitLatestEvent(theirs, "NotGranted")
	proxy.awaitAnswer(hostnameOf("blog"), "blog")
	proxy.awaitAnswer(hostnameOf("shop"), "404")
}

func TestTenantCannotActForAFleetGateway(t *testing.T) {
	t.Parallel()
	s, server := cloudflareStory(t), startServer(t)
	s.joinWholeServer(server)
	s.grantCloudflare("main", warrenv1alpha1.Grant{Namespaces: []string{"shop"}})
	s.hub.create(fleetGateway("main"))
	tenant, forged := newPlace(t, server, "tenant"), s.newTunnel("forged")
	fromTheHub(&forged.Spec)
	tenant.create(annotate(forged, warrenv1alpha1.FleetGatewayAnnotation, publicClass, warrenv1alpha1.OnBehalfOfAnnotation, "shop"))

	assert.Contains(t, tenant.awaitReason(forged, "NotGranted"), "beside the proxy")
}

// The burst is more than one reconcile publishes. The benchmark's scenario ingress measures its time and its calls.
func TestEveryIngressOfABurstIsPublished(t *testing.T) {
	t.Parallel()
	const count = 200
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{Limits: warrenv1alpha1.GrantLimits{Hostnames: new(int32(count))}})
	east, gateway := s.join("east", eastServer), fleetGateway("main")
	east.runBackend("shop")
	s.hub.create(gateway)
	east.runIngressProxy()
	s.awaitClusters(gateway, 1, "ClassMissing")

	var names []string
	for i := range count {
		names = append(names, fmt.Sprint("shop", i))
		east.create(publicIngress(names[i], hostnameOf(names[i]), "shop"))
	}
	for _, name := range names {
		assert.Equal(t, east.awaitAddress(&networkingv1.Ingress{ObjectMeta: named(name)}), s.recordOf(name).Content)
	}
	assert.ElementsMatch(t, names, s.namesInZone())
}

func TestSettledFleetGatewayWritesNothing(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, gateway, shop := s.join("east", eastServer), fleetGateway("main"), publicIngress("shop", hostnameOf("shop"), "shop")
	east.runBackend("shop")
	east.create(shop)
	s.hub.create(gateway)
	east.runIngressProxy()
	east.awaitAddress(shop)
	s.awaitClusters(gateway, 1, "ClassMissing")
	east.awaitSyncRounds("ingress")

	s.hub.get(gateway)
	s.expectNoWrites(func() { east.awaitSyncRounds("ingress") }, east)
	s.hub.expectUntouched(gateway)
}

func TestIngressOfAFleetGatewayGetsItsKeyVaultCertificate(t *testing.T) {
	t.Parallel()
	v, ingress := newVaultSpoke(t), vaultIngress("shop")
	class := &networkingv1.IngressClass{ObjectMeta: named(unique("fleet")), Spec: networkingv1.IngressClassSpec{Controller: warrenv1alpha1.IngressControllerName}}
	ingress.Spec.IngressClassName = &class.Name
	v.create(class, ingress)

	v.awaitPresent(vaultClass("keyvault-shop"), deployment("keyvault-shop"))
}

func TestSpokeWithNoPermissionsForIngressesKeepsItsOtherFeatures(t *testing.T) {
	t.Parallel()
	s, server := cloudflareStory(t), startServer(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, role := s.joinWholeServer(server), &rbacv1.ClusterRole{ObjectMeta: named("warren-spoke:warren-system")}
	east.edit(role, func() {
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return len(rule.ResourceNames) == 0 && (slices.Contains(rule.Resources, "ingresses/status") || slices.Contains(rule.Resources, "ingressclasses"))
		})
	})
	s.terminate("a")
	s.startReplicas("b")
	gateway := fleetGateway("main")
	s.hub.create(gateway)

	assert.Contains(t, east.awaitFeature("ingress", warrenv1alpha1.FeatureForbidden), "ingressclasses")
	s.awaitClusters(gateway, 0, "FeatureNotRunning")
	east.withTunnel(fromTheHub)
}
