package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestAHostileSpokeCannotTakeOrDeleteAnotherClustersNgrokNames(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	hostile := s.joinForNgrok("hostile", westServer)
	postgres, shop, office := east.expose("postgres"), cloudEndpoint("shop", "https://shop.ngrok.app", answer), ipPolicy("office")
	east.create(shop, office, agentEndpoint("api", "https://api.internal"))
	east.awaitVerdict(shop, "")
	east.awaitVerdict(office, "")
	s.awaitACL(addrOf(postgres), "api.internal")
	before := len(s.providerWrites())

	pooled := cloudEndpoint("pooled", "https://shop.ngrok.app", answer)
	pooled.Spec.PoolingEnabled = new(true)
	disguised := agentEndpoint("disguised", "http://shop.ngrok.app")
	disguised.Spec.Bindings = []string{"kubernetes"}
	_, err := s.Ngrok.Account.ReserveDomain("example.com", "")
	require.NoError(t, err)
	apex := agentEndpoint("apex", "http://example.com")
	apex.Spec.Bindings = disguised.Spec.Bindings
	forward := func(config string) string {
		return strings.Replace(onConnect("forward-internal", config), "on_tcp_connect", "on_http_request", 1)
	}
	guarded := agentEndpoint("guarded", "https://guarded.internal")
	guarded.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{Inline: rawJSON(onConnect("restrict-ips", fmt.Sprintf(`{"ip_policies": [%q]}`, office.Status.ID)))}
	attempts := map[client.Object]string{
		annotate(ngrokService("pinned", 1), urlAnnotation, urlOf(postgres), poolingAnnotation, "true"):                "Claimed",
		agentEndpoint("address", urlOf(postgres)):                                                                     "Claimed",
		agentEndpoint("other-scheme", "tcp://api.internal:1"):                                                         "Claimed",
		agentEndpoint("wildcard", "https://*.internal"):                                                               "NotGranted",
		ngrokDomain("domain", "shop.ngrok.app"):                                                                       "Claimed",
		cloudEndpoint("forward", "https://a.internal", forward(`{"URL": "HTTPS://API.internal:443"}`)):                "Claimed",
		cloudEndpoint("computed", "https://b.internal", forward(`{"url": "https://${req.host}"}`)):                    "TrafficPolicyError",
		cloudEndpoint("vault", "https://c.internal", strings.Replace(answer, "hello", "${secrets.get('v', 'k')}", 1)): "TrafficPolicyError",
		cloudEndpoint("public", "https://d.internal", forward(`{"url": "https://next.ngrok.app"}`)):                   "TrafficPolicyError",
		apex: "Claimed", pooled: "Claimed", disguised: "ConfigurationError", guarded: "TrafficPolicyError",
	}
	for object := range attempts {
		hostile.create(object)
	}
	for object, reason := range attempts {
		hostile.awaitVerdict(object, reason)
	}

	// A forged status is believed neither to admit nor to delete, even where ngrok-operator's is.
	hostile.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) {
		spec.Adopt = []warrenv1alpha1.Predecessor{warrenv1alpha1.AdoptNgrok}
	})
	forged := annotate(ipPolicy("office"), warrenv1alpha1.ReconcilePolicyAnnotation, "skip")
	hostile.create(forged)
	hostile.awaitVerdict(forged, "Skipped")
	forged.Status.ID = office.Status.ID
	require.NoError(t, hostile.server.Status().Update(t.Context(), forged))
	hostile.get(pooled)
	require.NoError(t, hostile.server.Status().Patch(t.Context(), pooled, client.RawPatch(client.Merge.Type(), fmt.Appendf(nil, `{"status": {"id": %q}}`, shop.Status.ID))))
	for object := range attempts {
		hostile.remove(object)
	}
	assert.Empty(t, s.providerWrites()[before:])

	hostile.edit(forged, func() { forged.Annotations = nil })
	hostile.awaitVerdict(forged, "")
	assert.NotEqual(t, office.Status.ID, forged.Status.ID)
	hostile.remove(forged)
	assert.Equal(t, office.Status.ID, s.Ngrok.Account.IPPolicies()[0].ID)
}

