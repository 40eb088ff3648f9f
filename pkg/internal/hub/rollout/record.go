package rollout

import (
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// recordAnnotation holds a Deployment's record in JSON.
const recordAnnotation = "warren.dev/rollout"

// record is what Warren asked of a Deployment. The Deployment's own image cannot
// show that, because admission webhooks rewrite registries and add digests.
type record struct {
	// Image is the container's image as Warren wrote it.
	Image string `json:"image"`
	// Default is the fleet's image that Image stands for. The two differ in a cluster with its own mirror. It is empty if the user chose Image.
	Default string `json:"default,omitempty"`
	// Latest is the fleet's image as of the last reconcile. It differs from Default while the Deployment waits for its turn.
	Latest string `json:"latest"`
	// Digest covers what the user's object asked of the Deployment in that reconcile.
	Digest string `json:"digest"`
}

func readRecord(d *appsv1.Deployment) (r record, found bool) {
	return r, json.Unmarshal([]byte(d.Annotations[recordAnnotation]), &r) == nil && r.Image != ""
}

// recordOf falls back to the container's own image if a Deployment has no record.
func recordOf(d *appsv1.Deployment, container string) record {
	if r, found := readRecord(d); found {
		return r
	}
	image := workload.Container(&d.Spec.Template.Spec, container).Image
	return record{Image: image, Default: image}
}

func (r record) writeTo(d *appsv1.Deployment) error {
	encoded, err := json.Marshal(r)
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, recordAnnotation, string(encoded))
	return err
}

// runsDefault reports whether a Deployment has been given one of the fleet's images.
func runsDefault(d *appsv1.Deployment, image string) bool {
	if r, found := readRecord(d); found {
		return r.Default == image
	}
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return c.Image == image })
}

// digestOf leaves out the number of replicas, which can change without a new template.
func digestOf(d *appsv1.Deployment) (string, error) {
	unscaled := *d
	unscaled.Spec.Replicas = nil
	encoded, err := json.Marshal(&unscaled)
	return names.Digest(string(encoded)), err
}
