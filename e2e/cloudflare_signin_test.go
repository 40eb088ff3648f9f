package e2e

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

var (
	staffMember = cloudflaresim.Visitor{Email: "staff@" + rig.Zone}
	stranger    = cloudflaresim.Visitor{}
)

func staffPolicy(name string, names ...string) *warrenv1alpha1.AccessPolicy {
	policy := &warrenv1alpha1.AccessPolicy{ObjectMeta: named(name)}
	policy.Spec.Allow.EmailDomains = []string{rig.Zone}
	for _, name := range names {
		policy.Spec.Hostnames = append(policy.Spec.Hostnames, hostnameOf(name))
	}
	return policy
}

// allowAccess gives a ProviderAccount from grantCloudflare a token that may use Access too.
func (s *story) allowAccess(account string) {
	s.t.Helper()
	token := s.Cloudflare.Account.AddToken(cloudflaresim.TunnelEdit, cloudflaresim.DNSEdit, cloudflaresim.AccessAppsEdit, cloudflaresim.AccessOrganizationRead)
	s.keepSecret(token)
	secret := &corev1.Secret{ObjectMeta: named(account)}
	s.hub.edit(secret, func() { secret.Data["CLOUDFLARE_API_TOKEN"] = []byte(token) })
}

// expectNeverOpen fails the test if any tunnel would, in any state from now until stop is called, serve one of the names without a check.
func (s *story) expectNeverOpen(names ...string) (stop func()) {
	stop = sync.OnceFunc(s.Cloudflare.Observe(func(state cloudflaresim.State) {
		for _, name := range names {
			for _, rule := range state.RuleByTunnel(s.Cloudflare.Account, hostnameOf(name), "/") {
				assert.False(s.t, rule.IsOpen(), "%s is open through %+v", name, rule)
			}
		}
	}))
	s.t.Cleanup(stop)
	return stop
}

// awaitVisit waits until a visitor to NAME/PATH reaches an origin, or is refused if want is empty.
func (s *story) awaitVisit(url string, visitor cloudflaresim.Visitor, want string) {
	s.t.Helper()
	name, path, _ := strings.Cut(url, "/")
	eventually(s.t, func(c *assert.CollectT) {
		origin, err := s.Cloudflare.Visit(hostnameOf(name), "/"+path, visitor)
		assert.Equal(c, want, origin, "%s for %+v: %v", url, visitor, err)
	})
}

func (s *story) accessCalls() []sim.Call {
	return slices.DeleteFunc(s.Cloudflare.Calls(), func(call sim.Call) bool { return !strings.Contains(call.Path, "/access/") })
}

// applicationOf returns the one application that has a hostname.
func (s *story) applicationOf(name string) cloudflaresim.Application {
	s.t.Helper()
	apps := slices.DeleteFunc(s.Cloudflare.Account.Applications(), func(app cloudflaresim.Application) bool { return !slices.Contains(app.URIs(), hostnameOf(name)) })
	require.Len(s.t, apps, 1)
	return apps[0]
}

const closed = "http_status:503"

