package rollout

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Installed is a Deployment that a command or a chart installed, and of which the hub changes only the image.
type Installed struct {
	Workload

	Cluster *v1alpha1.MemberCluster
	Spoke   client.Writer
	// Running was just read from the API server.
	Running *appsv1.Deployment
}

// StageImage gives an installed Deployment the default image when it is its turn, and records how that goes. Such a
// Deployment is in no cache, so no Watcher follows it: call StageImage again until it reports that nothing is left to do.
func (r Rollouts) StageImage(ctx context.Context, d Installed, now time.Time) (finished bool, _ error) {
	settings, err := d.In(d.Cluster.Spec)
	if err != nil {
		return false, err
	}
	spec := v1alpha1.FleetRolloutSpec{Workload: d.Name, Image: d.FleetImage()}
	entry := member{Cluster: d.Cluster.Name, Namespace: d.Running.Namespace, Name: d.Running.Name, Progress: v1alpha1.RolloutRolling, Since: metav1.NewTime(now)}
	last, next := recordOf(d.Running, d.Container), record{Image: settings.Image, Default: spec.Image, Latest: spec.Image}

	switch {
	case last.Image == next.Image:
		return r.followImage(ctx, spec, entry, d.Running)
	case last.Default == next.Default: // Only the cluster's own mirror has changed.
		return false, d.setImage(ctx, next)
	}
	var inWave bool
	if changed, err := r.update(ctx, spec, func(s *status) { inWave = join(s, entry) }); changed || err != nil || !inWave {
		return false, err
	}
	if err := d.setImage(ctx, next); err != nil {
		// A cluster that refuses the change says nothing about the image, and must not hold up the others.
		_, dropErr := r.update(ctx, spec, func(s *status) { setProgress(s, entry, dropped) })
		return false, errors.Join(err, dropErr)
	}
	return false, nil
}

// followImage records the progress of a Deployment that has its image, if it is in the wave.
func (r Rollouts) followImage(ctx context.Context, spec v1alpha1.FleetRolloutSpec, entry member, running *appsv1.Deployment) (finished bool, _ error) {
	progress, inWave := progressOf(running, spec.Image), false
	changed, err := r.update(ctx, spec, func(s *status) {
		if inWave = indexOf(s, entry) >= 0; inWave {
			setProgress(s, entry, progress)
		}
	})
	if err == nil && changed && progress == v1alpha1.RolloutFailed {
		countFailure(ctx, spec, entry)
	}
	return err == nil && !changed && (!inWave || progress == v1alpha1.RolloutDone), err
}

func (d Installed) setImage(ctx context.Context, next record) error {
	changed := d.Running.DeepCopy()
	workload.Container(&changed.Spec.Template.Spec, d.Container).Image = next.Image
	if err := next.writeTo(changed); err != nil {
		return err
	}
	err := d.Spoke.Patch(ctx, changed, client.StrategicMergeFrom(d.Running, client.MergeFromWithOptimisticLock{}), client.FieldOwner(reconcile.Manager+"-rollout"))
	if err == nil {
		log.FromContext(ctx).Info("Changed an image", "deployment", client.ObjectKeyFromObject(changed).String(), "image", next.Image)
	}
	return err
}
