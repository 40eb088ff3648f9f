package workload

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// FleetSettings are what the hub's flags say of the pods in all clusters.
type FleetSettings struct {
	// Registry, if set, mirrors the default images.
	Registry string
	Pods     v1alpha1.PodSettingsByWorkload
}

// Defaults are the fleet's settings for one workload.
type Defaults struct {
	FleetSettings

	Workload v1alpha1.Workload
	// Image is the workload's image, before any mirror is applied.
	Image string
	// PullSecrets are used unless the pod settings name others.
	PullSecrets []string
}

// FleetImage returns the image for clusters that have no mirror of their own.
func (d Defaults) FleetImage() string { return WithRegistry(d.Image, d.Registry) }

// In returns the workload's settings in one cluster. It checks the cluster's own, since the hub's webhook may be off.
func (d Defaults) In(cluster v1alpha1.MemberClusterSpec) (Settings, error) {
	if errs := Validate(cluster.PodSettings, field.NewPath("spec", "podSettings")); len(errs) > 0 {
		return Settings{}, failure.Stalled("InvalidPodSettings", "the hub's administrator has to correct this cluster's MemberCluster: %w", errs.ToAggregate())
	}
	return Settings{Image: WithRegistry(d.Image, cmp.Or(cluster.ImageRegistry, d.Registry)), layers: []v1alpha1.PodSettings{
		// Common policies require this label of every pod. No selector uses it, so any setting may replace it.
		{Labels: map[string]string{"app.kubernetes.io/name": "warren-" + string(d.Workload)}, ImagePullSecrets: d.PullSecrets},
		d.Pods[v1alpha1.WorkloadAll], d.Pods[d.Workload],
		cluster.PodSettings[v1alpha1.WorkloadAll], cluster.PodSettings[d.Workload],
	}}, nil
}

// Settings are what a workload's pods follow in one cluster.
type Settings struct {
	// Image is the one to run unless the user's object names another.
	Image string
	// layers go from the least specific to the most.
	layers []v1alpha1.PodSettings
}

// With returns the settings with more specific ones on top, such as those of the user's object.
func (s Settings) With(specific v1alpha1.PodSettings) Settings {
	s.layers = append(slices.Clip(s.layers), specific)
	return s
}

// WithoutEmpty returns settings whose empty lists and node selector count as not set. It is for
// the fields of other objects, where templates often leave an empty value that is not meant to override anything.
func WithoutEmpty(s v1alpha1.PodSettings) v1alpha1.PodSettings {
	if len(s.NodeSelector) == 0 {
		s.NodeSelector = nil
	}
	if len(s.Tolerations) == 0 {
		s.Tolerations = nil
	}
	if len(s.ImagePullSecrets) == 0 {
		s.ImagePullSecrets = nil
	}
	return s
}

// Deployment returns a Deployment whose template, which must have a Pod, follows the settings. The labels
// and annotations that the template has already win. The caller adds the replicas and the strategy.
func (s Settings) Deployment(object metav1.ObjectMeta, selector *metav1.LabelSelector, template corev1.PodTemplateSpec) *appsv1.Deployment {
	pod, container := &template.Spec, &template.Spec.Containers[0]
	var merged v1alpha1.PodSettings
	for _, shared := range s.layers {
		// A write decodes its reply into the Deployment, which must therefore share no memory with the settings.
		layer := shared.DeepCopy()
		layer.Labels, layer.Annotations = labels.Merge(merged.Labels, layer.Labels), labels.Merge(merged.Annotations, layer.Annotations)
		overlay(&merged, layer)
		if layer.Resources != nil {
			mergeResources(&container.Resources, *layer.Resources)
		}
	}
	template.Labels, template.Annotations = labels.Merge(merged.Labels, template.Labels), labels.Merge(merged.Annotations, template.Annotations)
	pod.NodeSelector = labels.Merge(pod.NodeSelector, merged.NodeSelector)
	pod.Tolerations, pod.Affinity, pod.PriorityClassName = merged.Tolerations, merged.Affinity, ptr.Deref(merged.PriorityClassName, "")
	pod.TopologySpreadConstraints = spread(merged.TopologySpreadConstraints, selector)
	for _, name := range merged.ImagePullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	if merged.PodSecurityContext != nil {
		mergePodSecurity(pod, merged.PodSecurityContext)
	}
	if merged.SecurityContext != nil {
		dropped := container.SecurityContext.Capabilities.Drop
		overlay(container.SecurityContext, merged.SecurityContext)
		// An empty list counts as none, because Kubernetes' type loses it whenever a MemberCluster is written.
		if capabilities := container.SecurityContext.Capabilities; len(capabilities.Drop) == 0 {
			capabilities.Drop = dropped
		}
	}
	return &appsv1.Deployment{ObjectMeta: object, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}}
}

// overlay copies the fields of a struct that are not nil, including those that are empty.
func overlay[T any](base, over *T) {
	to, from := reflect.ValueOf(base).Elem(), reflect.ValueOf(over).Elem()
	for i := range from.NumField() {
		if !from.Field(i).IsZero() {
			to.Field(i).Set(from.Field(i))
		}
	}
}

func mergeResources(resources *corev1.ResourceRequirements, over corev1.ResourceRequirements) {
	before := resources.DeepCopy()
	maps.Copy(resources.Requests, over.Requests)
	maps.Copy(resources.Limits, over.Limits)
	FitResources(resources, *before)
}

// FitResources mends a change that has left a request above its limit, which Kubernetes refuses. The value that did not change gives way.
func FitResources(resources *corev1.ResourceRequirements, before corev1.ResourceRequirements) {
	for name, limit := range resources.Limits {
		switch request := resources.Requests[name]; {
		case request.Cmp(limit) <= 0:
		case limit.Equal(before.Limits[name]):
			resources.Limits[name] = request
		default:
			resources.Requests[name] = limit
		}
	}
}

// spread gives constraints the Deployment's selector where they have none. By default it prefers different nodes, but
// never keeps a pod from being scheduled. A single pod gets that too, so that scaling does not change the template.
func spread(constraints []corev1.TopologySpreadConstraint, pods *metav1.LabelSelector) []corev1.TopologySpreadConstraint {
	if constraints == nil {
		constraints = []corev1.TopologySpreadConstraint{{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway}}
	}
	for i := range constraints {
		constraints[i].LabelSelector = cmp.Or(constraints[i].LabelSelector, pods.DeepCopy())
	}
	return constraints
}

func mergePodSecurity(pod *corev1.PodSpec, over *corev1.PodSecurityContext) {
	// The workload cannot run without its own sysctls.
	for _, own := range pod.SecurityContext.Sysctls {
		if !slices.ContainsFunc(over.Sysctls, func(other corev1.Sysctl) bool { return other.Name == own.Name }) {
			over.Sysctls = append(over.Sysctls, own)
		}
	}
	overlay(pod.SecurityContext, over)
	// A container's value hides the pod's, so the container's defaults give way to what is set for the pod.
	container := pod.Containers[0].SecurityContext
	if over.RunAsUser != nil {
		container.RunAsUser = nil
	}
	if over.RunAsGroup != nil {
		container.RunAsGroup = nil
	}
	if over.RunAsNonRoot != nil {
		container.RunAsNonRoot = nil
	}
	if over.SeccompProfile != nil {
		container.SeccompProfile = nil
	}
}
