package routing

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover/election"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

func TestASettledResultIsRepeatedOnlyWhereAWholePlanGivesTheSame(t *testing.T) {
	repeats := 0
	for seed := range uint64(40) {
		w, random := newFakeCloudflare(t), rand.New(rand.NewPCG(seed, 0))
		east, west := w.addCluster("east"), w.addCluster("west")
		var last *settledSync
		for version := range 200 {
			w.now = w.now.Add(time.Duration(random.IntN(5000)) * time.Millisecond)
			w.clusters[random.IntN(2)].disturb(random, strconv.Itoa(version))
			for range random.IntN(6) {
				west.step()
			}

			if p, now := east.planWithBasis(); last != nil && last.basis.equal(now) {
				repeats++
				require.True(t, p.changesNothing() && p.recheck.IsZero(), "seed %d", seed)
				require.True(t, maps.EqualFunc(last.result.bindings, resultOf(&east.view, p).bindings, BindingResult.equal), "seed %d", seed)
			}

			for range random.IntN(12) {
				east.step()
			}
			if p, now := east.planWithBasis(); isSettled(p, p.rules.in) {
				last = &settledSync{outcome: outcome{result: resultOf(&east.view, p)}, basis: now}
			}
		}
	}
	assert.Greater(t, repeats, 500, "results are hardly ever repeated")
}

// disturb changes one of the things that a plan follows from, or nothing. A changed object gets the given version.
func (s *testCluster) disturb(random *rand.Rand, version string) {
	switch random.IntN(12) {
	case 0, 1:
		s.view.bindings = randomBindings(random)
		for _, b := range s.view.bindings {
			b.ResourceVersion, b.Subjects[0].Spec.Target = version, ""
		}
	case 2:
		port := corev1.ServicePort{Port: 80 + random.Int32N(2), Protocol: corev1.ProtocolTCP}
		s.services = []*corev1.Service{{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", ResourceVersion: version},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{port}},
		}}
	case 3:
		hub := &warrenv1alpha1.ProviderAccount{ObjectMeta: metav1.ObjectMeta{Name: "hub"}}
		hub.Spec.Grants = []warrenv1alpha1.Grant{{AllowSharing: true, Hostnames: []string{"own.example.com", "shared.example.com"}[:random.IntN(3)]}}
		s.view.grants = account.GrantsOf(hub, s.name, nil)
	case 4:
		s.view.tunnel.Spec.FallbackTarget = "http_status:" + strconv.Itoa(404+random.IntN(2))
	case 5:
		s.view.paused = sets.New([]types.NamespacedName{{Namespace: "shop", Name: "own"}}[:random.IntN(2)]...)
	case 6:
		s.records = s.records[min(1, len(s.records)):]
	case 7:
		s.config.Ingress = s.config.Ingress[min(1, len(s.config.Ingress)):]
	case 8:
		delete(s.claims, hostnameKey(testZone.ID, "own.example.com"))
	case 9:
		key := TunnelKey(s.plan().rules.in.tunnel)
		s.claims[key] = s.claims[key].DeepCopy()
		s.claims[key].Rules = nil
	case 10:
		s.connected = !s.connected
	}
}

// planWithBasis returns a whole plan and its basis. It makes the fixture's inputs like a syncer's,
// which are never changed in place, and have a tunnel's health only if that is needed.
func (s *testCluster) planWithBasis() (*plan, basis) {
	p := s.plan()
	in := p.rules.in
	in.config, in.zones[testZone.ID].listing = new(s.config), slices.Clone(s.records)
	slices.SortFunc(in.held, func(a, b *claim.Spec) int { return cmp.Compare(a.Name, b.Name) })
	if len(election.CandidatesOf(in.held)) > 0 || slices.ContainsFunc(in.desired.routes, desiredRoute.isShareable) || len(in.formerTunnels()) > 0 {
		in.health.PollInterval = time.Second
	}
	return p, basisOf(s.view, *in, s.claimOn(TunnelKey(in.tunnel)))
}
