package rollout

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// recheckPeriod is how long the watcher waits for a change to a Deployment that is due.
	recheckPeriod = 30 * time.Second
	// conflictRetry gives the hub's cache time to show another watcher's write.
	conflictRetry = 100 * time.Millisecond
)

// Watcher returns the controller that records in each FleetRollout how far a cluster's Deployments are.
// Each feature with a staged workload runs one.
func (r Rollouts) Watcher(env reconcile.Env, feature string) fleet.Controller {
	deployments := reconcile.Children(&appsv1.Deployment{}, schema.GroupKind{})
	deployments.Changed = nil
	deployments.Map = func(context.Context, client.Reader, client.Object) []types.NamespacedName {
		return []types.NamespacedName{{Name: "rollouts"}}
	}
	return fleet.Controller{Name: feature + "-rollout", Watches: []fleet.Watch{deployments}, Reconciler: watcher{r, env}}
}

type watcher struct {
	Rollouts

	env reconcile.Env
}

func (w watcher) Reconcile(ctx context.Context, req mcreconcile.Request) (result ctrl.Result, err error) {
	spoke, err := w.env.Clusters.GetCluster(ctx, req.ClusterName)
	if err != nil {
		return result, err
	}
	rollouts := &v1alpha1.FleetRolloutList{}
	if err := w.cache.List(ctx, rollouts, client.InNamespace(w.namespace)); err != nil {
		return result, err
	}
	for _, rollout := range rollouts.Items {
		for _, d := range rollout.Status.Wave {
			if d.Cluster == req.ClusterName.String() && d.Progress != v1alpha1.RolloutDone {
				err = errors.Join(err, w.report(ctx, spoke.GetAPIReader(), rollout.Spec, d))
				result.RequeueAfter = recheckPeriod
			}
		}
	}
	switch {
	case failure.IsInterrupted(err):
		return ctrl.Result{RequeueAfter: conflictRetry}, nil
	case err != nil:
		return ctrl.Result{}, err
	}
	return result, nil
}

func (w watcher) report(ctx context.Context, spoke client.Reader, spec v1alpha1.FleetRolloutSpec, d member) error {
	deployment := &appsv1.Deployment{}
	err := spoke.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: d.Name}, deployment)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	progress := progressOf(deployment, spec.Image)
	if changeIsOnItsWay := err == nil && progress == dropped && w.env.Clock.Since(d.Since.Time) < recheckPeriod; changeIsOnItsWay {
		return nil
	}
	// Each feature's watcher sees every Deployment. Only the one whose write succeeds counts a failure.
	changed, err := w.update(ctx, spec, func(s *status) { setProgress(s, d, progress) })
	if err == nil && changed && progress == v1alpha1.RolloutFailed {
		countFailure(ctx, spec, d)
	}
	return err
}

func countFailure(ctx context.Context, spec v1alpha1.FleetRolloutSpec, d member) {
	telemetry.RolloutsFailed.WithLabelValues(spec.Workload).Inc()
	log.FromContext(ctx).Info("A new image did not come up, so its rollout has stopped", "image", spec.Image, "deployment", d.Namespace+"/"+d.Name)
}

// progressOf reads from a Deployment's status how far it is with an image.
func progressOf(d *appsv1.Deployment, image string) v1alpha1.RolloutProgress {
	wanted := ptr.Deref(d.Spec.Replicas, 1)
	switch status := d.Status; {
	case !runsDefault(d, image):
		return dropped
	case status.ObservedGeneration < d.Generation:
		return v1alpha1.RolloutRolling
	case status.UpdatedReplicas == wanted && status.Replicas == wanted && status.AvailableReplicas == wanted:
		return v1alpha1.RolloutDone
	case workload.Condition(d, appsv1.DeploymentProgressing, corev1.ConditionFalse) != nil:
		return v1alpha1.RolloutFailed
	}
	return v1alpha1.RolloutRolling
}
