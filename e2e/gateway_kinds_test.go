package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/util/cert"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/e2e/internal/programs"
	"github.com/warren-operator/warren/e2e/internal/rig"
)

const kindsWatched = "warren.dev/KindsWatched"

func replicasHaveABudget(t *testing.T, server *rig.Cluster) {
	g, workload, budget := newGatewayFixture(t, server, webListener), deployment(edgeProxy), &policyv1.PodDisruptionBudget{ObjectMeta: named(edgeProxy)}
	scale := func(replicas int32) { g.edit(workload, func() { workload.Spec.Replicas = &replicas }) }
	g.expectAbsent(budget)

	scale(3)
	g.await(budget, func(c *assert.CollectT) { assert.Equal(c, workload.Spec.Selector, budget.Spec.Selector) })
	assert.Equal(t, 1, budget.Spec.MaxUnavailable.IntValue())
	require.Len(t, workload.Spec.Template.Spec.TopologySpreadConstraints, 1)
	assert.Equal(t, corev1.LabelHostname, workload.Spec.Template.Spec.TopologySpreadConstraints[0].TopologyKey)
	scale(1)
	g.awaitGone(budget)

	g.create(&policyv1.PodDisruptionBudget{ObjectMeta: named("theirs"), Spec: policyv1.PodDisruptionBudgetSpec{Selector: workload.Spec.Selector}})
	g.configure(map[string]string{"replicas": "2"})
	g.await(workload, func(c *assert.CollectT) { assert.Equal(c, new(int32(2)), workload.Spec.Replicas) })
	g.awaitRouteStatus(g.route(g.place, "HTTPRoute", "later", "name: shop, port: 80"), "Accepted", "Accepted")
	g.expectAbsent(budget)
}

func requestsAreLogged(t *testing.T, server *rig.Cluster) {
	g := newGatewayFixture(t, server, webListener)
	g.runBackend("shop")
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	g.awaitHTTP(g.a, "shop")
	route := "HTTPRoute/" + g.namespace + "/shop"
	assert.NotContains(t, g.proxy.LogTail(), route)

	g.configure(map[string]string{"accessLog": "true"})

	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, "shop", g.ask(g.a, ""))
		assert.Contains(c, g.proxy.LogTail(), route)
	})
}

func kindsShareAHostname(t *testing.T, server *rig.Cluster) {
	g := newGatewayFixture(t, server, webListener)
	g.runBackend("control")
	g.runBackend("pages")

	g.awaitRouteStatus(g.route(g.place, "GRPCRoute", "control", "name: control, port: 90"), "Accepted", "Accepted")
	g.awaitRouteStatus(g.route(g.place, "HTTPRoute", "pages", "name: pages, port: 80"), "Accepted", "Accepted")

	g.awaitHTTP(g.a, "pages")
	g.awaitGRPC(g.dialGRPC(g.a.String(), nil), "control")
}

// runTLSBackend makes a Service whose pod speaks only TLS, on port 443, and returns its authority.
func (p place) runTLSBackend(name, hostname string) string {
	p.t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(hostname, nil, nil)
	require.NoError(p.t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(p.t, err)
	pod := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) }))
	pod.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	pod.StartTLS()
	p.t.Cleanup(pod.Close)
	slice := p.startPod(name).Slice(p.namespace, discoveryv1.LabelServiceName, name)
	slice.Ports = []discoveryv1.EndpointPort{{Port: new(int32(netip.MustParseAddrPort(pod.Listener.Addr().String()).Port()))}}
	p.create(slice, &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443}}}})
	return string(certificate)
}

