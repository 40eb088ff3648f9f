package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	signInAnnotation = warrenv1alpha1.AccessPolicyAnnotation
	// ann is at the domain that ngrokPolicy admits, and eve is not.
	ann, eve = "Ann@Example.com", "eve@notexample.com"
)

func ngrokPolicy(name string, hostnames ...string) *warrenv1alpha1.AccessPolicy {
	return &warrenv1alpha1.AccessPolicy{ObjectMeta: named(name), Spec: warrenv1alpha1.AccessPolicySpec{
		Hostnames: hostnames, Allow: warrenv1alpha1.AccessAllow{EmailDomains: []string{"example.com"}},
		Ngrok: warrenv1alpha1.NgrokSignIn{OAuth: &warrenv1alpha1.NgrokOAuth{Provider: "google"}},
	}}
}

// visitNgrok returns the body of a 200, or else the status. email, if not empty, is who has signed in under the policy staff.
func (s *story) visitNgrok(t require.TestingT, address, email string) string {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "https://"+address, nil)
	require.NoError(t, err)
	if email != "" {
		req.AddCookie(s.Ngrok.Account.SignIn("warren-policy-staff", email))
	}
	res, err := s.Ngrok.HTTPClient().Transport.RoundTrip(req)
	require.NoError(t, err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	if res.StatusCode != http.StatusOK {
		return fmt.Sprint(res.StatusCode)
	}
	return string(body)
}

func (s *story) awaitAtNgrok(address, email, want string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		assert.Equal(c, want, s.visitNgrok(c, address, email), "%s as %s", address, cmp.Or(email, "nobody"))
	})
}

// awaitSignInAt waits until the cloud endpoint at a URL has the sign-in of the policy staff.
func (s *story) awaitSignInAt(url string) {
	s.t.Helper()
	eventually(s.t, func(c *assert.CollectT) {
		policies := map[string]string{}
		for _, e := range s.cloudEndpoints() {
			policies[e.URL] = e.TrafficPolicy
		}
		assert.Contains(c, policies[url], "warren-policy-staff")
	})
}

// runAgentTo is runAgent for upstreams that are all at one address, or with no port in it at one host.
func (sp *spoke) runAgentTo(address string) {
	sp.t.Helper()
	agent, err := sp.server.StartAgent(sp.t.Context(), sp.story.Ngrok, rig.AgentOptions{
		Namespace: sp.namespace, Name: sp.awaitAgentName(), Replica: unique("pod"), Flags: []string{"--connect-to=*.svc.cluster.local=" + address},
	})
	require.NoError(sp.t, err)
	sp.t.Cleanup(func() { assert.NoError(sp.t, agent.Kill()) })
}

