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

// gitOpsLabels are never copied, because they would make a GitOps tool take the MemberCluster for its own and prune it.
var gitOpsLabels = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "applyset.kubernetes.io/",
	"argocd.argoproj.io/", "kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "helm.sh/", "kapp.k14s.io/",
}

func newMemberCluster(namespace, name string, secret *clusterSecret) *v1alpha1.MemberCluster {
	empty := metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{copiedLabelsAnnotation: ""}}
	return restoredMemberCluster(&v1alpha1.MemberCluster{ObjectMeta: empty}, secret)
}

// restoredMemberCluster returns a MemberCluster to create in place of a deleted one.
func restoredMemberCluster(deleted *v1alpha1.MemberCluster, secret *clusterSecret) *v1alpha1.MemberCluster {
	cluster := &v1alpha1.MemberCluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: deleted.Namespace, Name: deleted.Name, Labels: withoutLabels(deleted.Labels, isGitOpsLabel)},
		Spec:       *deleted.Spec.DeepCopy(),
	}
	if copied, madeByWarren := deleted.Annotations[copiedLabelsAnnotation]; madeByWarren {
		cluster.Annotations = map[string]string{copiedLabelsAnnotation: copied}
	}
	syncLabels(cluster, secret)
	return cluster
}

func isGitOpsLabel(key string) bool {
	return slices.ContainsFunc(gitOpsLabels, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

func withoutLabels(all labels.Set, drop func(key string) bool) labels.Set {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool { return drop(key) })
	return kept
}

// labelsOf returns the labels that a MemberCluster has once syncLabels has been stored. Grants go by these, so that none
// goes by labels that are outdated, as they are just after an upgrade, a restore or a change of Secret.
// Without a Secret the labels stay as they are: deleting it must not make a discovered cluster look like any other.
func labelsOf(cluster *v1alpha1.MemberCluster, secret *clusterSecret) labels.Set {
	if secret == nil {
		return cluster.Labels
	}
	synced := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(cluster.Labels), Annotations: maps.Clone(cluster.Annotations)}}
	syncLabels(synced, secret)
	return synced.Labels
}

// syncLabels gives a MemberCluster the labels that follow from its Secret, and reports whether it changed anything.
func syncLabels(cluster *v1alpha1.MemberCluster, secret *clusterSecret) bool {
	copied := copyLabels(cluster, secret.labels)
	return setSourceLabels(cluster, secret.sourceLabels) || copied
}

// setSourceLabels applies to every MemberCluster, whoever made it, and undoes edits.
func setSourceLabels(cluster *v1alpha1.MemberCluster, wanted labels.Set) bool {
	if maps.Equal(sourceLabelsOf(cluster.Labels), wanted) {
		return false
	}
	cluster.Labels = labels.Merge(withoutLabels(cluster.Labels, v1alpha1.IsSourceLabel), wanted)
	return true
}

func sourceLabelsOf(all labels.Set) labels.Set {
	return withoutLabels(all, func(key string) bool { return !v1alpha1.IsSourceLabel(key) })
}

// copyLabels carries changes of the Secret's labels over to a MemberCluster that was made from the Secret, and keeps the
// user's own edits. It reports whether it changed anything.
func copyLabels(cluster *v1alpha1.MemberCluster, secretLabels labels.Set) bool {
	recorded, madeByWarren := cluster.Annotations[copiedLabelsAnnotation]
	wanted := withoutLabels(secretLabels, func(key string) bool { return isGitOpsLabel(key) || v1alpha1.IsSourceLabel(key) })
	if !madeByWarren || recorded == wanted.String() {
		return false
	}
	// If someone has garbled the annotation, no label counts as copied.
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
