package placeholder

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/singleflight"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// observation is everything that a class's status and next Deployment are decided from.
type observation struct {
	class      *class
	deployment *appsv1.Deployment
	secrets    []Secret
	// refusal is why the Deployment can make no pod.
	refusal error
	// progressing is the Deployment's Progressing condition. While it holds, a missing pod is expected to appear.
	progressing bool
	// recorded is the Deployment's syncAnnotation.
	recorded string
	// synced are the names in the Deployment's secretsAnnotation. former are those Secrets among them that no class names any more.
	synced []string
	former []Secret
	// detaching says that the reconcile policy keeps the Secrets that the class stops naming.
	detaching bool
	// since is when the Deployment was made or, once it has one, its current pod.
	since time.Time

	// pod is nil unless a pod has the current template. mount and warnings are about that pod.
	pod      *corev1.Pod
	mount    secretsstorev1.SecretProviderClassPodStatusStatus
	warnings podWarnings
	// driverMissing is checked only while nothing is mounted.
	driverMissing bool
}

// podWarnings has a pod's latest warning of each reason.
type podWarnings map[string]corev1.Event

// read fills in the rest of an observation. have is nil if the Deployment was made just now.
func (o *observation) read(ctx context.Context, scope *reconcile.Scope, reads *readCache, have *appsv1.Deployment) (err error) {
	o.since = o.deployment.CreationTimestamp.Time
	if have != nil {
		o.refusal, o.recorded, o.since = workload.AdmissionProblem(have), have.Annotations[syncAnnotation], have.CreationTimestamp.Time
		o.progressing, o.synced = isProgressing(have), syncedSecrets(have)
		if o.former, err = readFormerSecrets(ctx, scope, o.class, o.synced); err != nil {
			return err
		}
		if o.pod, err = currentPod(ctx, scope, o.class, o.deployment); err != nil {
			return err
		}
	}
	if o.pod != nil {
		o.since = o.pod.CreationTimestamp.Time
		if o.mount, err = readMount(ctx, scope.APIReader, o.class, o.pod); err != nil {
			return err
		}
		all, err := readShared(reads, scope.Member.Name+"/events/"+o.class.Namespace, func() (map[types.UID]podWarnings, error) {
			return readWarnings(ctx, scope.APIReader, o.class.Namespace)
		})
		if err != nil {
			return err
		}
		o.warnings = all[o.pod.UID]
	}
	if !o.mounted() {
		driver := driverOf(o.class)
		o.driverMissing, err = readShared(reads, scope.Member.Name+"/driver/"+driver.name, func() (bool, error) {
			return driver.isMissing(ctx, scope.APIReader)
		})
	}
	return err
}

func isProgressing(d *appsv1.Deployment) bool {
	return workload.Condition(d, appsv1.DeploymentProgressing, corev1.ConditionTrue) != nil
}

// currentPod returns the newest pod that was made from the template and has not ended.
func currentPod(ctx context.Context, scope *reconcile.Scope, c *class, d *appsv1.Deployment) (current *corev1.Pod, err error) {
	var pods corev1.PodList
	if template := d.Spec.Template.Labels; template[reconcile.ManagedByLabel] == reconcile.Manager {
		err = scope.Client.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingFields{podIndex: c.Name})
	} else {
		// An adopted Deployment's selector may fix another managed-by label, which keeps its pods out of the cache.
		err = scope.APIReader.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels(template))
	}
	for _, pod := range pods.Items {
		ended := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		template := d.Spec.Template.Annotations
		upToDate := pod.Annotations[templateAnnotation] == template[templateAnnotation] && pod.Annotations[restartAnnotation] == template[restartAnnotation]
		if !ended && upToDate && (current == nil || current.CreationTimestamp.Before(&pod.CreationTimestamp)) {
			current = &pod
		}
	}
	return current, err
}

// readMount returns the driver's record of a pod's mount, which is empty until the driver has made one.
func readMount(ctx context.Context, live client.Reader, c *class, pod *corev1.Pod) (secretsstorev1.SecretProviderClassPodStatusStatus, error) {
	found := &secretsstorev1.SecretProviderClassPodStatus{}
	err := live.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: mountName(pod.Name, c)}, found)
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return found.Status, fmt.Errorf("reading what pod %s has mounted: %w", pod.Name, err)
	}
	return found.Status, nil
}

// mountName is the driver's name for a SecretProviderClassPodStatus.
func mountName(pod string, c *class) string { return pod + "-" + c.Namespace + "-" + c.Name }

func readWarnings(ctx context.Context, live client.Reader, namespace string) (map[types.UID]podWarnings, error) {
	var events corev1.EventList
	if err := live.List(ctx, &events, client.InNamespace(namespace),
		client.MatchingFields{"involvedObject.kind": "Pod", "type": corev1.EventTypeWarning}); err != nil {
		return nil, fmt.Errorf("reading the pods' events: %w", err)
	}
	byPod := map[types.UID]podWarnings{}
	for _, event := range events.Items {
		pod := event.InvolvedObject.UID
		if event.LastTimestamp.IsZero() {
			event.LastTimestamp = event.CreationTimestamp
		}
		if byPod[pod] == nil {
			byPod[pod] = podWarnings{}
		}
		if !event.LastTimestamp.Time.Before(byPod[pod][event.Reason].LastTimestamp.Time) {
			byPod[pod][event.Reason] = event
		}
	}
	return byPod, nil
}

// readCache lets classes share the reads that no watch covers. Without it, the work
// of listing a namespace's events would grow with the square of its placeholders.
type readCache struct {
	inFlight singleflight.Group
	results  *cache.Expiring
}

// readShared returns the result of read, or that of a call with the same key in the last three seconds.
func readShared[T any](c *readCache, key string, read func() (T, error)) (T, error) {
	value, err, _ := c.inFlight.Do(key, func() (any, error) {
		if cached, found := c.results.Get(key); found {
			return cached, nil
		}
		fresh, err := read()
		if err == nil {
			c.results.Set(key, fresh, 3*time.Second)
		}
		return fresh, err
	})
	return value.(T), err
}
