package rbac

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RelayTable returns what a relay needs in its own namespace. Its Secret with the settings has its own name.
func RelayTable(name, keySecret, hubAccount string) []Grant {
	return []Grant{
		Home.Allow(Read, Core, "secrets", name),
		Home.Allow(slices.Concat(Get, Update), Core, "secrets", keySecret),
		Home.Allow(Create, Core, "serviceaccounts/token", hubAccount),
	}
}

// RelayImageTable returns what the hub needs in a relay's namespace, to change its image.
func RelayImageTable(name string) []Grant {
	return []Grant{Home.Allow(slices.Concat(Get, Patch), Apps, "deployments", name)}
}

// RelayObjects returns a relay's ServiceAccount, and the roles and bindings of both tables, in the order to apply them.
func RelayObjects(relay client.ObjectKey, keySecret, hubAccount string) []client.Object {
	home := map[Scope][]string{Home: {relay.Namespace}}
	own := newPolicy(RelayTable(relay.Name, keySecret, hubAccount), home).objects(relay)
	hubs := newPolicy(RelayImageTable(relay.Name), home).roles(relay.Name+":image", client.ObjectKey{Namespace: relay.Namespace, Name: hubAccount})
	return append(own, hubs...)
}
