package translate

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// namespaceFilter says from which namespaces a listener takes routes, or a Gateway takes ListenerSets.
type namespaceFilter struct {
	from     gatewayv1.FromNamespaces
	own      string
	selector labels.Selector
}

func newNamespaceFilter(owner metav1.Object, from gatewayv1.FromNamespaces, selector *metav1.LabelSelector) (f namespaceFilter, err error) {
	f = namespaceFilter{from: from, own: owner.GetNamespace()}
	if from == gatewayv1.NamespacesFromSelector {
		if f.selector, err = metav1.LabelSelectorAsSelector(selector); err != nil {
			f.from = gatewayv1.NamespacesFromNone
		}
	}
	return f, err
}

func (f namespaceFilter) allows(namespace string, all map[string]labels.Set) bool {
	switch f.from {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return namespace == f.own
	case gatewayv1.NamespacesFromSelector:
		// A namespace that is not cached yet must not be matched as if it had no labels.
		found, known := all[namespace]
		return known && f.selector.Matches(found)
	default:
		return false
	}
}

// SelectsNamespaces reports whether a Gateway or any of its ListenerSets goes by the labels of namespaces.
func SelectsNamespaces(gateway *gatewayv1.Gateway, listenerSets []*gatewayv1.ListenerSet) bool {
	selects := func(l gatewayv1.Listener) bool {
		return l.AllowedRoutes != nil && l.AllowedRoutes.Namespaces != nil && l.AllowedRoutes.Namespaces.Selector != nil
	}
	return allowedListeners(gateway).Selector != nil || slices.ContainsFunc(gateway.Spec.Listeners, selects) ||
		slices.ContainsFunc(listenerSets, func(set *gatewayv1.ListenerSet) bool { return slices.ContainsFunc(listenersOf(set), selects) })
}
