package ingress

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// host is a hostname, a wildcard, or the empty name of rules that have none. One namespace holds all of its paths.
type host struct {
	name, namespace string
	// sources are oldest first, and include those that are refused.
	sources []*source
	paths   map[pathKey]*path
	// ordered has the values of paths, in the order in which they were added.
	ordered []*path
	// closedBy is the evicted Ingress that keeps the whole host closed, if there is one.
	closedBy *source

	// wantsTLS is set if an Ingress lists the host under spec.tls, whether or not there is a certificate.
	wantsTLS    bool
	certificate *snapshot.KeyPair
	// certificateSource is the Ingress that names the certificate.
	certificateSource *source
	// hasRegex is set if an Ingress on the host uses regular expressions.
	hasRegex      bool
	trafficPolicy string
	// awaitsPolicy is set until trafficPolicy is enforced.
	awaitsPolicy bool
}

func (h *host) String() string { return describeHost(h.name) }

func describeHost(name string) string { return cmp.Or(name, "(no host)") }

// hostNames returns the hosts that an Ingress asks for, sorted. One that has only a default backend asks for the empty name.
func hostNames(ing *networkingv1.Ingress) []string {
	if len(ing.Spec.Rules) == 0 {
		return []string{""}
	}
	names := make([]string, len(ing.Spec.Rules))
	for i, rule := range ing.Spec.Rules {
		names[i] = rule.Host
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// wildcardOver returns the wildcard that matches a host. For a wildcard it returns the same.
func wildcardOver(name string) string {
	_, parent, _ := strings.Cut(name, ".")
	return "*." + parent
}

// claim is an Ingress's request for a host.
type claim struct {
	source *source
	name   string
}

// assignHosts gives each host to its present holder, or else to the oldest Ingress's namespace.
// A canary only shares another Ingress's paths, so it wins no host.
func (t *translation) assignHosts() {
	claims := t.allowedClaims()
	for _, holdersOnly := range []bool{true, false} {
		for _, c := range claims {
			namespace := c.source.Ingress.Namespace
			isHolder := t.Holders[c.name] == namespace
			if c.source.canary == nil && t.hosts[c.name] == nil && (isHolder || (!holdersOnly && !t.underOthersWildcard(c.name, namespace))) {
				t.hosts[c.name] = &host{name: c.name, namespace: namespace, paths: map[pathKey]*path{}}
			}
		}
	}
	for _, c := range claims {
		// The holder is not named, since one tenant need not learn of another.
		switch s, h := c.source, t.hosts[c.name]; {
		case h != nil && h.namespace == s.Ingress.Namespace:
			s.hosts[c.name], h.sources = h, append(h.sources, s)
			h.hasRegex = h.hasRegex || s.useRegex || s.rule.RewriteTo != ""
		case h != nil:
			s.fail(ReasonHostConflict, "host %s is held by another namespace", h)
		case s.canary != nil:
			s.fail(ReasonPathConflict, "host %s has no Ingress in this namespace for the canary to share", describeHost(c.name))
		default:
			s.fail(ReasonHostConflict, "host %s is held by another namespace, as part of %s", c.name, wildcardOver(c.name))
		}
	}
}

func (t *translation) allowedClaims() []claim {
	var claims []claim
	for _, s := range t.sources {
		for _, name := range hostNames(s.Ingress) {
			if t.Forbid != nil {
				if why := t.Forbid(s.Ingress.Namespace, name); why != nil {
					s.fail(why.Reason, "%s", why.Message)
					continue
				}
			}
			claims = append(claims, claim{s, name})
		}
	}
	return claims
}

func (t *translation) underOthersWildcard(name, namespace string) bool {
	wildcard := t.hosts[wildcardOver(name)]
	return wildcard != nil && wildcard.namespace != namespace
}

// addRoutes adds a route for each Ingress on a host. A route with no rules still keeps the host from falling to a wildcard.
func (t *translation) addRoutes(h *host) []snapshot.Attachment {
	rules := map[*source][]snapshot.Rule{}
	for _, p := range h.ordered {
		rules[p.source] = append(rules[p.source], p.rule)
	}
	if h.closedBy != nil {
		rules[h.closedBy] = []snapshot.Rule{closedRule(snapshot.Match{Prefix: "/", Direct: h.name == ""})}
	}
	var attachments []snapshot.Attachment
	for i, s := range h.sources {
		if i > 0 && len(rules[s]) == 0 {
			continue
		}
		index := len(t.result.Routes)
		s.routeBytes += entryBytes + len(h.name)
		t.result.Routes = append(t.result.Routes, snapshot.Route{Name: "Ingress/" + s.Ingress.Namespace + "/" + s.Ingress.Name, Rules: t.requireSignIn(s, h, rules[s]), RealIP: true})
		attachments = append(attachments, snapshot.Attachment{Route: index, Hostnames: []string{h.name}, OneLabel: strings.HasPrefix(h.name, "*"), Exclusive: true})
	}
	return attachments
}

// publish adds a host to the result, unless all of its Ingresses are refused.
func (t *translation) publish(h *host) {
	published, hasMain := Host{Name: h.name, Namespace: h.namespace, AccessPolicy: t.accessPolicyOf(h), New: true}, false
	served := slices.DeleteFunc(slices.Clone(h.sources), func(s *source) bool { return s.Refusal != nil })
	for _, s := range served {
		hasMain = hasMain || s.canary == nil
		published.Ingresses = append(published.Ingresses, s.Ingress.Name)
		published.FailoverPriority = cmp.Or(published.FailoverPriority, s.failoverPriority)
		published.SkipDNS, published.New = published.SkipDNS || s.skipDNS, published.New && s.wasUnserved
		published.Ngrok = NgrokSettings{
			TrafficPolicy: h.trafficPolicy, Pooling: published.Ngrok.Pooling || s.ngrok.Pooling,
			Description: cmp.Or(published.Ngrok.Description, s.ngrok.Description), Metadata: cmp.Or(published.Ngrok.Metadata, s.ngrok.Metadata),
		}
	}
	if h.name == "" || !hasMain {
		return
	}
	for _, s := range served {
		s.Hosts = append(s.Hosts, h.name)
	}
	published.Backends = h.backends()
	published.Redirects = len(h.ordered) > 0 && !slices.ContainsFunc(h.ordered, func(p *path) bool { return p.rule.Filters.Redirect == nil })
	t.result.Hosts = append(t.result.Hosts, published)
}

func (h *host) backends() []types.NamespacedName {
	var services []types.NamespacedName
	for _, p := range h.ordered {
		for _, backend := range p.rule.Backends {
			if backend.Weight > 0 && backend.Target.Service != "" {
				services = append(services, types.NamespacedName{Namespace: h.namespace, Name: backend.Target.Service})
			}
		}
	}
	slices.SortFunc(services, func(a, b types.NamespacedName) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(services)
}
