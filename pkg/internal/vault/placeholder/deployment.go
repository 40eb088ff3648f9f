package placeholder

import (
	"cmp"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// selectorLabel is prefixed so that no user's Service selects the pod. A
	// selector is immutable, so this can never change.
	selectorLabel = "warren.dev/placeholder-for"
	istioLabel    = "sidecar.istio.io/inject"
	// classAnnotation rolls the pod when the class changes, since the driver reads
	// a class only on mounting it.
	classAnnotation = "warren.dev/class-digest"
	// templateAnnotation is a digest of the pod template, which tells the current pod from older ones.
	templateAnnotation = "warren.dev/template-digest"

	classAttribute = "secretProviderClass"
	volume         = "secrets"
	// fallbackUser is the user ID for an image that may have none.
	fallbackUser = 65535
)

// ownerAnnotations name, on the pod, the object that a class was generated for. AKS's add-on sets the same keys.
var ownerAnnotations = map[string]string{
	"Ingress":                "kubernetes.azure.com/ingress-owner",
	"Gateway":                "kubernetes.azure.com/gateway-owner",
	"NginxIngressController": "kubernetes.azure.com/nginx-ingress-controller-owner",
}

// desiredDeployment keeps the selector of the existing Deployment, if any. A new selector
// needs a new Deployment, and deleting the old one would take its ReplicaSets away, and the Secret with them.
func desiredDeployment(c *class, o options, have *appsv1.Deployment) (*appsv1.Deployment, error) {
	ownLabels := labels.Set{selectorLabel: names.Fit(c.Name, validation.LabelValueMaxLength)}
	selector := &metav1.LabelSelector{MatchLabels: ownLabels}
	podLabels := labels.Merge(ownLabels, labels.Set{reconcile.ManagedByLabel: reconcile.Manager, istioLabel: "false"})
	annotations := map[string]string{
		"linkerd.io/inject":                    "disabled",
		"openservicemesh.io/sidecar-injection": "disabled",
	}
	records := map[string]string{}
	if have != nil {
		selector, podLabels = have.Spec.Selector.DeepCopy(), labels.Merge(podLabels, selectedLabels(have))
		// Only the Deployment holds these values, and Apply would remove any that is left out.
		setOrDelete(records, syncAnnotation, have.Annotations[syncAnnotation])
		setOrDelete(records, secretsAnnotation, have.Annotations[secretsAnnotation])
	}
	if owner := metav1.GetControllerOfNoCopy(c); Generated(c) && ownerAnnotations[owner.Kind] != "" {
		annotations[ownerAnnotations[owner.Kind]] = owner.Name
	}

	d := o.cluster.With(o.own).Deployment(metav1.ObjectMeta{Name: c.Name, Labels: ownLabels, Annotations: records}, selector, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: annotations},
		Spec:       podSpec(c, o),
	})
	d.Spec.Replicas, d.Spec.RevisionHistoryLimit = new(int32(1)), new(int32(historyLimit))
	// The old pod stays until the new one has mounted the class.
	d.Spec.Strategy = workload.SurgeStrategy(intstr.FromInt32(1))

	template := &d.Spec.Template
	spec, specErr := json.Marshal(c.Spec)
	template.Annotations[classAnnotation] = names.Digest(string(spec))
	pod, podErr := json.Marshal(template)
	template.Annotations[templateAnnotation] = names.Digest(string(pod))
	if have != nil {
		// The time of a restart is carried over too, but is no part of the digest.
		setOrDelete(template.Annotations, restartAnnotation, have.Spec.Template.Annotations[restartAnnotation])
	}
	return d, cmp.Or(specErr, podErr)
}

// nextDeployment returns the desired Deployment with the changes that the state of its pod and Secrets calls for.
func (o observation) nextDeployment(now time.Time) *appsv1.Deployment {
	next, restarting := o.deployment.DeepCopy(), o.needsRestart(now)
	setOrDelete(next.Annotations, syncAnnotation, cmp.Or(o.syncRecord(), o.recorded))
	setOrDelete(next.Annotations, secretsAnnotation, o.secretsRecord(restarting))
	if restarting {
		next.Spec.Template.Annotations[restartAnnotation] = timestamp(now)
		// The Secret will come from the new pod's mount, so the record of the old pod's mount does not apply.
		delete(next.Annotations, syncAnnotation)
	}
	if o.mayDropHistory() {
		next.Spec.RevisionHistoryLimit = new(int32(0))
	}
	return next
}

func setOrDelete(annotations map[string]string, key, value string) {
	if annotations[key] = value; value == "" {
		delete(annotations, key)
	}
}

// selectedLabels returns the pod labels that a Deployment's selector tests.
func selectedLabels(d *appsv1.Deployment) labels.Set {
	selected := labels.Merge(d.Spec.Selector.MatchLabels, nil)
	for _, requirement := range d.Spec.Selector.MatchExpressions {
		if value, found := d.Spec.Template.Labels[requirement.Key]; found {
			selected[requirement.Key] = value
		}
	}
	return selected
}

func podSpec(c *class, o options) corev1.PodSpec {
	pod := workload.Pod(corev1.Container{
		Name:         "placeholder",
		Image:        o.cluster.Image,
		Resources:    corev1.ResourceRequirements{Requests: workload.Resources("20m", "24Mi"), Limits: workload.Resources("20m", "24Mi")},
		VolumeMounts: []corev1.VolumeMount{{Name: volume, MountPath: "/mnt/secrets", ReadOnly: true}},
	})
	// Kubernetes' pause image has had a numeric user since 3.5. Of another image nothing is known, not even a command for a probe.
	if workload.IsRelease(o.cluster.Image, "pause", "3.5") {
		workload.ProbeByCommand(&pod.Containers[0], "/pause", "-v")
	} else {
		workload.RunAs(&pod, fallbackUser)
	}

	mount := &corev1.CSIVolumeSource{Driver: driverOf(c).name, ReadOnly: new(true), VolumeAttributes: map[string]string{classAttribute: c.Name}}
	if o.NodePublishSecret != "" {
		mount.NodePublishSecretRef = &corev1.LocalObjectReference{Name: o.NodePublishSecret}
	}
	pod.Volumes = []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{CSI: mount}}}
	// Spelled out, so that another name counts as a difference and is repaired.
	pod.ServiceAccountName = cmp.Or(o.ServiceAccount, "default")
	return pod
}
