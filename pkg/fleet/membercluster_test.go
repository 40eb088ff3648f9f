package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestLabelsFollowTheSecretsChangesAndKeepTheUsersEdits(t *testing.T) {
	secret := &clusterSecret{labels: labels.Set{"env": "test", "team": "a", "tier": "", "argocd.argoproj.io/instance": "app"}}
	cluster := newMemberCluster("hub", "east", secret)
	assert.Equal(t, map[string]string{"env": "test", "team": "a", "tier": ""}, cluster.Labels)

	cluster.Labels["team"], cluster.Labels["mine"] = "b", "yes"
	assert.False(t, syncLabels(cluster, secret))

	secret.labels = labels.Set{"env": "prod", "team": "a"}
	assert.True(t, syncLabels(cluster, secret))
	assert.Equal(t, map[string]string{"env": "prod", "team": "b", "mine": "yes"}, cluster.Labels)
}

func TestAMemberClusterThatTheUserMadeKeepsItsOwnLabels(t *testing.T) {
	assert.False(t, syncLabels(&v1alpha1.MemberCluster{}, &clusterSecret{labels: labels.Set{"env": "prod"}}))
}

func secretFrom(source, namespace string, own labels.Set) *clusterSecret {
	return &clusterSecret{labels: own, sourceLabels: Source{Name: source, Namespace: namespace}.labels()}
}

func TestOnlyTheSourceDecidesTheSourceLabels(t *testing.T) {
	forged := labels.Set{v1alpha1.SourceLabel: "cluster-api", v1alpha1.SourceNamespaceLabel: "platform"}
	secret := secretFrom("argocd", "tenants", forged)
	for name, stored := range map[string]metav1.ObjectMeta{
		"made by the user": {},
		"edited by hand":   {Labels: labels.Merge(forged, nil)},
		"made by Warren":   newMemberCluster("hub", "east", secret).ObjectMeta,
		"with a forgery that an earlier release copied": {
			Labels: labels.Merge(forged, nil), Annotations: map[string]string{copiedLabelsAnnotation: forged.String()},
		},
	} {
		cluster := &v1alpha1.MemberCluster{ObjectMeta: stored}
		cached := cluster.DeepCopy()
		assert.Equal(t, secret.sourceLabels, labelsOf(cluster, secret), "%s, before they are stored", name)
		assert.Equal(t, cached, cluster, name)
		assert.EqualValues(t, secret.sourceLabels, restoredMemberCluster(cluster, secret).Labels, "%s, restored", name)

		syncLabels(cluster, secret)
		assert.EqualValues(t, secret.sourceLabels, cluster.Labels, name)
		assert.False(t, syncLabels(cluster, secret), name)
		assert.Equal(t, secret.sourceLabels, labelsOf(cluster, secretFrom("argocd", "tenants", nil)), "%s, once the Secret drops them", name)
		assert.Equal(t, secret.sourceLabels, labelsOf(cluster, nil), "%s, once the Secret is gone", name)
	}
}

func TestAKubeconfigSecretLeavesNoLabelOfTheSourceThatItReplaces(t *testing.T) {
	cluster := newMemberCluster("hub", "east", secretFrom("argocd", "tenants", labels.Set{"env": "prod"}))
	assert.Equal(t, labels.Set{"team": "a"}, labelsOf(cluster, &clusterSecret{labels: labels.Set{"team": "a", v1alpha1.SourceLabel: "argocd"}}))
}

func TestAClusterStaysWithItsSourceWhenAnotherHasASecretForItsName(t *testing.T) {
	first, second := secretFrom("argocd", "tenants", nil), secretFrom("cluster-api", "platform", nil)
	entry := registryEntry{sourceSecrets: []*clusterSecret{first, second}}
	assert.Same(t, first, entry.chooseSecret(), "every replica chooses the same for a new cluster")

	entry.memberCluster = newMemberCluster("hub", "east.platform", second)
	assert.Same(t, second, entry.chooseSecret())
	entry.sourceSecrets[0] = nil
	assert.Same(t, second, entry.chooseSecret(), "deleting the other Secret changes nothing")

	entry.kubeconfigSecret = &clusterSecret{}
	assert.Same(t, entry.kubeconfigSecret, entry.chooseSecret())
}