func TestAnAccessPolicyProtectsItsHostnamesAtNgrokWhateverTheTenantDoes(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	t.Cleanup(origin.Close)
	wiki, paused := agentEndpoint("wiki", "https://wiki.ngrok.app"), agentEndpoint("paused", "https://paused.ngrok.app")
	docs, detached := cloudEndpoint("docs", "https://docs.ngrok.app", answer), cloudEndpoint("detached", "https://detached.ngrok.app", answer)
	wildcard := cloudEndpoint("wildcard", "https://*.team.ngrok.app", answer)
	moved := agentEndpoint("moved", "https://former.ngrok.app")
	east.create(wiki, paused, moved, docs, annotate(detached, warrenv1alpha1.ReconcilePolicyAnnotation, "detach-on-delete"), wildcard)
	east.runAgentTo(origin.Listener.Addr().String())
	hosts := []string{"wiki.ngrok.app", "paused.ngrok.app", "docs.ngrok.app", "detached.ngrok.app", "admin.team.ngrok.app"}
	for _, host := range hosts {
		s.awaitAtNgrok(host, "", "hello")
	}
	east.awaitVerdict(detached, "")
	east.remove(detached)
	east.edit(paused, func() { annotate(paused, warrenv1alpha1.ReconcilePolicyAnnotation, "skip") })
	east.awaitVerdict(paused, "Skipped")

	t.Log("An agent that cannot serve an endpoint's new URL stays at the former one.")
	s.awaitAtNgrok("former.ngrok.app", "", "hello")
	east.edit(moved, func() {
		moved.Spec.URL, moved.Spec.Upstream.URL = "https://next.ngrok.app", "https://moved:443"
		moved.Spec.ClientCertificateRefs = []ngrokv1alpha1.ClientCertificateRef{{Name: "missing"}}
	})
	east.await(moved, func(c *assert.CollectT) {
		require.NotNil(c, moved.Status.Admitted)
		assert.Equal(c, moved.Spec.URL, moved.Status.Admitted.URL)
	})
	assert.Contains(t, east.awaitVerdict(moved, "ConfigurationError"), "no Secret missing")
	assert.Equal(t, "hello", s.visitNgrok(t, "former.ngrok.app", ""))

	t.Log("The policy comes after the names were public.")
	staff := ngrokPolicy("staff", append([]string{"former.ngrok.app"}, hosts...)...)
	staff.Spec.ExemptPaths = []string{"/healthz", "/hooks/*"}
	s.hub.create(staff)
	for _, host := range hosts {
		s.awaitAtNgrok(host, "", "302")
		s.awaitAtNgrok(host, ann, "hello")
		s.awaitAtNgrok(host, eve, "403")
	}
	s.awaitAtNgrok("former.ngrok.app", "", "404")
	for address, want := range map[string]string{
		"docs.ngrok.app/healthz": "hello", "docs.ngrok.app/hooks/git": "hello", "docs.ngrok.app/hooks/../admin": "302", "docs.ngrok.app/hooks/%2e%2e/admin": "302",
		"shop.team.ngrok.app": "hello", "ADMIN.team.ngrok.app:443": "302",
	} {
		assert.Equal(t, want, s.visitNgrok(t, address, ""), address)
	}
	east.await(wiki, func(c *assert.CollectT) { assert.Equal(c, "staff", wiki.Status.AccessPolicy) })
	east.await(docs, func(c *assert.CollectT) { assert.Equal(c, "staff", docs.Status.AccessPolicy) })
	assert.Contains(t, east.awaitState(wildcard, "TrafficPolicyApplied", ""), "admin.team.ngrok.app (staff)")

	t.Log("An edit that is refused, such as a rule that would run before the sign-in, leaves the earlier version behind the policy.")
	east.edit(wiki, func() { wiki.Spec.Upstream.URL = "*.nowhere" })
	east.awaitVerdict(wiki, "ConfigurationError")
	s.hub.edit(staff, func() { staff.Spec.Allow = warrenv1alpha1.AccessAllow{Emails: []string{eve}} })
	s.awaitAtNgrok("wiki.ngrok.app", ann, "403")
	s.awaitAtNgrok("wiki.ngrok.app", eve, "hello")
	east.edit(docs, func() {
		docs.Spec.TrafficPolicy.Inline = rawJSON(onConnect("forward-internal", `{"url": "https://docs.internal"}`))
	})
	assert.Contains(t, east.awaitVerdict(docs, "AccessPolicyNotEnforceable"), "before the visitor is checked")
	assert.Equal(t, "302", s.visitNgrok(t, "docs.ngrok.app", ""))

	t.Log("Deleting the policy opens nothing, and unprotecting does.")
	s.hub.remove(staff)
	s.awaitAtNgrok("admin.team.ngrok.app", eve, "503")
	s.awaitAtNgrok("detached.ngrok.app", eve, "503")
	for _, host := range hosts[:3] {
		s.awaitAtNgrok(host, eve, "404")
	}
	release := ngrokPolicy("release")
	release.Spec.Unprotect = []string{"*.team.ngrok.app"}
	s.hub.create(release)
	s.awaitAtNgrok("admin.team.ngrok.app", "", "hello")
}

