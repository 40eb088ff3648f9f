package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	strrlController = "strrl.dev/cloudflare-tunnel-ingress-controller"
	strrlClass      = "cloudflare-tunnel"
)

func ingressClass(name, controller string) *networkingv1.IngressClass {
	return &networkingv1.IngressClass{ObjectMeta: named(name), Spec: networkingv1.IngressClassSpec{Controller: controller}}
}

// ingressOfClass sends some hosts to the Service shop.
func ingressOfClass(class, name string, hosts ...string) *networkingv1.Ingress {
	ing := publicIngress(name, hosts[0], "shop")
	ing.Spec.IngressClassName = &class
	for _, host := range hosts[1:] {
		ing.Spec.Rules = append(ing.Spec.Rules, publicIngress(name, host, "shop").Spec.Rules...)
	}
	return ing
}

// servedBefore stores an Ingress as another controller left it.
func (p place) servedBefore(ing *networkingv1.Ingress, finalizer, address string) {
	p.t.Helper()
	ing.Finalizers = []string{finalizer}
	p.create(ing)
	p.forgeStatus(ing, func() {
		ing.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: address}}
	})
}

func (sp *spoke) adopt(predecessors ...warrenv1alpha1.Predecessor) {
	sp.t.Helper()
	sp.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Adopt = predecessors })
}

// addSTRRLRecord adds a CNAME to a tunnel, and the TXT record that makes it STRRL's if isProven is set.
func (s *story) addSTRRLRecord(name, address string, isProven bool) cloudflaresim.Record {
	s.t.Helper()
	record, err := s.Cloudflare.Zone.AddRecord(cloudflaresim.Record{Type: cloudflaresim.CNAME, Name: hostnameOf(name), Content: address, Proxied: true, TTL: 1})
	require.NoError(s.t, err)
	if isProven {
		_, err = s.Cloudflare.Zone.AddRecord(cloudflaresim.Record{
			Type: cloudflaresim.TXT, Name: "_ctic_managed." + hostnameOf(name), Content: `{"controller":"` + strrlController + `","tunnel":"old"}`, TTL: 1,
		})
		require.NoError(s.t, err)
	}
	return record
}

// checkAfterEachCall has the replicas that start later call Cloudflare through a front that runs a check.
func (s *story) checkAfterEachCall(check func()) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Cloudflare.ServeHTTP(w, r)
		check()
	}))
	s.t.Cleanup(front.Close)
	s.Flags = append(s.Flags, "--cloudflare-api-url="+front.URL+cloudflaresim.BasePath)
}

