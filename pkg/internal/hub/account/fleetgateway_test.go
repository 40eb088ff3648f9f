package account

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
)

// delegatedTo returns the grants of an object in namespace shop that acts for a FleetGateway.
func delegatedTo(known GatewayInCluster, served []string, granted ...string) Grants {
	stored := &v1alpha1.ProviderAccount{ObjectMeta: metav1.ObjectMeta{Name: "main"}}
	stored.Spec.Grants = []v1alpha1.Grant{{Namespaces: granted}}
	member := fleet.Member{Name: "east", Spec: v1alpha1.MemberClusterSpec{Namespaces: served}}
	return GrantsOf(stored, member.Name, nil).Delegated(Delegation{Namespace: "shop", FleetGateway: "public"}, known, member)
}

func selectingGateway() GatewayInCluster {
	return GatewayInCluster{Selected: true, Gateway: &v1alpha1.FleetGateway{Spec: v1alpha1.FleetGatewaySpec{Namespace: "edge", ProviderAccount: "main"}}}
}

func TestFleetGatewaysTunnelNeedsAGrantForAServedNamespace(t *testing.T) {
	require.NoError(t, delegatedTo(selectingGateway(), []string{"shop"}, "shop").Allows("shop", ""))
	assert.ErrorContains(t, delegatedTo(selectingGateway(), []string{"shop"}, "blog").Allows("shop", ""), "lists namespace shop")
}

func TestProxyInATenantsNamespaceActsForNoOtherTenant(t *testing.T) {
	known := selectingGateway()
	known.Installed = &v1alpha1.InstalledGateway{Namespace: "shop", OwnNamespaceOnly: true, ProviderAccount: "main"}
	grants := delegatedTo(known, []string{"shop", "blog"}, "shop", "blog")

	require.NoError(t, grants.Allows("shop", "shop.example.com"))
	assert.Error(t, grants.Allows("blog", "blog.example.com"))
}

func TestGrantsCountWhileAFleetGatewayIsUnknown(t *testing.T) {
	known := GatewayInCluster{Unknown: GatewayUnknown.Stalled("the CRD is lost")}
	for _, known.Installed = range []*v1alpha1.InstalledGateway{nil, {Namespace: "shop", ProviderAccount: "main"}} {
		require.NoError(t, delegatedTo(known, nil, "blog").Allows("blog", "blog.example.com"))
		require.Error(t, delegatedTo(known, nil, "shop").Allows("blog", "blog.example.com"))
	}

	known.Installed.WithdrawAt = &metav1.Time{}
	assert.Error(t, delegatedTo(known, nil, "blog").Allows("blog", "blog.example.com"), "a grace period goes on")
}
