package routing

import (
	"encoding/json"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

func signIn(team string, tags ...string) *v1alpha2.OriginRequest {
	return &v1alpha2.OriginRequest{Access: &v1alpha2.OriginAccess{TeamName: team, AudTag: tags}}
}

// anonymous returns the service that a request with no token reaches, as cloudflared decides it.
func (s *testCluster) anonymous(host, path string) string {
	rule := s.config.Ingress[slices.IndexFunc(s.config.Ingress, func(rule cloudflareapi.Rule) bool {
		return (matchesAnyHost(rule) || hostname.Covers(rule.Hostname, host)) && regexp.MustCompile(rule.Path).MatchString(path)
	})]
	if rule.Origin.ChecksAccess() {
		return "http_status:403"
	}
	return rule.Service
}

// sync settles, and then records in each binding what it is served under, as the binding's controller would.
func (s *testCluster) sync() *plan {
	s.t.Helper()
	p, routes := s.converge(), s.view.desiredState().routes
	for _, b := range s.view.bindings {
		b.Status.Services = slices.DeleteFunc(b.Status.Services, func(was v1alpha1.ServiceInfo) bool {
			return !slices.ContainsFunc(s.config.Ingress, func(rule cloudflareapi.Rule) bool { return rule.Hostname == was.Hostname })
		})
		for i, route := range p.routes() {
			if routes[i].binding.Name == b.Name && route.OriginURL != "" {
				b.Status.Services = append(b.Status.Services, v1alpha1.ServiceInfo{Hostname: route.Hostname, Target: route.OriginURL})
			}
		}
	}
	return p
}

func TestAGuardedPathWithAMistakeIsNotLeftToABroaderRule(t *testing.T) {
	for name, admin := range map[string]subject{
		"no team": {Path: "^/admin", OriginRequest: signIn("", "tag")},
		"no tag":  {Path: "^/admin", OriginRequest: signIn("team", " ")},
		"target":  {Path: "^/admin", OriginRequest: signIn("team", "tag"), Target: "web:80"},
	} {
		east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}, admin))
		require.Error(t, east.sync().routes()[1].Err, name)
		assert.Equal(t, unavailable, east.anonymous("web.example.com", "/admin"), name)
		assert.Equal(t, "http://a", east.anonymous("web.example.com", "/"), name)

		east.view.bindings[0].Subjects = east.view.bindings[0].Subjects[:1]
		east.sync()
		assert.Equal(t, []string{"web.example.com", ""}, east.matches(), name)
	}
}

func TestAGuardWhosePathIsUnreadableClosesItsHostname(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}, subject{FQDN: "other.example.com"}))
	east.sync()
	east.view.bindings[0].Subjects = newBinding("a", subject{}, subject{FQDN: "other.example.com"}, subject{Path: "^/(admin", OriginRequest: signIn("team", "tag")}).Subjects

	require.ErrorContains(t, east.sync().routes()[0].Err, "guards a part of web.example.com")
	assert.Equal(t, unavailable, east.anonymous("web.example.com", "/admin"))
	assert.Equal(t, "http://a", east.anonymous("other.example.com", "/"))
}

func TestAMistakeInAGuardedSubjectKeepsItsGuardedRule(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{OriginRequest: signIn("team", "tag")}))
	east.sync()
	for _, mistake := range []subject{{Target: "web:80", OriginRequest: signIn("team", "tag")}, {Target: "http://a", OriginRequest: signIn("", "tag")}} {
		east.view.bindings[0].Subjects[0].Spec = mistake
		assert.True(t, east.plan().changesNothing())
	}
}

func TestATunnelsUnusableAccessClosesWhatHasNoneOfItsOwn(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}, subject{FQDN: "own.example.com", OriginRequest: signIn("team", "tag")}))
	east.view.tunnel.Spec.FallbackTarget = "http://fallback"
	east.sync()
	east.view.tunnel.Spec.OriginRequest = signIn("", "tag")

	p := east.sync()
	require.ErrorContains(t, p.routes()[0].Err, "needs a teamName")
	require.NoError(t, p.routes()[1].Err)
	assert.Equal(t, unavailable, east.anonymous("web.example.com", "/"))
	assert.Equal(t, unavailable, east.anonymous("unknown.example.com", "/"))
}

