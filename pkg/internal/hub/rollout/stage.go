package rollout

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Workload is a sort of pod whose default image is staged.
type Workload struct {
	workload.Defaults

	// Name is stored in the workload's FleetRollouts. Container names the container that runs the image.
	Name, Container string
	// Urgent says that the running pods cannot do what their object asks, so that Stage does not have them wait for a wave.
	Urgent bool
}

// Builder returns the Deployment that an object asks for under some settings. It must be pure.
type Builder func(workload.Settings) (*appsv1.Deployment, error)

// Staged is an object's Deployment as the rollout allows it to be now.
type Staged struct {
	Deployment *appsv1.Deployment
	// Held says that the Deployment must not be applied, because the running one waits for its turn.
	Held bool
}

// Stage builds a child Deployment with the cluster's settings, and decides whether it may be applied yet.
//
// A Deployment that waits for a new default image keeps its whole pod template, since a release's other changes can break
// it as its image can. Only a change to the user's object cannot wait: that gets the new template with the earlier image.
func (r Rollouts) Stage(ctx context.Context, scope *reconcile.Scope, w Workload, build Builder) (staged Staged, _ error) {
	settings, err := w.In(scope.Member.Spec)
	if err != nil {
		return staged, err
	}
	// With no settings, the Deployment shows what the object itself asks for, and has an image only if the user chose one.
	own, err := build(workload.Settings{})
	if err != nil {
		return staged, err
	}
	next := record{Image: workload.Container(&own.Spec.Template.Spec, w.Container).Image, Latest: w.FleetImage()}
	if next.Digest, err = digestOf(own); err != nil {
		return staged, err
	}
	if next.Image == "" {
		next.Image, next.Default = settings.Image, next.Latest
		if staged.Held, err = r.waitForWave(ctx, scope, w, own, &next); err != nil {
			return staged, err
		}
	}
	settings.Image = next.Image
	if staged.Deployment, err = build(settings); err != nil {
		return staged, err
	}
	return staged, next.writeTo(staged.Deployment)
}

// waitForWave decides what a running Deployment gets before the rollout of next's image reaches it. It then
// replaces that image in next with the running one, and reports whether the pod template must stay as it is too.
func (r Rollouts) waitForWave(ctx context.Context, scope *reconcile.Scope, w Workload, own *appsv1.Deployment, next *record) (held bool, _ error) {
	running := &appsv1.Deployment{}
	if err := scope.Find(ctx, client.ObjectKey{Namespace: scope.Namespace, Name: own.Name}, running); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	last := recordOf(running, w.Container)
	if last.Image == "" || last.Default == next.Default || w.Urgent || servesNothing(running) {
		return false, nil
	}
	if inWave, err := r.joinWave(ctx, scope, v1alpha1.FleetRolloutSpec{Workload: w.Name, Image: next.Default}, own.Name); inWave || err != nil {
		return false, err
	}
	next.Image, next.Default = last.Image, last.Default
	if !scope.HasAdopted(running) || objectChanged(running, own, last, *next) {
		return false, nil
	}
	scope.NotePodRefusal(running)
	return true, hold(ctx, scope.Client, running, own.Spec.Replicas, *next)
}

// servesNothing reports whether a Deployment has no pod that an image could break, and so could prove nothing about one.
func servesNothing(d *appsv1.Deployment) bool {
	down := d.Status.AvailableReplicas == 0 && (d.Status.Replicas > 0 || workload.AdmissionProblem(d) != nil)
	return down || ptr.Deref(d.Spec.Replicas, 1) == 0
}

// objectChanged reports whether the user's object asks for other pods than those that run. Digests are compared only if
// they were taken under the same fleet image, because a new release builds another Deployment from the same object.
// A new token or new rules count in any case, since the pod template's annotations have their digests.
func objectChanged(running, own *appsv1.Deployment, last, next record) bool {
	sameAnnotations := labels.SelectorFromValidatedSet(own.Spec.Template.Annotations).Matches(labels.Set(running.Spec.Template.Annotations))
	return !sameAnnotations || (last.Latest == next.Latest && last.Digest != next.Digest)
}

// hold updates a waiting Deployment's record and its number of replicas, neither of which rolls a pod.
func hold(ctx context.Context, spoke client.Writer, running *appsv1.Deployment, replicas *int32, next record) error {
	scaled := replicas != nil && !ptr.Equal(replicas, running.Spec.Replicas)
	if last, _ := readRecord(running); last == next && !scaled {
		return nil
	}
	if scaled {
		running.Spec.Replicas = replicas
	}
	if err := next.writeTo(running); err != nil {
		return err
	}
	return spoke.Update(ctx, running, client.FieldOwner(reconcile.Manager+"-rollout"))
}