func TestAnAccessPolicyClosesAHostnameThenProtectsItUntilItIsUnprotected(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	east, user := s.newTunnelFixture("east", eastServer, fromTheHub), s.terminal()
	grafana := east.bind("grafana", toOwnName("grafana"))
	east.bind("rest", subjectSpec{FQDN: hostnameOf("*"), Target: "http://rest"})
	user.succeed("check")
	assert.Empty(t, s.accessCalls(), "nothing uses Access yet")

	for _, refused := range []*warrenv1alpha1.AccessPolicy{staffPolicy("none"), staffPolicy("url", "https://grafana"), staffPolicy("glob", "graf*")} {
		refused.Namespace = s.hub.namespace
		assert.True(t, apierrors.IsInvalid(s.hub.server.Create(t.Context(), refused)), refused.Name)
	}

	t.Log("The token lacks the permission: protected names close, and others go on")
	policy := staffPolicy("staff", "grafana", "unpublished")
	policy.Spec.ExemptPaths = []string{"/healthz", "/hooks/*"}
	policy.Spec.SessionDuration = &metav1.Duration{Duration: time.Hour}
	s.hub.create(policy)
	assert.Contains(t, east.awaitReason(grafana, "CredentialRefused"), "Access: Organizations")
	s.awaitVisit("grafana", stranger, closed)
	s.awaitVisit("unpublished", stranger, closed)
	stop := s.expectNeverOpen("grafana", "unpublished")
	east.bind("shop", toOwnName("shop"))
	assert.Contains(t, user.run("check").Stdout, "Access: Apps and Policies Edit")

	t.Log("With the permission, staff enter")
	s.allowAccess("main")
	east.awaitReady(grafana)
	assert.Equal(t, "staff", grafana.Status.Routes[0].AccessPolicy)
	s.awaitVisit("grafana", staffMember, "http://grafana")
	s.awaitVisit("grafana/healthz", stranger, "http://grafana")
	s.awaitVisit("grafana/hooks/git", stranger, "http://grafana")
	for _, url := range []string{"grafana", "grafana/healthz/more", "grafana/hooks/../admin", "grafana/hooks/..;/admin"} {
		s.awaitVisit(url, stranger, "")
	}
	s.awaitVisit("shop", stranger, "http://shop")
	assert.Equal(t, "1h0m0s", s.applicationOf("grafana").SessionDuration)
	s.hub.await(policy, func(c *assert.CollectT) {
		assert.Equal(c, []warrenv1alpha1.ProtectedName{{Name: hostnameOf("grafana"), Clusters: []string{east.name}}}, policy.Status.Protected)
	})
	s.hub.awaitReadyOf(policy, &policy.Status.Conditions, "Reconciled")

	writes := len(s.providerWrites())
	s.hub.edit(policy, func() { policy.Spec.Allow.EmailDomains = []string{" @Example.com\n"} })
	s.hub.awaitReadyOf(policy, &policy.Status.Conditions, "Reconciled")
	assert.Len(t, s.providerWrites(), writes, "the same policy, typed otherwise, is written nowhere")

	t.Log("Deleting the application opens nothing, and it comes back")
	require.NoError(t, s.Cloudflare.Account.DeleteApplication(s.applicationOf("grafana").ID))
	s.awaitVisit("grafana", stranger, "")
	s.Cloudflare.Account.AddGroup("Auditors", "auditor@example.org")
	s.hub.edit(policy, func() {
		policy.Spec.Allow.Groups, policy.Spec.Allow.IPRanges = []string{"auditors"}, []string{"203.0.113.0/24"}
	})
	s.awaitVisit("grafana", cloudflaresim.Visitor{Email: "auditor@example.org"}, "http://grafana")
	s.awaitVisit("grafana", cloudflaresim.Visitor{IP: netip.MustParseAddr("203.0.113.7")}, "http://grafana")
	aud := s.applicationOf("grafana").AUD

	t.Log("A binding opts in, but not to another's application or to a policy that does not exist")
	foreign, err := s.Cloudflare.Account.AddApplication("theirs", []string{hostnameOf("wiki")})
	require.NoError(t, err)
	wiki := bindingOf("wiki", east.tunnel, toOwnName("wiki"))
	wiki.Annotations = map[string]string{warrenv1alpha1.AccessPolicyAnnotation: "admins"}
	east.create(wiki)
	east.awaitReason(wiki, "AccessPolicyNotFound")
	stopWiki := s.expectNeverOpen("wiki")
	admins := staffPolicy("admins")
	s.hub.create(admins)
	east.awaitReason(wiki, "ForeignApplication")
	s.hub.edit(admins, func() { admins.Spec.Cloudflare.Application = "theirs" })
	east.awaitReady(wiki)
	assert.Equal(t, foreign, s.applicationOf("wiki"), "it is used as it is")
	stopWiki()
	east.annotate(wiki, warrenv1alpha1.AccessPolicyAnnotation, warrenv1alpha1.NoAccessPolicy)
	require.NoError(t, s.Cloudflare.Account.DeleteApplication(foreign.ID))
	s.awaitVisit("wiki", stranger, "http://wiki")

	t.Log("Deleting the policy opens nothing, and a new one of that name takes its names up again")
	s.hub.remove(policy)
	east.awaitReason(grafana, "AccessPolicyNotFound")
	assert.NotContains(t, user.succeed("prune").Stdout, "AccessPolicy staff", "its hostname still needs the application")
	policy = staffPolicy("staff")
	s.hub.create(policy)
	s.awaitVisit("grafana", staffMember, "http://grafana")
	assert.Equal(t, aud, s.applicationOf("grafana").AUD)
	s.awaitVisit("unpublished", stranger, closed)

	t.Log("Unprotecting makes the names public, and leaves nothing at Access")
	stop()
	s.hub.edit(policy, func() { policy.Spec.Unprotect = []string{hostnameOf("*")} })
	s.awaitVisit("grafana", stranger, "http://grafana")
	s.awaitVisit("unpublished", stranger, "http://rest")
	eventually(t, func(c *assert.CollectT) {
		assert.Empty(c, s.Cloudflare.Account.Applications())
		assert.Empty(c, s.Cloudflare.Account.AccessPolicies())
	})
}

