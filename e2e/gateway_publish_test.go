package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/backend"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestAGatewayIsPublishedThroughCloudflare(t *testing.T) {
	t.Parallel()
	s, server := newStory(t, "a"), startServer(t)
	installGatewayAPI(t, server)
	east := s.joinWholeServer(server)
	east.awaitFeature("cloudflare", warrenv1alpha1.FeatureRunning)
	tunnel, g := s.newTunnel("edge"), planGatewaySite(east.place)
	east.create(tunnel)
	g.open(webListener)
	g.runBackend("shop")
	settings := g.configure(map[string]string{"cloudflareTunnel": tunnel.Name})

	shop := g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: ["+hostnameOf("shop")+"]")
	api := g.route(g.place, "GRPCRoute", "api", "name: shop, port: 90", "hostnames: ["+hostnameOf("api")+"]")

	g.awaitRouteStatus(shop, gatewayPublished, "Published")
	g.awaitGateway(gatewayPublished, "Published")
	origin, err := s.Cloudflare.Origin(hostnameOf("shop"), "/")
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("http://%s.%s.svc.cluster.local:%d", edgeProxy, g.namespace, g.a.Port()), origin)
	assert.Contains(t, g.awaitRouteStatus(api, gatewayPublished, "GRPCNotSupported"), "Cloudflare")
	assert.Empty(t, s.Cloudflare.Zone.RecordsNamed(hostnameOf("api")))

	// Forwarding headers count once they come from a connector's address.
	clientSeen := func() string {
		_, header := askHTTP(t.Context(), http.DefaultClient, "http://"+g.a.String(), hostnameOf("shop"))
		return header.Get(backend.ClientHeader)
	}
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, "127.0.0.1", clientSeen()) })
	g.placeOnLoopback(tunnel.Name)
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, "203.0.113.7, 127.0.0.1", clientSeen()) })

	// A hostname that a binding holds is refused as it would be to another binding.
	west := s.join("west", westServer)
	theirs := s.newTunnel("west")
	west.create(theirs)
	west.publish("taken", theirs)
	record := s.recordOf("taken")
	rival := g.route(g.place, "HTTPRoute", "rival", "name: shop, port: 80", "hostnames: ["+hostnameOf("taken")+"]")
	g.await(rival, func(c *assert.CollectT) {
		require.NotEmpty(c, parentsOf(rival))
		published := meta.FindStatusCondition(parentsOf(rival)[0].Conditions, gatewayPublished)
		assert.Equal(c, metav1.ConditionFalse, published.Status)
		assert.NotEqual(c, "Pending", published.Reason)
	})
	g.awaitRouteStatus(shop, gatewayPublished, "Published")
	g.remove(rival)

	// Losing the parameters unpublishes nothing, and deleting the Gateway does.
	g.remove(settings)
	g.awaitGateway("Accepted", "InvalidParameters")
	east.awaitSyncRounds("gateway")
	s.recordOf("shop")
	g.remove(&gatewayv1.Gateway{ObjectMeta: named("edge")})
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Cloudflare.Zone.RecordsNamed(hostnameOf("shop"))) })
	assert.Equal(t, record, s.recordOf("taken"))
}

// placeOnLoopback does the EndpointSlice controller's part for the Service that selects a Deployment's pods.
func (p place) placeOnLoopback(name string) {
	p.t.Helper()
	carrier, peers := deployment(name), ""
	p.await(carrier, func(c *assert.CollectT) {
		var services corev1.ServiceList
		require.NoError(c, p.server.List(p.t.Context(), &services, client.InNamespace(p.namespace)))
		i := slices.IndexFunc(services.Items, func(s corev1.Service) bool {
			return s.Spec.ClusterIP == corev1.ClusterIPNone && maps.Equal(s.Spec.Selector, carrier.Spec.Selector.MatchLabels)
		})
		require.GreaterOrEqual(c, i, 0)
		peers = services.Items[i].Name
	})
	p.create(backend.LoopbackSlice(metav1.ObjectMeta{Name: peers, Labels: map[string]string{discoveryv1.LabelServiceName: peers}},
		discoveryv1.EndpointPort{Port: new(int32(9))}))
}
