package routing

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

func TestTheSpecificRuleWinsWhateverTheOrderOfBindings(t *testing.T) {
	bindings := []*v1alpha1.TunnelBinding{
		newBinding("a", subject{FQDN: "*.example.com"}),
		newBinding("b", subject{FQDN: "*.eu.example.com"}, subject{FQDN: "shop.example.com"}),
		newBinding("c", subject{FQDN: "shop.example.com", Path: "^/api(/|$)"}, subject{FQDN: "example.com"}),
		newBinding("d", subject{FQDN: "shop.example.com", Path: "^/api/v2"}),
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		random.Shuffle(len(bindings), func(i, j int) { bindings[i].Name, bindings[j].Name = bindings[j].Name, bindings[i].Name })
		east := newFakeCloudflare(t).addCluster("east", bindings...)
		east.converge()
		assert.Equal(t, []string{
			"shop.example.com^/api/v2", "shop.example.com^/api(/|$)", "shop.example.com", "example.com", "*.eu.example.com", "*.example.com", "",
		}, east.matches())
	}
}

func TestAMistakeInAWorkingBindingTakesNothingDown(t *testing.T) {
	for cause, mistake := range map[string]subject{
		"scheme": {Target: "web:80"}, "http_status:CODE": {Target: "http_status:42"}, "regular expression": {Path: "("},
		"1024": {Path: strings.Repeat("a", maxPath+1)}, "not a hostname": {FQDN: "https://web.example.com"},
		"in no zone": {FQDN: "web.exmaple.com", Target: "http://web"}, "originCaPool": {CAPool: "../../token"},
		"whole seconds":  {OriginRequest: &v1alpha2.OriginRequest{TLSTimeout: new(intstr.FromString("1.5s"))}},
		"10.0.0.0/8":     {OriginRequest: &v1alpha2.OriginRequest{IPRules: []v1alpha2.IPRule{{Prefix: "10.0.0.1"}}}},
		"httpHostHeader": {OriginRequest: &v1alpha2.OriginRequest{HTTPHostHeader: "a\r\nX-Admin: 1"}},
	} {
		b := newBinding("a", subject{})
		east := newFakeCloudflare(t).addCluster("east", b)
		east.converge()
		b.Subjects[0].Spec, b.Status.Services = mistake, []v1alpha1.ServiceInfo{{Hostname: "web.example.com"}}
		east.view.tunnel.Spec.FallbackTarget = "404"

		p := east.plan()
		assert.True(t, p.changesNothing(), cause)
		require.ErrorContains(t, p.routes()[0].Err, cause)
		require.ErrorContains(t, east.view.desiredState().settingsErr, "fallbackTarget")
	}
}

func TestTheOlderBindingKeepsAContestedRoute(t *testing.T) {
	older, newer := newBinding("z", subject{}), newBinding("a", subject{})
	newer.CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	east := newFakeCloudflare(t).addCluster("east", newer, older)
	require.ErrorContains(t, east.converge().routes()[1].Err, "TunnelBinding shop/z")
	assert.Equal(t, "http://z", east.config.Ingress[0].Service)
}

func TestABindingWithoutItsFinalizerKeepsWhatItHasAndGetsNothingNew(t *testing.T) {
	b := newBinding("a", subject{})
	east := newFakeCloudflare(t).addCluster("east", b)
	east.converge()
	b.Finalizers, b.Subjects = nil, newBinding("a", subject{}, subject{FQDN: "new.example.com"}).Subjects
	assert.True(t, east.plan().changesNothing())
}

func TestRulesPastTheLimitAreRefusedAndEvictNone(t *testing.T) {
	older, full := newBinding("a"), newBinding("b")
	for i := range maxRules {
		full.Subjects = append(full.Subjects, newBinding("b", subject{Path: strconv.Itoa(i)}).Subjects...)
	}
	east := newFakeCloudflare(t).addCluster("east", older, full)
	east.converge()
	older.Subjects = newBinding("a", subject{FQDN: "more.example.com"}).Subjects

	p := east.plan()
	assert.True(t, p.changesNothing())
	require.ErrorContains(t, p.routes()[0].Err, "at most 1000 rules")
}