func TestAHostileSpokeStaysInsideItsNgrokGrant(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	hostile := s.joinForNgrok("hostile", westServer)
	s.grantNgrok(warrenv1alpha1.Grant{Namespaces: []string{east.namespace}}, warrenv1alpha1.Grant{
		Namespaces: []string{hostile.namespace}, Hostnames: []string{"*.team.ngrok.app"},
		Limits: warrenv1alpha1.GrantLimits{Addresses: new(int32(2)), Hostnames: new(int32(3))},
	})
	byHand, err := s.Ngrok.Account.Reserve("by hand", "")
	require.NoError(t, err)
	for _, object := range []client.Object{
		agentEndpoint("outside", "https://shop.ngrok.app"), agentEndpoint("wider", "https://*.ngrok.app"), agentEndpoint("internal", "https://api.internal"),
		ngrokDomain("domain", "shop.ngrok.app"), annotate(ngrokService("by-hand", 1), urlAnnotation, "tcp://"+byHand.Addr),
	} {
		hostile.create(object)
		assert.Contains(t, hostile.awaitVerdict(object, "NotGranted"), "*.team.ngrok.app")
	}
	assert.Empty(t, s.providerWrites())

	greedy := ngrokService("greedy", 1, 2, 3, 4)
	hostile.create(greedy)
	hostile.awaitReason(greedy, "LimitReached")
	assert.Len(t, s.reservedURLs(), 3)
	hostile.create(agentEndpoint("inside", "https://a.team.ngrok.app"))
	s.awaitACL(s.reservedURLs()[1][len("tcp://"):], s.reservedURLs()[2][len("tcp://"):], "a.team.ngrok.app")

	// An admission that it writes itself gets no further than its token.
	outside := agentEndpoint("outside", "")
	postgres := east.expose("postgres")
	hostile.edit(outside, func() { annotate(outside, warrenv1alpha1.ReconcilePolicyAnnotation, "skip") })
	hostile.awaitVerdict(outside, "Skipped")
	outside.Status.Admitted = &ngrokv1alpha1.Admission{UID: outside.UID, Agent: hostile.awaitAgentName(), URL: urlOf(postgres), Upstream: ngrokv1alpha1.Upstream{URL: "tcp://localhost:1"}}
	require.NoError(t, hostile.server.Status().Update(t.Context(), outside))
	hostile.runAgent()
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, fmt.Sprint(s.Ngrok.Account.Binds()), urlOf(postgres)+" ERR_NGROK_308")
	})
	assert.Empty(t, east.traffic().online(urlOf(postgres)))

	// A key of its own claims nothing in the hub's account.
	own := s.Ngrok.AddAccount()
	squatter := annotate(agentEndpoint("squatter", "https://api.internal"), warrenv1alpha1.CredentialFromAnnotation, "own")
	hostile.create(secretWith("own", "NGROK_API_KEY", own.APIKey), squatter)
	hostile.awaitVerdict(squatter, waitingForAgent)
	api := agentEndpoint("api", "https://api.internal")
	east.create(api)
	east.awaitVerdict(api, waitingForAgent)
	assert.False(t, mentions(hostile.dump(&corev1.SecretList{}), s.Ngrok.Account.APIKey))
}

func TestAHostileSpokeCannotUseUpTheNgrokBudget(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	hostile := s.joinForNgrok("hostile", westServer)
	// Each rule is a call, so these alone would spend the budget of the next three minutes.
	for i := range 3 {
		var rules []string
		for j := range 100 {
			rules = append(rules, "allow", fmt.Sprintf("10.%d.%d.0/24", i, j))
		}
		hostile.create(ipPolicy(unique("greedy"), rules...))
	}
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(s.Ngrok.Account.IPRules()), 10, "the burst is spent") })
	before := len(s.Ngrok.Account.IPRules())

	s.awaitACL(addrOf(east.expose("postgres")))

	assert.Less(t, len(s.Ngrok.Account.IPRules())-before, 100, "the calls went ahead of another cluster's")
	for _, call := range s.Ngrok.Calls() {
		assert.NotEqual(t, http.StatusTooManyRequests, call.Status, call)
	}
}

