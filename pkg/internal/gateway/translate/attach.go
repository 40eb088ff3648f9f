package translate

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// attachment is a route's hostnames on one listener.
type attachment struct {
	listener  *listener
	hostnames []string
}

func (t *translation) addRoute(route *Route) {
	found := annotations.Check(string(route.Kind), route.GetAnnotations())
	status := RouteStatus{Route: route, blocked: refusalOf(found)}
	rules := t.readRules(route, t.unprotected != nil || found.Unprotected())
	unresolved := rules.unresolved
	var annotationRefusal *problem
	if found.Unprotected() {
		// The route is attached all the same, or its requests would go to a broader route.
		unresolved = status.blocked
	} else if status.blocked != nil && !t.isServed(route) {
		annotationRefusal = status.blocked
	}
	for _, ref := range route.ParentRefs {
		if t.parents[route.ParentOf(ref)] == nil {
			continue
		}
		var attachments []attachment
		refusal := annotationRefusal
		if refusal == nil {
			attachments, refusal = t.acceptRoute(route, ref, rules)
		}
		entry := gatewayv1.RouteParentStatus{ParentRef: ref, ControllerName: ControllerName, Conditions: []metav1.Condition{
			conditionOf(route, gatewayv1.RouteConditionAccepted, refusal),
			conditionOf(route, gatewayv1.RouteConditionResolvedRefs, unresolved),
		}}
		if refusal == nil && rules.dropped != nil {
			entry.Conditions = append(entry.Conditions, warningOf(route, gatewayv1.RouteConditionPartiallyInvalid, rules.dropped))
		}
		entry.Conditions = append(entry.Conditions, annotationConditions(route, found)...)
		status.Parents, status.attachments = append(status.Parents, entry), append(status.attachments, attachments)
	}
	t.attach(route, rules, slices.Concat(status.attachments...))
	t.result.Routes = append(t.result.Routes, status)
}

func (t *translation) acceptRoute(route *Route, ref gatewayv1.ParentReference, rules *translatedRules) ([]attachment, *problem) {
	attachments, refusal := t.matchListeners(route, ref)
	if refusal == nil && len(rules.kept) == 0 && rules.dropped != nil {
		return nil, rules.dropped
	}
	// An evicted route keeps its hostnames, so that no DNS record comes and goes with it.
	if t.result.Parameters.Publishes() || len(t.Existing) > 0 {
		for _, a := range attachments {
			a.listener.hostnames[route.Kind].Insert(a.hostnames...)
		}
	}
	if refusal == nil && t.evicted.Has(route) {
		return nil, tooLarge
	}
	return attachments, refusal
}

func (t *translation) attach(route *Route, rules *translatedRules, attachments []attachment) {
	if len(attachments) == 0 {
		return
	}
	for i, a := range attachments {
		if l := a.listener; !slices.ContainsFunc(attachments[:i], func(earlier attachment) bool { return earlier.listener == l }) {
			l.served.Attachments = append(l.served.Attachments, snapshot.Attachment{Route: len(t.servedRoutes), Hostnames: a.hostnames, Exclusive: t.Sharing != nil})
		}
	}
	t.servedRoutes = append(t.servedRoutes, servedRoute{rules, route})
	t.result.Snapshot.Routes = append(t.result.Snapshot.Routes, snapshot.Route{Name: rules.name, Rules: rules.kept})
}

// matchListeners returns the listeners that a parent reference attaches the route to. If there is none, the closest listener gives the reason.
func (t *translation) matchListeners(route *Route, ref gatewayv1.ParentReference) ([]attachment, *problem) {
	var (
		attachments     []attachment
		named, admitted bool
	)
	to := t.parents[route.ParentOf(ref)]
	if to.refusal != nil {
		return nil, problemOf(gatewayv1.RouteReasonNoMatchingParent, "the ListenerSet is not attached: %s", to.refusal.message)
	}
	ofRoute, forbidden := t.admittedHostnames(route)
	if len(ofRoute) == 0 && forbidden != nil {
		return nil, forbidden
	}
	for _, l := range to.listeners {
		if (ref.SectionName != nil && *ref.SectionName != l.Name) || (ref.Port != nil && *ref.Port != l.Port) {
			continue
		}
		if named = true; !t.admits(l, route) {
			continue
		}
		admitted = true
		if hostnames := intersect(l.served.Hostname, ofRoute); len(hostnames) > 0 {
			attachments = append(attachments, attachment{l, hostnames})
		}
	}
	switch {
	case len(attachments) > 0:
		return attachments, nil
	case admitted:
		return nil, problemOf(gatewayv1.RouteReasonNoMatchingListenerHostname, "no listener that admits the route has a hostname in common with it")
	case named:
		return nil, problemOf(gatewayv1.RouteReasonNotAllowedByListeners, "no accepted listener's allowedRoutes admits %ss from %s", route.Kind, route.GetNamespace())
	default:
		return nil, problemOf(gatewayv1.RouteReasonNoMatchingParent, "no listener has that sectionName and port")
	}
}

// covers reports whether a pattern matches everything that a hostname does. Unlike in DNS or TLS, a wildcard spans labels.
func covers(pattern, hostname string) bool {
	return pattern == "" || pattern == hostname || (pattern[0] == '*' && strings.HasSuffix(hostname, pattern[1:]))
}

// intersect returns the hostnames that a route has on a listener.
func intersect(ofListener string, ofRoute []gatewayv1.Hostname) []string {
	if len(ofRoute) == 0 {
		return []string{ofListener}
	}
	var common []string
	for _, hostname := range ofRoute {
		if covers(ofListener, string(hostname)) {
			common = append(common, string(hostname))
		} else if covers(string(hostname), ofListener) {
			common = append(common, ofListener)
		}
	}
	slices.Sort(common)
	return slices.Compact(common)
}
