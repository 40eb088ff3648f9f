// Package claim gives each name at a provider one holder in the fleet.
//
// A claim is taken by compare-and-swap before the provider is written to, and
// released after the provider has confirmed the deletion. It is also the hub's
// own record of what an object has, which a spoke cannot forge.
//
// Controllers call Claims from their reconciles and return its errors. HeldByOther and LimitReached
// last until a claim changes; Subscribe and SubscribeToUsage reconcile the object again when it does.
// The controller of a kind that holds claims sets its Initial to ReconcileHolders.
package claim

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const maxReadable = 100

// The causes of failure that callers tell apart.
var (
	// HeldByOther says that another object holds the name.
	HeldByOther = &failure.Cause{Reason: "Claimed"}
	// LimitReached says that the cluster has as many as its grant allows.
	LimitReached = &failure.Cause{Reason: "LimitReached"}
)

// Spec is a claim's content.
type Spec = v1alpha1.FleetClaimSpec

// Holder is one of a claim's holders.
type Holder = v1alpha1.ClaimHolder

// Key names a claim. Its Scope must be the ID of a zone or account that the provider confirmed,
// so that nobody can claim a name in an account that they cannot use.
type Key struct {
	Type        v1alpha1.ClaimType
	Scope, Name string
}

// KeyOf returns a claim's key.
func KeyOf(spec *Spec) Key { return Key{spec.Type, spec.Scope, spec.Name} }

var unreadable = regexp.MustCompile(`[^a-z0-9]+`)

// objectName returns the name of the FleetClaim. Its form is stored, and must never change.
func (k Key) objectName() string {
	readable := unreadable.ReplaceAllString(strings.ToLower(string(k.Type)+"-"+k.Name), "-")
	return strings.TrimRight(readable[:min(len(readable), maxReadable)], "-") + "-" + names.Digest(string(k.Type), k.Scope, k.Name)
}

// Identity is what makes two holders the same. An object that is re-created, or
// whose cluster is registered under another name, keeps its claims.
type Identity struct {
	ClusterID             types.UID
	Kind, Namespace, Name string
}

// IdentityOf returns a holder's identity.
func IdentityOf(h Holder) Identity { return Identity{h.ClusterID, h.Kind, h.Namespace, h.Name} }

// HolderOf describes the object that is being reconciled.
func HolderOf(scope *reconcile.Scope) Holder {
	return Holder{
		Cluster: scope.Member.Name, ClusterID: scope.Member.ID,
		Kind: scope.Kind().Kind, Namespace: scope.Object().GetNamespace(), Name: scope.Object().GetName(),
	}
}

// Find returns the entry of a claim's holders that is the same as h, or nil.
func Find(spec *Spec, h Holder) *Holder {
	if i := slices.IndexFunc(spec.Holders, Is(h)); i >= 0 {
		return &spec.Holders[i]
	}
	return nil
}

// Is returns a test for being the same holder as h.
func Is(h Holder) func(Holder) bool {
	return func(other Holder) bool { return IdentityOf(other) == IdentityOf(h) }
}

// AwaitsRelease reports whether a holder has stopped using the name, and keeps it only until its release delay ends.
func AwaitsRelease(h Holder) bool { return h.ReleaseAt != nil }

// Describe names a holder for a person.
func Describe(h Holder) string {
	return fmt.Sprintf("%s %s in cluster %s", h.Kind, path.Join(h.Namespace, h.Name), h.Cluster)
}

// Admits returns an error that names the holder, unless h may hold the claim.
func Admits(spec *Spec, h Holder) error {
	for _, other := range spec.Holders {
		if !Is(h)(other) && (!h.Shared || !other.Shared) {
			return HeldByOther.Stalled("%s is held by %s; it passes to this object once it is free", spec.Name, Describe(other))
		}
	}
	return nil
}

// Join adds a holder or replaces its entry, if the claim admits it.
func Join(spec *Spec, h Holder) error {
	if err := Admits(spec, h); err != nil {
		return err
	}
	if entry := Find(spec, h); entry != nil {
		*entry = h
	} else {
		spec.Holders = append(spec.Holders, h)
	}
	return nil
}

// Leave removes a holder.
func Leave(spec *Spec, h Holder) { spec.Holders = slices.DeleteFunc(spec.Holders, Is(h)) }

// Free removes a holder whose mark stays at the provider, and lets the next holder replace that mark.
func Free(spec *Spec, h Holder) {
	if Find(spec, h) == nil {
		return
	}
	Leave(spec, h)
	NoteReleased(spec, h)
}

// NoteReleased records a former holder, whose mark at the provider the next holder may replace.
func NoteReleased(spec *Spec, h Holder) {
	spec.Released = append(slices.DeleteFunc(spec.Released, Is(h)),
		Holder{Cluster: h.Cluster, ClusterID: h.ClusterID, Kind: h.Kind, Namespace: h.Namespace, Name: h.Name, Account: h.Account})
}

// statusOf says who serves a claimed name: for a shared hostname the holder with the
// active tunnel, and otherwise the first holder that still uses the name.
func statusOf(spec *Spec) (status v1alpha1.FleetClaimStatus) {
	for _, h := range spec.Holders {
		switch isActive := h.Candidate == nil || h.Candidate.TunnelID == spec.Active; {
		case AwaitsRelease(h), IsIntent(spec):
		case isActive && status.Serving == nil:
			status.Serving = &v1alpha1.ClaimedBy{Cluster: h.Cluster, Kind: h.Kind, Namespace: h.Namespace, Name: h.Name}
		case !isActive && !h.Candidate.Leaving && !slices.Contains(status.Standby, h.Cluster):
			status.Standby = append(status.Standby, h.Cluster)
		}
	}
	return status
}
