package translate

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/annotations"
)

// maxListenerSetBytes bounds what ListenerSets add to a snapshot, which is mostly certificates. It leaves room for routes however badly they compress.
const maxListenerSetBytes = 768 << 10

// ListenerSetStatus is what a ListenerSet's status is to say. As with a Gateway, Programmed is there only where it is false.
type ListenerSetStatus struct {
	ListenerSet *gatewayv1.ListenerSet     `json:"-"`
	Name        string                     `json:"name"`
	Conditions  []metav1.Condition         `json:"conditions"`
	Listeners   []gatewayv1.ListenerStatus `json:"listeners,omitempty"`
}

// GatewayOf returns the Gateway that a ListenerSet names as its parent, if it names one.
func GatewayOf(set *gatewayv1.ListenerSet) (types.NamespacedName, bool) {
	ref := set.Spec.ParentRef
	parent := referenceTo(GatewayKind, set.Namespace, ref.Group, ref.Kind, ref.Namespace, ref.Name)
	return parent.Key, parent.Kind == GatewayKind
}

// TakesListenerSets reports whether a Gateway allows any.
func TakesListenerSets(gateway *gatewayv1.Gateway) bool {
	return *allowedListeners(gateway).From != gatewayv1.NamespacesFromNone
}

// allowedListeners fills in the defaults.
func allowedListeners(gateway *gatewayv1.Gateway) gatewayv1.ListenerNamespaces {
	allowed := ptr.Deref(ptr.Deref(gateway.Spec.AllowedListeners, gatewayv1.AllowedListeners{}).Namespaces, gatewayv1.ListenerNamespaces{})
	allowed.From = cmp.Or(allowed.From, new(gatewayv1.NamespacesFromNone))
	return allowed
}

func listenersOf(set *gatewayv1.ListenerSet) []gatewayv1.Listener {
	return mapSlice(set.Spec.Listeners, func(entry gatewayv1.ListenerEntry) gatewayv1.Listener { return gatewayv1.Listener(entry) })
}

// checkAllowed returns why the Gateway does not take a ListenerSet.
func (in *Input) checkAllowed(set *gatewayv1.ListenerSet) *problem {
	const reason = gatewayv1.ListenerSetReasonNotAllowed
	allowed := allowedListeners(in.Gateway)
	switch filter, err := newNamespaceFilter(in.Gateway, *allowed.From, allowed.Selector); {
	case err != nil:
		return problemOf(reason, "the Gateway's spec.allowedListeners has an invalid selector: %v", err)
	case !filter.allows(set.Namespace, in.Namespaces):
		return problemOf(reason, "the Gateway's spec.allowedListeners does not allow ListenerSets from %s", set.Namespace)
	}
	return nil
}

// readListenerSets adds their listeners after the Gateway's own, and returns them in order of precedence.
func (t *translation) readListenerSets() (all []*parent) {
	taken := takenPorts{protocols: map[int32]gatewayv1.ProtocolType{}, hostnames: sets.New[portAndHostname]()}
	for _, l := range t.gateway.listeners {
		taken.add(l)
	}
	room := maxListenerSetBytes
	for _, set := range slices.SortedFunc(slices.Values(t.ListenerSets), byPrecedence) {
		p := &parent{Object: set, kind: ListenerSetKind, refusal: t.checkAllowed(set)}
		t.parents[Reference{ListenerSetKind, client.ObjectKeyFromObject(set)}], all = p, append(all, p)
		if p.refusal != nil {
			continue
		}
		annotationRefusal := refusalOf(annotations.Check(ListenerSetKind.Kind, set.Annotations))
		for _, spec := range listenersOf(set) {
			l := t.addListener(p, &spec, taken.findConflict(&spec))
			taken.add(l)
			if l.refusal = cmp.Or(l.refusal, annotationRefusal); l.serves() {
				room = l.takeRoom(room)
			}
		}
	}
	return all
}

