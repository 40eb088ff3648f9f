package leftover

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
)

// fleetState is what the hub and its spokes say of who holds what.
type fleetState struct {
	clusters []cluster
	claims   claimIndex
}

// hasHolder says whether a claim holds a resource, or an object in a spoke would take it.
// The objects count by themselves, because claims may have been lost and not yet rebuilt.
func (s fleetState) hasHolder(r Resource) bool {
	o := s.ownerOf(r)
	// In a pool, the claim may be held by the other members alone.
	claimed := s.claims.held.Has(r.Claim) && !r.Pooled
	if claimed || s.claims.holders.Has(o.ID) || r.isAmong(s.claims.references) {
		return true
	}
	return slices.ContainsFunc(s.clusters, func(c cluster) bool {
		ownerExists := c.mayHave(o) && c.objects.Has(o.ID.Object)
		return ownerExists || r.isAmong(c.references)
	})
}

// isAmong reports whether a Referable resource has one of these names, or is a wildcard that covers one.
func (r Resource) isAmong(names sets.Set[string]) bool {
	if r.Referable && hostname.IsWildcard(r.Name) {
		return slices.ContainsFunc(names.UnsortedList(), func(name string) bool { return hostname.Covers(r.Name, name) })
	}
	return r.Referable && names.Has(r.Name)
}

// ownerOf completes an owner that its mark does not name, from the claims that the owner once held.
func (s fleetState) ownerOf(r Resource) Owner {
	if !r.Owner.isNamed() {
		r.Owner.Object = s.claims.formerHolders[r.Owner.ID]
	}
	return r.Owner
}

// assess describes a resource that has no holder, and says what speaks against deleting it.
func (s fleetState) assess(r Resource, usage Usage) Leftover {
	o := s.ownerOf(r)
	l := Leftover{Resource: r, Usage: usage, Cluster: o.Object.Cluster}
	if usage.Serves {
		l.Risks = append(l.Risks, Serving)
	}
	if o.OnHub {
		l.MadeFor = o.Unnamed
		return l
	}
	l.Protected = cmp.Or(r.Protected, s.protection(o))
	var inRegisteredCluster, inServedNamespace bool
	for _, c := range s.clusters {
		if c.id == o.ID.Cluster && c.mayServe(o) {
			inRegisteredCluster, inServedNamespace = true, inServedNamespace || c.serves(o)
			l.Cluster = cmp.Or(l.Cluster, c.name)
		}
	}
	l.MadeFor = describeOwner(o, l.Cluster)
	// Detaching an object leaves either a freed claim, or what the resource leads to.
	if inRegisteredCluster && (s.claims.freed.Has(r.Claim) || usage.Detached) {
		l.Risks = append(l.Risks, Detached)
	}
	if !inServedNamespace {
		l.Risks = append(l.Risks, Unregistered)
	}
	return l
}

func describeOwner(o Owner, clusterName string) string {
	object := o.Unnamed
	if o.isNamed() {
		object = o.Object.Kind + " " + path.Join(o.Object.Namespace, o.Object.Name)
	}
	if clusterName == "" {
		return object + " in an unknown cluster"
	}
	return object + " in cluster " + clusterName
}

// protection says why an owner's resources must stay whatever the user accepts: the owner may exist where it cannot be seen.
func (s fleetState) protection(o Owner) string {
	identified := slices.ContainsFunc(s.clusters, func(c cluster) bool { return c.id == o.ID.Cluster && c.serves(o) })
	for _, c := range s.clusters {
		// A registration that has never connected, as on a rebuilt hub, may turn out to be the owner's cluster.
		unidentified := c.id == "" && !identified
		if !c.mayHave(o) && !unidentified {
			continue
		}
		if c.unreadable != nil {
			return fmt.Sprintf("cluster %s cannot be read: %v", c.name, c.unreadable)
		}
		if !c.mayServe(o) && !identified {
			return fmt.Sprintf("cluster %s is not served where its object was", c.name)
		}
	}
	return ""
}

// mayHave says whether an owner's object could be in the cluster: the cluster is the owner's, or was rebuilt in its place.
func (c cluster) mayHave(o Owner) bool {
	return c.id == o.ID.Cluster && c.mayServe(o) || c.name == o.Object.Cluster || c.formerID == o.ID.Cluster
}

// serves says whether the registration is known to cover an owner's namespace.
func (c cluster) serves(o Owner) bool {
	return len(c.namespaces) == 0 || o.isNamed() && slices.Contains(c.namespaces, o.Object.Namespace)
}

// mayServe reports whether the registration covers an owner's namespace, or that namespace is unknown.
func (c cluster) mayServe(o Owner) bool { return c.serves(o) || !o.isNamed() }

// claimIndex is the hub's FleetClaims, arranged for looking resources up.
type claimIndex struct {
	// held claims have a holder, if only one that waits out the release delay. freed claims have only former holders.
	held, freed sets.Set[claim.Key]
	// holders are the objects that hold any claim. The hub still manages all that is marked for them.
	holders       sets.Set[OwnerID]
	formerHolders map[OwnerID]claim.Holder
	// references are the names of the resources that held claims rely on.
	references sets.Set[string]
}

func indexClaims(provider Provider, claims []*claim.Spec) claimIndex {
	index := claimIndex{
		held: sets.New[claim.Key](), freed: sets.New[claim.Key](), holders: sets.New[OwnerID](),
		formerHolders: map[OwnerID]claim.Holder{}, references: sets.New[string](),
	}
	for _, spec := range claims {
		for _, former := range spec.Released {
			index.formerHolders[IDOf(former)] = former
		}
		if len(spec.Holders) == 0 {
			index.freed.Insert(claim.KeyOf(spec))
			continue
		}
		index.held.Insert(claim.KeyOf(spec))
		index.references.Insert(provider.References(&v1alpha1.FleetClaim{Spec: *spec})...)
		for _, holder := range spec.Holders {
			index.holders.Insert(provider.Owners(holder)...)
		}
	}
	return index
}