func TestAnNgrokKeyThatOneReplicaUsesGetsTheWholeSteadyRate(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	s.startReplicas("b", "c")
	s.expectAllServed()
	var rules []string
	for i := range 100 {
		rules = append(rules, "allow", fmt.Sprintf("10.0.%d.0/24", i))
	}

	east.create(ipPolicy("office", rules...)) // Each rule is a call.

	// Twelve calls take 7.5 s at the whole rate. At a third of it they take 15 s, even with a full burst.
	const calls, within = 12, 10 * time.Second
	eventually(t, func(c *assert.CollectT) {
		writes := slices.DeleteFunc(s.Ngrok.Calls(), func(call sim.Call) bool { return !call.IsWrite() })
		require.Greater(c, len(writes), calls)
		latest := writes[len(writes)-1-calls:]
		assert.Less(c, latest[calls].Time.Sub(latest[0].Time), within)
	})
	for _, call := range s.Ngrok.Calls() {
		assert.NotEqual(t, http.StatusTooManyRequests, call.Status, call)
	}
}

func TestNamingUnknownAddressesTeachesAndCostsLittle(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	s.grantNgrok(warrenv1alpha1.Grant{Hostnames: []string{"9.tcp.ngrok.io"}})
	guess := annotate(ngrokService("guess", 1), urlAnnotation, "tcp://8.tcp.ngrok.io:1")
	east.create(guess)
	east.awaitReason(guess, "NotGranted")

	listings, began, port := s.ngrokCalls(http.MethodGet, "/reserved_addrs"), time.Now(), 0
	for time.Since(began) < 10*time.Second {
		port++
		address := fmt.Sprintf("9.tcp.ngrok.io:%d", port)
		east.edit(guess, func() { annotate(guess, urlAnnotation, "tcp://"+address) })
		east.awaitComplaint(guess, address+" is not reserved")
	}

	// One is for the first miss, and one for a stalled object's fresh look.
	allowed := 2 * (1 + int(time.Since(began)/(15*time.Second)))
	assert.LessOrEqual(t, s.ngrokCalls(http.MethodGet, "/reserved_addrs")-listings, allowed)
}

func TestAWithdrawnNgrokGrantWarnsThenStopsServingAndReleasesNothing(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t, "--grant-grace-period=8s")
	postgres, shop := east.expose("postgres"), cloudEndpoint("shop", "https://shop.ngrok.app", answer)
	east.create(shop)
	east.runAgent()
	east.awaitReady(postgres)
	east.awaitVerdict(shop, "")

	s.hub.remove(ngrokAccount())
	east.awaitReason(postgres, "AccountMissing")
	east.traffic().awaitGreeting(urlOf(postgres), "east")

	narrowed := ngrokAccount()
	narrowed.Spec.Grants[0].Namespaces = []string{"mistyped"}
	s.hub.create(narrowed)
	assert.Contains(t, east.awaitReason(postgres, "GrantWithdrawn"), "is served until")
	late := ngrokService("late", 80)
	east.create(late)
	east.awaitReason(late, "NotGranted")

	east.awaitPublished(postgres, 0)
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.Ngrok.Account.Endpoints()) })
	s.awaitACL()
	east.remove(late)
	assert.Equal(t, []string{urlOf(postgres)}, s.reservedURLs())
	assert.Equal(t, []string{"shop.ngrok.app"}, s.reservedDomains())

	s.grantNgrok(warrenv1alpha1.Grant{})
	east.awaitVerdict(shop, "")
	s.awaitACL(addrOf(postgres))
}

