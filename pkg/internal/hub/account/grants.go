package account

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// The limits of a grant that sets none. One cluster can fill neither a free zone nor an account.
const (
	defaultTunnels   = 10
	defaultHostnames = 150
	defaultAddresses = 20
)

// Grants is what one cluster may do in one account. The zero value goes with
// a credential of the spoke's own: it allows every name and shares none.
type Grants struct {
	// Account is the ProviderAccount's name.
	Account string

	cluster string
	// grants are those that select the cluster, with their hostnames cleaned.
	grants []v1alpha1.Grant
	// sourceNamespace is set for a discovered cluster. withheld are then the grants that match its labels but allow no such cluster.
	sourceNamespace string
	withheld        []v1alpha1.Grant

	// delegation is set for an object that acts for a FleetGateway. served are then the cluster's
	// namespaces, unless all are served, and refusal is why the FleetGateway passes no grant on.
	delegation Delegation
	served     []string
	refusal    error
}

// GrantsOf returns the grants of an account that select a cluster.
func GrantsOf(account *v1alpha1.ProviderAccount, cluster string, clusterLabels labels.Set) Grants {
	found := Grants{Account: account.Name, cluster: cluster, sourceNamespace: clusterLabels[v1alpha1.SourceNamespaceLabel]}
	for _, grant := range account.Spec.Grants {
		clusters, err := clusterSelector(grant)
		if err != nil || !clusters.Matches(clusterLabels) {
			continue
		}
		grant.Hostnames = slices.Clone(grant.Hostnames)
		for i, typed := range grant.Hostnames {
			grant.Hostnames[i], _ = hostname.Clean(typed) // A mistyped one is left empty, and covers nothing.
		}
		if found.IsDiscovered() && !allowsDiscovered(clusters) {
			found.withheld = append(found.withheld, grant)
		} else {
			found.grants = append(found.grants, grant)
		}
	}
	return found
}

// Allows returns an error that says which part of the grants refuses a clean hostname. An empty hostname
// asks only about the namespace, and an empty namespace about any.
func (g Grants) Allows(namespace, name string) error {
	namespace = g.grantee(namespace, name)
	if err := g.checkDelegation(namespace); err != nil {
		return err
	}
	if g.Account == "" || slices.ContainsFunc(g.grants, func(grant v1alpha1.Grant) bool { return covers(grant, namespace, name) }) {
		return nil
	}
	if err := g.Withheld(namespace, name); err != nil {
		return err
	}
	switch inNamespace := covering(g.grants, namespace, ""); {
	case len(g.grants) == 0:
		return NotGranted.Stalled("no grant of ProviderAccount %s selects cluster %s; check its labels on the hub", g.Account, g.cluster)
	case len(inNamespace) == 0:
		return NotGranted.Stalled("no grant of ProviderAccount %s for cluster %s lists namespace %s", g.Account, g.cluster, namespace)
	default:
		var patterns []string
		for _, grant := range inNamespace {
			patterns = append(patterns, grant.Hostnames...)
		}
		return NotGranted.Stalled("hostname %s is not among those that ProviderAccount %s grants here: %s", name, g.Account, strings.Join(patterns, ", "))
	}
}

// Shares reports whether a name may be served together with other clusters.
func (g Grants) Shares(namespace, name string) bool {
	return slices.ContainsFunc(g.matching(namespace, name), func(grant v1alpha1.Grant) bool { return grant.AllowSharing })
}

// Limit returns how many claims of a type the cluster may hold, by the most generous grant that covers a name.
func (g Grants) Limit(of v1alpha1.ClaimType, namespace, name string) (limit int) {
	if g.Account == "" {
		return claim.NoLimit
	}
	for _, grant := range g.matching(namespace, name) {
		switch of {
		case v1alpha1.ClaimTunnel:
			limit = max(limit, int(ptr.Deref(grant.Limits.Tunnels, defaultTunnels)))
		case v1alpha1.ClaimAddress:
			limit = max(limit, int(ptr.Deref(grant.Limits.Addresses, defaultAddresses)))
		default:
			limit = max(limit, int(ptr.Deref(grant.Limits.Hostnames, defaultHostnames)))
		}
	}
	return limit
}

// matching returns the grants that cover a namespace and a hostname. Either may be empty, for any.
func (g Grants) matching(namespace, name string) []v1alpha1.Grant {
	return covering(g.grants, g.grantee(namespace, name), name)
}

func covering(grants []v1alpha1.Grant, namespace, name string) (matches []v1alpha1.Grant) {
	for _, grant := range grants {
		if covers(grant, namespace, name) {
			matches = append(matches, grant)
		}
	}
	return matches
}

func covers(grant v1alpha1.Grant, namespace, name string) bool {
	return (namespace == "" || len(grant.Namespaces) == 0 || slices.Contains(grant.Namespaces, namespace)) &&
		(name == "" || len(grant.Hostnames) == 0 || slices.ContainsFunc(grant.Hostnames, func(pattern string) bool { return hostname.Covers(pattern, name) }))
}

// AllowsEveryName reports whether the namespace has a grant that lists no hostnames.
func (g Grants) AllowsEveryName(namespace string) bool {
	return slices.ContainsFunc(covering(g.grants, namespace, ""), func(grant v1alpha1.Grant) bool { return len(grant.Hostnames) == 0 })
}

// AllowsSomeNameIn reports whether the namespace is granted any hostname at or below a domain.
func (g Grants) AllowsSomeNameIn(namespace, domain string) bool {
	return slices.ContainsFunc(g.matching(namespace, ""), func(grant v1alpha1.Grant) bool {
		return len(grant.Hostnames) == 0 || slices.ContainsFunc(grant.Hostnames, func(pattern string) bool {
			return hostname.Within(pattern, domain) || hostname.Covers(pattern, domain)
		})
	})
}

func clusterSelector(grant v1alpha1.Grant) (labels.Selector, error) {
	if grant.ClusterSelector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(grant.ClusterSelector)
}
