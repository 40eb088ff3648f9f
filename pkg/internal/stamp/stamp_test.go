package stamp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func stamped(namespace, holder string) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: Name, ResourceVersion: "7"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}
}

func TestAHubWritesOnlyWhatIsMissingOrItsPredecessors(t *testing.T) {
	hub := Identity{ID: "new", Former: []string{"old"}}
	rival, write := hub.Judge([]string{"a", "b", "c"}, []coordinationv1.Lease{stamped("a", "new"), stamped("b", "old")})

	require.Nil(t, rival)
	taken, created := stamped("b", "new"), stamped("c", "new")
	created.ResourceVersion = ""
	assert.Equal(t, []*coordinationv1.Lease{&taken, &created}, write)
}

func TestAnyOtherHubsStampStopsAllWriting(t *testing.T) {
	rival, write := Identity{ID: "mine"}.Judge(nil, []coordinationv1.Lease{stamped("shop", "theirs")})
	assert.Equal(t, "theirs", Holder(rival))
	assert.Empty(t, write)
}

func TestAHubsIDNeverChanges(t *testing.T) {
	hub := fake.NewClientBuilder().WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "uid"}}).Build()
	id, err := HubID(t.Context(), hub, "warren")
	require.NoError(t, err)
	assert.Equal(t, "7b6109a48250fe27", id)
}