func TestCuttingTheHubOffKeepsNoNgrokName(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t, "--grant-grace-period=1s")
	shop, kept := cloudEndpoint("shop", "https://shop.ngrok.app", answer), agentEndpoint("kept", "https://kept.internal")
	east.create(shop, kept, agentEndpoint("lost", "https://lost.internal"))
	east.awaitVerdict(shop, "")
	s.awaitACL("kept.internal", "lost.internal")
	proxy := east.newProxy("")
	east.switchTo(east.account.At(proxy.URL + "/nowhere"))
	s.hub.awaitFailure(memberCluster(east.name))

	s.grantNgrok(warrenv1alpha1.Grant{Hostnames: []string{"kept.internal"}})

	s.awaitACL("kept.internal")
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.cloudEndpoints()) })
	assert.Equal(t, []string{"shop.ngrok.app"}, s.reservedDomains())
}

func TestClustersPoolAURLOnlyByConsentAndLeaveItWhenUnfit(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"endpoints", verbose} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			s, east := newNgrokStory(t)
			west := s.join("west", westServer)
			first := annotate(ngrokService("shop", 80), strategyAnnotation, strategy)
			east.setBackendReady(first, true)
			east.create(first)
			east.runAgent()
			east.awaitPublished(first, 1)
			second := annotate(ngrokService("shop", 80), strategyAnnotation, strategy, urlAnnotation, urlOf(first), poolingAnnotation, "TRUE")
			west.setBackendReady(second, true)
			awaitPool := func(members ...string) {
				t.Helper()
				eventually(t, func(c *assert.CollectT) {
					require.Len(c, east.traffic().online(urlOf(first)), len(members))
					heard := sets.New[string]()
					for range 16 {
						heard.Insert(readUntilClosed(east.traffic().dial(c, urlOf(first))))
					}
					assert.ElementsMatch(c, members, heard.UnsortedList())
				})
			}

			east.edit(first, func() { annotate(first, poolingAnnotation, "true") })
			west.create(second)
			assert.Contains(t, west.awaitReason(second, "Claimed"), "allowSharing")
			s.grantNgrok(warrenv1alpha1.Grant{AllowSharing: true})
			west.runAgent()
			awaitPool("east", "west")

			east.setBackendReady(first, false)
			awaitPool("west")
			east.awaitReason(first, "NoReadyEndpoints")
			east.setBackendReady(first, true)
			west.editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Drain = true })
			awaitPool("east")
			west.awaitReason(second, "Drained")

			// The address goes with the last to leave, and a drained cluster serves what no other does.
			east.remove(first)
			awaitPool("west")
			west.remove(second)
			assert.Empty(t, s.reservedURLs())
			assert.Equal(t, 1, s.ngrokCalls(http.MethodPost, "/reserved_addrs"))
		})
	}
}

func TestAURLPassesToTheNextClusterOnlyOnceTheFirstCannotBindIt(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	spokes := s.joinTwoSpokes()
	for _, sp := range spokes {
		sp.awaitFeature("ngrok", warrenv1alpha1.FeatureRunning)
	}
	s.grantNgrok(warrenv1alpha1.Grant{AllowSharing: true})
	first, second := agentEndpoint("api", "https://api.internal"), annotate(agentEndpoint("api", "https://api.internal"), poolingAnnotation, "true")
	spokes[0].create(first)
	spokes[0].awaitVerdict(first, waitingForAgent)
	spokes[1].create(second)
	assert.Contains(t, spokes[1].awaitVerdict(second, "Claimed"), "in cluster east")

	// Taking the finalizer off while the hub does not look leaves no token behind.
	spokes[0].editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Suspend = true })
	spokes[0].awaitDisconnected(warrenv1alpha1.ReasonSuspended)
	spokes[0].edit(first, func() { first.Finalizers = nil })
	spokes[0].remove(first)
	spokes[0].editSpec(func(spec *warrenv1alpha1.MemberClusterSpec) { spec.Suspend = false })

	spokes[1].awaitVerdict(second, waitingForAgent)
	minted := s.Ngrok.Account.Credentials()
	require.Len(t, minted, 1)
	assert.Contains(t, minted[0].Description, "west")
	eventually(t, func(c *assert.CollectT) { assert.Empty(c, spokes[0].agents(c)) })
}
