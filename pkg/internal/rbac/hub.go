package rbac

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Hub is how a hub is set up, as far as that bears on its permissions.
type Hub struct {
	Namespace   string
	Options     []Option
	WebhookName string
	// DiscoveryNamespaces hold Argo CD's or Cluster API's Secrets.
	DiscoveryNamespaces []string
}

// Objects returns a ServiceAccount of that name with its roles and bindings, in the order to apply them.
func (h Hub) Objects(name string) []client.Object {
	where := map[Scope][]string{Cluster: everywhere, Home: {h.Namespace}, Discovered: h.DiscoveryNamespaces}
	return place(HubTable(h.WebhookName), where, func(g Grant) bool {
		return g.Option == "" || slices.Contains(h.Options, g.Option)
	}).objects(client.ObjectKey{Namespace: h.Namespace, Name: name})
}