func laterKindsArrive(t *testing.T, server *rig.Cluster) {
	ctx, g := t.Context(), newGatewayFixture(t, server, webListener)
	authority := &corev1.ConfigMap{ObjectMeta: named("authority"), Data: map[string]string{"ca.crt": g.runTLSBackend("vault", "vault.example.com")}}
	g.create(authority)
	g.runBackend("shop")
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80")
	// With no periodic reconciles, only a change makes the hub look again.
	awaitUnwatched := func(reason string) {
		edge := &gatewayv1.Gateway{ObjectMeta: named("edge")}
		g.await(edge, func(c *assert.CollectT) {
			g.route(g.place, "HTTPRoute", "touched", "name: shop, port: 80", "hostnames: ["+unique("touched")+".example.com]")
			checkReason(c, edge, edge.Status.Conditions, kindsWatched, reason)
		})
	}
	readCRD := func(channel, resource string) *apiextensionsv1.CustomResourceDefinition {
		manifest, err := programs.ReadFromModule(ctx, "sigs.k8s.io/gateway-api", "config/crd/"+channel+"/gateway.networking.k8s.io_"+resource+".yaml")
		require.NoError(t, err)
		definition := &apiextensionsv1.CustomResourceDefinition{}
		require.NoError(t, yaml.Unmarshal(manifest, definition))
		return definition
	}

	t.Log("The spoke has an earlier release's roles, and an earlier BackendTLSPolicy")
	role := &rbacv1.ClusterRole{ObjectMeta: named("warren-spoke:warren-system")}
	g.edit(role, func() {
		for i := range role.Rules {
			if at := slices.Index(role.Rules[i].Resources, "backendtlspolicies"); at >= 0 {
				role.Rules[i].Resources[at] = "others"
			}
		}
	})
	policies := readCRD("experimental", "backendtlspolicies")
	policies.Spec.Versions[0].Served = false
	require.NoError(t, server.Create(ctx, policies))
	awaitUnwatched("Forbidden")
	g.awaitHTTP(g.a, "shop")

	t.Log("It gets this release's roles")
	applyFile(t, server, "config/rbac/spoke.yaml")
	require.NoError(t, server.ApplyYAML(ctx, g.namespace, []byte(`apiVersion: gateway.networking.k8s.io/v1alpha3
kind: BackendTLSPolicy
metadata: {name: vault}
spec:
  targetRefs: [{group: "", kind: Service, name: vault}]
  validation: {hostname: vault.example.com, caCertificateRefs: [{group: "", kind: ConfigMap, name: authority}]}`)))
	awaitUnwatched("NotWatched")
	route := g.route(g.place, "HTTPRoute", "shop", "name: vault, port: 443")
	g.awaitHTTP(g.a, "vault")

	t.Log("It gets today's CRDs")
	g.edit(policies, func() { policies.Spec.Versions[0].Served = true })
	require.NoError(t, server.Create(ctx, readCRD("standard", "listenersets")))
	policy := &gatewayv1.BackendTLSPolicy{ObjectMeta: named("vault")}
	awaitPolicy := func(reason string) {
		g.await(policy, func(c *assert.CollectT) {
			require.Len(c, policy.Status.Ancestors, 1)
			checkReason(c, policy, policy.Status.Ancestors[0].Conditions, "Accepted", reason)
		})
	}
	awaitPolicy("Accepted")
	g.delete(authority)
	awaitPolicy("NoValidCACertificate")
	g.awaitRouteStatus(route, "ResolvedRefs", "InvalidBackendTLS")
	g.awaitHTTP(g.a, "500")
	g.remove(route)
	g.await(policy, func(c *assert.CollectT) { assert.Empty(c, policy.Status.Ancestors) })

	listenerSetsComeAndGo(g, newPlace(t, server, "tenant"))
}

func listenerSetsComeAndGo(g *gatewayFixture, tenant place) {
	set, route := &gatewayv1.ListenerSet{ObjectMeta: named("own")}, &gatewayv1.HTTPRoute{ObjectMeta: named("blog")}
	awaitSet := func(reason string) {
		tenant.await(set, func(c *assert.CollectT) { checkReason(c, set, set.Status.Conditions, "Programmed", reason) })
	}
	tenant.runBackend("blog")
	g.put(tenant, "HTTPRoute", "blog", "{parentRefs: [{kind: ListenerSet, name: own}], rules: [{backendRefs: [{name: blog, port: 80}]}]}")
	g.put(tenant, "ListenerSet", "own", "{parentRef: {name: edge, namespace: $HOME}, listeners: [{name: web, port: $B, protocol: HTTP}]}")
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"], "+
		"allowedListeners: {namespaces: {from: Selector, selector: {matchLabels: {tenant: blog}}}}}")
	awaitSet("NotAllowed")

	tenant.label("tenant", "blog")

	awaitSet("Programmed")
	tenant.awaitRouteStatus(route, "Accepted", "Accepted")
	g.awaitHTTP(g.b, "blog")

	tenant.remove(set)

	tenant.await(route, func(c *assert.CollectT) { assert.Empty(c, route.Status.Parents) })
	eventually(g.t, func(c *assert.CollectT) { assert.Contains(c, g.ask(g.b, ""), "refused") })
}
