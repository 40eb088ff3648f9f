package fleet

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// copiedLabelsAnnotation is on MemberClusters that Warren made, and lists the
// labels last copied from the Secret.
const copiedLabelsAnnotation = "warren.dev/labels-from-secret"

// trackingLabels would make a GitOps tool take the MemberCluster for its own, and prune it.
var trackingLabels = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "applyset.kubernetes.io/",
	"argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "helm.sh/", "kapp.k14s.io/",
}

func newMemberCluster(namespace string, secret *credential) *v1alpha1.MemberCluster {
	cluster := &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: secret.Name, Annotations: map[string]string{copiedLabelsAnnotation: ""}},
	}
	followLabels(cluster, secret)
	return cluster
}

// restored returns a MemberCluster to create in place of one that was deleted.
func restored(deleted *v1alpha1.MemberCluster, secret *credential) *v1alpha1.MemberCluster {
	cluster := &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: deleted.Namespace, Name: deleted.Name, Labels: untracked(deleted.Labels)},
		Spec:       *deleted.Spec.DeepCopy(),
	}
	if copied, madeByWarren := deleted.Annotations[copiedLabelsAnnotation]; madeByWarren {
		cluster.Annotations = map[string]string{copiedLabelsAnnotation: copied}
	}
	followLabels(cluster, secret)
	return cluster
}

func untracked(all labels.Set) labels.Set {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return slices.ContainsFunc(trackingLabels, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return kept
}

// followLabels carries changes of the Secret's labels over to a MemberCluster
// that was made from it, and keeps the user's own edits. It says whether it changed anything.
func followLabels(cluster *v1alpha1.MemberCluster, secret *credential) bool {
	recorded, madeByWarren := cluster.Annotations[copiedLabelsAnnotation]
	wanted := untracked(secret.labels)
	if !madeByWarren || recorded == wanted.String() {
		return false
	}
	// If someone has garbled the record, nothing counts as copied.
	copied, _ := labels.ConvertSelectorToLabelsMap(recorded)
	for key := range copied {
		if !wanted.Has(key) {
			delete(cluster.Labels, key)
		}
	}
	for key, value := range wanted {
		if !copied.Has(key) || copied[key] != value {
			metav1.SetMetaDataLabel(&cluster.ObjectMeta, key, value)
		}
	}
	cluster.Annotations[copiedLabelsAnnotation] = wanted.String()
	return true
}