func TestOnlyOwnRecordsAreEverChanged(t *testing.T) {
	w := newFakeCloudflare(t)
	east := w.addCluster("east", newBinding("a", subject{FQDN: "taken.example.com"}, subject{FQDN: "example.com"}, subject{FQDN: "by-hand.example.com"}, subject{FQDN: "moved.example.com"}))
	theirs := []cloudflareapi.Record{
		{ID: "a", Type: "A", Name: "taken.example.com"},
		{ID: "b", Type: "TXT", Name: "example.com"},
		{ID: "c", Type: "NS", Name: "example.com"},
		{ID: "d", Type: "CNAME", Name: "by-hand.example.com", Content: "east.cfargotunnel.com", Proxied: true},
	}
	w.records = append(slices.Clone(theirs), cloudflareapi.Record{ID: "e", Type: "CNAME", Name: "moved.example.com", Comment: markOf("former", east.holder())})

	p := east.converge()
	assert.Equal(t, []bool{false, true, true, true}, []bool{p.routes()[0].Ready, p.routes()[1].Ready, p.routes()[2].Ready, p.routes()[3].Ready})
	assert.Contains(t, w.records, cloudflareapi.Record{
		ID: "e", Type: "CNAME", Name: "moved.example.com", Content: "east.cfargotunnel.com", Proxied: true, TTL: 1, Comment: markOf("hub", east.holder()),
	})
	east.view.bindings = nil
	east.converge()
	assert.Equal(t, theirs, w.records)
}

func TestSomeoneElsesRulesAndSettingsAreWrittenBackAsTheyWere(t *testing.T) {
	const theirs = `{"warp-routing": {"enabled": true}, "originRequest": {"connectTimeout": "odd", "future": 1}, "ingress": [
		{"id": "7", "hostname": "*.example.com", "service": "http://theirs", "originRequest": {"future": [2]}}, {"service": "http_status:418"}]}`
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}))
	east.othersWriteRules = true
	require.NoError(t, json.Unmarshal([]byte(theirs), &east.config))
	east.view.tunnel.Spec.FallbackTarget = notFound

	east.converge()
	assert.Equal(t, []string{"web.example.com", "*.example.com", ""}, east.matches())
	east.view.bindings = nil
	east.converge()

	written, err := json.Marshal(east.config)
	require.NoError(t, err)
	assert.JSONEq(t, theirs, string(written))
}

func TestTheMarkOnRecordsNeverChanges(t *testing.T) {
	mark := markOf("0123456789abcdef", claim.Holder{ClusterID: "uid", Kind: TunnelKind, Namespace: "shop", Name: "edge"})
	assert.Equal(t, "warren/1 hub=0123456789abcdef cluster=17b788a70eeccbdc owner=22d1f53d0728f142", mark)
}

// Three clusters edit their bindings and fail at random, and their writes and the failover controller's interleave in any order.
func TestWhateverHappensARecordHasItsRuleAndItsClaimAndAllSettles(t *testing.T) {
	for seed := range uint64(60) {
		w, random := newFakeCloudflare(t), rand.New(rand.NewPCG(seed, 0))
		for _, name := range []string{"a", "b", "c"} {
			w.addCluster(name)
		}
		for range 300 {
			w.now = w.now.Add(time.Duration(random.IntN(2000)) * time.Millisecond)
			switch s := w.clusters[random.IntN(3)]; random.IntN(12) {
			case 0:
				s.view.bindings = randomBindings(random)
			case 1:
				s.connected = !s.connected
			default:
				s.hubOnly = random.IntN(3) == 0
				s.step()
				s.hubOnly = false
			}
			w.checkRecords(seed)
		}
		for range 4 {
			for _, s := range w.clusters {
				w.now = w.now.Add(time.Minute)
				s.converge()
			}
		}
		w.checkSettled(seed)
	}
}

func randomBindings(random *rand.Rand) (bindings []*v1alpha1.TunnelBinding) {
	for _, name := range []string{"own", "shared"} {
		if random.IntN(3) > 0 {
			b := newBinding(name, subject{FQDN: name + ".example.com"})
			if name == "shared" && random.IntN(4) > 0 {
				b.Annotations = map[string]string{warrenv1alpha1.FailoverPriorityAnnotation: strconv.Itoa(random.IntN(3))}
			}
			bindings = append(bindings, b)
		}
	}
	return bindings
}

func (w *fakeCloudflare) clusterOf(record cloudflareapi.Record) *testCluster {
	return w.clusters[slices.IndexFunc(w.clusters, func(s *testCluster) bool { return strings.HasPrefix(record.Content, s.name+".") })]
}

