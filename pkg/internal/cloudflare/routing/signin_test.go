package routing

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
)

const grafana = "grafana.example.com"

func (w *fakeCloudflare) addPolicy(name string, hostnames ...string) *warrenv1alpha1.AccessPolicy {
	w.policies = append(w.policies, warrenv1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: warrenv1alpha1.AccessPolicySpec{Hostnames: hostnames}})
	return &w.policies[len(w.policies)-1]
}

// makeApplications lists every hostname that a claim has under a policy, with the policy's name as the AUD.
func (w *fakeCloudflare) makeApplications() {
	for i := range w.policies {
		app := warrenv1alpha1.AccessApplication{AUD: w.policies[i].Name}
		for _, spec := range w.claims {
			for _, rule := range spec.Rules {
				if rule.AccessPolicy.Name == app.AUD {
					app.Hostnames = append(app.Hostnames, rule.Hostname)
				}
			}
		}
		w.policies[i].Status.Cloudflare = []warrenv1alpha1.CloudflareAccessStatus{{TeamName: "acme", Applications: []warrenv1alpha1.AccessApplication{app}}}
	}
}

// protect converges, makes the applications, and converges again.
func (s *testCluster) protect() *plan {
	s.converge()
	s.makeApplications()
	return s.converge()
}

// answer says what a connector does with a request: "SERVICE", or "SERVICE for AUD" if it checks a token.
func (s *testCluster) answer(url string) string {
	host, path, _ := strings.Cut(url, "/")
	for _, rule := range s.config.Ingress {
		if (matchesAnyHost(rule) || hostname.Covers(rule.Hostname, host)) && regexp.MustCompile(rule.Path).MatchString("/"+path) {
			if rule.Origin.ChecksAccess() {
				return rule.Service + " for " + strings.Join(rule.Origin.Access.AudTag, ",")
			}
			return rule.Service
		}
	}
	return notFound
}

func optIn(b *v1alpha1.TunnelBinding, policy string) *v1alpha1.TunnelBinding {
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, warrenv1alpha1.AccessPolicyAnnotation, policy)
	return b
}

// spoil gives a binding that has been served a mistake, so that it keeps its last good rule.
func spoil(b *v1alpha1.TunnelBinding) {
	b.Subjects[0].Spec.Target, b.Status.Services = "nonsense", []v1alpha1.ServiceInfo{{Hostname: b.Subjects[0].Spec.FQDN}}
}

func TestAProtectedHostnameGetsItsRecordOnlyAfterItsCheck(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{FQDN: grafana}))
	s.addPolicy("staff", " Grafana.Example.com.\n")
	route := s.converge().routes()[0]
	assert.Equal(t, []string{unavailable, "AccessPending", ""}, []string{s.answer(grafana), failure.Classify(route.Err).Reason, route.AccessPolicy})
	assert.Empty(t, s.records)

	assert.Equal(t, "staff", s.protect().routes()[0].AccessPolicy)
	assert.Equal(t, "http://a for staff", s.answer(grafana))
	assert.Len(t, s.records, 1)

	s.policies[0].Status = warrenv1alpha1.AccessPolicyStatus{}
	assert.False(t, s.step(), "a status that is lost takes nothing down")
}

func TestNoTenantGetsAroundAPolicy(t *testing.T) {
	own := func(required bool) *v1alpha2.OriginRequest {
		return &v1alpha2.OriginRequest{Access: &v1alpha2.OriginAccess{Required: &required, TeamName: "theirs", AudTag: []string{"theirs"}}}
	}
	for name, c := range map[string]struct {
		binding *v1alpha1.TunnelBinding
		want    string
	}{
		"a wildcard":                {newBinding("a", subject{FQDN: "*.example.com"}), unavailable},
		"a wildcard with a path":    {newBinding("a", subject{FQDN: "*.example.com", Path: "^/admin"}), unavailable},
		"a wildcard that opts in":   {optIn(newBinding("a", subject{FQDN: "*.example.com"}), "lax"), unavailable},
		"a path":                    {newBinding("a", subject{FQDN: grafana, Path: "^/admin"}), "http://a for staff"},
		"another path":              {newBinding("a", subject{FQDN: grafana, Path: "^/other"}, subject{FQDN: "*.example.com"}), unavailable},
		"access turned off":         {newBinding("a", subject{FQDN: grafana, OriginRequest: own(false)}), "http://a for staff"},
		"an application of its own": {newBinding("a", subject{FQDN: grafana, OriginRequest: own(true)}), "http://a for staff"},
		"another policy":            {optIn(newBinding("a", subject{FQDN: grafana}), "lax"), unavailable},
		"opting out":                {optIn(newBinding("a", subject{FQDN: grafana}), "none"), "http://a for staff"},
		"the fallback":              {newBinding("a"), unavailable},
	} {
		for _, othersWrite := range []bool{false, true} {
			s := newFakeCloudflare(t).addCluster("east", c.binding)
			s.othersWriteRules, s.view.tunnel.Spec.FallbackTarget = othersWrite, "http://fallback"
			s.addPolicy("staff", grafana)
			s.addPolicy("lax")
			s.protect()
			assert.Equal(t, c.want, s.answer(grafana+"/admin"), name)
			assert.Equal(t, "http://fallback", s.answer("example.org"), name)
		}
	}
}