// takeRoom returns how many bytes are left after the listener, which it refuses if that does not fit.
func (l *listener) takeRoom(room int) int {
	size := len(l.served.Name) + len(l.served.Hostname)
	for _, pair := range l.served.Certificates {
		size += len(pair.Certificate) + len(pair.Key)
	}
	if size > room {
		l.refusal = problemOf(gatewayv1.ListenerEntryReasonTooManyListeners,
			"the certificates of the Gateway's ListenerSets may take %d KiB in all; move some to another Gateway", maxListenerSetBytes>>10)
		return room
	}
	return room - size
}

// takenPorts has what the listeners that take precedence have asked for. One that
// cannot be served keeps its hostname, so that no other tenant gets it when a certificate goes missing.
type takenPorts struct {
	protocols map[int32]gatewayv1.ProtocolType
	hostnames sets.Set[portAndHostname]
}

type portAndHostname struct {
	port     int32
	hostname gatewayv1.Hostname
}

func (p takenPorts) add(l *listener) {
	if lost := l.conflict != nil && l.parent.kind == ListenerSetKind; speaksHTTP(l.Listener) && !lost {
		p.protocols[l.Port] = l.Protocol
		p.hostnames.Insert(portAndHostname{l.Port, ptr.Deref(l.Hostname, "")})
	}
}

// findConflict does not name the other listener, which may be another tenant's.
func (p takenPorts) findConflict(l *gatewayv1.Listener) *problem {
	const other = "a listener of the Gateway or of an older ListenerSet"
	switch protocol, taken := p.protocols[l.Port]; {
	case !taken || l.Protocol == gatewayv1.UDPProtocolType:
	case protocol != l.Protocol:
		return problemOf(gatewayv1.ListenerReasonProtocolConflict, "%s speaks %s on the same port", other, protocol)
	case p.hostnames.Has(portAndHostname{l.Port, ptr.Deref(l.Hostname, "")}):
		return problemOf(gatewayv1.ListenerReasonHostnameConflict, "%s has the same port and hostname", other)
	}
	return nil
}

func (p *parent) listenerSetStatus(gatewayAccepted metav1.Condition) ListenerSetStatus {
	var unserved []string
	for _, l := range p.listeners {
		if !l.serves() {
			unserved = append(unserved, string(l.Name))
		}
	}
	why, partial := p.refusal, problemOf(gatewayv1.ListenerSetReasonListenersNotValid, "see the conditions of these listeners: %s", strings.Join(unserved, ", "))
	switch {
	case why != nil:
	case gatewayAccepted.Status != metav1.ConditionTrue:
		why = problemOf(gatewayv1.ListenerSetReasonParentNotAccepted, "see the Gateway's condition Accepted")
	case len(unserved) == len(p.listeners):
		why = partial
	}
	status := ListenerSetStatus{
		ListenerSet: p.Object.(*gatewayv1.ListenerSet), Name: client.ObjectKeyFromObject(p).String(), Listeners: mapSlice(p.listeners, (*listener).status),
		Conditions: []metav1.Condition{conditionOf(p, gatewayv1.ListenerSetConditionAccepted, why)},
	}
	if why != nil {
		status.Conditions = append(status.Conditions, conditionOf(p, gatewayv1.ListenerSetConditionProgrammed, why))
	} else if len(unserved) > 0 {
		status.Conditions[0] = warningOf(p, gatewayv1.ListenerSetConditionAccepted, partial)
	}
	status.Conditions = append(status.Conditions, annotationConditions(p, annotations.Check(ListenerSetKind.Kind, p.GetAnnotations()))...)
	return status
}

// AbandonedListenerSet returns the status of a ListenerSet whose Gateway has been deleted.
func AbandonedListenerSet(set *gatewayv1.ListenerSet) ListenerSetStatus {
	p := &parent{Object: set, refusal: problemOf(gatewayv1.ListenerSetReasonParentNotAccepted, "its Gateway has been deleted")}
	return p.listenerSetStatus(metav1.Condition{})
}
