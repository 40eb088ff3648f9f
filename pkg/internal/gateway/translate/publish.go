package translate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// ConditionPublished says whether hostnames can be reached through the Gateway's
// tunnel. It is on the Gateway and on each accepted route, if there is a tunnel.
const ConditionPublished = "warren.dev/Published"

// Host is a hostname to publish, and the listener that its tunnel dials.
type Host struct {
	Name string `json:"name"`
	Port int32  `json:"port"`
	TLS  bool   `json:"tls,omitempty"`
	GRPC bool   `json:"grpc,omitempty"`
	// AccessPolicy is the value of that annotation for the hostname's publication, or empty.
	AccessPolicy string `json:"accessPolicy,omitempty"`
}

// Publication is a TunnelBinding or an AgentEndpoint that the Gateway has made.
type Publication struct {
	Hostname string
	// TrafficPolicy names the NgrokTrafficPolicy that is in force on the hostname, if any.
	TrafficPolicy string
}

// origin is the listener to which the tunnel sends a hostname's requests.
type origin struct {
	*listener

	// grpc is set if a GRPCRoute has the hostname there.
	grpc bool
}

func (l *listener) speaksTLS() bool { return l.Protocol == gatewayv1.HTTPSProtocolType }

// preference ranks the listeners that have a hostname. HTTPS comes before HTTP, because visitors come by HTTPS and the routes of a plain
// listener may only redirect. So does a listener that requires client certificates, even while it is not served, or the tunnel would be a way around it.
func (l *listener) preference() int {
	switch {
	case l.requiresCertificate():
		return 2
	case !l.serves():
		return 0
	case l.speaksTLS():
		return 3
	}
	return 1
}

func (t *translation) chooseListeners() map[string]origin {
	// owners has, for each hostname, the first of the listeners so far that names it.
	origins, owners := map[string]origin{}, map[string]*listener{}
	for _, l := range t.listeners {
		if l.conflict == nil && speaksHTTP(l.Listener) {
			owners[l.served.Hostname] = cmp.Or(owners[l.served.Hostname], l)
		}
		for kind, names := range l.hostnames {
			if !t.result.Parameters.supports(kind) {
				continue
			}
			for name := range names {
				if chosen, ok := origins[name]; name != "" && (!ok || (l.preference() > chosen.preference() && t.mayTakeFrom(owners[name], l))) {
					origins[name] = origin{l, t.result.Parameters.supports(GRPCRoute) && l.hostnames[GRPCRoute].Has(name)}
				}
			}
		}
	}
	t.closeWildcardsOverStrictHosts(origins)
	return origins
}

// mayTakeFrom reports whether the tunnel may take a hostname to a listener, although an earlier one, if any, names it.
// Otherwise a tenant's ListenerSet would get the visitors of any plain listener, by naming its hostname on an HTTPS port.
func (t *translation) mayTakeFrom(owner, l *listener) bool {
	namespace := l.parent.GetNamespace()
	return owner == nil || owner.parent.GetNamespace() == namespace || (owner.refusal == nil && owner.namespaces.allows(namespace, t.Namespaces))
}

// closeWildcardsOverStrictHosts is for a route that requires client certificates on a hostname, and is on a plain listener too.
// A wildcard that led to the plain listener would bring that hostname's visitors along, so it leads to the strict one.
func (t *translation) closeWildcardsOverStrictHosts(origins map[string]origin) {
	if len(t.validations) == 0 {
		return
	}
	for _, status := range t.result.Routes {
		all := slices.Concat(status.attachments...)
		for _, strict := range all {
			for _, name := range strict.hostnames {
				if to, ok := origins[name]; ok && strict.listener.requiresCertificate() && to.requiresCertificate() {
					closeWildcardsOver(name, all, origins)
				}
			}
		}
	}
}

func closeWildcardsOver(name string, attachments []attachment, origins map[string]origin) {
	for _, parent, more := strings.Cut(name, "."); more; _, parent, more = strings.Cut(parent, ".") {
		to, ok := origins["*."+parent]
		if ok && !to.speaksTLS() && slices.ContainsFunc(attachments, func(a attachment) bool {
			return a.listener.Port == to.Port && slices.ContainsFunc(a.hostnames, func(pattern string) bool { return covers(pattern, name) })
		}) {
			origins["*."+parent] = origins[name]
		}
	}
}

// publish chooses the hostnames to publish, and adds ConditionPublished to the Gateway and its routes.
func (t *translation) publish(accepted bool, annotationRefusal *problem) {
	origins := t.chooseListeners()
	for _, status := range t.result.Routes {
		all := slices.Concat(status.attachments...)
		for j, attachments := range status.attachments {
			if entry := &status.Parents[j]; len(attachments) > 0 {
				entry.Conditions = append(entry.Conditions, conditionOf(status.Route, ConditionPublished, t.checkPublished(status, attachments, all, origins)))
			}
		}
	}
	if !accepted {
		if annotationRefusal != nil {
			t.result.Conditions = append(t.result.Conditions, conditionOf(t.Gateway, ConditionPublished, annotationRefusal))
		}
		return
	}
	t.dropBlockedHostnames(origins)
	why, existing := t.unprotected, sets.New(mapSlice(t.Existing, func(p Publication) string { return p.Hostname })...)
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		to := origins[name]
		// A hostname that comes to require certificates keeps its record, and its tunnel is turned away at the listener.
		if !to.requiresCertificate() || existing.Has(name) {
			t.result.Hosts = append(t.result.Hosts, Host{Name: name, Port: to.Port, TLS: to.speaksTLS(), GRPC: to.grpc})
		}
		why = cmp.Or(why, t.checkHost(name, to))
	}
	if len(origins) == 0 {
		why = problemOf("NoHostname", "no route that the tunnel can carry has a hostname")
	}
	t.result.Conditions = append(t.result.Conditions, conditionOf(t.Gateway, ConditionPublished, why))
}

