// Package leftover finds what carries a hub's mark at a provider and has no holder, and deletes it on request.
// `warren check` and `warren prune` call it, with a Provider from each feature that has one.
//
// Finder.Find reads the spokes, the providers and the claims, and decides in functions that have no
// client (decide.go). Delete reads and decides again for each resource before it deletes it.
// Every doubt counts against deleting, because an address that was released never comes back.
package leftover

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// Resource is something at a provider that carries this hub's mark.
type Resource struct {
	// Kind is the provider's word for the resource, such as "DNS record".
	Kind string
	// Name is a hostname, an address or a URL. It is the ID for the kinds that have no name.
	Name string
	ID   string
	// DeletionOrder is lower for a resource that uses another of the same provider, and so must be deleted first.
	DeletionOrder int

	Owner Owner
	// Claim is the key of the FleetClaim that would hold the resource, if its kind has claims.
	Claim claim.Key
	// Pooled says that other resources may share that claim.
	Pooled bool
	// Referable says that other objects than the owner can use the resource by its Name.
	Referable bool
	// Protected, if set, says why the resource must never be deleted.
	Protected string
	// Target is where the resource leads. If it changes after the user was asked, the resource is kept.
	Target string
	// Details are for the provider's own use.
	Details any
}

func (r Resource) String() string { return r.Kind + " " + r.Name }

// Owner is the object that a mark names.
type Owner struct {
	ID OwnerID
	// Object is empty if the mark has room only for the ID, until a claim supplies it.
	Object claim.Holder
	// Unnamed is what messages call the owner while Object is empty, such as "a tunnel".
	Unnamed string
	// OnHub says that the owner is an object on the hub, which Unnamed names. It has no ID.
	OnHub bool
}

func (o Owner) isNamed() bool { return o.Object.Kind != "" }

// OwnerID is the digests of a cluster's UID and of an object's kind, namespace and name.
type OwnerID struct{ Cluster, Object string }

// IDOf returns the OwnerID of an object.
func IDOf(h claim.Holder) OwnerID {
	return OwnerID{names.Digest(string(h.ClusterID)), names.Digest(h.Kind, h.Namespace, h.Name)}
}

// Usage is what the provider shows of a resource's traffic.
type Usage struct {
	// Serves is also true if that could not be found out.
	Serves bool
	// Detail is the evidence, for a person.
	Detail string
	// Detached says that what the resource leads to still exists, as it does after its object was detached.
	Detached bool
}

// UnknownUsage returns the Usage of a resource whose traffic could not be read.
func UnknownUsage(err error) Usage {
	return Usage{Serves: true, Detail: "perhaps: " + err.Error()}
}

// Risk is a sign that a leftover is still wanted. Only a user can overrule it.
type Risk = string

// The risks, as `warren prune --include` names them.
const (
	// Serving means that the resource still seems to carry traffic.
	Serving Risk = "serving"
	// Detached means that the resource seems to have been kept on purpose, for an object of the same name to take up.
	Detached Risk = "detached"
	// Unregistered means that the hub does not serve the owner's cluster or namespace, and a recovery would take the resource back.
	Unregistered Risk = "unregistered"
)

// Risks lists every Risk.
var Risks = []Risk{Serving, Detached, Unregistered}

// Leftover is a Resource that has no holder.
type Leftover struct {
	Resource

	// Cluster is empty if neither the resource's mark nor a claim names its cluster.
	Cluster string
	// MadeFor says whose the resource was, for a person.
	MadeFor string
	Usage   Usage
	Risks   []Risk

	search  *search
	account Account
}

// Deletable says whether the leftover may be deleted by a user who accepts these risks.
func (l Leftover) Deletable(accepted []Risk) bool {
	return l.Protected == "" && !slices.ContainsFunc(l.Risks, func(risk Risk) bool { return !slices.Contains(accepted, risk) })
}

// IncludeFlag returns the flag with which `warren prune` accepts the leftover's risks. It is empty if there are none.
func (l Leftover) IncludeFlag() string {
	if len(l.Risks) == 0 {
		return ""
	}
	return "--include=" + strings.Join(l.Risks, ",")
}

// Provider is what this package must know of one provider.
type Provider struct {
	// Info's Name is also that of the feature which must run in a spoke for the spoke to count as read.
	providerapi.Info

	// Kinds are the kinds in a spoke that can own or use the provider's resources.
	Kinds []client.ObjectList
	// OptionalKinds are further such kinds, which the hub serves only where it has their CRDs and may list them.
	OptionalKinds []client.ObjectList
	// Owners returns the owners whose resources an object keeps in use. The object itself is one of them.
	Owners func(object claim.Holder) []OwnerID
	// References returns the names of the Referable resources that an object of the Kinds, or a held FleetClaim, uses.
	References func(object client.Object) []string

	// Open returns the account that the credential of a ProviderAccount sees.
	Open func(spec v1alpha1.ProviderAccountSpec, credential string) Account
	// SecretOf returns the Secret that has an object's credential. Its name is empty if there is none.
	SecretOf func(object client.Object) SecretRef
	// OpenSecret returns the account that the credential in a spoke's Secret sees. With nil keys, it reads the first of the CredentialKeys.
	OpenSecret func(secret *corev1.Secret, keys any) (Account, error)
}

// SecretRef is a Secret in a spoke, and how to read a credential from it.
type SecretRef struct {
	client.ObjectKey

	// Keys is passed to OpenSecret. It must be comparable.
	Keys any
	// Optional says that the Secret may be missing, or have no credential.
	Optional bool
}

// Account is what one credential can see and delete at a provider.
type Account interface {
	// List returns what has the hub's mark. With an error, it still returns what it could list.
	List(ctx context.Context, hubID string) ([]Resource, error)
	// Get asks for a resource by its ID. The resource is not found if it has gone or lost the hub's mark.
	Get(ctx context.Context, hubID string, r Resource) (_ Resource, found bool, _ error)
	// Usage relies on nothing that was read before since.
	Usage(ctx context.Context, r Resource, since time.Time) Usage
	Delete(ctx context.Context, r Resource) error
}