func TestASharedHostnameHasOneApplicationAndClosesInAClusterThatIsOutOfReach(t *testing.T) {
	t.Parallel()
	s := failoverStory(t)
	s.allowAccess("main")
	s.startReplicas("b")
	spokes := s.joinTwoSpokes()
	east, west := spokes[0].addCandidate("10"), spokes[1].addCandidate("20")
	east.awaitTraffic()
	ruleOf := func(c *candidate) cloudflaresim.Rule { return c.atCloudflare().Ingress[0] }

	t.Log("The standby opts in, and the active cluster, which the hub cannot reach, closes and loses the hostname")
	east.hideFromHub()
	s.hub.create(staffPolicy("staff"))
	west.annotate(west.binding, warrenv1alpha1.AccessPolicyAnnotation, "staff")
	eventually(t, func(c *assert.CollectT) {
		assert.False(c, ruleOf(east).IsOpen())
		assert.True(c, ruleOf(west).ChecksAccess())
	})
	s.expectNeverOpen("shop")
	s.awaitVisit("shop", staffMember, ruleOf(west).Service)

	t.Log("Back in reach, it gets the same AUD although it has no annotation")
	east.switchTo(east.newAdmin())
	east.await(east.binding, func(c *assert.CollectT) { assert.Equal(c, "staff", east.binding.Status.Routes[0].AccessPolicy) })
	s.awaitVisit("shop", staffMember, ruleOf(east).Service)
	for _, c := range []*candidate{east, west} {
		require.True(t, ruleOf(c).ChecksAccess())
		assert.Equal(t, []string{s.applicationOf("shop").AUD}, ruleOf(c).OriginRequest.Access.AudTag)
	}
	s.terminate("a")
	east.setReady(false)
	s.awaitVisit("shop", staffMember, ruleOf(west).Service)
	assert.Len(t, s.Cloudflare.Account.Applications(), 1)
}

func TestNoCrashOpensAProtectedHostnameOrDoublesItsApplication(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	s.allowAccess("main")
	s.hub.create(staffPolicy("staff", "grafana"))
	s.expectNeverOpen("grafana")
	east := s.newTunnelFixture("east", eastServer, fromTheHub)

	points := &crashPoints{}
	defer points.release()
	s.Cloudflare.BeforeReply(func(call sim.Call) {
		if call.IsWrite() {
			points.withhold(call)
		}
	})
	east.create(bindingOf("grafana", east.tunnel, toOwnName("grafana")))
	for len(s.namesInZone()) == 0 {
		eventually(t, func(c *assert.CollectT) { assert.True(c, points.reached()) })
		s.kill("a")
		require.Less(t, len(s.stopped), 10, "the hub makes no progress")
		if len(s.namesInZone()) > 0 {
			s.Cloudflare.BeforeReply(nil)
		}
		points.release()
		s.startReplicas("a")
	}
	s.awaitVisit("grafana", staffMember, "http://grafana")
	created := slices.DeleteFunc(s.accessCalls(), func(call sim.Call) bool { return call.Method != http.MethodPost })
	assert.Len(t, created, 2, "one policy and one application")

	t.Log("What a deleted policy leaves while the hub is down is for prune")
	app := s.applicationOf("grafana")
	left := strings.Replace(app.Name, "staff", "former", 1)
	s.kill("a")
	_, err := s.Cloudflare.Account.AddApplication(left, []string{hostnameOf("former")})
	require.NoError(t, err)
	assert.Contains(t, s.terminal().succeed("prune", "--yes").Stdout, "AccessPolicy former")
	assert.Equal(t, []cloudflaresim.Application{app}, s.Cloudflare.Account.Applications())
}
