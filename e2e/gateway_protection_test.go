package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const denyAll = `{"on_http_request": [{"actions": [{"type": "deny", "config": {"status_code": 403}}]}]}`

// joinWithGateway adds a spoke with a running Gateway and the backend "shop", whose pod answers with the spoke's name.
func (s *story) joinWithGateway(name string, server *rig.Cluster) (*spoke, *gatewayFixture) {
	s.t.Helper()
	sp := s.newSpoke(name, server)
	s.terminal(server).add(sp)
	sp.awaitFeature("cloudflare", warrenv1alpha1.FeatureRunning)
	sp.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning)
	g := planGatewayFixture(sp.place)
	g.open(webListener)
	g.runBackendAs("shop", name)
	return sp, g
}

// editInfrastructure changes the Gateway's spec.infrastructure.annotations. An empty value removes the key.
func (g *gatewayFixture) editInfrastructure(key gatewayv1.AnnotationKey, value gatewayv1.AnnotationValue) {
	g.t.Helper()
	gateway := &gatewayv1.Gateway{ObjectMeta: named("edge")}
	g.edit(gateway, func() {
		infrastructure := gateway.Spec.Infrastructure
		if infrastructure.Annotations == nil {
			infrastructure.Annotations = map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{}
		}
		if infrastructure.Annotations[key] = value; value == "" {
			delete(infrastructure.Annotations, key)
		}
	})
}

// runAgentToProxy runs the spoke's agent with the Gateway's proxy, which is on loopback, for its upstream.
func (sp *spoke) runAgentToProxy() {
	sp.t.Helper()
	agent, err := sp.server.StartAgent(sp.t.Context(), sp.story.Ngrok, rig.AgentOptions{
		Namespace: sp.namespace, Name: sp.awaitAgentName(), Replica: "agent", Flags: []string{"--connect-to=*.svc.cluster.local=127.0.0.1"},
	})
	require.NoError(sp.t, err)
	sp.t.Cleanup(func() { assert.NoError(sp.t, agent.Kill()) })
}

func (g *gatewayFixture) awaitAnswer(host, path, want string) {
	g.t.Helper()
	eventually(g.t, func(c *assert.CollectT) {
		answer, _ := askHTTP(g.t.Context(), http.DefaultClient, "http://"+g.a.String()+path, host)
		assert.Equal(c, want, answer)
	})
}

func TestAGatewaysTrafficPolicyIsInForceOrNothingIsServed(t *testing.T) {
	t.Parallel()
	const host = "shop.ngrok.app"
	s := newStoryWith(t, noSync)
	east, g := s.joinWithGateway("east", sharedGatewayServer(t))
	settings := g.configure(map[string]string{"ngrok": "true"})
	shop := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: ["+host+"]")
	awaitVisit := func(want string) {
		t.Helper()
		eventually(t, func(c *assert.CollectT) {
			answer, _ := askHTTP(t.Context(), s.Ngrok.HTTPClient(), "https://"+host, "")
			assert.Equal(c, want, answer)
		})
	}
	east.runAgentToProxy()
	awaitVisit("east")
	awaitOffline := func() { east.traffic().awaitOnline("https://"+host, 0) }

	g.editInfrastructure(policyAnnotation, "closed")
	assert.Contains(t, g.awaitRouteStatus(shop, gatewayPublished, "TrafficPolicyError"), "closed does not exist")
	awaitOffline()

	policy := trafficPolicy("closed", denyAll)
	east.create(policy)
	g.awaitRouteStatus(shop, gatewayPublished, "Published")
	awaitVisit("403")

	east.edit(policy, func() { policy.Spec.Policy = rawJSON(`{"inbound": []}`) })
	g.awaitRouteStatus(shop, gatewayPublished, "TrafficPolicyError")
	awaitOffline()

	g.editInfrastructure(policyAnnotation, "")
	awaitVisit("east")

	// Hostnames stay published when the Gateway loses its parameters, but never without their policy.
	g.remove(settings)
	g.awaitGateway("Accepted", "InvalidParameters")
	g.editInfrastructure("k8s.ngrok.com/traffic-policy", "closed")
	awaitOffline()
	g.awaitAnswer(host, "/", "500")
	assert.Equal(t, []string{host}, s.reservedDomains())

	east.edit(policy, func() { policy.Spec.Policy = rawJSON(denyAll) })
	g.create(&corev1.ConfigMap{ObjectMeta: named(settings.Name), Data: settings.Data})
	awaitVisit("403")
}

