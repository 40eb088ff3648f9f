package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// saveClaims returns what brings back those of the present claims that have gone by then. To a running
// replica that looks like a restore of the hub, which its watch shows only after the controllers have started again.
func (s *story) saveClaims() (bringBack func()) {
	s.t.Helper()
	var saved warrenv1alpha1.FleetClaimList
	require.NoError(s.t, s.hub.server.List(s.t.Context(), &saved, client.InNamespace(s.hub.namespace)))
	require.NotEmpty(s.t, saved.Items)
	return func() {
		for _, item := range saved.Items {
			item.ResourceVersion, item.UID = "", ""
			require.NoError(s.t, client.IgnoreAlreadyExists(s.hub.server.Create(s.t.Context(), &item)))
		}
	}
}

func (s *story) awaitClaimedNames(of warrenv1alpha1.ClaimType, names ...string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		assert.ElementsMatch(c, names, s.claimedNames(c, of), "claims of type %s", of)
	})
}

func TestRestoredClaimsOfDeletedTunnelsAreReleased(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	own, granted := s.newTunnelFixture("east", eastServer), s.newTunnelFixture("west", westServer, fromTheHub)
	shop, blog := own.bind("shop", toOwnName("shop")), granted.bind("blog", toOwnName("blog"))
	bringBack := s.saveClaims()
	own.remove(shop, own.tunnel)
	granted.remove(blog, granted.tunnel)

	// A tunnel that was left running in the hub's account must go on counting against its cluster's limit.
	detached := s.newTunnel("detached")
	fromTheHub(&detached.Spec)
	detached.Annotations = map[string]string{warrenv1alpha1.ReconcilePolicyAnnotation: "detach-on-delete"}
	granted.create(detached)
	granted.awaitReady(detached)
	stays := detached.Status.TunnelID
	granted.remove(detached)

	s.terminate("a")
	bringBack()
	s.startReplicas("b")
	s.awaitClaimedNames(warrenv1alpha1.ClaimTunnel, stays)
	s.awaitClaimedNames(warrenv1alpha1.ClaimHostname)

	bringBack()
	s.awaitClaimedNames(warrenv1alpha1.ClaimTunnel, stays)
	s.awaitClaimedNames(warrenv1alpha1.ClaimHostname)
}

func TestARestoredClaimOnAFormerTunnelIsReleased(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	east := s.newTunnelFixture("east", eastServer)
	bringBack := s.saveClaims()
	east.remove(east.tunnel)
	successor := s.newTunnel("east")
	east.create(successor)
	east.awaitReady(successor)

	// A reconcile that was due anyway could release the claim once, but not every time.
	for range 3 {
		bringBack()
		s.awaitClaimedNames(warrenv1alpha1.ClaimTunnel, successor.Status.TunnelID)
	}
}

func TestRestoredClaimsOfDeletedNgrokObjectsAreReleasedAndKeepNoRuleInAnACL(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	gone, stays := agentEndpoint("gone", "tcp://db.internal:1000"), agentEndpoint("stays", "tcp://db.internal:2000")
	shop, office := cloudEndpoint("shop", "https://shop.internal", answer), ipPolicy("office")
	detached := annotate(cloudEndpoint("detached", "https://detached.internal", answer), warrenv1alpha1.ReconcilePolicyAnnotation, "detach-on-delete")
	east.create(gone, stays, shop, office, detached)
	east.awaitVerdict(detached, "")
	east.awaitVerdict(gone, waitingForAgent)
	east.awaitVerdict(stays, waitingForAgent)
	east.awaitVerdict(shop, "")
	east.awaitVerdict(office, "")
	bringBack := s.saveClaims()
	east.remove(gone, shop, office, detached)

	for range 3 {
		bringBack()
		s.awaitClaimedNames(warrenv1alpha1.ClaimURL, stays.Spec.URL, detached.Spec.URL)
		eventually(t, func(c *assert.CollectT) { assert.Len(c, s.claimsOf("east"), 2) })
	}
	east.remove(stays)
	s.awaitACL()
}