func TestNgrokEndpointsAndServicesOptInToAnAccessPolicy(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	west := s.joinForNgrok("west", westServer)
	s.grantNgrok(warrenv1alpha1.Grant{AllowSharing: true})
	staff, office := ngrokPolicy("staff"), ngrokPolicy("office")
	staff.Spec.Ngrok = warrenv1alpha1.NgrokSignIn{OpenIDConnect: &warrenv1alpha1.NgrokOpenIDConnect{
		IssuerURL: "https://login.example.com", ClientID: "warren", ClientSecret: warrenv1alpha1.NgrokVaultSecret{Vault: "sign-in", Name: "client"},
	}}
	office.Spec.Allow = warrenv1alpha1.AccessAllow{IPRanges: []string{"127.0.0.2"}}
	s.hub.create(staff, office)

	t.Log("One member's annotation protects the whole pool, until each takes it back.")
	ours, theirs := cloudEndpoint("shop", "https://shop.ngrok.app", answer), cloudEndpoint("shop", "https://shop.ngrok.app", answer)
	ours.Spec.PoolingEnabled, theirs.Spec.PoolingEnabled = new(true), new(true)
	east.create(annotate(ours, signInAnnotation, " Staff\n"))
	east.awaitVerdict(ours, "")
	west.create(theirs)
	west.awaitVerdict(theirs, "")
	assert.Equal(t, "staff", theirs.Status.AccessPolicy)
	require.Len(t, s.cloudEndpoints(), 2)
	for _, member := range s.cloudEndpoints() {
		assert.Contains(t, member.TrafficPolicy, `${secrets.get(\"sign-in\", \"client\")}`)
	}
	assert.Equal(t, []string{"302", "403", "hello"}, []string{
		s.visitNgrok(t, "shop.ngrok.app", ""), s.visitNgrok(t, "shop.ngrok.app", eve), s.visitNgrok(t, "shop.ngrok.app", ann),
	})
	for sp, member := range map[*spoke]*ngrokv1alpha1.CloudEndpoint{east: ours, west: theirs} {
		sp.edit(member, func() { annotate(member, signInAnnotation, warrenv1alpha1.NoAccessPolicy) })
	}
	west.await(theirs, func(c *assert.CollectT) { assert.Empty(c, theirs.Status.AccessPolicy) })
	s.awaitAtNgrok("shop.ngrok.app", "", "hello")

	t.Log("A policy covers its hostname under every scheme.")
	plain, secure := cloudEndpoint("plain", "http://blog.ngrok.app", answer), cloudEndpoint("secure", "https://blog.ngrok.app", answer)
	east.create(plain)
	east.awaitVerdict(plain, "")
	east.create(annotate(secure, signInAnnotation, "staff"))
	east.await(plain, func(c *assert.CollectT) { assert.Equal(c, "staff", plain.Status.AccessPolicy) })
	policies := map[string]string{}
	for _, e := range s.cloudEndpoints() {
		policies[e.URL] = e.TrafficPolicy
	}
	assert.Contains(t, policies[plain.Spec.URL], "openid-connect")
	for _, e := range []*ngrokv1alpha1.CloudEndpoint{plain, secure} {
		east.edit(e, func() { annotate(e, signInAnnotation, warrenv1alpha1.NoAccessPolicy) })
	}
	s.awaitAtNgrok("blog.ngrok.app", "", "hello")

	t.Log("A wildcard in another cluster applies the policy from when a name below it opts in.")
	wildcard, below := cloudEndpoint("wildcard", "https://*.team.ngrok.app", answer), cloudEndpoint("below", "https://admin.team.ngrok.app", answer)
	wildcard.Spec.PoolingEnabled, below.Spec.PoolingEnabled = new(true), new(true)
	west.create(wildcard)
	west.awaitVerdict(wildcard, "")
	east.create(annotate(below, signInAnnotation, "staff"))
	s.awaitSignInAt(wildcard.Spec.URL)

	t.Log("A tenant's own sign-in cannot share the policy's session.")
	own := cloudEndpoint("own", "https://own.ngrok.app",
		`{"on_http_request": [{"actions": [{"type": "oauth", "config": {"provider": "github", "auth_id": "warren-policy-staff"}}]}]}`)
	east.create(own)
	assert.Contains(t, east.awaitVerdict(own, "TrafficPolicyError"), "auth_id")

	t.Log("A TCP port can have address ranges, and no sign-in.")
	db := annotate(ngrokService("db", 5432), signInAnnotation, "office")
	east.create(db)
	east.runAgent()
	assert.Contains(t, east.awaitState(db, "AccessPolicyInForce", ""), "AccessPolicy office protects tcp://")
	traffic := east.traffic()
	assert.Equal(t, "east", readUntilClosed(traffic.dialFrom(t, "127.0.0.2", urlOf(db))))
	assert.Empty(t, readUntilClosed(traffic.dial(t, urlOf(db))))
	for policy, reason := range map[string]string{"staff": "AccessPolicyNotEnforceable", "typo": "AccessPolicyNotFound"} {
		east.edit(db, func() { annotate(db, signInAnnotation, policy) })
		east.awaitVerdict(db, reason)
		traffic.awaitOnline(urlOf(db), 0)
	}
}

