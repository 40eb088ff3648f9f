package routing

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

func TestASharedRecordStaysForAStandbyThatTheWatchHasNotShown(t *testing.T) {
	key := hostnameKey(testZone.ID, "web.example.com")
	for name, miss := range map[string]func(*fakeCloudflare){
		"it lacks the standby":     func(*fakeCloudflare) {},
		"it lacks the whole claim": func(w *fakeCloudflare) { delete(w.claims, key) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newFakeCloudflare(t)
			active := w.addCandidates("active")[0]
			miss(w)
			active.view.bindings = nil
			removals := active.plan().recordsLeaving
			require.Len(t, removals, 1)

			scheme := runtime.NewScheme()
			require.NoError(t, v1alpha1.AddToScheme(scheme))
			hub := fake.NewClientBuilder().WithScheme(scheme).Build()
			s, otherReplica := &syncer{router: &Router{Claims: claim.New(hub, "warren")}}, claim.New(hub, "warren")
			_, err := otherReplica.Edit(t.Context(), key, func(spec *claim.Spec) error {
				w.claimOn(key).DeepCopyInto(spec)
				return nil
			})
			require.NoError(t, err)
			unchanged, err := s.confirmClaims(t.Context(), removals)
			require.NoError(t, err)
			require.True(t, unchanged)

			require.NoError(t, otherReplica.Take(t.Context(), key, claim.Holder{Cluster: "standby", ClusterID: "standby", Shared: true}, claim.NoLimit))
			unchanged, err = s.confirmClaims(t.Context(), removals)
			require.NoError(t, err)
			assert.False(t, unchanged)
			assert.Contains(t, s.router.Claims.Get(key).Holders, claim.Holder{Cluster: "standby", ClusterID: "standby", Shared: true})
		})
	}
}

// ruleWriter is a RuleStore that hands each write to a test.
type ruleWriter func(cloudflareapi.Config)

func (ruleWriter) Read(context.Context, time.Time) (cloudflareapi.Config, bool, error) {
	return cloudflareapi.Config{}, true, nil
}

func (write ruleWriter) Write(_ context.Context, config cloudflareapi.Config) (int64, error) {
	write(config)
	return 0, nil
}

func TestRulesFollowTheirClaimsWithoutAnotherPlanOnlyIfTheHubHadNoSurprise(t *testing.T) {
	name, tunnel := hostnameKey(testZone.ID, "web.example.com"), TunnelKey(cloudflareapi.Tunnel{ID: "east"})
	for what, test := range map[string]struct {
		key    claim.Key
		change func(*claim.Spec)
		writes int
	}{
		"nothing has changed":       {name, func(*claim.Spec) {}, 1},
		"another has the hostname":  {name, func(spec *claim.Spec) { spec.Holders = []claim.Holder{{ClusterID: "west"}} }, 0},
		"the tunnel was taken over": {tunnel, func(spec *claim.Spec) { spec.TakenOverBy = markOf("other", claim.Holder{}) }, 0},
	} {
		t.Run(what, func(t *testing.T) {
			east := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{}))
			p := east.plan()

			scheme := runtime.NewScheme()
			require.NoError(t, v1alpha1.AddToScheme(scheme))
			hub := fake.NewClientBuilder().WithScheme(scheme).Build()
			claims, otherReplica := claim.New(hub, "warren"), claim.New(hub, "warren")
			require.NoError(t, claims.Take(t.Context(), tunnel, east.holder(), claim.NoLimit))
			_, err := otherReplica.Confirm(t.Context(), test.key)
			require.NoError(t, err)
			_, err = otherReplica.Edit(t.Context(), test.key, func(spec *claim.Spec) error { test.change(spec); return nil })
			require.NoError(t, err)

			writes := 0
			s := &syncer{router: &Router{Claims: claims}, in: p.rules.in, target: Target{Rules: ruleWriter(func(cloudflareapi.Config) {
				writes++
				assert.NotNil(t, claim.Find(claims.Get(name), east.holder()))
				assert.Len(t, claims.Get(tunnel).Rules, 1)
			})}}
			s.in.claimOn = claims.Get
			require.NoError(t, s.applyFirstStep(t.Context(), p))
			assert.Equal(t, test.writes, writes)
		})
	}
}

func TestNotingARecordsIDEndsASyncOnlyIfTheClaimHadNoOtherChange(t *testing.T) {
	east, key := newFakeCloudflare(t).addCluster("east", newBinding("a", subject{})), TunnelKey(cloudflareapi.Tunnel{ID: "east"})
	for len(east.records) == 0 {
		require.True(t, east.step())
	}
	p, before := east.plan(), east.claims[key]
	require.True(t, east.step())
	assert.True(t, p.onlyNotedRecords(before, east.claims[key]))
	assert.False(t, p.onlyNotedRecords(before, before), "the write was undone")

	east.claims[key].TakenOverBy = markOf("other", claim.Holder{})
	assert.False(t, p.onlyNotedRecords(before, east.claims[key]))
}