func TestAKeptRuleClosesWhenAPolicyComes(t *testing.T) {
	for name, keep := range map[string]func(*testCluster){
		"a mistake":            func(s *testCluster) { spoil(s.view.bindings[0]) },
		"an unreachable spoke": func(s *testCluster) { s.unreachable = true },
		"a detached binding": func(s *testCluster) {
			s.view.bindings, s.view.tunnel.Status.DetachedHostnames = nil, []string{grafana, "*.example.com"}
		},
	} {
		s := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{FQDN: grafana}, subject{FQDN: "*.example.com"}))
		s.converge()
		keep(s)
		s.addPolicy("staff", grafana, "*.internal.example.com")
		s.converge()
		assert.Equal(t, []string{unavailable, unavailable, "http://a"}, []string{s.answer(grafana), s.answer("a.b.internal.example.com"), s.answer("shop.example.com")}, name)
	}
}

func TestAFailingBindingThatOptsInClosesAndOneThatWasProtectedStaysUp(t *testing.T) {
	public, protected := newBinding("a", subject{FQDN: grafana}), optIn(newBinding("b", subject{FQDN: "wiki.example.com"}), "staff")
	s := newFakeCloudflare(t).addCluster("east", public, protected)
	s.addPolicy("staff")
	s.protect()
	spoil(public)
	spoil(protected)
	optIn(public, "staff")
	s.converge()
	assert.Equal(t, []string{unavailable, "http://b for staff"}, []string{s.answer(grafana), s.answer("wiki.example.com")})
}

func TestOnlyAnExplicitActUnprotects(t *testing.T) {
	b := optIn(newBinding("a", subject{FQDN: "wiki.example.com"}), "staff")
	s := newFakeCloudflare(t).addCluster("east", b, newBinding("b", subject{FQDN: grafana}))
	s.addPolicy("staff", grafana)
	s.protect()
	answers := func() []string {
		s.protect()
		return []string{s.answer("wiki.example.com"), s.answer(grafana)}
	}

	b.Annotations, s.policies[0].Spec.Hostnames = nil, nil
	assert.Equal(t, []string{"http://a for staff", "http://b for staff"}, answers())
	s.policies = nil
	assert.Equal(t, []string{unavailable, unavailable}, answers())
	optIn(b, "none")
	optIn(s.view.bindings[1], "none")
	assert.Equal(t, []string{"http://a", unavailable}, answers())
	s.addPolicy("cleanup").Spec.Unprotect = []string{grafana}
	assert.Equal(t, []string{"http://a", "http://b"}, answers())
}

func TestLosingTheClaimsAndThePoliciesOpensNothing(t *testing.T) {
	b := newBinding("a", subject{FQDN: grafana})
	s := newFakeCloudflare(t).addCluster("east", b)
	s.addPolicy("staff", grafana)
	b.Status.Routes = []v1alpha1.RouteStatus{s.protect().routes()[0].RouteStatus}
	s.policies, s.claimOn(TunnelKey(cloudflareapi.Tunnel{ID: "east"})).Rules = nil, nil
	s.converge()
	assert.Equal(t, unavailable, s.answer(grafana))

	s.addPolicy("staff").Spec.Unprotect = []string{grafana}
	s.converge()
	assert.Equal(t, "http://a", s.answer(grafana))
}

func TestTheAnnotationServesNothingWithTheSpokesOwnCredential(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east", optIn(newBinding("a", subject{FQDN: "wiki.example.com"}), "staff"), newBinding("b", subject{FQDN: grafana}))
	s.view.grants = account.Grants{}
	s.addPolicy("staff", grafana)
	s.protect()
	assert.Equal(t, []string{unavailable, "http://b"}, []string{s.answer("wiki.example.com"), s.answer(grafana)})
}

