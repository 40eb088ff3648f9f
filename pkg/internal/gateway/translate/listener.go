package translate

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// parent is a Gateway or a ListenerSet: what has listeners, and what routes attach to.
type parent struct {
	client.Object

	kind      schema.GroupKind
	listeners []*listener
	// refusal is set for a ListenerSet that the Gateway does not allow, which then has no listeners.
	refusal *problem
}

type listener struct {
	*gatewayv1.Listener

	parent *parent
	// refusal is why the listener takes no routes. conflict is set too if another listener is the cause.
	refusal, conflict        *problem
	badCertificate, badKinds *problem
	// clients is nil unless the listener asks for their certificates.
	clients *clientValidation

	kinds      []gatewayv1.Kind
	namespaces namespaceFilter
	// hostnames has those of the routes attached so far, by kind. It is kept only for a Gateway that publishes them.
	hostnames map[gatewayv1.Kind]sets.Set[string]
	served    snapshot.Listener
}

func (t *translation) readListeners() {
	t.gateway = &parent{Object: t.Gateway, kind: GatewayKind}
	t.parents = map[Reference]*parent{{GatewayKind, client.ObjectKeyFromObject(t.Gateway)}: t.gateway}
	for i := range t.Gateway.Spec.Listeners {
		spec := &t.Gateway.Spec.Listeners[i]
		t.addListener(t.gateway, spec, t.findConflict(spec))
	}
}

func (t *translation) addListener(p *parent, spec *gatewayv1.Listener, conflict *problem) *listener {
	l := &listener{
		Listener: spec, parent: p, conflict: conflict,
		hostnames: map[gatewayv1.Kind]sets.Set[string]{HTTPRoute: {}, GRPCRoute: {}},
		served:    snapshot.Listener{Name: string(spec.Name), Port: spec.Port, Hostname: string(ptr.Deref(spec.Hostname, ""))},
	}
	if p != t.gateway {
		l.served.Name = client.ObjectKeyFromObject(p).String() + "/" + l.served.Name
	}
	t.listeners, p.listeners = append(t.listeners, l), append(p.listeners, l)
	if !speaksHTTP(spec) {
		l.refusal = cmp.Or(conflict, problemOf(gatewayv1.ListenerReasonUnsupportedProtocol, "protocol %s is not served; use HTTP or HTTPS", spec.Protocol))
		return l
	}
	l.readKinds()
	l.refusal = cmp.Or(conflict, l.readNamespaces(), checkPort(spec.Port))
	if l.speaksTLS() {
		l.served.Certificates, l.badCertificate = t.readCertificates(p, spec)
		l.clients = t.validationOn(spec.Port)
	}
	return l
}

// addListeners puts the listeners, with their routes, in the result.
func (t *translation) addListeners() {
	ports, serving := sets.New[int32](), sets.New[int32]()
	for _, l := range t.listeners {
		if l.refusal == nil {
			ports.Insert(l.Port)
		}
		if l.serves() && !serving.Has(l.Port) {
			serving.Insert(l.Port)
			if l.clients != nil {
				t.result.Snapshot.ClientValidations = append(t.result.Snapshot.ClientValidations, l.clients.served)
			}
		}
	}
	t.result.Ports = sets.List(ports)
	for _, l := range t.listeners {
		switch {
		case l.serves():
			t.result.Snapshot.Listeners = append(t.result.Snapshot.Listeners, l.served)
		case speaksHTTP(l.Listener) && l.conflict == nil && serving.Has(l.Port):
			// The listener stays, without routes. Otherwise its requests would go to the routes of a broader listener.
			t.result.Snapshot.Listeners = append(t.result.Snapshot.Listeners, snapshot.Listener{Name: l.served.Name, Port: l.Port, Hostname: l.served.Hostname})
		}
	}
}

func speaksHTTP(l *gatewayv1.Listener) bool {
	return l.Protocol == gatewayv1.HTTPProtocolType || l.Protocol == gatewayv1.HTTPSProtocolType
}

// whyNotAccepted includes a lack of authorities, which does not keep routes from attaching.
func (l *listener) whyNotAccepted() *problem {
	if l.refusal == nil && l.clients != nil {
		return l.clients.refusal
	}
	return l.refusal
}

