package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestFleetGatewayWithAMistypedSelectorFollowsIngressesAndGrants(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t, "--grant-grace-period=0s")
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, gateway := s.join("east", eastServer), fleetGateway("main")
	shop, blog := publicIngress("shop", hostnameOf("shop"), "shop"), publicIngress("blog", hostnameOf("blog"), "shop")
	east.runBackend("shop")
	east.create(shop, blog)
	s.hub.create(gateway)
	proxy := east.runIngressProxy()
	east.awaitAddress(shop)
	east.awaitAddress(blog)

	s.hub.edit(gateway, func() {
		gateway.Spec.ClusterSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "env", Operator: metav1.LabelSelectorOpIn}}
	})
	s.awaitClusters(gateway, 0, "FleetGatewayUnknown")
	east.delete(blog)
	proxy.awaitAnswer(hostnameOf("blog"), "404")
	proxy.awaitAnswer(hostnameOf("shop"), "shop")
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"shop"}, s.namesInZone()) })

	account := &warrenv1alpha1.ProviderAccount{ObjectMeta: named("main")}
	s.hub.edit(account, func() { account.Spec.Grants[0].Hostnames = []string{hostnameOf("other")} })
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.namesInZone()) })
}

func TestProxyIsRemovedThoughItsRecordWasLost(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t, "--grant-grace-period=0s")
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, gateway, shop := s.join("east", eastServer), fleetGateway("main"), publicIngress("shop", hostnameOf("shop"), "shop")
	east.runBackend("shop")
	east.create(shop)
	s.hub.create(gateway)
	east.runIngressProxy()
	east.awaitAddress(shop)

	s.terminate("a")
	s.hub.delete(gateway)
	member := memberCluster(east.name)
	s.hub.get(member)
	require.NoError(t, s.hub.server.Client.Status().Patch(t.Context(), member, client.RawPatch("application/merge-patch+json", []byte(`{"status":{"fleetGateways":null}}`))))
	s.startReplicas("b")

	east.awaitGone(deployment(publicProxy))
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, append(s.namesInZone(), s.tunnelNames()...)) })
}

func TestEarlierRoleFailsNoCheckUntilAFleetGatewaySelectsItsCluster(t *testing.T) {
	t.Parallel()
	s, server := cloudflareStory(t), startServer(t)
	east, role := s.joinWholeServer(server), &rbacv1.ClusterRole{ObjectMeta: named("warren-spoke:warren-system")}
	east.edit(role, func() {
		role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, "ingressclasses") && slices.Contains(rule.Verbs, "watch")
		})
	})
	s.terminate("a")
	s.startReplicas("b")
	east.awaitConnected()

	eventually(t, func(c *assert.CollectT) {
		report := s.terminal(server).run("check").Stdout
		assert.Contains(c, report, "feature ingress may not")
		assert.NotContains(c, report, "FAILED")
	})
	s.hub.create(fleetGateway("main"))
	assert.Regexp(t, "FAILED +feature ingress may not", s.terminal(server).run("check").Stdout)
}