func TestARouteAndAnIngressAreServedOnlyBehindTheirAccessPolicy(t *testing.T) {
	t.Parallel()
	const (
		condition     = "warren.dev/AccessPolicy"
		admin, public = "admin.team.ngrok.app", "shop.team.ngrok.app"
	)
	s, server := newStory(t, "a"), sharedGatewayServer(t)
	east := s.newSpoke("east", server)
	s.terminal(server).add(east)
	east.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning)
	g := planGatewayFixture(east.place)
	g.open(webListener)
	g.runBackend("shop")
	g.runBackend("admin")
	g.configure(map[string]string{"ngrok": "true"})
	g.route(g.place, "HTTPRoute", "shop", "name: shop, port: 80", "hostnames: ['*.team.ngrok.app']")
	east.runAgentTo("127.0.0.1")
	g.placeOnLoopback(east.awaitAgentName())
	s.awaitAtNgrok(admin, "", "shop")

	t.Log("A route that names a missing policy is closed, although a public wildcard of the same proxy has its hostname.")
	route := annotate(&gatewayv1.HTTPRoute{ObjectMeta: named("admin"), Spec: gatewayv1.HTTPRouteSpec{
		CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{{Name: "edge"}}}, Hostnames: []gatewayv1.Hostname{admin},
		Rules: []gatewayv1.HTTPRouteRule{{BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{
			BackendObjectReference: gatewayv1.BackendObjectReference{Name: "admin", Port: new(gatewayv1.PortNumber(80))},
		}}}}},
	}}, signInAnnotation, "staff")
	g.create(route)
	g.awaitRouteStatus(route, gatewayPublished, "AccessPolicyNotFound")
	g.awaitRouteStatus(route, condition, "AccessPolicyPending")
	s.awaitAtNgrok(admin, "", "503")

	s.hub.create(ngrokPolicy("staff"))
	eventually(t, func(c *assert.CollectT) {
		assert.NotEqual(t, "admin", s.visitNgrok(c, admin, ""), "it was open")
		assert.Equal(c, "admin", s.visitNgrok(c, admin, ann))
	})
	assert.Equal(t, "AccessPolicy staff protects "+admin, g.awaitRouteStatus(route, condition, "AccessPolicyInForce"))
	assert.Equal(t, "shop", s.visitNgrok(t, public, ""))

	t.Log("The wildcard, which gets the requests while the hostname is offline, asks for the same sign-in.")
	var endpoints ngrokv1alpha1.AgentEndpointList
	require.NoError(t, server.List(t.Context(), &endpoints, client.InNamespace(g.namespace)))
	require.Len(t, endpoints.Items, 2)
	for _, e := range endpoints.Items {
		east.await(&e, func(c *assert.CollectT) {
			require.NotNil(c, e.Status.Admitted, e.Spec.URL)
			assert.Contains(c, e.Status.Admitted.TrafficPolicy, "oauth", e.Spec.URL)
		})
	}

	t.Log("Taking the policy back opens the route.")
	g.edit(route, func() { annotate(route, signInAnnotation, warrenv1alpha1.NoAccessPolicy) })
	s.awaitAtNgrok(admin, "", "admin")

	t.Log("An Ingress says in an event which policy is in force.")
	s.hub.create(fleetGateway(ngrokAccount().Name))
	east.create(annotate(publicIngress("wiki", "wiki.ngrok.app", "admin"), signInAnnotation, "staff"))
	assert.Equal(t, "AccessPolicy staff protects wiki.ngrok.app", east.awaitEventReason("AccessPolicyInForce"))
	assert.Equal(t, "302", s.visitNgrok(t, "wiki.ngrok.app", ""))

	t.Log("A public hostname of the shared proxy cannot have ngrok pass its requests off as the protected one's.")
	side := annotate(agentEndpoint("side", "https://side.ngrok.app"), warrenv1alpha1.FleetGatewayAnnotation, publicClass)
	side.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{
		Inline: rawJSON(`{"on_http_request": [{"actions": [{"type": "add-headers", "config": {"headers": {"host": "wiki.ngrok.app"}}}]}]}`),
	}
	east.create(side)
	assert.Contains(t, east.awaitState(side, "TrafficPolicyApplied", "TrafficPolicyError"), "may not set the Host header")
	assert.Nil(t, side.Status.Admitted)
}