func TestAGatewayOnCloudflareServesNothingWithoutTheProtectionThatItAsksFor(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, noSync)
	east, g := s.joinWithGateway("east", sharedGatewayServer(t))
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	s.allowAccess("main")
	tunnel := s.newTunnel("edge")
	fromTheHub(&tunnel.Spec)
	east.create(tunnel)
	g.configure(map[string]string{"cloudflareTunnel": tunnel.Name})
	shop := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: ["+hostnameOf("shop")+"]")
	g.awaitAnswer(hostnameOf("shop"), "/", "east")
	eventually(t, func(c *assert.CollectT) { assert.Len(c, s.Cloudflare.Zone.RecordsNamed(hostnameOf("shop")), 1) })

	g.editInfrastructure(policyAnnotation, "login")
	assert.Contains(t, g.awaitGateway("Accepted", annotationUnsupported), policyAnnotation)
	g.awaitAnswer(hostnameOf("shop"), "/", "500")
	blog := g.route(g.place, "HTTPRoute", "blog", "name: shop, port: 80", "hostnames: ["+hostnameOf("blog")+"]")
	g.awaitRouteStatus(blog, gatewayPublished, annotationUnsupported)
	assert.Equal(t, []string{"shop"}, s.namesInZone())

	g.editInfrastructure(policyAnnotation, "")
	g.awaitAnswer(hostnameOf("shop"), "/", "east")
	eventually(t, func(c *assert.CollectT) { assert.Len(c, s.namesInZone(), 2) })

	t.Log("A route that asks for an AccessPolicy is closed until that is in force, and then served only through the tunnel.")
	g.edit(shop, func() { annotate(shop, signInAnnotation, "staff") })
	g.awaitAnswer(hostnameOf("shop"), "/", "503")
	s.awaitVisit("shop", stranger, closed)
	s.expectNeverOpen("shop")
	s.hub.create(staffPolicy("staff"))
	assert.Equal(t, "AccessPolicy staff protects "+hostnameOf("shop"), g.awaitRouteStatus(shop, "warren.dev/AccessPolicy", "AccessPolicyInForce"))
	origin := fmt.Sprintf("http://%s.%s.svc.cluster.local:%d", edgeProxy, g.namespace, g.a.Port())
	s.awaitVisit("shop", staffMember, origin)
	s.awaitVisit("shop", stranger, "")
	s.awaitVisit("blog", stranger, origin)
	g.awaitAnswer(hostnameOf("shop"), "/", "403")
}

func TestARouteWhoseAnnotationAsksForProtectionFailsItsOwnRequests(t *testing.T) {
	t.Parallel()
	_, g := newStoryWith(t, noSync).joinWithGateway("east", sharedGatewayServer(t))
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.put(g.place, "HTTPRoute", "admin", "{parentRefs: [{name: edge}], rules: [{matches: [{path: {value: /admin}}], backendRefs: [{name: shop, port: 80}]}]}")
	admin := &gatewayv1.HTTPRoute{ObjectMeta: named("admin")}
	g.awaitRouteStatus(admin, "Accepted", "Accepted")

	g.edit(admin, func() { annotate(admin, policyAnnotation, "staff") })

	assert.Contains(t, g.awaitRouteStatus(admin, "ResolvedRefs", annotationUnsupported), policyAnnotation)
	g.awaitAnswer("", "/admin", "500")
	g.awaitAnswer("", "/", "east")
	g.unannotate(admin, policyAnnotation)
	g.awaitAnswer("", "/admin", "east")
}

func TestSourceRangesOnAGatewaysLoadBalancerOutlastAChangeOfListeners(t *testing.T) {
	t.Parallel()
	_, g := newStoryWith(t, noSync).joinWithGateway("east", sharedGatewayServer(t))
	g.configure(map[string]string{"serviceType": "LoadBalancer"})
	balancer, office := service(edgeProxy), []string{"192.0.2.0/24"}
	g.await(balancer, func(c *assert.CollectT) { assert.Equal(c, corev1.ServiceTypeLoadBalancer, balancer.Spec.Type) })
	g.edit(balancer, func() { balancer.Spec.LoadBalancerSourceRanges = office })

	gateway := &gatewayv1.Gateway{ObjectMeta: named("edge")}
	g.edit(gateway, func() { gateway.Spec.Listeners[0].Port = int32(g.b.Port()) })

	g.await(balancer, func(c *assert.CollectT) { assert.EqualValues(c, g.b.Port(), balancer.Spec.Ports[0].Port) })
	assert.Equal(t, office, balancer.Spec.LoadBalancerSourceRanges)
}

func TestAGatewayPublishesNothingToAServiceThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	s, server := newStoryWith(t, noSync), sharedGatewayServer(t)
	east := s.newSpoke("east", server)
	s.terminal(server).add(east)
	east.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning)
	g := planGatewayFixture(east.place)
	g.create(&corev1.Service{ObjectMeta: named(edgeProxy), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "ledger.bank.svc.cluster.local"}})
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"]}")
	g.configure(map[string]string{"ngrok": "true"})

	shop := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: [shop.ngrok.app]")

	g.awaitGateway("Programmed", "NameTaken")
	g.awaitRouteStatus(shop, gatewayPublished, "ProxyNotReady")
	assert.Empty(t, s.reservedDomains())
}
