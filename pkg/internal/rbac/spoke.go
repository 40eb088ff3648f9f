package rbac

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Spoke is what one spoke lets a hub do.
type Spoke struct {
	Features []Feature
	// Namespaces are the only ones that the hub may work in. Empty means all.
	Namespaces  []string
	InstallCRDs bool
}

// Objects returns the ServiceAccount with its roles and bindings, in the order to apply them.
func (s Spoke) Objects(account client.ObjectKey) []client.Object { return s.policy().objects(account) }

// Permissions returns each thing that the hub must be allowed in the spoke.
func (s Spoke) Permissions() []Permission { return s.policy().permissions() }

func (s Spoke) policy() policy {
	where := map[Scope][]string{Cluster: everywhere, WholeCluster: everywhere, Served: everywhere}
	if len(s.Namespaces) > 0 {
		where = map[Scope][]string{Cluster: everywhere, Served: s.Namespaces}
	}
	return place(SpokeTable(), where, func(g Grant) bool {
		return (g.Feature == "" || slices.Contains(s.Features, g.Feature)) && (g.Option == "" || s.InstallCRDs)
	})
}