func TestAKeptRuleFollowsItsTunnelsAccess(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}))
	east.sync()
	east.view.bindings, east.view.tunnel.Status.DetachedHostnames = nil, []string{"web.example.com"}
	for _, tag := range []string{"first", "second"} {
		east.view.tunnel.Spec.OriginRequest = signIn("team", tag)
		east.sync()
		assert.Equal(t, &v1alpha2.OriginAccess{Required: new(true), TeamName: "team", AudTag: []string{tag}}, east.config.Ingress[0].Origin.Access)
	}
}

func TestAKeptRuleThatNamesAnAudTagEnforcesIt(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east")
	east.view.tunnel.Status.DetachedHostnames = []string{"web.example.com"}
	require.NoError(t, json.Unmarshal([]byte(`{"ingress": [
		{"hostname": "web.example.com", "service": "http://a", "originRequest": {"access": {"teamName": "team", "audTag": ["tag"]}}},
		{"service": "http_status:404"}]}`), &east.config))
	east.sync()
	assert.Equal(t, "http_status:403", east.anonymous("web.example.com", "/"))
}

func TestABindingThatAsksForAccessAsItMovesAwayIsClosedBehindIt(t *testing.T) {
	b := newBinding("a", subject{}, subject{Path: "^/admin"})
	east := newFakeCloudflare(t).addCluster("east", b)
	east.sync()
	b.Status.Tunnel, b.TunnelRef.Name, b.Subjects[1].Spec.OriginRequest = "edge", "next", signIn("team", "tag")
	east.converge()
	assert.Equal(t, unavailable, east.anonymous("web.example.com", "/admin"))
	assert.Equal(t, "http://a", east.anonymous("web.example.com", "/"))
}

func TestABastionIsNotServedUnderIPRulesThatItWouldIgnore(t *testing.T) {
	limited := []v1alpha2.IPRule{{Prefix: "10.0.0.0/8", Allow: true}}
	for _, limit := range []func(*testCluster){
		func(s *testCluster) { s.view.tunnel.Spec.OriginRequest = &v1alpha2.OriginRequest{IPRules: limited} },
		func(s *testCluster) {
			s.view.bindings[0].Subjects[0].Spec.OriginRequest = &v1alpha2.OriginRequest{IPRules: limited}
		},
	} {
		east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{Target: "bastion"}))
		east.sync()
		limit(east)
		require.ErrorContains(t, east.sync().routes()[0].Err, "socks-proxy")
		assert.Equal(t, unavailable, east.anonymous("web.example.com", "/"))
	}
}

// Subjects are edited at random, with mistakes. Whatever rules they had, one that asks for Access is never open.
func TestWhateverIsEditedNoRequestThatShouldNeedATokenReachesAnOriginWithout(t *testing.T) {
	for seed := range uint64(200) {
		random, east := rand.New(rand.NewPCG(seed, 0)), newFakeCloudflare(t).addCluster("east", newBinding("a"))
		pick := func(options ...string) string { return options[random.IntN(len(options))] }
		maybeAccess := func(odds int) *v1alpha2.OriginRequest {
			if random.IntN(odds) > 0 {
				return nil
			}
			return signIn(pick("team", "team", ""), pick("one", "two"))
		}
		for range 8 {
			var subjects []subject
			// Each is more specific than the next, so that its own request is its to answer.
			for _, spec := range []subject{{FQDN: "web.example.com", Path: "^/admin"}, {FQDN: "web.example.com"}, {FQDN: "*.example.com"}} {
				if spec.OriginRequest, spec.Target = maybeAccess(2), pick("http://a", "http://b", "mistake"); random.IntN(4) > 0 {
					subjects = append(subjects, spec)
				}
			}
			spec := &east.view.tunnel.Spec
			east.view.bindings[0].Subjects, spec.OriginRequest, spec.FallbackTarget = newBinding("a", subjects...).Subjects, maybeAccess(4), pick("", "http://fallback", "mistake")
			east.sync()

			for _, s := range subjects {
				if s.OriginRequest != nil || spec.OriginRequest != nil {
					reached := east.anonymous(strings.Replace(s.FQDN, "*", "any", 1), strings.TrimPrefix(s.Path, "^"))
					require.Contains(t, reached, "http_status", "seed %d: %s%s", seed, s.FQDN, s.Path)
				}
			}
		}
	}
}