func TestMovingInFromSTRRLSwitchesItsRecordsInPlace(t *testing.T) {
	t.Parallel()
	s, server := openStory(t, hubServer), startServer(t)
	old, err := s.Cloudflare.Account.AddTunnel("old", cloudflaresim.RemoteConfig)
	require.NoError(t, err)
	oldAddress := old.ID + ".cfargotunnel.com"
	before := s.addSTRRLRecord("shop", oldAddress, true)
	others := []cloudflaresim.Record{s.addSTRRLRecord("unproven", oldAddress, false), s.addSTRRLRecord("west", "0f0f0f0f-0000-4000-8000-000000000000.cfargotunnel.com", true)}
	s.checkAfterEachCall(func() {
		records := s.Cloudflare.Zone.RecordsNamed(before.Name)
		if assert.Len(t, records, 1) && records[0].Content != oldAddress {
			_, err := s.Cloudflare.Origin(before.Name, "/")
			assert.NoError(t, err, "the record has moved to a tunnel that cannot serve it") //nolint:testifylint // This runs on the simulator's goroutine, where require must not be used.
		}
		assert.Empty(t, s.Cloudflare.Zone.RecordsNamed(hostnameOf("new")))
	})
	s.Flags = append(s.Flags, unprompted)
	s.startReplicas("a")
	east := s.joinWholeServer(server)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})

	const finalizer = strrlController + "-controlled"
	class, controller := ingressClass(strrlClass, strrlController), usersDeployment("strrl")
	controller.Labels = map[string]string{"app.kubernetes.io/name": "cloudflare-tunnel-ingress-controller"}
	shop, dropped := ingressOfClass(strrlClass, "shop", hostnameOf("shop")), ingressOfClass(strrlClass, "dropped", hostnameOf("dropped"))
	strays := ingressOfClass(strrlClass, "strays", hostnameOf("unproven"), hostnameOf("west"), hostnameOf("new"))
	manual := annotate(ingressOfClass(strrlClass, "manual", hostnameOf("manual")), "cloudflare-tunnel-ingress-controller.strrl.dev/disable-dns-management", "true")
	east.runBackend("shop")
	east.create(class, controller, dropped)
	for _, ing := range []*networkingv1.Ingress{shop, strays, manual} {
		east.servedBefore(ing, finalizer, oldAddress)
	}
	previewed := s.terminal(server).run("check").Stdout
	assert.Contains(t, previewed, "/shop of class cloudflare-tunnel is served as it is")
	assert.Contains(t, previewed, "/dropped of class cloudflare-tunnel is refused: STRRL's controller did not serve")

	t.Log("Nothing is touched while the controller runs.")
	gateway := fleetGateway("main")
	gateway.Spec.Namespace = "edge"
	edge := east.in("edge")
	connectors := client.ObjectKey{Namespace: "edge", Name: "warren-tunnel-public"}
	s.Connectors.Stop(server, connectors)
	east.adopt(warrenv1alpha1.AdoptSTRRL)
	s.hub.create(gateway)
	proxy := edge.runIngressProxy()
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.terminal(server).run("check").Stdout, "STRRL's controller is still running")
	})
	east.expectUntouched(shop)

	t.Log("The record waits for Warren's connectors.")
	east.edit(controller, func() { controller.Spec.Replicas = new(int32(0)) })
	east.forgeStatus(controller, func() { controller.Status = appsv1.DeploymentStatus{} })
	east.delete(class)
	proxy.awaitAnswer(hostnameOf("shop"), "shop")
	east.awaitLatestEvent(shop, "TunnelNotConnected")
	assert.Equal(t, before, s.recordOf("shop"))

	s.Connectors.Start(server, connectors)
	s.awaitOrigin(hostnameOf("shop"), proxy.origin())
	after := s.recordOf("shop")
	assert.Equal(t, before.ID, after.ID)
	for _, ing := range []*networkingv1.Ingress{shop, manual} {
		east.await(ing, func(c *assert.CollectT) {
			assert.Empty(c, ing.Finalizers)
			assert.Equal(c, []networkingv1.IngressLoadBalancerIngress{{Hostname: after.Content}}, ing.Status.LoadBalancer.Ingress)
		})
		assert.EqualValues(t, 1, ing.Generation)
	}

	t.Log("What the controller did not serve for this cluster stays as it is.")
	east.awaitLatestEvent(dropped, "NotAdopted", "publishes nothing new")
	east.awaitLatestEvent(strays, "NotAdopted", hostnameOf("unproven")+" has no CNAME", hostnameOf("west")+" has no CNAME", hostnameOf("new")+" has no CNAME")
	proxy.awaitAnswer(hostnameOf("dropped"), "404")
	now := []cloudflaresim.Record{s.recordOf("unproven"), s.recordOf("west")}
	assert.Equal(t, others, now)
	assert.Equal(t, []string{"_ctic_managed.west", "shop", "unproven", "west"}, s.namesInZone())

	t.Log("The class stays adopted without spec.adopt, and an edit that STRRL refused is served.")
	east.adopt()
	east.runBackend("next")
	east.edit(shop, func() {
		path := &shop.Spec.Rules[0].HTTP.Paths[0]
		path.PathType, path.Backend.Service.Name = new(networkingv1.PathTypeExact), "next"
	})
	proxy.awaitAnswer(hostnameOf("shop"), "next")
	s.awaitClusters(gateway, 1)
}

