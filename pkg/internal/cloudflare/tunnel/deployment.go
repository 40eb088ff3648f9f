package tunnel

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// DefaultImage is pinned. Cloudflare supports a release for a year.
	DefaultImage = "docker.io/cloudflare/cloudflared:2026.10.2"
	// FallbackUser is the user ID for an image that HasNumericUser does not know.
	FallbackUser = 1002

	// SecretsAnnotation rolls cloudflared, which reads its token and CAs only at start.
	SecretsAnnotation = "warren.dev/secrets-digest"
	// configAnnotation does the same for its file.
	configAnnotation = "cfargotunnel.com/checksum"

	// manyRulesAnnotation is on a Deployment whose pods have the larger size.
	manyRulesAnnotation = "warren.dev/many-rules"

	// Users' patches rely on these names, which are cloudflare-operator's.
	containerName = "cloudflared"
	credsDir      = "/etc/cloudflared/creds"
	configDir     = "/etc/cloudflared/config"

	minReplicas    = 2
	metricsPort    = 2000
	metricsAddress = "0.0.0.0:2000"

	// cloudflared uses 36 MiB with no rules, and up to 203 MiB with 1,000. There are only
	// two sizes, and the larger one stays, because each change of size rolls the pods.
	usualMemory, usualMemoryLimit = "64Mi", "512Mi"
	largeMemory, largeMemoryLimit = "256Mi", "1Gi"
	mostRulesInUsualMemory        = 150
)

// HasNumericUser reports whether an image is one of Cloudflare's own that names its user by number.
func HasNumericUser(image string) bool {
	return workload.IsRelease(image, "cloudflare/cloudflared", "2025.7.0")
}

// selector is immutable, so it holds nothing that a tunnel's spec can change.
func selector(object *v1alpha2.Tunnel) labels.Set {
	return labels.Set{
		"cfargotunnel.com/app":    "cloudflared",
		"cfargotunnel.com/tunnel": names.Fit(object.Name, validation.LabelValueMaxLength),
	}
}

func childMeta(object *v1alpha2.Tunnel) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: object.Name, Labels: selector(object)}
}

// connectorInputs is what a tunnel's Deployment follows from.
type connectorInputs struct {
	object *v1alpha2.Tunnel
	// running is the current Deployment, which is empty if there is none yet.
	running *appsv1.Deployment
	// secrets is a digest of the mounted Secrets.
	secrets string
	// config is the connectors' file, if they have one.
	config string
	// rules is the number of the tunnel's rules, or zero if that is not known.
	rules int
}

func (in connectorInputs) local() bool {
	return in.object.Status.ConfigSource == cloudflareapi.SourceLocal
}

// deployment returns the desired Deployment: the defaults, then the pod settings, then the tunnel's own fields, and last its patch.
func (in connectorInputs) deployment(settings workload.Settings) (*appsv1.Deployment, error) {
	spec := in.object.Spec
	settings = settings.With(workload.WithoutEmpty(warrenv1alpha1.PodSettings{NodeSelector: spec.NodeSelectors, Tolerations: spec.Tolerations}))
	settings.Image = cmp.Or(strings.TrimSpace(spec.Image), settings.Image)
	deployment, err := in.patched(in.unpatched(settings))
	if err != nil || ImageOf(deployment) == settings.Image {
		return deployment, err
	}
	// The patch names an image, on which the pod's user depends.
	settings.Image = ImageOf(deployment)
	return in.patched(in.unpatched(settings))
}

// unpatched keeps the current selector, which is immutable, and a number of replicas above the default, which an autoscaler may have set.
func (in connectorInputs) unpatched(settings workload.Settings) *appsv1.Deployment {
	pods := cmp.Or(in.running.Spec.Selector, &metav1.LabelSelector{MatchLabels: selector(in.object)})
	template := corev1.PodTemplateSpec{Spec: in.pod(settings.Image), ObjectMeta: metav1.ObjectMeta{
		Labels: labels.Merge(selector(in.object), pods.MatchLabels), Annotations: map[string]string{SecretsAnnotation: in.secrets},
	}}
	if in.config != "" {
		template.Annotations[configAnnotation] = names.Digest(in.config)
	}
	deployment := settings.Deployment(childMeta(in.object), pods, template)
	deployment.Spec.Replicas = cmp.Or(in.object.Spec.Size, new(max(minReplicas, ptr.Deref(in.running.Spec.Replicas, 0))))
	if in.hasManyRules() {
		deployment.Annotations = map[string]string{manyRulesAnnotation: "true"}
	}
	return deployment
}