func (w *fakeCloudflare) checkRecords(seed uint64) {
	seen := sets.New[string]()
	for _, record := range w.records {
		require.False(w.t, seen.Has(record.Name), "seed %d: %s is doubled", seed, record.Name)
		seen.Insert(record.Name)
		s := w.clusterOf(record)
		require.Contains(w.t, s.matches(), record.Name, "seed %d: the record has no rule", seed)
		require.NotNil(w.t, claim.Find(w.claimOn(hostnameKey(testZone.ID, record.Name)), s.holder()), "seed %d: the record has no claim", seed)
	}
}

func (w *fakeCloudflare) checkSettled(seed uint64) {
	wanted, healthy, recorded := sets.New[string](), sets.New[string](), sets.New[string]()
	for _, s := range w.clusters {
		assert.False(w.t, s.step(), "seed %d", seed)
		for _, b := range s.view.bindings {
			wanted.Insert(b.Name + ".example.com")
			if s.connected && b.Name == "shared" && claim.Find(w.claimOn(hostnameKey(testZone.ID, "shared.example.com")), s.holder()) != nil {
				healthy.Insert(s.name)
			}
		}
	}
	for _, record := range w.records {
		recorded.Insert(record.Name)
		if record.Name == "shared.example.com" && len(healthy) > 0 {
			assert.Contains(w.t, healthy, w.clusterOf(record).name, "seed %d", seed)
		}
	}
	assert.Equal(w.t, wanted, recorded, "seed %d", seed)
	for key, spec := range w.claims {
		assert.Equal(w.t, key.Type == warrenv1alpha1.ClaimTunnel || wanted.Has(key.Name), len(spec.Holders) > 0, "seed %d: the claim on %s", seed, key.Name)
	}
}

func TestARecoveredClusterGetsItsHostnameBackAfterASteadyPeriod(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("first", "second")
	after := func(wait time.Duration, firstConnected bool) string {
		w.now, clusters[0].connected = w.now.Add(wait), firstConnected
		clusters[0].converge()
		clusters[1].converge()
		return w.clusterOf(w.records[0]).name
	}
	assert.Equal(t, "first", after(0, true))
	assert.Equal(t, "second", after(time.Second, false))
	assert.Equal(t, "second", after(time.Second, true))
	assert.Equal(t, "second", after(59*time.Second, false))
	assert.Equal(t, "second", after(time.Second, true))
	assert.Equal(t, "second", after(59*time.Second, true))
	assert.Equal(t, "first", after(time.Second, true))
}

func TestABurstIsGatheredUntilItPausesOrHasLastedLongEnough(t *testing.T) {
	var b burst
	start := time.Now()
	wait := func(bindings, routes fingerprint, after time.Duration, restarts bool) time.Duration {
		b.noteBindings(bindings, start.Add(after))
		b.noteRoutes(routes, start.Add(after))
		return b.wait(start.Add(after), restarts)
	}
	b.noteBindings(1, start)
	assert.Equal(t, quietPeriod, b.wait(start, false))
	assert.Negative(t, wait(1, 1, quietPeriod+1, false), "the routes that follow from the bindings start no second wait")
	assert.Equal(t, quietPeriod, wait(1, 2, 2*quietPeriod, false), "a Service has changed")
	assert.Equal(t, time.Millisecond, wait(2, 2, longestBurst-time.Millisecond, false))
	assert.Equal(t, restartingQuietPeriod, wait(3, 2, longestBurst, true))
}

func TestARecordInAHubsAccountIsNeverHandedOver(t *testing.T) {
	b := newBinding("a", subject{})
	w := newFakeCloudflare(t)
	east := w.addCluster("east", b)
	east.converge()
	b.TunnelRef.DisableDNSUpdates = true
	assert.True(t, east.plan().changesNothing())
	east.view.bindings = nil
	east.converge()
	assert.Empty(t, w.records)
}

func TestAGrantIsEnforcedOnARecordThatHasLostItsRule(t *testing.T) {
	w := newFakeCloudflare(t)
	east := w.addCluster("east", newBinding("a", subject{CAPool: "ca"}))
	east.view.caFiles = []string{"ca"}
	east.converge()
	east.view.bindings, east.view.caFiles, east.view.tunnel.Status.DetachedHostnames = nil, nil, []string{"web.example.com"}
	east.converge()

	assert.Equal(t, []string{""}, east.matches())
	assert.Len(t, w.records, 1)
	assert.Len(t, w.claimOn(TunnelKey(cloudflareapi.Tunnel{ID: "east"})).Rules, 1)
}

