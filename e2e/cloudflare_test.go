package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

func (s *story) tunnelAtCloudflare(name string) cloudflaresim.Tunnel {
	s.t.Helper()
	tunnel, found := s.Cloudflare.Account.TunnelNamed(name)
	require.True(s.t, found, "Cloudflare has no tunnel %s", name)
	return tunnel
}

func (s *story) recordOf(name string) cloudflaresim.Record {
	s.t.Helper()
	records := s.Cloudflare.Zone.RecordsNamed(hostnameOf(name))
	require.Len(s.t, records, 1)
	return records[0]
}

func TestTunnelsAreCreatedRepairedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	for _, sp := range s.joinTwoSpokes() {
		tunnel, token, connector := s.newTunnel(sp.name), secret(sp.name), deployment(sp.name)
		sp.create(tunnel)

		sp.awaitReady(tunnel)
		created := s.tunnelAtCloudflare(sp.name)
		assert.Equal(t, cloudflaresim.RemoteConfig, created.ConfigSource)
		assert.Equal(t, created.ID, tunnel.Status.TunnelID)
		sp.get(token)
		assert.Equal(t, created.Token, string(token.Data["token"]))
		assert.True(t, metav1.IsControlledBy(token, tunnel))
		sp.get(connector)
		assert.Contains(t, connector.Spec.Template.Spec.Containers[0].Image, "cloudflared")
		assert.True(t, metav1.IsControlledBy(connector, tunnel))
		sp.expectRestricted(connector.Spec.Template.Spec)

		sp.expectRestored(connector)
		sp.expectRestored(token)
		sp.await(token, func(c *assert.CollectT) { assert.Equal(c, created.Token, string(token.Data["token"])) })
		assert.Equal(t, created.ID, s.tunnelAtCloudflare(sp.name).ID)

		sp.remove(tunnel)
		assert.Empty(t, s.tunnelNames())
		sp.awaitGone(token, connector)
	}
}

func TestBindingsAreCreatedRepairedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	for _, sp := range s.joinTwoSpokes() {
		tunnel := s.newTunnel(sp.name)
		sp.create(tunnel)
		shop, blog := sp.publish(sp.name+"-shop", tunnel), sp.publish(sp.name+"-blog", tunnel)
		s.checkRoute(t, shop)
		assert.Equal(t, hostnameOf(shop.Name), shop.Status.Hostnames)

		require.NoError(t, s.Cloudflare.Zone.DeleteRecord(s.recordOf(shop.Name).ID))
		s.awaitRoute(shop)
		unproxied := s.recordOf(shop.Name)
		unproxied.Proxied = false
		require.NoError(t, s.Cloudflare.Zone.UpdateRecord(unproxied))
		s.awaitRoute(shop)
		require.NoError(t, s.Cloudflare.Account.SetIngress(s.tunnelAtCloudflare(sp.name).ID, cloudflaresim.Rule{Service: "http_status:503"}))
		s.awaitRoute(shop)

		sp.remove(shop)
		assert.Empty(t, s.Cloudflare.Zone.RecordsNamed(hostnameOf(shop.Name)))
		assert.False(t, slices.ContainsFunc(s.tunnelAtCloudflare(sp.name).Ingress,
			func(rule cloudflaresim.Rule) bool { return rule.Hostname == hostnameOf(shop.Name) }), "the rule outlived its binding")
		s.checkRoute(t, blog)

		// Together, as when a namespace is deleted.
		sp.remove(tunnel, blog)
		assert.Empty(t, s.Cloudflare.Zone.Records())
		assert.Empty(t, s.tunnelNames())
	}
}

func TestATunnelDeletedAtCloudflareIsReplaced(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	tunnel, token := s.newTunnel("edge"), secret("edge")
	east.create(tunnel)
	shop := east.publish("shop", tunnel)

	require.NoError(t, s.Cloudflare.Account.DeleteTunnel(s.tunnelAtCloudflare("edge").ID))

	s.awaitRoute(shop)
	replacement := s.tunnelAtCloudflare("edge")
	east.await(token, func(c *assert.CollectT) { assert.Equal(c, replacement.Token, string(token.Data["token"])) })
}

