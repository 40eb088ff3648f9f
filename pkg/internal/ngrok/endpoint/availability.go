package endpoint

import (
	"context"
	"errors"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// budgetRecheck is how often an agent's disruption budget is read. Budgets are not watched,
// because a watch would stop the whole feature in a spoke whose roles do not cover them.
const budgetRecheck = 10 * time.Minute

// ensureAvailability gives each agent of the namespace the replicas and the disruption budget that planAvailability
// decides on. It covers agents that serve nothing too, as their budgets must not block a drain either.
func (a *agents) ensureAvailability(ctx context.Context, scope *reconcile.Scope) error {
	unlock, err := a.manager.LockAgents(ctx, claim.HolderOf(scope))
	if err != nil {
		return err
	}
	defer unlock()
	all, err := reconcile.ListCached(ctx, scope.Client, &corev1.ConfigMapList{}, client.InNamespace(scope.Namespace), client.HasLabels{agentLabel})
	for _, reports := range all {
		// An agent whose objects are not all there is being made or deleted.
		err = errors.Join(err, client.IgnoreNotFound(a.ensureAvailabilityOf(ctx, scope, reports.(*corev1.ConfigMap))))
	}
	return err
}

func (a *agents) ensureAvailabilityOf(ctx context.Context, scope *reconcile.Scope, reports *corev1.ConfigMap) error {
	key, deployment, secret := client.ObjectKeyFromObject(reports), &appsv1.Deployment{}, &corev1.Secret{}
	owner, err := scope.For(reports)
	if err := errors.Join(err, scope.Client.Get(ctx, key, deployment), scope.Client.Get(ctx, key, secret)); err != nil || !owner.Controls(deployment) {
		return err
	}
	have := scaleOf(deployment)
	want, wantsBudget := planAvailability(availabilityInput{
		scale: have, reports: a.reader.Observe(reports, scope.Now()).Live,
		unavailableFor: unavailableFor(deployment, scope.Now()), overQuotaFor: overQuotaFor(deployment, scope.Now()),
		hasACL: len(secret.Data[tokenIDKey]) > 0, optedOut: scope.Member.Spec.Ngrok.SingleReplicaAgents,
	})
	if want != have {
		if err := setScale(ctx, scope, key, have, want); err != nil {
			return err
		}
	}

	budgetKey := [2]string{scope.Member.Name, string(deployment.UID)}
	wanted, checked := a.budgets.Get(budgetKey)
	// An agent that stays at one replica costs no request: a budget that is left over cannot block the eviction of its only pod.
	if staysSingle := have.replicas == 1 && want == have; checked && wanted == wantsBudget || !checked && staysSingle {
		return nil
	}
	if err := ensureBudget(ctx, owner, deployment, wantsBudget); apierrors.IsForbidden(err) {
		log.FromContext(ctx).V(1).Info("The agent's disruption budget is left as it is", "error", err.Error())
	} else if err != nil {
		return err
	}
	a.budgets.Set(budgetKey, wantsBudget, budgetRecheck)
	return nil
}

func scaleOf(d *appsv1.Deployment) agentScale {
	return agentScale{replicas: ptr.Deref(d.Spec.Replicas, 1), second: secondReplica(d.Annotations[secondReplicaAnnotation])}
}

// unavailableFor returns how long a Deployment has lacked one of its pods.
func unavailableFor(d *appsv1.Deployment, now time.Time) time.Duration {
	if unavailable := workload.Condition(d, appsv1.DeploymentAvailable, corev1.ConditionFalse); unavailable != nil {
		return now.Sub(unavailable.LastTransitionTime.Time)
	}
	return 0
}

// overQuotaFor returns how long a ResourceQuota has refused a Deployment's pod. Only the message tells a quota from a policy.
func overQuotaFor(d *appsv1.Deployment, now time.Time) time.Duration {
	if refused := workload.Condition(d, appsv1.DeploymentReplicaFailure, corev1.ConditionTrue); refused != nil && strings.Contains(refused.Message, "exceeded quota") {
		return now.Sub(refused.LastTransitionTime.Time)
	}
	return 0
}

// setScale scales a Deployment once, as a user would. To apply the number with the rest of the Deployment would undo the user's own scaling.
func setScale(ctx context.Context, scope *reconcile.Scope, key client.ObjectKey, have, want agentScale) error {
	d := &appsv1.Deployment{}
	if err := scope.APIReader.Get(ctx, key, d); err != nil {
		return err
	}
	if scaleOf(d) != have {
		return failure.ErrStale
	}
	d.Spec.Replicas = &want.replicas
	if delete(d.Annotations, secondReplicaAnnotation); want.second != "" {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, secondReplicaAnnotation, string(want.second))
	}
	if err := scope.Client.Update(ctx, d, client.FieldOwner(reconcile.Manager+"-scaling")); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Scaled an agent", "agent", d.Name, "replicas", want.replicas, "secondReplica", want.second)
	return nil
}

// ensureBudget applies or removes an agent's disruption budget.
func ensureBudget(ctx context.Context, owner *reconcile.Scope, d *appsv1.Deployment, wanted bool) error {
	var all policyv1.PodDisruptionBudgetList
	if err := owner.APIReader.List(ctx, &all, client.InNamespace(d.Namespace)); err != nil {
		return err
	}
	budget := workload.DisruptionBudget(agentMeta(d.Name), d)
	if !wanted || workload.HasRivalBudget(d, all.Items, owner.Owns) {
		return owner.RemoveRestored(ctx, budget)
	}
	return owner.Apply(ctx, budget)
}