func (l *listener) whyUnresolved() *problem {
	if l.badCertificate == nil && l.clients != nil {
		return cmp.Or(l.clients.unresolved, l.badKinds)
	}
	return cmp.Or(l.badCertificate, l.badKinds)
}

func (l *listener) serves() bool { return l.whyNotAccepted() == nil && l.badCertificate == nil }

// findConflict is for the Gateway's own listeners, of which none takes precedence over another.
func (t *translation) findConflict(l *gatewayv1.Listener) *problem {
	for _, other := range t.Gateway.Spec.Listeners {
		switch {
		case other.Name == l.Name || other.Port != l.Port || !speaksHTTP(&other) || !speaksHTTP(l):
		case other.Protocol != l.Protocol:
			return problemOf(gatewayv1.ListenerReasonProtocolConflict, "listener %s speaks %s on the same port", other.Name, other.Protocol)
		case ptr.Equal(other.Hostname, l.Hostname):
			return problemOf(gatewayv1.ListenerReasonHostnameConflict, "listener %s has the same port and hostname", other.Name)
		}
	}
	return nil
}

func checkPort(port gatewayv1.PortNumber) *problem {
	if port == snapshot.AdminPort {
		return problemOf(gatewayv1.ListenerReasonPortUnavailable, "the proxy keeps port %d for its probes and metrics", port)
	}
	return nil
}

func (l *listener) readKinds() {
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		l.kinds = []gatewayv1.Kind{HTTPRoute, GRPCRoute}
		return
	}
	for _, allowed := range l.AllowedRoutes.Kinds {
		if ptr.Deref(allowed.Group, gatewayv1.GroupName) != gatewayv1.GroupName || l.hostnames[allowed.Kind] == nil {
			l.badKinds = problemOf(gatewayv1.ListenerReasonInvalidRouteKinds, "kind %s is not served; allow HTTPRoute or GRPCRoute", allowed.Kind)
		} else if !slices.Contains(l.kinds, allowed.Kind) {
			l.kinds = append(l.kinds, allowed.Kind)
		}
	}
}

func (l *listener) readNamespaces() *problem {
	allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
	var err error
	if l.namespaces, err = newNamespaceFilter(l.parent, ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame), allowed.Selector); err != nil {
		return problemOf(gatewayv1.ListenerReasonUnsupportedValue, "allowedRoutes.namespaces.selector: %v", err)
	}
	return nil
}

func (t *translation) admits(l *listener, route *Route) bool {
	return l.refusal == nil && slices.Contains(l.kinds, route.Kind) && l.namespaces.allows(route.GetNamespace(), t.Namespaces)
}

func (t *translation) readCertificates(p *parent, l *gatewayv1.Listener) (pairs []snapshot.KeyPair, _ *problem) {
	const invalid = gatewayv1.ListenerReasonInvalidCertificateRef
	for _, ref := range certificatesOf(p, l) {
		pair, why := t.readKeyPair(p, ref, string(invalid))
		if why != nil {
			return nil, why
		}
		pairs = append(pairs, pair)
	}
	if len(pairs) == 0 {
		return nil, problemOf(invalid, "name a Secret in tls.certificateRefs")
	}
	return pairs, nil
}

func (l *listener) status() gatewayv1.ListenerStatus {
	status := gatewayv1.ListenerStatus{
		Name:           l.Name,
		AttachedRoutes: int32(len(l.served.Attachments)), //nolint:gosec // No cluster has that many.
		Conditions: []metav1.Condition{
			conditionOf(l.parent, gatewayv1.ListenerConditionAccepted, l.whyNotAccepted()),
			conditionOf(l.parent, gatewayv1.ListenerConditionResolvedRefs, l.whyUnresolved()),
		},
	}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: kind})
	}
	if l.conflict != nil {
		status.Conditions = append(status.Conditions, warningOf(l.parent, gatewayv1.ListenerConditionConflicted, l.conflict))
	}
	if !l.serves() {
		why := problemOf(gatewayv1.ListenerReasonInvalid, "%s", cmp.Or(l.whyNotAccepted(), l.badCertificate).message)
		if l.conflict != nil && l.parent.kind == ListenerSetKind {
			why = l.conflict
		}
		status.Conditions = append(status.Conditions, conditionOf(l.parent, gatewayv1.ListenerConditionProgrammed, why))
	}
	return status
}
