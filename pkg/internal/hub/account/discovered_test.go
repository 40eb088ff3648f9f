package account

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const remedy = "clusterSelector has warren.dev/source-namespace: tenants"

var discovered = labels.Set{
	"env": "prod", "cluster.x-k8s.io/cluster-name": "east", v1alpha1.SourceLabel: "cluster-api", v1alpha1.SourceNamespaceLabel: "tenants",
}

func selecting(t *testing.T, text string) *metav1.LabelSelector {
	t.Helper()
	selector, err := metav1.ParseToLabelSelector(text)
	require.NoError(t, err)
	return selector
}

func TestAGrantReachesADiscoveredClusterOnlyByRequiringASourceLabel(t *testing.T) {
	for selector, want := range map[string]string{
		"":                                      remedy,
		"env=prod":                              remedy,
		"env":                                   remedy,
		"env notin (test)":                      remedy,
		"!untrusted":                            remedy,
		"cluster.x-k8s.io/cluster-name=east":    remedy,
		"warren.dev/source notin (argocd)":      remedy,
		"warren.dev/source-namespace notin (a)": remedy,

		"!warren.dev/source":                           "selects cluster east",
		"warren.dev/source=argocd":                     "selects cluster east",
		"warren.dev/source-namespace=platform":         "selects cluster east",
		"warren.dev/source-namespace=tenants,env=test": "selects cluster east",

		"warren.dev/source-namespace=tenants,env=prod": "",
		"warren.dev/source-namespace in (a,tenants)":   "",
		"warren.dev/source=cluster-api":                "",
		"warren.dev/source":                            "",
	} {
		account := granting("a", v1alpha1.Grant{ClusterSelector: selecting(t, selector)})
		if err := GrantsOf(&account, "east", discovered).Allows("shop", "shop.example.com"); want == "" {
			require.NoError(t, err, selector)
		} else {
			require.ErrorContains(t, err, want, selector)
		}
	}
}

func TestAWithheldGrantAddsNothingToOneThatReachesTheCluster(t *testing.T) {
	account := granting("a",
		v1alpha1.Grant{AllowSharing: true, Limits: v1alpha1.GrantLimits{Tunnels: new(int32(99))}},
		v1alpha1.Grant{ClusterSelector: selecting(t, "warren.dev/source"), Hostnames: []string{"shop.example.com"}},
	)
	grants := GrantsOf(&account, "east", discovered)

	require.NoError(t, grants.Allows("shop", "shop.example.com"))
	require.ErrorContains(t, grants.Allows("shop", "blog.example.com"), remedy)
	assert.False(t, grants.Shares("shop", "shop.example.com"))
	assert.Equal(t, defaultTunnels, grants.Limit(v1alpha1.ClaimTunnel, "shop", ""))
}

func TestAnObjectInADiscoveredClusterIsToldTheRemedyWhateverAccountItNames(t *testing.T) {
	for _, named := range []string{"", "open"} {
		s := shopInProd
		s.clusterLabels, s.named = discovered, named
		_, err := choose([]v1alpha1.ProviderAccount{granting("closed"), granting("open", v1alpha1.Grant{})}, s)
		require.ErrorContains(t, err, remedy)
	}
}

func TestADiscoveredClustersNameGetsItNoTunnelWithHostnamesOutsideItsGrants(t *testing.T) {
	shopOnly := []string{"shop.example.com"}
	account := granting("a", v1alpha1.Grant{Hostnames: shopOnly}, v1alpha1.Grant{ClusterSelector: selecting(t, "warren.dev/source"), Hostnames: shopOnly})
	rules := []v1alpha1.ClaimedRule{{Namespace: "shop", Hostname: "shop.example.com"}, {Namespace: "shop", Hostname: "bank.example.com"}}

	assert.True(t, GrantsOf(&account, "east", discovered).MayInherit(rules[:1]))
	assert.False(t, GrantsOf(&account, "east", discovered).MayInherit(rules))
	assert.True(t, GrantsOf(&account, "east", nil).MayInherit(rules), "the hub's administrator chose this one's name")
}

func TestASecretReachesADiscoveredClusterOnlyIfTheSelectorSaysSo(t *testing.T) {
	registered, discovered := labels.Set{"runs": "ci"}, labels.Set{"runs": "ci", v1alpha1.SourceNamespaceLabel: "argocd"}
	selects := func(selector, cluster labels.Set) bool {
		selected, err := SelectsForSecret(&metav1.LabelSelector{MatchLabels: selector}, cluster)
		assert.NoError(t, err)
		return selected
	}
	assert.True(t, selects(registered, registered))
	assert.False(t, selects(registered, discovered))
	assert.False(t, selects(nil, discovered))
	assert.True(t, selects(discovered, discovered))
}
