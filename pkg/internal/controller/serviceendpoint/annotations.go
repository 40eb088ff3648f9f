package serviceendpoint

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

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
