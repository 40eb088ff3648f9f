package dataplane

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/workload"
)

// applyBudget gives a proxy with several replicas a disruption budget. Any other's budget is left to be pruned.
// It goes by the cached Deployment, since an autoscaler may have set the number, and each change to that causes a reconcile.
func (p *Proxy) applyBudget(ctx context.Context) error {
	name := p.ProxyName()
	deployment := Child[*appsv1.Deployment](p, name)
	if deployment == nil || ptr.Deref(deployment.Spec.Replicas, 1) <= 1 {
		return nil
	}
	budget := workload.DisruptionBudget(p.Meta(name), deployment)
	// Others' budgets are not cached. They are looked for before Warren's is made, and then by periodic reconciles.
	if Child[*policyv1.PodDisruptionBudget](p, name) == nil || !p.scope.Changed {
		var all policyv1.PodDisruptionBudgetList
		err := p.scope.APIReader.List(ctx, &all, client.InNamespace(p.Key.Namespace))
		if err != nil {
			p.Keep(budget)
		}
		// If the spoke's roles do not cover budgets, the feature's status says so.
		if apierrors.IsForbidden(err) {
			return nil
		}
		if err != nil || workload.HasRivalBudget(deployment, all.Items, p.scope.Owns) {
			return err
		}
	}
	return p.Apply(ctx, budget)
}