func TestTheHubEnforcesAnAccessPolicyAtNgrokWhileTheClusterIsOutOfReach(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	proxy := east.newProxy("")
	east.switchTo(east.account.At(proxy.URL))
	wiki := agentEndpoint("wiki", "https://wiki.ngrok.app")
	east.create(wiki, agentEndpoint("shop", "https://shop.ngrok.app"), cloudEndpoint("docs", "https://docs.ngrok.app", answer))
	s.awaitACL("wiki.ngrok.app", "shop.ngrok.app")
	s.awaitAtNgrok("docs.ngrok.app", "", "hello")
	west := s.joinForNgrok("west", westServer)
	s.grantNgrok(warrenv1alpha1.Grant{AllowSharing: true})
	below, wildcard := cloudEndpoint("below", "https://admin.team.ngrok.app", answer), cloudEndpoint("wildcard", "https://*.team.ngrok.app", answer)
	wildcard.Spec.PoolingEnabled, below.Spec.PoolingEnabled = new(true), new(true)
	east.create(wildcard)
	east.awaitVerdict(wildcard, "")

	reconnect := proxy.Impair(rig.Impairment{Refuse: http.StatusServiceUnavailable})
	s.hub.create(ngrokPolicy("staff", "wiki.ngrok.app", "docs.ngrok.app"))
	s.awaitAtNgrok("docs.ngrok.app", "", "302")
	s.awaitACL("shop.ngrok.app")

	t.Log("Its wildcard gets the policy that a name in another cluster opts in to.")
	west.create(annotate(below, signInAnnotation, "staff"))
	s.awaitSignInAt(wildcard.Spec.URL)

	reconnect()
	s.awaitACL("wiki.ngrok.app", "shop.ngrok.app")
	east.await(wiki, func(c *assert.CollectT) {
		require.NotNil(c, wiki.Status.Admitted)
		assert.Contains(c, wiki.Status.Admitted.TrafficPolicy, "oauth")
	})
}
