package claim

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func versioned(version string, clusters ...string) *warrenv1alpha1.FleetClaim {
	held := blank(Key{warrenv1alpha1.ClaimHostname, "zone", "*.example.com"})
	held.ResourceVersion = version
	for _, cluster := range clusters {
		held.Spec.Holders = append(held.Spec.Holders, Holder{Cluster: cluster, ClusterID: types.UID(cluster)})
	}
	return held
}

// put takes in the reply to a write that crossed no other change.
func (x *index) put(claim *warrenv1alpha1.FleetClaim) {
	request := x.beginRequest(KeyOf(&claim.Spec))
	defer request.end()
	request.storeReply(claim)
}

func TestALateWatchUndoesNoneOfThisReplicasWrites(t *testing.T) {
	x, key := newIndex(), KeyOf(&versioned("").Spec)
	east := Usage{Cluster: "east", Type: key.Type}

	x.put(versioned("1", "west"))
	x.put(versioned("2", "east"))
	x.observe(versioned("1", "west"), false)
	assert.Equal(t, map[Usage]int{east: 1}, x.Counts())

	x.remove(versioned("2", "east"))
	x.observe(versioned("2", "east"), false)
	assert.Empty(t, x.Get(key).Holders)

	x.put(versioned("4", "east"))
	late := x.beginRequest(key)
	x.observe(versioned("3"), true)
	assert.Len(t, x.HeldBy(Holder{ClusterID: "east"}, key.Type), 1)

	x.observe(versioned("5"), true)
	late.storeReply(versioned("4", "east"))
	late.end()
	assert.Empty(t, x.Counts(), "a reply that comes after the watch has shown the deletion")
	assert.Empty(t, x.byHolder)
	assert.Empty(t, x.byType)
	assert.Empty(t, x.requests)
	assert.Empty(t, x.deleted)
}

func TestAClaimThatWasDeletedWhileTheWatchWasBrokenGoesFromTheIndex(t *testing.T) {
	x := newIndex()
	x.observe(versioned("1", "west"), false)
	x.put(versioned("2", "east"))

	x.observe(toolscache.DeletedFinalStateUnknown{Obj: versioned("1", "west")}, true)
	assert.Empty(t, x.Counts())
	assert.Empty(t, x.deleted)

	x.observe(versioned("2", "east"), false)
	assert.Len(t, x.Counts(), 1, "it had been made again after the listing")
}

func TestTheIndexFollowsAWatchThatARestoreTookBack(t *testing.T) {
	x, key := newIndex(), KeyOf(&versioned("").Spec)
	x.observe(versioned("90", "east"), false)

	x.observeUpdate(versioned("90", "east"), versioned("10", "west"))
	assert.Equal(t, "west", x.Get(key).Holders[0].Cluster)

	x.observeUpdate(versioned("10", "west"), versioned("11", "north"))
	assert.Equal(t, "north", x.Get(key).Holders[0].Cluster)

	x.observeUpdate(versioned("11", "north"), versioned("11", "south"))
	assert.Equal(t, "south", x.Get(key).Holders[0].Cluster, "a version that was used twice")
}

func TestTheNameOfAClaimNeverChanges(t *testing.T) {
	assert.Equal(t, "hostname-example-com-b188866ee5fafb9e", versioned("").Name)
}

func TestANameIsSharedOnlyAmongHoldersThatAllShare(t *testing.T) {
	spec := &Spec{Name: "shop"}
	require.NoError(t, Join(spec, Holder{Cluster: "east", ClusterID: "1", Kind: "Tunnel", Name: "edge", Shared: true}))
	require.ErrorContains(t, Join(spec, Holder{ClusterID: "2"}), "shop is held by Tunnel edge in cluster east")
	require.NoError(t, Join(spec, Holder{ClusterID: "2", Shared: true}))
	require.NoError(t, Join(spec, Holder{Cluster: "renamed", ClusterID: "2", Shared: true}))
	assert.Len(t, spec.Holders, 2)
}

func TestClaimsAreFoundByHolderAndByTypeInTheOrderOfTheirNames(t *testing.T) {
	x := newIndex()
	store := func(key Key, version string, holders ...Holder) *Spec {
		claim := blank(key)
		claim.ResourceVersion, claim.Spec.Holders = version, holders
		x.observe(claim, false)
		return &claim.Spec
	}
	store(shop, "1", east, west)
	blogOfEast := store(blog, "2", east)
	store(Key{warrenv1alpha1.ClaimTunnel, "account", "edge"}, "3", east)
	before := x.HeldBy(east, shop.Type)
	shopOfWest := store(shop, "4", west)

	assert.Equal(t, []string{blog.Name, shop.Name}, []string{before[0].Name, before[1].Name})
	assert.Equal(t, []*Spec{blogOfEast}, x.HeldBy(east, shop.Type))
	assert.Equal(t, []*Spec{shopOfWest}, x.HeldBy(west, shop.Type))
	assert.Equal(t, []*Spec{blogOfEast, shopOfWest}, x.OfType(shop.Type))
}

func TestTheIndexBelievesAReplyWhoseVersionARestoreUsedAgain(t *testing.T) {
	x, key := newIndex(), KeyOf(&versioned("").Spec)
	x.observe(versioned("11", "north"), false)

	x.put(versioned("11", "south"))
	assert.Equal(t, "south", x.Get(key).Holders[0].Cluster)
}
