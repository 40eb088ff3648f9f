package ingress

import (
	networkingv1 "k8s.io/api/networking/v1"
)

// ControllerName is the spec.controller of Warren's IngressClasses.
const ControllerName = "warren.dev/ingress-controller"

// ClassAnnotation named an Ingress's class before spec.ingressClassName did.
const ClassAnnotation = "kubernetes.io/ingress.class"

// ClassOf returns the class that an Ingress names, or an empty string. The field wins over the old annotation.
func ClassOf(ing *networkingv1.Ingress) string {
	if name := ing.Spec.IngressClassName; name != nil && *name != "" {
		return *name
	}
	return ing.Annotations[ClassAnnotation]
}

// BelongsTo reports whether an Ingress is of a class. One that names no class is of the default class,
// because the API server fills in the default only when an Ingress is created.
func BelongsTo(ing *networkingv1.Ingress, class string, isDefault bool) bool {
	if named := ClassOf(ing); named != "" {
		return named == class
	}
	return isDefault
}

// DialectOf returns the dialect for an IngressClass's spec.controller, which is Standard for any that Warren cannot adopt.
func DialectOf(controller string) Dialect {
	switch controller {
	case "strrl.dev/cloudflare-tunnel-ingress-controller":
		return STRRL
	case "k8s.ngrok.com/ingress-controller", "ngrok.com/ingress-controller":
		return Ngrok
	}
	return Standard
}
