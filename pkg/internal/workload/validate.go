package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

var (
	workloads = []v1alpha1.Workload{v1alpha1.WorkloadAll, v1alpha1.WorkloadConnector, v1alpha1.WorkloadAgent, v1alpha1.WorkloadProxy, v1alpha1.WorkloadPlaceholder}
	// Pods are found and rolled by the labels and annotations with these keys and prefixes.
	reservedKeys     = []string{"app.kubernetes.io/managed-by", appsv1.DefaultDeploymentUniqueLabelKey}
	reservedPrefixes = []string{"warren.dev/", "cfargotunnel.com/"}
)

// ParseSettings reads and validates pod settings in YAML or JSON.
func ParseSettings(text string) (settings v1alpha1.PodSettingsByWorkload, _ error) {
	if err := yaml.UnmarshalStrict([]byte(text), &settings); err != nil {
		return nil, fmt.Errorf("write YAML or JSON such as {all: {nodeSelector: {pool: edge}}}: %w", err)
	}
	return settings, Validate(settings, field.NewPath("podSettings")).ToAggregate()
}

// Validate returns the mistakes in pod settings, always in the same order. Kubernetes does not export its
// validation of pods, so rarer mistakes, such as those inside an affinity, are left to the spoke's API server.
func Validate(settings v1alpha1.PodSettingsByWorkload, path *field.Path) (errs field.ErrorList) {
	for workload, s := range settings {
		if !slices.Contains(workloads, workload) {
			errs = append(errs, field.NotSupported(path, workload, workloads))
		}
		errs = append(errs, ValidateOne(s, path.Child(string(workload)))...)
	}
	slices.SortFunc(errs, func(a, b *field.Error) int { return cmp.Compare(a.Error(), b.Error()) })
	return errs
}

// ValidateOne is Validate for the settings of one workload. The mistakes are in no fixed order.
func ValidateOne(s v1alpha1.PodSettings, at *field.Path) field.ErrorList {
	return slices.Concat(validateMetadata(s, at), validateNames(s, at), validateResources(s.Resources, at.Child("resources")),
		metavalidation.ValidateLabels(s.NodeSelector, at.Child("nodeSelector")), validateTolerations(s.Tolerations, at.Child("tolerations")),
		validateSpread(s.TopologySpreadConstraints, at.Child("topologySpreadConstraints")), validateUser(s, at))
}

func validateMetadata(s v1alpha1.PodSettings, at *field.Path) field.ErrorList {
	errs := append(metavalidation.ValidateLabels(s.Labels, at.Child("labels")), apivalidation.ValidateAnnotations(s.Annotations, at.Child("annotations"))...)
	for name, set := range map[string]map[string]string{"labels": s.Labels, "annotations": s.Annotations} {
		for key := range set {
			if slices.Contains(reservedKeys, key) || slices.ContainsFunc(reservedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				errs = append(errs, field.Forbidden(at.Child(name).Key(key), "this key is reserved; leave it out"))
			}
		}
	}
	return errs
}

func validateNames(s v1alpha1.PodSettings, at *field.Path) (errs field.ErrorList) {
	check := func(path *field.Path, name string) {
		for _, problem := range validation.IsDNS1123Subdomain(name) {
			errs = append(errs, field.Invalid(path, name, problem))
		}
	}
	if name := ptr.Deref(s.PriorityClassName, ""); name != "" {
		check(at.Child("priorityClassName"), name)
	}
	for i, name := range s.ImagePullSecrets {
		check(at.Child("imagePullSecrets").Index(i), name)
		if slices.Index(s.ImagePullSecrets, name) < i {
			errs = append(errs, field.Duplicate(at.Child("imagePullSecrets").Index(i), name))
		}
	}
	return errs
}

func validateResources(resources *corev1.ResourceRequirements, at *field.Path) (errs field.ErrorList) {
	if resources == nil {
		return nil
	}
	if len(resources.Claims) > 0 {
		errs = append(errs, field.Forbidden(at.Child("claims"), "Warren's pods have no resource claims"))
	}
	supported := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for part, list := range map[string]corev1.ResourceList{"requests": resources.Requests, "limits": resources.Limits} {
		for name, amount := range list {
			path := at.Child(part).Key(string(name))
			switch limit, limited := resources.Limits[name]; {
			case !slices.Contains(supported, name):
				errs = append(errs, field.NotSupported(at.Child(part), name, supported))
			case amount.Sign() < 0:
				errs = append(errs, field.Invalid(path, amount.String(), "must not be negative"))
			case limited && amount.Cmp(limit) > 0:
				errs = append(errs, field.Invalid(path, amount.String(), "must not be above the limit of "+limit.String()))
			}
		}
	}
	return errs
}

func validateTolerations(tolerations []corev1.Toleration, at *field.Path) (errs field.ErrorList) {
	operators := []corev1.TolerationOperator{corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, t := range tolerations {
		switch path, exists := at.Index(i), t.Operator == corev1.TolerationOpExists; {
		case t.Operator != "" && !slices.Contains(operators, t.Operator):
			errs = append(errs, field.NotSupported(path.Child("operator"), t.Operator, operators))
		case t.Effect != "" && !slices.Contains(effects, t.Effect):
			errs = append(errs, field.NotSupported(path.Child("effect"), t.Effect, effects))
		case t.Key == "" && !exists:
			errs = append(errs, field.Required(path.Child("key"), "only the operator Exists needs none"))
		case t.Value != "" && exists:
			errs = append(errs, field.Forbidden(path.Child("value"), "the operator Exists takes none"))
		}
	}
	return errs
}

func validateSpread(constraints []corev1.TopologySpreadConstraint, at *field.Path) (errs field.ErrorList) {
	actions := []corev1.UnsatisfiableConstraintAction{corev1.DoNotSchedule, corev1.ScheduleAnyway}
	for i, c := range constraints {
		path := at.Index(i)
		errs = append(errs, metavalidation.ValidateLabelName(c.TopologyKey, path.Child("topologyKey"))...)
		if c.MaxSkew < 1 {
			errs = append(errs, field.Invalid(path.Child("maxSkew"), c.MaxSkew, "must be at least 1"))
		}
		if !slices.Contains(actions, c.WhenUnsatisfiable) {
			errs = append(errs, field.NotSupported(path.Child("whenUnsatisfiable"), c.WhenUnsatisfiable, actions))
		}
	}
	return errs
}

// validateUser finds a mistake that an API server accepts, and only the kubelet refuses.
func validateUser(s v1alpha1.PodSettings, at *field.Path) field.ErrorList {
	pod, container := ptr.Deref(s.PodSecurityContext, corev1.PodSecurityContext{}), ptr.Deref(s.SecurityContext, corev1.SecurityContext{})
	asRoot := ptr.Equal(cmp.Or(container.RunAsUser, pod.RunAsUser), new(int64(0)))
	if asRoot && ptr.Deref(cmp.Or(container.RunAsNonRoot, pod.RunAsNonRoot), true) {
		return field.ErrorList{field.Forbidden(at, "runAsUser: 0 needs runAsNonRoot: false")}
	}
	return nil
}
