package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// DisruptionBudget returns a budget that lets a drain evict one of a Deployment's ready pods at a time, and any that is not ready.
func DisruptionBudget(object metav1.ObjectMeta, d *appsv1.Deployment) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: object, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: d.Spec.Selector.DeepCopy(), MaxUnavailable: new(intstr.FromInt32(1)), UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}

// HasRivalBudget reports whether someone else's budget has a Deployment's name or covers its pods. Warren's
// must then give way, because Kubernetes refuses to evict a pod that has two. owns tells Warren's from others.
func HasRivalBudget(d *appsv1.Deployment, budgets []policyv1.PodDisruptionBudget, owns func(metav1.Object) bool) bool {
	return slices.ContainsFunc(budgets, func(other policyv1.PodDisruptionBudget) bool {
		if other.Name == d.Name {
			return !owns(&other)
		}
		selector, err := metav1.LabelSelectorAsSelector(other.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(d.Spec.Template.Labels))
	})
}
