package account

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// allowsDiscovered reports whether a grant with a selector may select a cluster that an Argo CD or Cluster API Secret registers.
// Whoever writes that Secret chooses the cluster's name and labels, and could match any selector. So the selector must
// require a label that only Warren sets. Ruling some sources out is not enough, as that says nothing of the others.
func allowsDiscovered(selector labels.Selector) bool {
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return v1alpha1.IsSourceLabel(r.Key()) && slices.Contains([]operators.Operator{operators.Equals, operators.In, operators.Exists}, r.Operator())
	})
}

// SelectsForSecret reports whether a selector that hands out a secret selects a cluster. As with a grant, it reaches a discovered cluster only by saying so.
func SelectsForSecret(selector *metav1.LabelSelector, clusterLabels labels.Set) (bool, error) {
	clusters, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && clusters.Matches(clusterLabels) && (clusterLabels[v1alpha1.SourceNamespaceLabel] == "" || allowsDiscovered(clusters)), err
}

// IsDiscovered reports whether these are the grants of a cluster that an Argo CD or Cluster API Secret registers.
func (g Grants) IsDiscovered() bool { return g.sourceNamespace != "" }

// Withheld returns an error with the remedy if a namespace and a name are refused only because the cluster is a
// discovered one. Either may be empty, for any.
func (g Grants) Withheld(namespace, name string) error {
	if len(g.matching(namespace, name)) > 0 || len(covering(g.withheld, namespace, name)) == 0 {
		return nil
	}
	return NotGranted.Stalled("cluster %s takes its labels from a Secret in the hub's namespace %s, so a grant of ProviderAccount %s reaches it "+
		"only by saying so; on the hub, add a grant whose clusterSelector has %s: %[2]s",
		g.cluster, g.sourceNamespace, g.Account, v1alpha1.SourceNamespaceLabel)
}

// MayInherit reports whether the cluster may have a tunnel that a cluster of the same name or ID had, given the tunnel's rules.
// A discovered cluster's name and ID prove nothing, so its grants must cover every hostname that leads to the tunnel.
func (g Grants) MayInherit(rules []v1alpha1.ClaimedRule) bool {
	return !g.IsDiscovered() || !slices.ContainsFunc(rules, func(rule v1alpha1.ClaimedRule) bool {
		return g.Allows(rule.Grantee(), rule.Hostname) != nil
	})
}
