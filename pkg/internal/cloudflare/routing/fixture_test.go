package routing

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hublease"
)

type subject = v1alpha1.SubjectSpec

const clusterNamespace = "tunnels"

var testZone = cloudflareapi.Zone{ID: "zone", Name: "example.com", Status: "active"}

// fakeCloudflare is a zone, the hub's claims and some tunnels, to which plans are applied one step at a time.
type fakeCloudflare struct {
	t        testing.TB
	now      time.Time
	records  []cloudflareapi.Record
	claims   map[claim.Key]*claim.Spec
	clusters []*testCluster
	policies []warrenv1alpha1.AccessPolicy
	lastID   int
}

// testCluster is one cluster with one tunnel.
type testCluster struct {
	*fakeCloudflare

	name             string
	view             spokeView
	services         []*corev1.Service
	config           cloudflareapi.Config
	othersWriteRules bool
	connected        bool
	// unanswered says that Cloudflare cannot be asked about its tunnel.
	unanswered bool
	// hubOnly has the failover controller plan for it, and not the tunnel controller.
	hubOnly bool
	// unreachable has the revocation controller plan for it.
	unreachable bool
	// podsOutdated says that its tunnel is configured by a file, which no ready pod has.
	podsOutdated bool
	// listsNothing says that Cloudflare gives it an empty listing of the zone, and answers no lookup.
	listsNothing bool
}

func newFakeCloudflare(tb testing.TB) *fakeCloudflare {
	tb.Helper()
	return &fakeCloudflare{t: tb, now: time.Unix(1e9, 0), claims: map[claim.Key]*claim.Spec{}}
}

func (w *fakeCloudflare) addCluster(name string, bindings ...*v1alpha1.TunnelBinding) *testCluster {
	hub := &warrenv1alpha1.ProviderAccount{ObjectMeta: metav1.ObjectMeta{Name: "hub"}}
	hub.Spec.Grants = []warrenv1alpha1.Grant{{AllowSharing: true}}
	s := &testCluster{fakeCloudflare: w, name: name, connected: true, view: spokeView{
		tunnel: &v1alpha2.Tunnel{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "edge"}},
		domain: testZone.Name, zones: []cloudflareapi.Zone{testZone}, grants: account.GrantsOf(hub, name, nil), bindings: bindings,
	}}
	key := TunnelKey(cloudflareapi.Tunnel{ID: name})
	w.claims[key] = &claim.Spec{Type: key.Type, Name: key.Name, Holders: []claim.Holder{s.holder()}}
	w.clusters = append(w.clusters, s)
	return s
}

// addCandidates has clusters offer one hostname, the preferred one first.
func (w *fakeCloudflare) addCandidates(names ...string) (clusters []*testCluster) {
	for i, name := range names {
		b := newBinding("a", subject{})
		b.Annotations = map[string]string{warrenv1alpha1.FailoverPriorityAnnotation: strconv.Itoa(i)}
		clusters = append(clusters, w.addCluster(name, b))
		clusters[i].converge()
	}
	return clusters
}

// newBinding gives each subject without a target one of its own.
func newBinding(name string, subjects ...subject) *v1alpha1.TunnelBinding {
	b := &v1alpha1.TunnelBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, Finalizers: []string{Finalizer}},
		TunnelRef:  v1alpha1.TunnelRef{Kind: TunnelKind, Name: "edge"},
	}
	for _, spec := range subjects {
		if spec.Target == "" {
			spec.Target = "http://" + name
		}
		b.Subjects = append(b.Subjects, v1alpha1.Subject{Name: "web", Spec: spec})
	}
	return b
}

func (s *testCluster) holder() claim.Holder {
	return claim.Holder{Cluster: s.name, ClusterID: types.UID(s.name), Kind: TunnelKind, Namespace: "shop", Name: "edge"}
}

func (w *fakeCloudflare) claimOn(key claim.Key) *claim.Spec {
	if spec := w.claims[key]; spec != nil {
		return spec
	}
	return &claim.Spec{Type: key.Type, Scope: key.Scope, Name: key.Name}
}

