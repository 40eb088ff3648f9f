package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// forbidAccessPolicies leaves the hub's replicas every permission but that for AccessPolicies, until restore is called.
func (s *story) forbidAccessPolicies() (restore func()) {
	s.t.Helper()
	all, role := []string{"*"}, &rbacv1.ClusterRole{ObjectMeta: named(s.hub.namespace)}
	role.Rules = []rbacv1.PolicyRule{
		{Verbs: all, Resources: all, APIGroups: []string{"", "apiextensions.k8s.io", "coordination.k8s.io", "events.k8s.io", "admissionregistration.k8s.io"}},
		{Verbs: all, APIGroups: []string{"warren.dev"}, Resources: []string{"memberclusters", "provideraccounts", "fleetclaims", "fleetrollouts", "fleetgateways", "*/status", "*/finalizers"}},
	}
	ctx, server := s.t.Context(), s.hub.server
	require.NoError(s.t, server.Create(ctx, role))
	require.NoError(s.t, server.Bind(ctx, s.Account, role.Name))
	require.NoError(s.t, server.Delete(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: named(s.Account.User + ":cluster-admin")}))
	return func() { require.NoError(s.t, server.Bind(ctx, s.Account, "cluster-admin")) }
}

func TestAPolicyHoldsThroughALostPermissionAMoveAReplacedTunnelAndASuspension(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	s.addNgrokAccount()
	east, user := s.newTunnelFixture("east", eastServer, fromTheHub), s.terminal()
	east.bind("shop", toOwnName("shop"))

	t.Log("A hub that may not read policies serves what it served, and publishes nothing new")
	s.terminate("a")
	restore, policy := s.forbidAccessPolicies(), staffPolicy("staff", "grafana")
	s.hub.create(policy)
	s.expectNeverOpen("grafana")
	s.startReplicas("b")
	grafana, _ := east.tryToBind("grafana", "AccessPoliciesUnreadable", toOwnName("grafana"))
	atNgrok := agentEndpoint("wiki", "https://wiki.ngrok.app")
	east.create(atNgrok)
	east.awaitReadyOf(atNgrok, &atNgrok.Status.Conditions, "AccessPoliciesUnreadable")
	east.remove(atNgrok)
	s.awaitVisit("shop", stranger, "http://shop")
	assert.Contains(t, user.run("check").Stdout, "AccessPolicy staff: no replica has looked at it yet")

	t.Log("A token that may only read Access is found out by its first write")
	s.terminate("b")
	restore()
	token := s.Cloudflare.Account.AddToken(cloudflaresim.TunnelEdit, cloudflaresim.DNSEdit, cloudflaresim.AccessAppsRead, cloudflaresim.AccessOrganizationRead)
	secret := &corev1.Secret{ObjectMeta: named("main")}
	s.hub.edit(secret, func() { secret.Data["CLOUDFLARE_API_TOKEN"] = []byte(token) })
	s.startReplicas("c")
	s.hub.awaitReadyOf(policy, &policy.Status.Conditions, "CredentialRefused")
	assert.Contains(t, user.run("check").Stdout, "Access: Apps and Policies Edit")

	t.Log("The name is only retained, and moves to a tunnel of a second ProviderAccount, whose token may write")
	s.hub.edit(policy, func() { policy.Spec.Hostnames = nil })
	s.grantCloudflare("second", warrenv1alpha1.Grant{Limits: warrenv1alpha1.GrantLimits{Tunnels: new(int32(1))}})
	s.allowAccess("second")
	next := s.newTunnel("next")
	fromTheHub(&next.Spec)
	next.Annotations = map[string]string{warrenv1alpha1.ProviderAccountAnnotation: "second"}
	east.create(next)
	east.edit(grafana, func() { grafana.TunnelRef.Name = "next" })
	s.awaitVisit("grafana", staffMember, "http://grafana")
	aud := s.applicationOf("grafana").AUD

	t.Log("The tunnel is deleted at Cloudflare, and its replacement has the same check")
	east.awaitReady(grafana)
	deleted := s.tunnelAtCloudflare("next")
	require.NoError(t, s.Cloudflare.Account.DeleteTunnel(deleted.ID))
	s.terminate("c")
	s.startReplicas("d")
	eventually(t, func(c *assert.CollectT) {
		assert.NotContains(c, s.claimedNames(c, warrenv1alpha1.ClaimTunnel), deleted.ID)
	})
	s.awaitVisit("grafana", staffMember, "http://grafana")
	assert.Equal(t, aud, s.applicationOf("grafana").AUD)

	t.Log("A suspended cluster's rules stay as they are, and the edge asks for a sign-in")
	s.join("west", westServer)
	east.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Suspend = true })
	east.awaitDisconnected(warrenv1alpha1.ReasonSuspended)
	before := len(s.Cloudflare.Calls())
	s.hub.edit(policy, func() { policy.Spec.Hostnames = []string{hostnameOf("shop")} })
	s.awaitVisit("shop", stranger, "")
	s.awaitVisit("shop", staffMember, "http://shop")
	assert.Empty(t, slices.DeleteFunc(writesAmong(s.Cloudflare.Calls()[before:]), func(call sim.Call) bool { return strings.Contains(call.Path, "/access/") }))
}

func TestALocalTunnelGetsAProtectedHostnamesRecordOnlyOnceAPodHasTheCheck(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	east := s.newTunnelFixture("east", eastServer, existingTunnel(s.addTunnelByHand("by-hand", cloudflaresim.LocalConfig).ID, ""))
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	s.allowAccess("main")
	s.hub.create(staffPolicy("staff", "grafana"))
	east.edit(east.tunnel, func() { fromTheHub(&east.tunnel.Spec) })
	east.remove(secret(cloudflareSecret))
	east.await(east.tunnel, func(c *assert.CollectT) { assert.Equal(c, "ProviderAccount main", east.tunnel.Status.Credential) })
	east.freezeConnectors("east")

	grafana, _ := east.tryToBind("grafana", "ConfigPending", toOwnName("grafana"))
	file := &corev1.ConfigMap{ObjectMeta: named("east")}
	east.get(file)
	assert.Contains(t, file.Data["config.yaml"], s.applicationOf("grafana").AUD)
	assert.Empty(t, s.namesInZone())
	assert.Empty(t, grafana.Status.Routes[0].AccessPolicy)

	east.startConnectors("east")
	east.awaitReady(grafana)
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{"grafana"}, s.namesInZone()) })
}
