package translate

import (
	"cmp"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/failure"
)

// Sharing describes a Gateway whose proxy serves many namespaces, each on its own hostnames and no others.
type Sharing struct {
	// Parameters take the place of those in a ConfigMap.
	Parameters Parameters
	// Admit returns why a namespace may not have a hostname, or nil if it may.
	Admit func(namespace, hostname string) error
}

// Hostnames returns those in the route's spec.
func (r *Route) Hostnames() []string { return toStrings(r.hostnames) }

// AttachesTo reports whether the route's spec names a Gateway as a parent.
func (r *Route) AttachesTo(gateway *gatewayv1.Gateway) bool {
	return slices.ContainsFunc(r.ParentRefs, func(ref gatewayv1.ParentReference) bool {
		parent, ok := r.Parent(ref)
		return ok && parent.Namespace == gateway.Namespace && parent.Name == gateway.Name
	})
}

// admittedHostnames returns those of a route's hostnames that its namespace may have, and why it may not have the first of the others.
func (t *translation) admittedHostnames(route *Route) (admitted []gatewayv1.Hostname, forbidden *problem) {
	if t.Sharing == nil {
		return route.hostnames, nil
	}
	if len(route.hostnames) == 0 {
		return nil, problemOf("NoHostname", "give the route a hostname; without one it would take the requests of other namespaces")
	}
	for _, name := range route.hostnames {
		if err := t.Sharing.Admit(route.GetNamespace(), string(name)); err != nil {
			forbidden = cmp.Or(forbidden, problemOf(failure.Classify(err).Reason, "%v", err))
		} else {
			admitted = append(admitted, name)
		}
	}
	return admitted, forbidden
}