func TestMovingInFromNgrokOperatorReplacesItsEndpoints(t *testing.T) {
	t.Parallel()
	s, server := newStoryWith(t, noSync), startServer(t)
	installAsNgrokOperator(t, server, "ngrok.k8s.ngrok.com_agentendpoints", "ngrok.k8s.ngrok.com_cloudendpoints", "ingress.k8s.ngrok.com_domains", "ngrok.k8s.ngrok.com_ngroktrafficpolicies")
	east := s.joinWholeServer(server)
	const plain, guarded, unserved = "shop.ngrok.app", "admin.ngrok.app", "new.ngrok.app"
	for _, host := range []string{plain, guarded} {
		reserved, err := s.Ngrok.Account.ReserveDomain(host, `{"owned-by":"ngrok-operator"}`)
		require.NoError(t, err)
		east.leftByOperator(ngrokDomain(strings.ReplaceAll(host, ".", "-"), host), nil, `{"id": "`+reserved.ID+`"}`)
	}
	online, err := s.Ngrok.Account.CreateCloudEndpoint("https://"+guarded, denyAll, false)
	require.NoError(t, err)
	collapsed, verbose, internal := agentEndpoint("shop", "https://"+plain), cloudEndpoint("admin", online.URL, denyAll), agentEndpoint("inner", "https://abcde-shop-80.internal")
	for endpoint, status := range map[client.Object]string{collapsed: "{}", internal: "{}", verbose: `{"id": "` + online.ID + `"}`} {
		endpoint.SetLabels(map[string]string{"k8s.ngrok.com/controller-name": "ngrok-operator-manager"})
		east.leftByOperator(endpoint, nil, status)
	}
	shop, admin := ingressOfClass("ngrok", "shop", plain, unserved), annotate(ingressOfClass("ngrok", "admin", guarded), policyAnnotation, "guard")
	east.runBackend("shop")
	east.create(ingressClass("ngrok", "k8s.ngrok.com/ingress-controller"), trafficPolicy("guard", denyAll))
	east.servedBefore(shop, "k8s.ngrok.com/finalizer", plain)
	east.servedBefore(admin, "ngrok.com/finalizer", guarded)

	gateway := fleetGateway("ngrok")
	gateway.Spec.Namespace = "edge"
	s.hub.create(gateway)
	east.adopt(warrenv1alpha1.AdoptNgrok)
	edge := east.in("edge")
	proxy := edge.runIngressProxy()
	east.awaitGone(collapsed, verbose, internal)
	agent, err := server.StartAgent(t.Context(), s.Ngrok, rig.AgentOptions{
		Namespace: "edge", Name: edge.awaitAgentName(), Replica: "agent", Flags: []string{"--connect-to=*.svc.cluster.local:80=" + proxy.address.String()},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, agent.Kill()) })

	for host, want := range map[string]string{plain: "shop", guarded: "403"} {
		eventually(t, func(c *assert.CollectT) {
			answer, _ := askHTTP(t.Context(), s.Ngrok.HTTPClient(), "https://"+host, host)
			assert.Equal(c, want, answer, host)
		})
	}
	proxy.awaitAnswer(guarded, "shop")
	assert.Empty(t, s.cloudEndpoints())
	east.awaitLatestEvent(shop, "NotAdopted", unserved)
	assert.ElementsMatch(t, []string{plain, guarded}, s.reservedDomains())
	assert.Zero(t, s.ngrokCalls(http.MethodPost, "/reserved")+s.ngrokCalls(http.MethodDelete, "/reserved"))

	t.Log("An Ingress whose policy has gone is closed, and one that is deleted goes.")
	east.delete(trafficPolicy("guard", denyAll))
	proxy.awaitAnswer(guarded, "503")
	east.remove(shop)
}

func TestMovingInIsPreviewedAndLeavesAnothersClassAloneUnderANamespacedRole(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	u, east, class := s.terminal(), s.newSpoke("east", eastServer), ingressClass(unique("nginx"), "k8s.io/ingress-nginx")
	u.succeed("cluster", "add", east.name, "--context", eastServer.Name, "--namespaces", east.namespace, "--service-account-namespace", east.namespace)
	east.awaitFeature("ingress", warrenv1alpha1.FeatureRunning)
	const nginx = "nginx.ingress.kubernetes.io/"
	plain := ingressOfClass(class.Name, "plain", hostnameOf("plain"))
	east.runBackend("shop")
	east.create(class, plain, ingressOfClass("traefik", "other", hostnameOf("other")),
		annotate(ingressOfClass(class.Name, "tuned", hostnameOf("tuned")), nginx+"enable-opentelemetry", "true"),
		annotate(ingressOfClass(class.Name, "snippet", hostnameOf("snippet")), nginx+"server-snippet", "deny all;"))

	previewed := u.run("check").Stdout
	assert.Regexp(t, `ingress +ok +Ingress \S+/plain of class \S+ is served as it is`, previewed)
	assert.Regexp(t, `/tuned of class \S+ is served with a difference: .*enable-opentelemetry`, previewed)
	assert.Regexp(t, `/snippet of class \S+ is refused: .*server-snippet`, previewed)
	assert.NotContains(t, previewed, "traefik")
	previewed = u.run("check", "--ingress-class", "traefik").Stdout
	assert.Contains(t, previewed, "/other of class traefik is served as it is")
	assert.NotContains(t, previewed, class.Name)
	assert.Empty(t, s.providerWrites())

	gateway := fleetGateway("main")
	gateway.Name = class.Name
	s.hub.create(gateway)
	s.awaitClusters(gateway, 0, "ClassTaken")
	east.expectUntouched(class)
	east.expectUntouched(plain)
	assert.Empty(t, s.namesInZone())

	t.Log("Under a name of its own, the FleetGateway serves with the same role.")
	s.hub.create(fleetGateway("main"))
	shop := publicIngress("shop", hostnameOf("shop"), "shop")
	east.create(shop)
	east.runIngressProxy().awaitAnswer(hostnameOf("shop"), "shop")
	assert.Equal(t, east.awaitAddress(shop), s.recordOf("shop").Content)
}
