package ingress

import (
	"cmp"
	"reflect"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

const maxWeight = 1_000_000

// canary says which of another Ingress's requests this one takes.
type canary struct {
	snapshot.Canary

	weight, total int32
	// ignoresAffinity is set by affinity-canary-behavior: legacy.
	ignoresAffinity bool
}

func (r reader) readCanary() {
	if !r.flag("canary", false) {
		return
	}
	total := r.number("canary-weight-total", 100, 1, maxWeight)
	r.canary = &canary{
		Canary: snapshot.Canary{Header: r.token("canary-by-header"), Cookie: r.token("canary-by-cookie")},
		weight: int32(min(r.number("canary-weight", 0, 0, maxWeight), total)), total: int32(total), //nolint:gosec // maxWeight fits.

		ignoresAffinity: r.oneOf("affinity-canary-behavior", "sticky", "legacy") == "legacy",
	}
	pattern, _ := r.get("canary-by-header-pattern")
	if r.canary.Value.Value = r.headerValue("canary-by-header-value"); r.canary.Value.Value != "" || pattern == "" {
		return
	}
	// The pattern may match anywhere in the value. It is parsed alone first, or a stray bracket could escape the group.
	_, alone := snapshot.Text{Value: pattern, Regex: true}.Cost()
	r.canary.Value = snapshot.Text{Value: ".*(?:" + pattern + ").*", Regex: true}
	cost, wrapped := r.canary.Value.Cost()
	// The proxy compiles the pattern once for each path.
	paths := 1
	for _, rule := range r.Ingress.Spec.Rules {
		paths += len(pathsOf(rule)) + 1
	}
	if err := r.chargeRegex(cost*paths, cmp.Or(alone, wrapped)); err != nil {
		r.invalid("canary-by-header-pattern", err.Error())
		r.canary.Header, r.canary.Value = "", snapshot.Text{}
	}
}

// addCanary gives a canary its share of the equal paths of other Ingresses, whose annotations apply to it too.
func (t *translation) addCanary(s *source) {
	for h, spec := range s.paths() {
		text := cmp.Or(spec.Path, "/")
		main := h.paths[pathKey{exact: typeOf(spec) == networkingv1.PathTypeExact, text: text}]
		if main == nil && typeOf(spec) != networkingv1.PathTypeExact {
			main = h.paths[pathKey{text: cmp.Or(strings.TrimRight(strings.TrimSuffix(text, "*"), "/"), "/")}]
		}
		t.share(s, main, "path "+text+" of "+h.String(), &spec.Backend)
	}
	if backend := t.defaultBackend(s); backend != nil {
		for h := range s.openHosts() {
			if main := h.paths[pathKey{}]; main != nil {
				t.share(s, main, "the default backend of "+h.String(), backend)
			}
		}
	}
}

func (t *translation) share(s *source, main *path, what string, backend *networkingv1.IngressBackend) {
	switch {
	case main == nil || len(main.rule.Backends) == 0:
		s.fail(ReasonPathConflict, "%s has no backend in another Ingress for the canary to share", what)
		return
	case main.hasCanary:
		s.fail(ReasonPathConflict, "%s has a canary already", what)
		return
	case !coversCanaryProtection(s, main.source):
		s.fail(annotations.ReasonUnprotected, "the canary gets no requests for %s, because it asks for other protection than Ingress %s",
			what, main.source.Ingress.Name)
		return
	}
	target := t.targetOf(s, main.source.upstream, backend)
	if target.Service == "" {
		return
	}
	rule := &main.rule
	main.hasCanary = true
	s.routeBytes += s.settingsBytes + main.source.settingsBytes
	rule.Backends = []snapshot.Backend{{Weight: s.canary.total - s.canary.weight, Target: rule.Backends[0].Target}, {Weight: s.canary.weight, Target: target}}
	if s.canary.Header != "" || s.canary.Cookie != "" {
		rule.Canary = &s.canary.Canary
	}
	if rule.Affinity != nil && s.canary.ignoresAffinity {
		rule.Affinity = new(*rule.Affinity)
		rule.Affinity.Reweigh = true
	}
}

// coversCanaryProtection reports whether the main Ingress has all the protection that its canary asks for.
func coversCanaryProtection(canary, main *source) bool {
	sameRule := canary.rule.Protection == nil || reflect.DeepEqual(canary.rule.Protection, main.rule.Protection)
	sameTLS := canary.upstream.tls.Unverified || canary.upstream == main.upstream
	policy := signin.Asked(canary.Ingress.Annotations)
	sameSignIn := policy == "" || policy == signin.Asked(main.Ingress.Annotations)
	return sameRule && sameTLS && sameSignIn && (canary.ngrok.TrafficPolicy == "" || canary.ngrok.TrafficPolicy == main.ngrok.TrafficPolicy)
}