func (in connectorInputs) patched(deployment *appsv1.Deployment) (*appsv1.Deployment, error) {
	spec := in.object.Spec
	if strings.TrimSpace(spec.DeployPatch) == "" {
		return deployment, nil
	}
	patched, err := patch(deployment, spec.DeployPatch)
	if err != nil {
		return nil, failure.Stalled("InvalidSpec", "spec.deployPatch must be a strategic merge patch of a Deployment: %w", err)
	}
	patched.Name = in.object.Name
	connector := workload.Container(&patched.Spec.Template.Spec, containerName)
	workload.FitResources(&connector.Resources, workload.Container(&deployment.Spec.Template.Spec, containerName).Resources)
	for i, variable := range connector.Env {
		// The merge leaves Warren's source beside a value that the patch gives, and Kubernetes refuses a variable with both.
		if variable.Value != "" {
			connector.Env[i].ValueFrom = nil
		}
	}
	return patched, nil
}

// PreviewDeployment returns the Deployment that an object would get in place of a running one, which may be empty.
func PreviewDeployment(object *v1alpha2.Tunnel, running *appsv1.Deployment, defaultImage string) (*appsv1.Deployment, error) {
	return connectorInputs{object: object, running: running, config: ConfigKey}.deployment(workload.Settings{Image: defaultImage})
}

func (in connectorInputs) hasManyRules() bool {
	return in.rules > mostRulesInUsualMemory || in.running.Annotations[manyRulesAnnotation] == "true"
}

func (in connectorInputs) resources() corev1.ResourceRequirements {
	if in.hasManyRules() {
		return workload.Sized("10m", largeMemory, largeMemoryLimit)
	}
	return workload.Sized("10m", usualMemory, usualMemoryLimit)
}

func (in connectorInputs) pod(image string) corev1.PodSpec {
	spec, own := in.object.Spec, corev1.LocalObjectReference{Name: in.object.Name}
	probe := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(metricsPort)}}
	}
	container := corev1.Container{
		Name:           containerName,
		Image:          image,
		Args:           []string{"tunnel", "--no-autoupdate", "--protocol", cmp.Or(spec.Protocol, "auto"), "--metrics", metricsAddress},
		Ports:          []corev1.ContainerPort{{Name: "metrics", ContainerPort: metricsPort}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: probe("/ready"), PeriodSeconds: 5},
		// A connector that has lost the edge reconnects by itself, so this probe only asks whether it still answers.
		LivenessProbe: &corev1.Probe{ProbeHandler: probe("/healthcheck"), PeriodSeconds: 10, TimeoutSeconds: 5, FailureThreshold: 6},
		Resources:     in.resources(),
		// By default cloudflared lets /x/../admin past a rule that guards ^/admin.
		Env: []corev1.EnvVar{{Name: "TUNNEL_DISABLE_PATH_NORMALIZATION", Value: "false"}, workload.GoMemoryLimit()},
	}
	var volumes []corev1.Volume
	mount := func(dir string, source corev1.VolumeSource) {
		volumes = append(volumes, corev1.Volume{Name: path.Base(dir), VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: path.Base(dir), MountPath: dir, ReadOnly: true})
	}
	mount(credsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: own.Name}})
	if in.config != "" {
		mount(configDir, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: own}})
	}
	if pool := strings.TrimSpace(spec.OriginCAPool); pool != "" {
		mount(routing.CertsDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: pool}})
	}
	if in.local() {
		container.Args = append(container.Args, "--config", path.Join(configDir, ConfigKey))
	} else {
		container.Env = slices.Insert(container.Env, 0, workload.SecretEnv("TUNNEL_TOKEN", own.Name, tokenKey))
	}
	container.Args = append(container.Args, "run")

	pod := workload.Pod(container)
	if !HasNumericUser(image) {
		workload.RunAs(&pod, FallbackUser)
	}
	pod.Volumes = volumes
	// cloudflared drains for 30 seconds.
	pod.TerminationGracePeriodSeconds = new(int64(35))
	return pod
}

// ImageOf returns the image of a Deployment's cloudflared container.
func ImageOf(deployment *appsv1.Deployment) string {
	return workload.Container(&deployment.Spec.Template.Spec, containerName).Image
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
