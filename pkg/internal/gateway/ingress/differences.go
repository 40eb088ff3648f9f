package ingress

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
)

// nameDifferences reports where an Ingress's requests may be routed otherwise than its author expects.
func (t *translation) nameDifferences(s *source) {
	if s.Refusal != nil {
		return
	}
	for _, name := range hostNames(s.Ingress) {
		if h := s.hosts[name]; h != nil {
			t.nameHostDifferences(s, h)
		}
	}
	for h, spec := range s.paths() {
		t.namePathDifferences(s, h, spec)
	}
	if t.dialectOf(s.Ingress) == STRRL && s.Ingress.Spec.DefaultBackend != nil {
		s.differs("spec.defaultBackend is not served, since STRRL's controller never exposed it")
	}
	if why := t.WhyUnservedBefore(s.Ingress); why != "" {
		s.wasUnserved = true
		s.differs("%s did not serve this Ingress, because %s", t.dialectOf(s.Ingress), why)
	}
}

func (t *translation) nameHostDifferences(s *source, h *host) {
	switch {
	case h.closedBy != nil:
		s.fail(ReasonTooLarge, "%s answers 503, because Ingress %s is too large", h, h.closedBy.Ingress.Name)
	case h.name == "":
		s.report(&s.Differences, ReasonNoHostname, "what has no host is served only at the proxy's own address; give the rule a host to publish it")
	case t.dialectOf(s.Ingress) == STRRL && strings.HasPrefix(h.name, "*"):
		s.differs("%s matches one label, where cloudflared matched any number", h)
	}
	if h.trafficPolicy != s.ngrok.TrafficPolicy {
		s.differs("%s has the traffic policy %s, from another Ingress", h, h.trafficPolicy)
	}
}

func (t *translation) namePathDifferences(s *source, h *host, spec networkingv1.HTTPIngressPath) {
	text := cmp.Or(spec.Path, "/")
	if typeOf(spec) == networkingv1.PathTypeExact && looksLikeRegex(text) && (s.useRegex || s.rule.RewriteTo != "") {
		s.differs("path %q is Exact, and so plain text; give it the type ImplementationSpecific if it is a regular expression", text)
	}
	if typeOf(spec) == networkingv1.PathTypeExact || text == "/" || text == "/*" || s.canary != nil {
		return
	}
	switch isRegex := t.isRegex(s, text); {
	case t.dialectOf(s.Ingress) == STRRL && isRegex:
		s.differs("path %q matches from the beginning and in either case, where cloudflared matched it anywhere in a path", text)
	case t.dialectOf(s.Ingress) == STRRL:
		s.differs("path %q matches whole segments from the beginning, where cloudflared matched it anywhere in a path", text)
	case isRegex:
	case t.dialectOf(s.Ingress) == Ngrok:
		s.differs("path %q matches whole segments, where ngrok-operator matched any path that began with it", text)
	case looksLikeRegex(text):
		s.differs("path %q is read as plain text; set use-regex on this Ingress if it is a regular expression", text)
	case h.hasRegex:
		s.differs("path %q stays a prefix, where ingress-nginx made it a regular expression because another Ingress on %s has one", text, h)
	}
}

// WhyUnservedBefore returns why the controller that the class was adopted from dropped an Ingress, or an empty string.
func (in *Input) WhyUnservedBefore(ing *networkingv1.Ingress) string {
	dialect := in.dialectOf(ing)
	if dialect == Standard {
		return ""
	}
	for _, rule := range ing.Spec.Rules {
		switch {
		case rule.Host == "":
			return "a rule has no host"
		case dialect == Ngrok && rule.HTTP == nil:
			return "a rule has no paths"
		case dialect == STRRL:
			if why := in.whySTRRLDropped(ing.Namespace, pathsOf(rule)); why != "" {
				return why
			}
		}
	}
	return ""
}

func (in *Input) whySTRRLDropped(namespace string, paths []networkingv1.HTTPIngressPath) string {
	for _, spec := range paths {
		if typeOf(spec) == networkingv1.PathTypeExact {
			return "a path is Exact"
		}
		if ref := spec.Backend.Service; ref != nil {
			if service := in.Services[types.NamespacedName{Namespace: namespace, Name: ref.Name}]; service != nil && service.Spec.ClusterIP == corev1.ClusterIPNone {
				return "a Service is headless"
			}
		}
	}
	return ""
}
