package serviceendpoint

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// prefixes are those of ngrok-operator's annotations. The first wins.
var prefixes = []string{"ngrok.com/", "k8s.ngrok.com/"}

// annotation returns an empty key if the Service has none with the suffix.
func annotation(service *corev1.Service, suffix string) (key, value string) {
	for _, prefix := range prefixes {
		if value, ok := service.Annotations[prefix+suffix]; ok {
			return prefix + suffix, strings.TrimSpace(value)
		}
	}
	return "", ""
}

// unenforceable returns an error if the Service asks for a restriction that Warren cannot apply.
func unenforceable(service *corev1.Service) error {
	if key, _ := annotation(service, "traffic-policy"); key != "" {
		return reconcile.Stalled("Unsupported",
			"Warren does not apply %s and will not serve without it; remove it, or restrict access with loadBalancerSourceRanges", key)
	}
	if key, value := annotation(service, "bindings"); key != "" && value != "public" {
		return reconcile.Stalled("Unsupported", "%s is %q, and Warren serves only public endpoints; remove it to serve publicly", key, value)
	}
	return nil
}

func checkURL(service *corev1.Service) error {
	if key, value := annotation(service, "url"); key != "" && !strings.EqualFold(value, "tcp://") {
		return reconcile.Stalled("Unsupported", `%s is %q, and Warren serves only addresses that it reserves; remove it or set it to "tcp://"`, key, value)
	}
	return nil
}

// computedURL tells users the first port's URL. Warren never reads it back:
// the mark at ngrok is the record, so a copied manifest gets an address of its own.
func computedURL(slots []slot) labels.Set {
	url := ""
	if len(slots) > 0 {
		url = slots[0].url()
	}
	annotations := labels.Set{}
	for _, prefix := range prefixes {
		annotations[prefix+"computed-url"] = url
	}
	return annotations
}

// A Service records the ProviderAccount that holds its addresses, with its own
// UID so that a copy of the manifest does not inherit it. Its endpoints carry
// the name too, since replacing a manifest wipes the Service's annotations.
const (
	accountAnnotation    = "warren.dev/provider-account"
	accountForAnnotation = "warren.dev/provider-account-for"
)

// accountRecord returns the annotations that record an account, or erase it if name is empty.
func accountRecord(service *corev1.Service, name string) labels.Set {
	if name == "" {
		return labels.Set{accountAnnotation: "", accountForAnnotation: ""}
	}
	return labels.Set{accountAnnotation: name, accountForAnnotation: string(service.UID)}
}

func accountInUse(service *corev1.Service, endpoints []endpoint) string {
	if name := service.Annotations[accountAnnotation]; name != "" && service.Annotations[accountForAnnotation] == string(service.UID) {
		return name
	}
	for _, e := range endpoints {
		if metav1.IsControlledBy(&e, service) {
			return e.Annotations[accountAnnotation]
		}
	}
	return ""
}

// annotate sets annotations on the Service, and removes those with an empty value.
func annotate(ctx context.Context, scope *reconcile.Scope, values labels.Set) error {
	return scope.EditMetadata(ctx, func(service client.Object) {
		annotations := labels.Merge(service.GetAnnotations(), values)
		for key, value := range values {
			if value == "" {
				delete(annotations, key)
			}
		}
		service.SetAnnotations(annotations)
	})
}
