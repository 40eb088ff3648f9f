package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

// ServiceNames returns the Services that an Ingress refers to, sorted. All are in its own namespace.
func ServiceNames(ing *networkingv1.Ingress) []string {
	var names []string
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			names = append(names, backend.Service.Name)
		}
	}
	add(ing.Spec.DefaultBackend)
	for _, rule := range ing.Spec.Rules {
		for _, path := range pathsOf(rule) {
			add(&path.Backend)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SecretNames returns the Secrets that an Ingress refers to, sorted. All are in its own namespace.
func SecretNames(ing *networkingv1.Ingress) []string {
	var names []string
	for _, entry := range ing.Spec.TLS {
		if entry.SecretName != "" {
			names = append(names, entry.SecretName)
		}
	}
	for _, key := range []string{annotations.NginxPrefix + "auth-secret", annotations.NginxPrefix + "proxy-ssl-secret"} {
		if name, ok := localName(ing.Namespace, ing.Annotations[key]); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// localName reads NAME or NAMESPACE/NAME. It refuses another namespace, whose Secrets a tenant must not use.
func localName(namespace, reference string) (name string, ok bool) {
	name = strings.TrimPrefix(strings.TrimSpace(reference), namespace+"/")
	return name, name != "" && !strings.Contains(name, "/")
}

func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	if rule.HTTP == nil {
		return nil
	}
	return rule.HTTP.Paths
}
