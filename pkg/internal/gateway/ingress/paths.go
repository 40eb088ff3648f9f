package ingress

import (
	"cmp"
	"iter"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
	"github.com/warren-operator/warren/pkg/internal/gateway/signin"
)

// path is one of an Ingress's paths on a host, with its rule.
type path struct {
	source *source
	rule   snapshot.Rule
	// hasCanary is set once a canary shares the path.
	hasCanary bool
}

// pathKey is equal for paths that cannot both be served.
type pathKey struct {
	exact bool
	text  string
}

var rootKey = pathKey{text: "/"}

func (h *host) add(key pathKey, s *source, rule snapshot.Rule) {
	for i := range rule.Matches {
		// Through a tunnel, a rule with no host would get the requests for any hostname that had lost its Ingress.
		rule.Matches[i].Direct = h.name == ""
	}
	s.routeBytes += entryBytes + len(key.text)
	if s.Refusal == nil {
		s.routeBytes += s.settingsBytes
	}
	h.paths[key] = &path{source: s, rule: rule}
	h.ordered = append(h.ordered, h.paths[key])
}

// addPaths merges the Ingresses of each host. Of two equal paths the stricter wins, so
// that protection which was asked for is in force, and of two equally strict ones the older.
func (t *translation) addPaths() {
	byStrictness := slices.Clone(t.sources)
	slices.SortStableFunc(byStrictness, func(a, b *source) int { return cmp.Compare(b.strictness(), a.strictness()) })
	mains := slices.DeleteFunc(byStrictness, func(s *source) bool { return s.canary != nil && s.Refusal == nil })
	for _, s := range mains {
		for h, spec := range s.paths() {
			t.addPath(s, h, spec)
		}
	}
	for _, s := range mains {
		for h := range s.openHosts() {
			t.addFallbacks(s, h)
		}
	}
	for _, s := range t.sources {
		if s.canary != nil && s.Refusal == nil {
			t.addCanary(s)
		}
	}
}

func (s *source) strictness() int {
	switch {
	case s.Refusal != nil:
		return 2
	case s.rule.Protection != nil, signin.Asked(s.Ingress.Annotations) != "":
		return 1
	}
	return 0
}

// paths yields the Ingress's paths on the hosts that it may use.
func (s *source) paths() iter.Seq2[*host, networkingv1.HTTPIngressPath] {
	return func(yield func(*host, networkingv1.HTTPIngressPath) bool) {
		for _, rule := range s.Ingress.Spec.Rules {
			for _, spec := range pathsOf(rule) {
				if h := s.hosts[rule.Host]; h != nil && h.closedBy == nil && !yield(h, spec) {
					return
				}
			}
		}
	}
}

// openHosts yields the hosts that the Ingress may use, sorted.
func (s *source) openHosts() iter.Seq[*host] {
	return func(yield func(*host) bool) {
		for _, name := range hostNames(s.Ingress) {
			if h := s.hosts[name]; h != nil && h.closedBy == nil && !yield(h) {
				return
			}
		}
	}
}

func (t *translation) addPath(s *source, h *host, spec networkingv1.HTTPIngressPath) {
	key, matches, invalid := t.matchesOf(s, spec)
	if invalid != nil {
		s.fail(ReasonInvalidPath, "path %q of %s %v", spec.Path, h, invalid)
		if s.strictness() == 0 {
			return
		}
	}
	switch taken := h.paths[key]; {
	case taken != nil && s.Refusal == nil:
		s.fail(ReasonPathConflict, "path %q of %s is taken by Ingress %s", spec.Path, h, taken.source.Ingress.Name)
	case taken != nil:
	case invalid != nil:
		h.add(key, s, closedRule(matches...))
	default:
		rule := t.ruleFor(s, h, &spec.Backend, matches)
		// ingress-nginx does not rewrite a path that equals the target, and many charts rely on that with "/".
		if string(rule.RewriteTo) == spec.Path {
			rule.RewriteTo = ""
		}
		h.add(key, s, rule)
	}
}

// addFallbacks adds the default backend and the redirect to app-root, where no path has their place.
func (t *translation) addFallbacks(s *source, h *host) {
	if backend := t.defaultBackend(s); backend != nil {
		if taken := h.paths[rootKey]; taken == nil || taken.rule.Matches[0].Pattern != "" {
			rule := t.ruleFor(s, h, backend, []snapshot.Match{{Prefix: "/"}})
			rule.RewriteTo = ""
			h.addOnce(pathKey{}, s, rule)
		}
	}
	if s.appRoot != nil && s.Refusal == nil {
		root := cmp.Or(h.paths[rootKey], h.paths[pathKey{}])
		if root == nil || root.source.Refusal == nil {
			rule := snapshot.Rule{Matches: []snapshot.Match{{Path: snapshot.Text{Value: "/"}}}, Filters: snapshot.Filters{Redirect: s.appRoot}}
			h.addOnce(pathKey{exact: true, text: "/"}, s, rule)
		}
	}
}

func (h *host) addOnce(key pathKey, s *source, rule snapshot.Rule) {
	if taken := h.paths[key]; taken == nil {
		h.add(key, s, rule)
	} else if s.Refusal == nil {
		s.fail(ReasonPathConflict, "the default backend or app-root of %s is taken by Ingress %s", h, taken.source.Ingress.Name)
	}
}

// defaultBackend is nil for STRRL's Ingresses, since that controller never exposed one.
func (t *translation) defaultBackend(s *source) *networkingv1.IngressBackend {
	if t.dialectOf(s.Ingress) == STRRL {
		return nil
	}
	return s.Ingress.Spec.DefaultBackend
}

func closedRule(matches ...snapshot.Match) snapshot.Rule {
	return snapshot.Rule{Matches: matches, Protection: &snapshot.Protection{Closed: true}}
}

func (t *translation) ruleFor(s *source, h *host, backend *networkingv1.IngressBackend, matches []snapshot.Match) snapshot.Rule {
	if s.Refusal != nil {
		return closedRule(matches...)
	}
	rule := s.rule
	rule.Matches = matches
	if h.wantsTLS {
		rule.ToHTTPS = cmp.Or(rule.ToHTTPS, s.toHTTPSWithTLS)
	}
	if rule.Affinity != nil && rule.Affinity.Path == "" {
		rule.Affinity = new(*rule.Affinity)
		rule.Affinity.Path = cmp.Or(matches[0].Path.Value, matches[0].Prefix, "/")
	}
	if rule.Filters.Redirect == nil {
		rule.Backends = []snapshot.Backend{{Weight: 1, Target: t.targetOf(s, s.upstream, backend)}}
	}
	// The backends stay in a rule that is closed for now, so that the host counts as healthy and is published.
	if s.badRewrite || (h.awaitsPolicy && s.ngrok.TrafficPolicy != "") {
		rule.Protection = &snapshot.Protection{Closed: true}
	}
	return rule
}
