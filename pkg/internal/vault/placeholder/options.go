package placeholder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

const (
	// Annotation asks for a placeholder on a class, and lets placeholders run as a ServiceAccount.
	Annotation = "warren.dev/placeholder"
	// ServiceAccountAnnotation names the pod's ServiceAccount.
	ServiceAccountAnnotation = Annotation + "-service-account"
	// ClientIDAnnotation ties a ServiceAccount to an Azure identity.
	ClientIDAnnotation = "azure.workload.identity/client-id"
	// GeneratedLabel marks a class that Warren made for another object. Its status is reported on that owner.
	GeneratedLabel = "warren.dev/generated"
)

// Wanted reports whether a class asks for a placeholder. A mistyped value counts, so that it takes no working pod away.
func Wanted(c *class) bool {
	_, annotated := c.Annotations[Annotation]
	return annotated && optInValue(c) != "false"
}

// Generated reports whether Warren made the class for the object that controls it.
func Generated(c *class) bool {
	return c.Labels[GeneratedLabel] == "true" && metav1.GetControllerOfNoCopy(c) != nil
}

func optInValue(object metav1.Object) string {
	return strings.ToLower(strings.TrimSpace(object.GetAnnotations()[Annotation]))
}

// options are the settings of one placeholder.
type options struct {
	ServiceAccount, NodePublishSecret string
	// cluster has the image and the pod settings of the cluster's placeholders, and own the pod settings that override them.
	cluster workload.Settings
	own     v1alpha1.PodSettings

	expiryWarning time.Duration
}

// clusterOptions lets the fields of spec.keyVault win over the cluster's settings, since they are for placeholders alone.
func clusterOptions(defaults workload.Defaults, cluster v1alpha1.MemberClusterSpec) (options, error) {
	vault := ptr.Deref(cluster.KeyVault, v1alpha1.KeyVaultSettings{})
	cluster.ImageRegistry = cmp.Or(vault.Registry, cluster.ImageRegistry)
	settings, err := defaults.In(cluster)
	own := v1alpha1.PodSettings{ImagePullSecrets: vault.ImagePullSecrets, NodeSelector: vault.NodeSelector, Tolerations: vault.Tolerations}
	return options{cluster: settings, own: workload.WithoutEmpty(own), expiryWarning: defaultExpiryWarning}, err
}

// optionsOf overrides the cluster's options with a class's annotations.
func optionsOf(c *class, o options) (options, error) {
	if optInValue(c) != "true" {
		return o, failure.Stalled("InvalidAnnotation", `%s is %q; set it to "true" or "false"`, Annotation, c.Annotations[Annotation])
	}
	setters := map[string]func(string) error{
		"service-account":     into(&o.ServiceAccount, flagvalue.ObjectName),
		"node-publish-secret": into(&o.NodePublishSecret, flagvalue.ObjectName),
		"image":               into(&o.cluster.Image, ParseImage),
		"image-pull-secrets":  into(&o.own.ImagePullSecrets, parseNames),
		"pod-labels":          into(&o.own.Labels, parsePodLabels),
		"node-selector":       into(&o.own.NodeSelector, parseLabels),
		"tolerations":         into(&o.own.Tolerations, parseYAML[[]corev1.Toleration]),
		"affinity":            into(&o.own.Affinity, parseYAML[*corev1.Affinity]),
		"expiry-warning":      into(&o.expiryWarning, parseWarning),
	}
	for _, key := range slices.Sorted(maps.Keys(c.Annotations)) {
		option, ours := strings.CutPrefix(key, Annotation+"-")
		text := c.Annotations[key]
		if !ours || strings.TrimSpace(text) == "" {
			continue
		}
		set, known := setters[option]
		if !known {
			return o, failure.Stalled("InvalidAnnotation", "%s is not known; after %s- comes one of %s",
				key, Annotation, strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		}
		if err := set(text); err != nil {
			return o, failure.Stalled("InvalidAnnotation", "%s: %w", key, err)
		}
	}
	return o, nil
}

// into returns a setter that parses a text into a field.
func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		if err == nil {
			*field = value
		}
		return err
	}
}

// ParseImage reads a reference to an image.
func ParseImage(text string) (string, error) {
	image := strings.TrimSpace(text)
	if !workload.IsImage(image) {
		return "", fmt.Errorf("%q is not an image; write one such as %s", image, DefaultImage)
	}
	return image, nil
}

func splitList(text string) []string {
	found := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
	return slices.DeleteFunc(found, func(item string) bool { return strings.TrimSpace(item) == "" })
}

func parseNames(text string) ([]string, error) { return flagvalue.ObjectNames(splitList(text)) }

// parseLabels takes a=b,c=d or a map in YAML. No label can hold a colon, which tells the two apart.
func parseLabels(text string) (map[string]string, error) {
	if strings.ContainsAny(text, ":{") {
		set, err := parseYAML[labels.Set](text)
		if err != nil {
			return nil, err
		}
		return set, checkLabels(set)
	}
	set, err := labels.ConvertSelectorToLabelsMap(strings.Join(splitList(text), ","))
	if err != nil {
		return nil, fmt.Errorf("write key=value, with commas between several: %w", err)
	}
	return set, nil
}

// checkLabels validates the keys in sorted order, so that the same mistakes give the same message.
func checkLabels(set labels.Set) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if errs := metavalidation.ValidateLabels(labels.Set{key: set[key]}, nil); len(errs) > 0 {
			return errors.New(errs[0].ErrorBody())
		}
	}
	return nil
}

func parsePodLabels(text string) (map[string]string, error) {
	set, err := parseLabels(text)
	for _, key := range []string{selectorLabel, reconcile.ManagedByLabel, istioLabel} {
		if _, found := set[key]; found {
			return nil, fmt.Errorf("Warren sets %s itself; leave it out", key) //nolint:staticcheck // It is a name.
		}
	}
	return set, err
}

func parseYAML[T any](text string) (value T, err error) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		return value, fmt.Errorf("write it in YAML or JSON, as in a pod: %w", err)
	}
	return value, nil
}

func parseWarning(text string) (time.Duration, error) {
	notice, err := time.ParseDuration(strings.TrimSpace(text))
	if err != nil || notice < 0 {
		return 0, fmt.Errorf("%q is not a length of time; write one such as 720h", text)
	}
	return notice, nil
}

// checkServiceAccount keeps whoever can write a class from acting as any ServiceAccount of the namespace.
func checkServiceAccount(ctx context.Context, scope *reconcile.Scope, namespace, name string) error {
	if name == "" {
		return nil
	}
	account := &corev1.ServiceAccount{}
	switch err := scope.Lookup(ctx, client.ObjectKey{Namespace: namespace, Name: name}, account); {
	case apierrors.IsNotFound(err):
		return failure.Stalled("ServiceAccountMissing", "ServiceAccount %s does not exist; create it, or name another", name)
	case err != nil:
		return err
	case !OptedIn(account):
		return failure.Stalled("ServiceAccountNotOptedIn", `ServiceAccount %s does not let placeholders run as it; annotate it with %s: "true"`, name, Annotation)
	}
	return nil
}

// OptedIn reports whether placeholders may run as a ServiceAccount. Warren's annotation overrides Azure's.
func OptedIn(account *corev1.ServiceAccount) bool {
	if value := optInValue(account); value != "" {
		return value == "true"
	}
	return strings.TrimSpace(account.Annotations[ClientIDAnnotation]) != ""
}