func TestATunnelUsesTheSecretThatItNamesAndNoOther(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	teamAccount := s.Cloudflare.AddAccount("team")
	s.keepSecret(teamAccount.Token)
	tunnel := s.newTunnel("edge")
	tunnel.Spec.Cloudflare.Secret = "team-token"
	tunnel.Spec.Cloudflare.AccountID = teamAccount.ID
	tunnel.Spec.Cloudflare.Domain = teamAccount.AddZone("example.org").Name

	east.create(tunnel)
	east.awaitComplaint(tunnel, "team-token")

	east.create(secretWith("team-token", "CLOUDFLARE_API_TOKEN", teamAccount.Token))
	east.awaitReady(tunnel)
	assert.Len(t, teamAccount.Tunnels(), 1)
	assert.Empty(t, s.tunnelNames())
}

func TestAHostnameResolvesOnlyWhileItHasARule(t *testing.T) {
	t.Parallel()
	const refusals = 2
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	tunnel := s.newTunnel("edge")
	east.create(tunnel)
	east.publish("blog", tunnel)
	// stepsOf lists what the work changed at Cloudflare, in order.
	stepsOf := func(work func()) (steps []string) {
		before := len(s.Cloudflare.Calls())
		work()
		for _, call := range writesAmong(s.Cloudflare.Calls()[before:]) {
			switch {
			case call.Status != http.StatusOK:
			case strings.Contains(call.Path, "/dns_records"):
				steps = append(steps, "DNS")
			default:
				steps = append(steps, "rules")
			}
		}
		return slices.Compact(steps)
	}

	s.Cloudflare.Inject(sim.Fault{Method: http.MethodPut, Status: http.StatusInternalServerError, Times: refusals})
	assert.Equal(t, []string{"rules", "DNS"}, stepsOf(func() { east.publish("shop", tunnel) }))
	assert.Equal(t, []string{"DNS", "rules"}, stepsOf(func() { east.remove(binding("shop", tunnel)) }))
}

func TestSomeoneElsesDNSRecordIsLeftAloneAndReported(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	theirs, err := s.Cloudflare.Zone.AddRecord(cloudflaresim.Record{
		Type: cloudflaresim.CNAME, Name: hostnameOf("shop"), Content: "shops.example.net", TTL: 1,
	})
	require.NoError(t, err)
	tunnel := s.newTunnel("edge")
	east.create(tunnel, service("shop", 80))
	east.awaitReady(tunnel)

	shop := binding("shop", tunnel)
	east.create(shop)
	east.awaitComplaint(shop, theirs.Name)
	east.remove(shop)
	assert.Equal(t, []cloudflaresim.Record{theirs}, s.Cloudflare.Zone.Records())

	shop = binding("shop", tunnel)
	east.create(shop)
	east.awaitComplaint(shop, theirs.Name)
	require.NoError(t, s.Cloudflare.Zone.DeleteRecord(theirs.ID))
	east.awaitReady(shop)
	s.checkRoute(t, shop)
}

func TestSomeoneElsesDeploymentIsNotMadeAConnector(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	theirs, tunnel := usersDeployment("edge"), s.newTunnel("edge")

	east.create(theirs, tunnel)

	east.awaitComplaint(tunnel, "Deployment")
	east.remove(tunnel)
	east.expectUntouched(theirs)
}

func TestSomeoneElsesTunnelOfTheSameNameIsLeftAloneAndReported(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	theirs, err := s.Cloudflare.Account.AddTunnel("edge", cloudflaresim.RemoteConfig)
	require.NoError(t, err)
	tunnel := s.newTunnel("edge")

	east.create(tunnel)

	east.awaitComplaint(tunnel, "edge")
	east.remove(tunnel)
	assert.Equal(t, []cloudflaresim.Tunnel{theirs}, s.Cloudflare.Account.Tunnels())
}

func TestALostReplyToCreatingATunnelDoublesNothing(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	s.Cloudflare.Inject(sim.Fault{Method: http.MethodPost, Path: cloudflaresim.BasePath + "/accounts/*/cfd_tunnel", DropReply: true})
	tunnel, token := s.newTunnel("edge"), secret("edge")

	east.create(tunnel)

	east.awaitReady(tunnel)
	assert.Equal(t, []string{"edge"}, s.tunnelNames())
	east.get(token)
	assert.Equal(t, s.tunnelAtCloudflare("edge").Token, string(token.Data["token"]))
	east.remove(tunnel)
	assert.Empty(t, s.tunnelNames())
}