func TestRulesPastTheSizeOfAConfigurationAreRefusedAndEvictNone(t *testing.T) {
	b := newBinding("a")
	for i := range maxRules {
		b.Subjects = append(b.Subjects, newBinding("a", subject{Path: strconv.Itoa(i) + strings.Repeat("a", 1000)}).Subjects...)
	}
	east := newFakeCloudflare(t).addCluster("east", b)

	p := east.sync()
	require.NoError(t, p.routes()[900].Err)
	require.ErrorContains(t, p.routes()[maxRules-1].Err, "at most 1000000 bytes")
	written, err := json.Marshal(east.config)
	require.NoError(t, err)
	assert.InDelta(t, cloudflareapi.MaxConfigBytes-600, len(written), 600)

	b.Subjects[0].Spec.Target = "http://" + strings.Repeat("long.", 400) + "example.com"
	p = east.plan()
	require.ErrorContains(t, p.routes()[0].Err, "at most 1000000 bytes")
	assert.True(t, p.changesNothing())
}

func TestASubjectThatGainsAccessWithANewPathLeavesNoOpenRuleBehind(t *testing.T) {
	b := newBinding("a", subject{Path: "^/admin/users"}, subject{Path: "^/other"})
	east := newFakeCloudflare(t).addCluster("east", b)
	east.sync()
	b.Subjects = newBinding("a", subject{Path: "^/admin", OriginRequest: signIn("team", "tag")}, subject{Path: "^/other", Target: "mistake"}).Subjects

	east.sync()
	assert.Equal(t, unavailable, east.anonymous("web.example.com", "/admin/users"))
	assert.Equal(t, "http://a", east.anonymous("web.example.com", "/other"))
}

func TestAKeptRuleOnAnExistingTunnelFollowsItsObjectsAccess(t *testing.T) {
	b := newBinding("a", subject{})
	east := newFakeCloudflare(t).addCluster("east", b)
	east.othersWriteRules, east.view.tunnel.Spec.OriginRequest = true, signIn("team", "first")
	east.sync()
	b.Subjects[0].Spec.Target, east.view.tunnel.Spec.OriginRequest = "mistake", signIn("team", "second")

	east.sync()
	assert.Equal(t, []string{"second"}, east.config.Ingress[0].Origin.Access.AudTag)
}

func TestAnEmptyAccessBlockAsksForNothingAndTurnsNothingOff(t *testing.T) {
	east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{OriginRequest: signIn("")}))
	require.NoError(t, east.sync().routes()[0].Err)
	assert.Equal(t, "http://a", east.anonymous("web.example.com", "/"))

	east.view.tunnel.Spec.OriginRequest = signIn("team", "tag")
	east.sync()
	assert.Equal(t, "http_status:403", east.anonymous("web.example.com", "/"))
}

func TestAMistakeInATunnelAddsNoRuleAndHoldsUpNoProtectionOrRemoval(t *testing.T) {
	for cause, mistake := range map[string]func(*v1alpha2.Tunnel){
		"warren.dev/x": func(tunnel *v1alpha2.Tunnel) { tunnel.Annotations = map[string]string{"warren.dev/x": ""} },
		"not a hostname": func(tunnel *v1alpha2.Tunnel) {
			tunnel.Spec.AllowedBindings = []v1alpha2.AllowedBinding{{Hostnames: []string{"a b"}, AllowTargets: true}}
		},
	} {
		east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}), newBinding("b", subject{FQDN: "going.example.com"}))
		east.sync()
		mistake(east.view.tunnel)
		east.view.tunnel.Spec.OriginRequest, east.view.bindings[1] = signIn("team", "tag"), newBinding("c", subject{FQDN: "new.example.com"})

		require.ErrorContains(t, east.sync().routes()[1].Err, cause)
		assert.Equal(t, []string{"web.example.com", ""}, east.matches(), cause)
		assert.Equal(t, "http_status:403", east.anonymous("web.example.com", "/"), cause)
	}
}