func TestExemptPathsOpenOnlyThemselves(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east",
		newBinding("web", subject{FQDN: grafana}), newBinding("api", subject{FQDN: grafana, Path: "^/hooks"}),
		newBinding("ssh", subject{FQDN: "ssh.example.com", Target: "ssh://bastion:22"}),
		newBinding("own", subject{FQDN: "own.example.com", OriginRequest: &v1alpha2.OriginRequest{Access: &v1alpha2.OriginAccess{TeamName: "acme", AudTag: []string{"own"}}}}))
	s.addPolicy("staff", "*.example.com").Spec.ExemptPaths = []string{"/healthz", "/hooks/*"}
	s.protect()
	for url, want := range map[string]string{
		grafana + "/healthz": "http://web", grafana + "/hooks/git/push": "http://api",
		grafana + "/healthz/x": "http://web for staff", grafana + "/x/healthz": "http://web for staff", grafana + "/hooks/../admin": "http://api for staff",
		"ssh.example.com/healthz": "ssh://bastion:22 for staff", "own.example.com/healthz": "http://own for staff",
	} {
		assert.Equal(t, want, s.answer(url), url)
	}

	s.unreachable = true
	assert.False(t, s.step(), "the hub alone keeps them")
	s.policies[0].Spec.ExemptPaths = nil
	s.converge()
	assert.Equal(t, "http://web for staff", s.answer(grafana+"/healthz"))
	assert.Empty(t, s.claimOn(TunnelKey(cloudflareapi.Tunnel{ID: "east"})).DerivedRules)
}

func TestAWildcardClosesIfTheProtectedNamesBelowItDoNotFit(t *testing.T) {
	s := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{FQDN: "*.example.com"}))
	s.view.tunnel.Spec.FallbackTarget = "http://fallback"
	policy := s.addPolicy("staff")
	for i := range maxRules {
		policy.Spec.Hostnames = append(policy.Spec.Hostnames, fmt.Sprintf("n%d.example.com", i))
	}
	assert.Equal(t, "TooManyRules", failure.Classify(s.converge().routes()[0].Err).Reason)
	assert.Equal(t, []string{unavailable, unavailable}, []string{s.answer("n1.example.com"), s.answer("example.org")})
}

func TestACandidateWithoutTheCheckIsNotElected(t *testing.T) {
	w := newFakeCloudflare(t)
	clusters := w.addCandidates("east", "west")
	east, west := clusters[0], clusters[1]
	w.addPolicy("staff")
	optIn(west.view.bindings[0], "staff")
	west.protect() // East, which is preferred and healthy, has yet to hear of it.
	assert.Equal(t, "west", w.records[0].TunnelID())
	west.connected, w.now = false, w.now.Add(time.Minute)
	west.converge()
	assert.Equal(t, "west", w.records[0].TunnelID())

	east.protect()
	assert.Equal(t, []string{"east", "http://a for staff"}, []string{w.records[0].TunnelID(), east.answer("web.example.com")})

	optIn(west.view.bindings[0], "none")
	optIn(east.view.bindings[0], "none")
	for _, s := range []*testCluster{west, east, west} {
		s.converge()
	}
	assert.Equal(t, []string{"http://a", "http://a"}, []string{east.answer("web.example.com"), west.answer("web.example.com")})
}

// Whatever tenants and administrators do short of unprotecting, a hostname that has been closed is never
// open again, after any single write. Nor do the hub's plan and the tunnel's undo each other's work.
func TestAProtectedHostnameIsNeverOpenAfterAnyStep(t *testing.T) {
	names := []string{grafana, "wiki.example.com", "*.example.com", "a.internal.example.com", "*.internal.example.com"}
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newFakeCloudflare(t).addCluster("east", newBinding("kept", subject{FQDN: "*.example.com"}))
		s.othersWriteRules = seed%3 == 0
		s.addPolicy("staff", grafana, "*.internal.example.com").Spec.ExemptPaths = []string{"/healthz"}
		s.addPolicy("lax")
		s.converge()
		all := slices.Clone(s.policies)
		for round := range 12 {
			switch b := newBinding(fmt.Sprint("b", round), subject{FQDN: names[random.IntN(len(names))], Path: []string{"", "", "^/admin"}[random.IntN(3)]}); random.IntN(9) {
			case 0, 1:
				s.view.bindings = append(s.view.bindings, b)
			case 2:
				s.view.bindings = append(s.view.bindings, optIn(b, []string{"lax", "staff", "none", "missing"}[random.IntN(4)]))
			case 3:
				s.view.bindings = s.view.bindings[:1+random.IntN(len(s.view.bindings))]
			case 4:
				spoil(s.view.bindings[random.IntN(len(s.view.bindings))])
			case 5:
				s.policies = slices.Clone(all[random.IntN(3):])
			case 6:
				s.view.tunnel.Spec.FallbackTarget = "http://fallback"
			default:
				s.makeApplications()
			}
			s.unreachable = random.IntN(4) == 0
			for steps := 0; s.step(); steps++ {
				require.Less(t, steps, 100, "seed %d: the plans never end", seed)
				for _, url := range []string{grafana, grafana + "/admin", "a.internal.example.com/admin", "b.internal.example.com"} {
					answer := s.answer(url)
					require.True(t, strings.HasPrefix(answer, "http_status:") || strings.HasSuffix(answer, " for staff"), "seed %d, round %d: %s gets %s, with %d policies and the rules %v", seed, round, url, answer, len(s.policies), s.matches())
				}
			}
			s.unreachable = true
			require.False(t, lacksProtection(s.plan().rules.in), "seed %d, round %d", seed, round)
		}
	}
}