// dropBlockedHostnames drops each hostname that is not published yet and that only blocked routes ask for.
func (t *translation) dropBlockedHostnames(origins map[string]origin) {
	blocked, allowed := sets.New[string](), sets.New[string]()
	for _, status := range t.result.Routes {
		into := allowed
		if status.blocked != nil {
			into = blocked
		}
		for _, a := range slices.Concat(status.attachments...) {
			into.Insert(a.hostnames...)
		}
	}
	for _, existing := range t.Existing {
		allowed.Insert(existing.Hostname)
	}
	maps.DeleteFunc(origins, func(name string, _ origin) bool { return blocked.Has(name) && !allowed.Has(name) })
}

// checkPublished returns why a route cannot be reached through the tunnel. attachments are one parent's, and all are the whole route's.
func (t *translation) checkPublished(status RouteStatus, attachments, all []attachment, origins map[string]origin) *problem {
	_, forbidden := t.admittedHostnames(status.Route)
	if why := cmp.Or(t.unprotected, status.blocked, forbidden); why != nil {
		return why
	}
	if !t.result.Parameters.supports(status.Route.Kind) {
		return problemOf("GRPCNotSupported", "Cloudflare Tunnel does not support gRPC on public hostnames, "+
			"so this route is served only at the Gateway's address; publish it from a Gateway that uses ngrok")
	}
	var (
		why   *problem
		named bool
	)
	for _, a := range attachments {
		for _, name := range a.hostnames {
			if name != "" {
				named, why = true, cmp.Or(why, checkReached(name, origins[name], all), t.checkHost(name, origins[name]))
			}
		}
	}
	if !named {
		return problemOf("NoHostname", "give the route or its listener a hostname to publish")
	}
	return why
}

func checkReached(name string, to origin, attachments []attachment) *problem {
	// checkHost has the better reason if the listener requires certificates.
	if to.requiresCertificate() || slices.ContainsFunc(attachments, func(a attachment) bool { return a.listener.Port == to.Port && slices.Contains(a.hostnames, name) }) {
		return nil
	}
	return problemOf("OtherListener", "the tunnel takes %s to listener %s, which the route is not attached to", name, to.Name)
}

func (t *translation) checkHost(name string, to origin) *problem {
	switch ready, ok := t.Publications[name]; {
	case to.requiresCertificate():
		return problemOf("ClientCertificateRequired", "%s is served only at the Gateway's address: listener %s requires client certificates, "+
			"which cannot pass through a tunnel; to publish it, attach its routes to a port without validation", name, to.Name)
	case !to.serves():
		return problemOf("ListenerNotServed", "%s: listener %s has no usable certificate", name, to.Name)
	case ok && ready.Status != metav1.ConditionTrue:
		return problemOf(ready.Reason, "%s: %s", name, ready.Message)
	case t.ProxyFault != "":
		return problemOf("ProxyNotReady", "%s: %s", name, t.ProxyFault)
	case !ok:
		return problemOf("Pending", "%s is being published", name)
	default:
		return nil
	}
}

// Backends says what a hostname's health depends on.
type Backends struct {
	// Services take a share of the hostname's requests. The hostname is healthy while one of them has a ready endpoint.
	Services []types.NamespacedName
	// AlwaysHealthy is set if the hostname is healthy whatever its Services have: it only redirects, or it has a
	// ServiceImport, whose endpoints may be in other clusters and which the hub does not watch.
	AlwaysHealthy bool
}

// backendsOf counts only the routes that name a hostname on the port that its tunnel dials.
// A route for every hostname, such as one to an error page, says nothing of the application.
func (t *translation) backendsOf(origins map[string]origin) map[string]Backends {
	rules := map[string][]snapshot.Rule{}
	for _, l := range t.result.Snapshot.Listeners {
		for _, attached := range l.Attachments {
			for _, name := range attached.Hostnames {
				if to, published := origins[name]; published && to.Port == l.Port {
					rules[name] = append(rules[name], t.result.Snapshot.Routes[attached.Route].Rules...)
				}
			}
		}
	}
	all := make(map[string]Backends, len(origins))
	for name := range origins {
		all[name] = backendsIn(rules[name])
	}
	return all
}

// backendsIn lets a redirect count only if there is no other rule. A redirect beside an application
// mostly leads to that application, and must not keep the hostname healthy without it.
func backendsIn(rules []snapshot.Rule) (found Backends) {
	onlyRedirects := len(rules) > 0
	for _, rule := range rules {
		if rule.Filters.Redirect != nil {
			continue
		}
		onlyRedirects = false
		for _, backend := range rule.Backends {
			if backend.Target == nil || backend.Weight == 0 {
				continue
			}
			service := types.NamespacedName{Namespace: backend.Target.Namespace, Name: backend.Target.Service}
			if backend.Target.Import != "" {
				found.AlwaysHealthy = true
			} else if !slices.Contains(found.Services, service) {
				found.Services = append(found.Services, service)
			}
		}
	}
	found.AlwaysHealthy = found.AlwaysHealthy || onlyRedirects
	return found
}
