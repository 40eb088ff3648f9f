package fleet

import (
	"fmt"
	"slices"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// connectionConfig is everything that a connection depends on. Its fields are exported for equality.Semantic.
type connectionConfig struct {
	Kubeconfig []byte
	// Namespaces are the ones served. Empty means the whole cluster.
	Namespaces []string
	// Relayed is the name of a cluster that dials out, and empty for any other.
	Relayed string
	// Invalid is set, and nothing else is, if there is nothing to connect to.
	Invalid *clusterFailure
}

func connectionConfigOf(entry registryEntry, targetNamespaces []string) connectionConfig {
	switch {
	// Until the MemberCluster exists, there is no telling which namespaces may be watched.
	case entry.secret == nil || entry.memberCluster == nil:
		return connectionConfig{Invalid: stalled(v1alpha1.ReasonSecretMissing, "")}
	case entry.secret.relay != nil && !entry.secret.relay.Joined():
		return connectionConfig{Invalid: stalled(v1alpha1.ReasonNotJoined, entry.secret.relay.NotJoined(entry.secret.Name))}
	case entry.secret.Err != nil:
		return connectionConfig{Invalid: stalled(v1alpha1.ReasonInvalidKubeconfig, entry.secret.Err.Error())}
	}
	namespaces, err := servedNamespaces(entry.memberCluster.Spec.Namespaces, entry.secret.Namespaces, targetNamespaces)
	if err != nil {
		return connectionConfig{Invalid: stalled(v1alpha1.ReasonNoNamespaces, err.Error())}
	}
	config := connectionConfig{Kubeconfig: entry.secret.Kubeconfig, Namespaces: namespaces}
	if entry.secret.relay != nil {
		config.Relayed = entry.secret.Name
	}
	return config
}

// servedNamespaces intersects lists of namespaces, in which an empty list means all. It fails if no namespace is left.
func servedNamespaces(served []string, limits ...[]string) ([]string, error) {
	for _, limit := range limits {
		common := slices.DeleteFunc(slices.Clone(served), func(n string) bool { return !slices.Contains(limit, n) })
		switch {
		case len(limit) == 0:
		case len(served) == 0:
			served = limit
		case len(common) > 0:
			served = common
		default:
			return nil, fmt.Errorf(
				"none of the namespaces %q is among %q, to which the Secret or the hub's --target-namespaces limits it; change one of them", served, limit)
		}
	}
	return served, nil
}
