package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

// With no periodic sync, these stories show that events alone do the work, and
// that nothing rests on a listing having just been refreshed.
const noSync = "--sync-period=never"

func TestABindingMovesBetweenTunnelsWithoutLeavingDNS(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, noSync)
	east := s.join("east", eastServer)
	blue, green := s.newTunnel("blue"), s.newTunnel("green")
	east.create(blue)
	shop := east.publish("shop", blue)
	record := s.recordOf("shop")

	east.edit(shop, func() { shop.TunnelRef.Name = green.Name })
	east.awaitReason(shop, "TunnelNotFound")
	east.publish("blog", blue)
	s.checkRoute(t, shop)

	east.create(green)
	east.awaitReady(shop)
	assert.Equal(t, record.ID, s.recordOf("shop").ID)
	assert.Contains(t, s.recordOf("shop").Content, s.tunnelAtCloudflare("green").ID)
	eventually(t, func(c *assert.CollectT) {
		assert.Len(c, s.tunnelAtCloudflare("blue").Ingress, 2, "blog's rule and the fallback")
	})
	s.checkRoute(t, shop)
}

func TestAMistypedSubjectKeepsServingUntilItIsCorrected(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, noSync)
	east := s.join("east", eastServer)
	tunnel := s.newTunnel("edge")
	east.create(tunnel)
	shop := east.publish("shop", tunnel)

	east.edit(shop, func() { shop.Subjects[0].Spec.Target = "shop:8080" })
	east.awaitReason(shop, "InvalidSubject")
	east.edit(tunnel, func() { tunnel.Spec.OriginCAPool = "missing" })
	east.awaitComplaint(tunnel, "originCaPool")
	s.checkRoute(t, shop)

	east.remove(shop)
	assert.Empty(t, s.Cloudflare.Zone.Records())
}

func TestARecordThatTheUserHasTakenOverSurvivesItsBinding(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, noSync)
	east := s.join("east", eastServer)
	tunnel := s.newTunnel("edge")
	east.create(tunnel)
	shop := east.publish("shop", tunnel)
	theirs := s.recordOf("shop")
	theirs.Content, theirs.Comment = "shops.example.net", "moved away"
	require.NoError(t, s.Cloudflare.Zone.UpdateRecord(theirs))

	east.remove(shop, tunnel)

	assert.Equal(t, theirs.Content, s.recordOf("shop").Content)
}

func TestConnectorsAreLookedAfterWithoutCloudflareAndMayBeScaledUp(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	tunnel, connectors := s.newTunnel("edge"), deployment("edge")
	east.create(tunnel)
	east.awaitReady(tunnel)
	s.Cloudflare.Inject(sim.Fault{Path: cloudflaresim.BasePath + "/zones", Status: http.StatusBadGateway, Times: 1000})
	east.awaitReason(tunnel, "ProviderUnavailable")

	east.expectRestored(connectors)
	east.edit(connectors, func() { connectors.Spec.Replicas = new(int32(0)) })
	east.await(connectors, func(c *assert.CollectT) { assert.EqualValues(c, 2, *connectors.Spec.Replicas) })
	east.edit(connectors, func() { connectors.Spec.Replicas = new(int32(5)) })
	east.awaitSyncRounds("tunnel")
	east.get(connectors)
	assert.EqualValues(t, 5, *connectors.Spec.Replicas)
}

func TestAServiceStaysWithTheAccountThatHoldsItsAddress(t *testing.T) {
	t.Parallel()
	s := newStoryWith(t, noSync)
	east := s.join("east", eastServer)
	postgres := east.expose("postgres")
	urls := s.reservedURLs()
	elsewhere := s.Ngrok.AddAccount()
	s.keepSecret(elsewhere.APIKey)
	other := ngrokAccount()
	other.Name, other.Spec.SecretRef.Name = "other", "other"
	s.hub.create(secretWith("other", "NGROK_API_KEY", elsewhere.APIKey), other)

	s.hub.remove(ngrokAccount())
	east.awaitReason(postgres, "AccountMissing")
	assert.Empty(t, elsewhere.Addresses())

	// Source ranges are enforced even so.
	east.edit(postgres, func() { postgres.Spec.LoadBalancerSourceRanges = []string{"192.0.2.0/24"} })
	endpoint := &east.awaitEndpoints(postgres, 1)[0]
	east.await(endpoint, func(c *assert.CollectT) { assert.NotNil(c, endpoint.Spec.TrafficPolicy) })

	// The same account under another name takes over.
	s.hub.edit(other, func() { other.Spec.SecretRef.Name = "ngrok" })
	east.awaitReason(postgres, waitingForAgent)
	assert.Equal(t, urls, s.reservedURLs())
	east.remove(postgres)
	assert.Empty(t, s.reservedURLs())
}
