package claim

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
)

// followEast returns the present holders in east, and the list to which those that are woken later are added.
func followEast(ctx context.Context, x *index) (present []Identity, woken *[]Identity) {
	woken = new([]Identity)
	return x.followHolders(ctx, clusterKind{east.Cluster, east.Kind}, func(holder Identity) { *woken = append(*woken, holder) }), woken
}

func TestAHolderIsWokenByAClaimThatOnlyARecheckBringsBack(t *testing.T) {
	hub, restored := newHub(t), newHub(t)
	claims := New(hub, "warren")
	require.NoError(t, claims.Take(t.Context(), shop, east, NoLimit))
	require.NoError(t, New(restored, "warren").Take(t.Context(), shop, east, NoLimit))
	require.NoError(t, New(restored, "warren").Take(t.Context(), blog, west, NoLimit))
	require.NoError(t, claims.Release(t.Context(), shop, east))
	present, woken := followEast(t.Context(), claims.index)
	require.Empty(t, present)

	claims.hub = restored
	require.NoError(t, claims.recheck(t.Context(), restored, restored))

	assert.Equal(t, []Identity{IdentityOf(east)}, *woken)
	present, _ = followEast(t.Context(), claims.index)
	assert.Equal(t, []Identity{IdentityOf(east)}, present)
}

func TestAHolderIsNotWokenByItsOwnClaimEvenIfTheWatchShowsItBeforeTheReply(t *testing.T) {
	var claims *Claims
	claims = New(interceptor.NewClient(newHub(t), interceptor.Funcs{
		Create: func(ctx context.Context, hub client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			err := hub.Create(ctx, obj)
			claims.observe(obj.DeepCopyObject(), false)
			return err
		},
	}), "warren")
	_, woken := followEast(t.Context(), claims.index)

	require.NoError(t, claims.Take(t.Context(), shop, east, NoLimit))

	assert.Empty(t, *woken)
}

func TestAHolderIsWokenOnceForAClaimAndOnlyWhileItsControllerRuns(t *testing.T) {
	x := newIndex()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, woken := followEast(ctx, x)

	x.observe(versioned("1", "west"), false)
	x.observe(versioned("2", "west", "east"), false)
	x.observe(versioned("3", "east"), false)
	x.observe(versioned("4", "east"), true)
	assert.Equal(t, []Identity{{ClusterID: "east"}}, *woken)
	assert.Empty(t, x.holders.claimCounts)

	stop()
	assert.Eventually(t, func() bool {
		x.mu.RLock()
		defer x.mu.RUnlock()
		return len(x.holders.followers) == 0
	}, 10*time.Second, time.Millisecond)
}

func TestOnlyHoldersThatTheHubCanSeeAreReconciled(t *testing.T) {
	member := fleet.Member{ID: "1", Spec: v1alpha1.MemberClusterSpec{Namespaces: []string{"shop"}}}

	assert.True(t, Identity{ClusterID: "1", Namespace: "shop"}.isServedIn(member))
	assert.True(t, Identity{ClusterID: "1"}.isServedIn(member), "a cluster-scoped object")
	assert.False(t, Identity{ClusterID: "1", Namespace: "blog"}.isServedIn(member))
	assert.False(t, Identity{ClusterID: "2", Namespace: "shop"}.isServedIn(member), "an earlier cluster of the same name")
}