func TestNeitherAMistakeNorAPolicyKeepsWhatTheTunnelNoLongerAllows(t *testing.T) {
	for name, evade := range map[string]func(*testCluster, *v1alpha1.TunnelBinding){
		"a mistake": func(_ *testCluster, b *v1alpha1.TunnelBinding) { b.Subjects[0].Spec.Path = "(" },
		"a policy": func(s *testCluster, _ *v1alpha1.TunnelBinding) {
			s.view.paused = sets.New(types.NamespacedName{Namespace: "shop", Name: "a"})
		},
	} {
		b := newBinding("a", subject{})
		east := newFakeCloudflare(t).addCluster("east", b)
		east.converge()
		b.Status.Services = []v1alpha1.ServiceInfo{{Hostname: "web.example.com", Target: "http://a"}}
		evade(east, b)
		east.view.tunnel.Spec.AllowedBindings = []v1alpha2.AllowedBinding{{Namespaces: []string{"shop"}}}
		east.converge()
		assert.Equal(t, []string{""}, east.matches(), name)
	}
}

func TestAStandbyThatIsElectedWhileLeavingPlansAgain(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("active", "standby")
	w.now, clusters[1].view.bindings = w.now.Add(time.Minute), nil
	leave := clusters[1].plan().claims[0]
	clusters[0].connected = false
	clusters[0].converge()
	require.Error(t, leave.change(w.claimOn(leave.key).DeepCopy()))
}

func TestARecordStaysWhileCloudflareCannotSayWhichTunnelIsConnected(t *testing.T) {
	w := newFakeCloudflare(t)
	former, next := w.addCluster("former"), w.addCluster("next", newBinding("a", subject{}))
	w.records = []cloudflareapi.Record{{ID: "a", Type: "CNAME", Name: "web.example.com", Content: "former.cfargotunnel.com", Comment: markOf("hub", next.holder())}}
	former.unanswered, next.unanswered = true, true

	require.ErrorContains(t, next.converge().routes()[0].Err, "once a connector")
	assert.Same(t, former, w.clusterOf(w.records[0]))

	next.unanswered = false
	next.converge()
	assert.Same(t, next, w.clusterOf(w.records[0]))
}

func TestAClusterThatStopsSharingServesUntilAnotherIsHealthy(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("active", "standby")
	active, standby := clusters[0], clusters[1]
	w.now, standby.connected = w.now.Add(time.Minute), false
	active.view.bindings[0].Annotations = nil

	require.ErrorContains(t, active.converge().routes()[0].Err, "moves once another cluster")
	assert.Same(t, active, w.clusterOf(w.records[0]))
	assert.Contains(t, active.matches(), "web.example.com")

	w.now, standby.connected = w.now.Add(time.Minute), true
	active.converge()
	assert.Same(t, standby, w.clusterOf(w.records[0]))
}

func TestAnEmptyListingEndsNoHandover(t *testing.T) {
	for name, leave := range map[string]func(*testCluster){
		"the binding is deleted":  func(s *testCluster) { s.view.bindings = nil },
		"the priority is removed": func(s *testCluster) { s.view.bindings[0].Annotations = nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newFakeCloudflare(t)
			clusters := w.addCandidates("active", "standby")
			active, standby := clusters[0], clusters[1]
			w.now, active.listsNothing = w.now.Add(time.Minute), true
			leave(active)

			active.converge()
			w.checkRecords(0)

			active.listsNothing = false
			active.converge()
			require.Len(t, w.records, 1)
			assert.Same(t, standby, w.clusterOf(w.records[0]))
		})
	}
}

func TestFailoverMovesAHostnameFromTheClaimAlone(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("active", "standby")
	active, standby := clusters[0], clusters[1]
	active.view.bindings, standby.view.bindings, standby.hubOnly = nil, nil, true
	assert.True(t, standby.plan().changesNothing())

	w.now, active.connected = w.now.Add(time.Second), false
	standby.converge()
	assert.Same(t, standby, w.clusterOf(w.records[0]))
}

func TestFailoverLeavesARecordThatIsNotItsHubs(t *testing.T) {
	for name, change := range map[string]func(*cloudflareapi.Record, *testCluster){
		"another hub's": func(r *cloudflareapi.Record, active *testCluster) { r.Comment = markOf("another", active.holder()) },
		"made by hand":  func(r *cloudflareapi.Record, _ *testCluster) { r.Comment, r.Content = "", "elsewhere.example.net" },
	} {
		w := newFakeCloudflare(t)
		clusters := w.addCandidates("active", "standby")
		change(&w.records[0], clusters[0])
		w.now, clusters[0].connected, clusters[1].hubOnly = w.now.Add(time.Second), false, true
		assert.True(t, clusters[1].plan().changesNothing(), name)
	}
}
