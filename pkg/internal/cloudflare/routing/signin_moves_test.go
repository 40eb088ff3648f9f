package routing

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// leaveTunnel gives the cluster an empty tunnel, and hands the claim on its present one to the object with a name.
func (s *testCluster) leaveTunnel(object string) {
	key, formerKey := TunnelKey(cloudflareapi.Tunnel{ID: s.name}), TunnelKey(cloudflareapi.Tunnel{ID: "former"})
	former := s.claims[key]
	former.Name, former.Holders[0].Name = formerKey.Name, object
	s.claims[formerKey], s.claims[key] = former, &claim.Spec{Type: key.Type, Name: key.Name, Holders: []claim.Holder{s.holder()}}
	s.config = cloudflareapi.Config{}
}

func TestNamesStayUnderADeletedPolicyOnTheirNextTunnel(t *testing.T) {
	for name, c := range map[string]struct {
		from       string
		disableDNS bool
	}{"the tunnel is replaced": {"edge", false}, "the binding moves": {"old", false}, "it moves, and DNS is left to others": {"old", true}} {
		b := newBinding("a", subject{FQDN: grafana}, subject{FQDN: "*.example.com"})
		b.TunnelRef.DisableDNSUpdates = c.disableDNS
		s := newFakeCloudflare(t).addCluster("east", b)
		s.addPolicy("staff", grafana, "*.internal.example.com")
		s.protect()
		s.policies = nil
		s.converge()

		s.leaveTunnel(c.from)
		b.Status = v1alpha1.TunnelBindingStatus{Tunnel: c.from}
		answers := func() []string { return []string{s.answer(grafana), s.answer("a.internal.example.com")} }
		for s.step() {
			require.NotContains(t, answers(), "http://a", name)
		}
		delete(s.claims, TunnelKey(cloudflareapi.Tunnel{ID: "former"}))
		s.converge()
		assert.Equal(t, []string{unavailable, unavailable, "http://a"}, append(answers(), s.answer("shop.example.com")), name)

		s.addPolicy("cleanup").Spec.Unprotect = []string{"*.example.com"}
		s.converge()
		assert.Equal(t, []string{"http://a", "http://a"}, answers(), name)
	}
}

func TestALocalTunnelGetsAProtectedNameOnlyOnceAPodHasTheCheck(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("local", "remote")
	local, remote := clusters[0], clusters[1]
	local.view.bindings = append(local.view.bindings, newBinding("b", subject{FQDN: grafana}, subject{FQDN: "shop.example.com"}))
	w.addPolicy("staff", "web.example.com", grafana)
	tunnelsByName := func() map[string]string {
		tunnels := map[string]string{}
		for _, record := range w.records {
			tunnels[record.Name] = record.TunnelID()
		}
		return tunnels
	}

	local.podsOutdated = true
	local.protect()
	remote.protect()
	assert.Equal(t, map[string]string{"web.example.com": "remote", "shop.example.com": "local"}, tunnelsByName())

	local.podsOutdated = false
	local.converge()
	w.now = w.now.Add(time.Minute)
	local.converge()
	assert.Equal(t, map[string]string{"web.example.com": "local", "shop.example.com": "local", grafana: "local"}, tunnelsByName())
	local.podsOutdated = true
	assert.False(t, local.step(), "a later restart moves nothing")
}

func TestASuspendedClusterHasItsPolicyRecordedAndIsNotElected(t *testing.T) {
	w := newFakeCloudflare(t)
	s := w.addCandidates("east")[0]
	s.unreachable = true
	record := func() (changes int) {
		in := s.plan().rules.in
		in.config = nil
		p := decideRecords(in)
		for _, change := range p.claims {
			require.NoError(t, change.change(w.claims[change.key]))
		}
		return len(p.claims)
	}
	assert.Zero(t, record())

	w.addPolicy("staff", "web.example.com")
	record()
	assert.Equal(t, "staff", w.claims[TunnelKey(cloudflareapi.Tunnel{ID: "east"})].Rules[0].AccessPolicy.Name)
	assert.False(t, w.claims[hostnameKey(testZone.ID, "web.example.com")].Holders[0].Candidate.Routed)
	assert.Zero(t, record())
}

func TestARuleWithACheckThatIsHeldBackDoesNotFallToAWildcard(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{FQDN: grafana}, subject{FQDN: "*.example.com"}))
	s.addPolicy("staff", grafana)
	s.protect()
	s.config = withRulesHeldBack(s.config, ruleSet{}, sets.New(match{hostname: grafana}))
	assert.Equal(t, unavailable, s.answer(grafana))
}

func TestTheHubLeavesTheOrderOfRulesToTheTunnel(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{FQDN: "a.example.com"}, subject{FQDN: "b.example.com"}))
	s.addPolicy("staff", grafana)
	s.converge()
	slices.Reverse(s.config.Ingress[:2])
	s.unreachable = true
	assert.False(t, lacksProtection(s.plan().rules.in))
}

func TestOnlyNewHostnamesThatAwaitTheirApplicationAreGatheredForLonger(t *testing.T) {
	protected, optedIn := newBinding("p", subject{FQDN: grafana}), optIn(newBinding("o", subject{FQDN: "wiki.example.com"}), "staff")
	public, wildcard := newBinding("a", subject{FQDN: "wiki.example.com"}), newBinding("w", subject{FQDN: "*.example.com"})
	type bindings = []*v1alpha1.TunnelBinding
	for name, c := range map[string]struct {
		before, after bindings
		want          bool
	}{
		"new protected names":        {nil, bindings{protected, optedIn}, true},
		"a public name among them":   {nil, bindings{protected, public}, false},
		"a public name opts in":      {bindings{public}, bindings{optedIn}, false},
		"a wildcard serves the name": {bindings{wildcard}, bindings{wildcard, optedIn}, false},
		"a name goes":                {bindings{public}, bindings{protected}, false},
	} {
		s := newFakeCloudflare(t).addCluster("east", c.before...)
		s.addPolicy("staff", grafana)
		s.converge()
		s.view.bindings = c.after
		assert.Equal(t, c.want, s.plan().onlyAwaitsSignIn(), name)
	}

	start := time.Now()
	b := burst{began: start, changed: start.Add(3 * time.Second), awaitsSignIn: true}
	assert.Equal(t, signInQuietPeriod, b.wait(b.changed, false))
}
