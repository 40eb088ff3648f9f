package placeholder

import (
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// selectorLabel is prefixed so that no user's Service selects the pod. A
	// selector is immutable, so this can never change.
	selectorLabel = "warren.dev/placeholder-for"
	// classAnnotation rolls the pod when the class changes: the driver reads a class only on mounting it.
	classAnnotation = "warren.dev/class-digest"

	volume = "secrets"
	user   = 65535
)

func deployment(c *class, image string) (*appsv1.Deployment, error) {
	spec, err := json.Marshal(c.Spec)
	if err != nil {
		return nil, err
	}
	selector := labels.Set{selectorLabel: names.Fit(c.Name, validation.LabelValueMaxLength)}
	size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20m"), corev1.ResourceMemory: resource.MustParse("24Mi")}

	pod := workload.Pod(corev1.Container{
		Name:         "placeholder",
		Image:        image,
		Resources:    corev1.ResourceRequirements{Requests: size, Limits: size},
		VolumeMounts: []corev1.VolumeMount{{Name: volume, MountPath: "/mnt/secrets", ReadOnly: true}},
	}, user)
	pod.Volumes = []corev1.Volume{{Name: volume, VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
		Driver:           "secrets-store.csi.k8s.io",
		ReadOnly:         new(true),
		VolumeAttributes: map[string]string{"secretProviderClass": c.Name},
	}}}}

	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: c.Name, Labels: selector},
		Spec: appsv1.DeploymentSpec{
			Replicas:             new(int32(1)),
			RevisionHistoryLimit: new(int32(2)),
			Selector:             &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels: labels.Merge(selector, labels.Set{"sidecar.istio.io/inject": "false"}),
					Annotations: map[string]string{
						classAnnotation:                        names.Digest(string(spec)),
						"linkerd.io/inject":                    "disabled",
						"openservicemesh.io/sidecar-injection": "disabled",
					},
				},
				Spec: pod,
			},
		},
	}, nil
}