func (s *testCluster) plan() *plan {
	s.view.tenancy = newTenancy(s.view.tunnel, cmp.Or(s.view.tunnel.Namespace, clusterNamespace), "")
	for _, service := range s.services {
		s.view.tenancy.services[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] = service
	}
	target := Target{Holder: s.holder(), Tunnel: cloudflareapi.Tunnel{ID: s.name}, Grants: s.view.grants}
	if s.othersWriteRules {
		target.Authors = WarrenAndOthers
	}
	in := newInputs(Settings{Hub: hublease.Identity{ID: "hub", Former: []string{"former"}}, FailbackDelay: time.Minute}, target, s.now, s.claimOn)
	in.zones[testZone.ID], in.health = newZoneState(s.records), election.Health{Tunnels: map[string]cloudflareapi.Tunnel{}, Unanswered: sets.New[string]()}
	for key, spec := range s.claims {
		if key.Type == warrenv1alpha1.ClaimHostname && claim.Find(spec, s.holder()) != nil {
			in.held = append(in.held, spec)
		}
	}
	in.podsOutdated = s.podsOutdated
	in.tunnelClaimsOf = func(h claim.Holder) []*claim.Spec {
		return slices.DeleteFunc(slices.Collect(maps.Values(s.claims)), func(spec *claim.Spec) bool {
			return spec.Type != warrenv1alpha1.ClaimTunnel || claim.Find(spec, h) == nil
		})
	}
	for _, other := range s.clusters {
		if other.unanswered {
			in.health.Unanswered.Insert(other.name)
		} else {
			in.health.Tunnels[other.name] = cloudflareapi.Tunnel{Connected: other.connected, AsOf: s.now}
		}
	}
	if s.hubOnly {
		return decideFailover(in)
	}
	in.policies, s.view.readsPolicies = accesspolicy.NewSet(s.policies...), true
	if in.desired, in.config = s.view.desiredState(), &s.config; s.unreachable {
		in.desired = desiredState{kept: keptHostnames{all: true}}
	}
	if s.listsNothing {
		in.zones[testZone.ID] = newZoneState(nil)
	} else {
		in.absent = sets.KeySet(decide(in).unlisted) // Whatever a right listing lacks is absent.
	}
	return decide(in)
}

// step applies one write, and says whether there was one.
func (s *testCluster) step() bool {
	p := s.plan()
	s.checkRulesNeedNoSecondPlan(p)
	s.checkJoinedClaims(p)
	switch {
	case len(p.claims) > 0:
		before := s.claimOn(p.claims[0].key)
		next := before.DeepCopy()
		require.NoError(s.t, p.claims[0].change(next))
		s.claims[p.claims[0].key] = next
		if p.onlyNotedRecords(before, next) {
			s.checkIsLast(p)
		}
	case len(p.recordsLeaving) > 0:
		s.change(p.recordsLeaving[0])
	case p.config != nil:
		s.config = *p.config
	case len(p.recordsArriving) > 0:
		s.change(p.recordsArriving[0])
	default:
		return false
	}
	return true
}

// checkRulesNeedNoSecondPlan checks what applyClaims relies on: after the claims of a plan that only adds, the next plan has the same rules.
func (s *testCluster) checkRulesNeedNoSecondPlan(p *plan) {
	if len(p.claims) == 0 || p.config == nil || !p.onlyAdds() {
		return
	}
	before := maps.Clone(s.claims)
	defer func() { s.claims = before }()
	for _, change := range p.claims {
		s.claims[change.key] = s.claimOn(change.key).DeepCopy()
		require.NoError(s.t, change.change(s.claims[change.key]))
	}
	next := s.plan()
	require.Empty(s.t, next.recordsLeaving)
	require.NotNil(s.t, next.config)
	require.True(s.t, p.config.Equal(*next.config))
}

// checkIsLast checks what convergeFrom relies on: after a plan that only noted records, the next changes nothing and has the same results.
func (s *testCluster) checkIsLast(p *plan) {
	next := s.plan()
	require.True(s.t, next.changesNothing())
	require.Equal(s.t, p.recheck, next.recheck)
	require.Equal(s.t, p.pendingRemoval, next.pendingRemoval)
	require.True(s.t, maps.EqualFunc(resultOf(&s.view, p).bindings, resultOf(&s.view, next).bindings, BindingResult.equal))
}

// checkJoinedClaims checks that joinedClaim spares joinClaim only the claims that it would leave as they are.
func (s *testCluster) checkJoinedClaims(p *plan) {
	if s.hubOnly {
		return
	}
	for _, r := range newRecordPlanners(p.rules.in, p.admitted, p.rules) {
		if len(r.routes) == 0 {
			continue
		}
		want := r.claim.DeepCopy()
		wantErr := r.joinClaim(want)
		if got, err := r.joinedClaim(); !sameError(wantErr, err) || !claim.Equal(want, got) {
			require.Failf(s.t, "the claims differ", "want %v (%v), got %v (%v)", want, wantErr, got, err)
		}
	}
}

func (w *fakeCloudflare) change(c recordChange) {
	w.records = slices.DeleteFunc(w.records, func(r cloudflareapi.Record) bool {
		return slices.Contains(c.remove, r.ID) || (c.write != nil && r.ID == c.write.ID)
	})
	if c.write != nil {
		written := *c.write
		if w.lastID++; written.ID == "" {
			written.ID = strconv.Itoa(w.lastID)
		}
		w.records = append(w.records, written)
	}
}

func (s *testCluster) converge() *plan {
	s.t.Helper()
	for steps := 0; s.step(); steps++ {
		require.Less(s.t, steps, 100, "the plans never end")
	}
	return s.plan()
}

func (s *testCluster) matches() (matches []string) {
	for _, rule := range s.config.Ingress {
		matches = append(matches, rule.Hostname+rule.Path)
	}
	return matches
}

func markOf(hubID string, holder claim.Holder) string { return MarkOf(hubID, holder).String() }
