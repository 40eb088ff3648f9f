package tunnel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// DefaultImage is pinned. Cloudflare supports a release for a year.
	DefaultImage = "docker.io/cloudflare/cloudflared:2026.8.2"

	// tokenAnnotation rolls the connectors, which read their token only at start.
	tokenAnnotation = "warren.dev/token-digest"

	minReplicas = 2
	metricsPort = 2000
	user        = 1002
)

// selector is immutable, so it holds nothing that a Tunnel's spec can change.
func selector(object *v1alpha2.Tunnel) labels.Set {
	return labels.Set{
		"cfargotunnel.com/app":    "cloudflared",
		"cfargotunnel.com/tunnel": names.Fit(object.Name, validation.LabelValueMaxLength),
	}
}

func childMeta(object *v1alpha2.Tunnel) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: object.Name, Labels: selector(object)}
}

// connectors keeps a higher number of replicas than its own, which an autoscaler may have set.
func connectors(object *v1alpha2.Tunnel, token cloudflare.Token, defaultImage string, running int32) (*appsv1.Deployment, error) {
	spec := object.Spec
	container := corev1.Container{
		Name:  "cloudflared",
		Image: cmp.Or(spec.Image, defaultImage),
		Args:  []string{"tunnel", "--no-autoupdate", "--protocol", cmp.Or(spec.Protocol, "auto"), "--metrics", fmt.Sprint("0.0.0.0:", metricsPort), "run"},
		Env: []corev1.EnvVar{{Name: "TUNNEL_TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: object.Name}, Key: tokenKey,
		}}}},
		Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: metricsPort}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{
			HTTPGet: &corev1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(metricsPort)},
		}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("30Mi"),
		}},
	}
	var volumes []corev1.Volume
	if spec.OriginCAPool != "" {
		container.VolumeMounts = []corev1.VolumeMount{{Name: "certs", MountPath: tunnelroute.CertsDir, ReadOnly: true}}
		volumes = []corev1.Volume{{Name: "certs", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: spec.OriginCAPool}}}}
	}
	pod := workload.Pod(container, user)
	pod.Volumes, pod.Tolerations = volumes, spec.Tolerations
	maps.Copy(pod.NodeSelector, spec.NodeSelectors)

	deployment := &appsv1.Deployment{
		ObjectMeta: childMeta(object),
		Spec: appsv1.DeploymentSpec{
			Replicas: cmp.Or(spec.Size, new(max(minReplicas, running))),
			Selector: &metav1.LabelSelector{MatchLabels: selector(object)},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: selector(object), Annotations: map[string]string{tokenAnnotation: names.Digest(string(token))}},
				Spec:       pod,
			},
		},
	}
	if strings.TrimSpace(spec.DeployPatch) == "" {
		return deployment, nil
	}
	patched, err := patch(deployment, spec.DeployPatch)
	if err != nil {
		return nil, reconcile.Stalled("InvalidSpec", "spec.deployPatch must be a strategic merge patch of a Deployment: %w", err)
	}
	patched.Name = object.Name
	return patched, nil
}

func patch(deployment *appsv1.Deployment, text string) (*appsv1.Deployment, error) {
	changes, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	original, err := json.Marshal(deployment)
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, changes, deployment)
	if err != nil {
		return nil, err
	}
	patched := &appsv1.Deployment{}
	return patched, yaml.UnmarshalStrict(merged, patched)
}
