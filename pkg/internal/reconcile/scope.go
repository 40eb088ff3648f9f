package reconcile

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// Scope is one reconcile's access to its cluster.
type Scope struct {
	// Client reads from the cache, and writes through the write gate.
	Client client.Client
	// APIReader reads from the API server.
	APIReader client.Reader
	Member    fleet.Member
	// FreshSince is the time before which a provider's inventory is too old for this reconcile.
	FreshSince time.Time
	// Changed is true if someone may be waiting for this reconcile: a change prompted it, or an earlier one that it repeats.
	// It is false for a periodic reconcile, and for the first after a handover of an object that nobody has touched.
	Changed bool
	// Policy is the object's reconcile policy. Under DetachOnDelete a controller may also keep what the object stops asking for.
	Policy Policy
	// Annotations are the object's annotations that Warren does not serve. The skeleton reports them.
	Annotations annotations.Findings
	// Namespace is the namespace of the object's children. A cluster-scoped object's controller sets it.
	Namespace string

	clock         clock.PassiveClock
	cluster       cluster.Cluster
	references    *References
	subscriber    *subscriber
	repairs       *repairLimiter
	defaultPolicy Policy
	namespaces    map[namespaceRead]*corev1.Namespace
	// detachable says that the object needs the DetachFinalizer once it has a child.
	detachable bool
	// requeueAfter is zero unless the controller asked for another reconcile. Scopes that For derives share it.
	requeueAfter *time.Duration
	// childProblem is what ChildProblem returns. Scopes that For derives share it.
	childProblem *error

	kind schema.GroupVersionKind
	crd  string
	// onHub says that the object is on the hub, and not in the cluster.
	onHub bool
	// object is being reconciled. stored is the API server's version of it, without pending changes of status.
	object, stored client.Object
}

// For returns a Scope whose children belong to another owner. It is for children that several reconciled objects share.
func (s *Scope) For(owner client.Object) (_ *Scope, err error) {
	other := *s
	other.object, other.stored, other.crd, other.onHub = owner, clone(owner), "", false
	other.kind, err = s.Client.GroupVersionKindFor(owner)
	return &other, err
}

// Object returns the object that is being reconciled.
func (s *Scope) Object() client.Object { return s.object }

// Kind returns the kind of the reconciled object.
func (s *Scope) Kind() schema.GroupVersionKind { return s.kind }

// Server returns the URL at which the hub reaches the cluster's API server.
func (s *Scope) Server() string { return s.cluster.GetConfig().Host }

// Now returns the time by the hub's injected clock.
func (s *Scope) Now() time.Time { return s.clock.Now() }

// Find reads an object from the cache or, failing that, from the API server: the
// cache may be behind, and holds none of other people's objects.
func (s *Scope) Find(ctx context.Context, key client.ObjectKey, obj client.Object) error {
	if s.Client.Get(ctx, key, obj) == nil {
		return nil
	}
	return s.APIReader.Get(ctx, key, obj)
}

// IsUnwatched reports whether err says that a kind cannot be read because its CRD is missing.
func IsUnwatched(err error) bool {
	_, uncached := errors.AsType[*cache.ErrResourceNotCached](err)
	return uncached || meta.IsNoMatchError(err)
}

// RequeueAfter has the object reconciled again within a delay, whatever the outcome. The shortest delay wins.
func (s *Scope) RequeueAfter(within time.Duration) {
	if within = max(within, time.Millisecond); *s.requeueAfter == 0 || within < *s.requeueAfter {
		*s.requeueAfter = within
	}
}

// EditMetadata stores an edit of the object's finalizers or annotations at
// once, unless the edit changes nothing. Changes to the status stay pending.
func (s *Scope) EditMetadata(ctx context.Context, edit func(client.Object)) error {
	edited := clone(s.stored)
	edit(edited)
	if equality.Semantic.DeepEqual(edited, s.stored) {
		return nil
	}
	if err := s.Client.Patch(ctx, edited, lockedPatch(s.stored)); err != nil {
		return fmt.Errorf("updating the %s: %w", s.kind.Kind, err)
	}
	s.object.SetFinalizers(edited.GetFinalizers())
	s.object.SetAnnotations(edited.GetAnnotations())
	s.object.SetResourceVersion(edited.GetResourceVersion())
	edit(s.stored)
	s.stored.SetAnnotations(clone(edited).GetAnnotations())
	s.stored.SetResourceVersion(edited.GetResourceVersion())
	return nil
}

// CRDTerminating is the cause when an object is deleted only because its CRD is. Warren then deletes nothing for the object.
var CRDTerminating = &failure.Cause{Reason: "CRDTerminating"}

var errCRDTerminating = errors.New("its CRD is being deleted")

// ConfirmDeletion must succeed before anything that serves traffic is deleted. It
// asks the API server itself whether the object is still as it was seen, in the
// same cluster, and whether its CRD and any others named are staying: nobody
// chose to delete objects that disappear with their CRD.
func (s *Scope) ConfirmDeletion(ctx context.Context, otherCRDs ...string) error {
	if err := s.confirmUnchanged(ctx); err != nil {
		return err
	}
	for _, name := range append([]string{s.crd}, otherCRDs...) {
		if name == "" {
			continue
		}
		crd := &metav1.PartialObjectMetadata{}
		crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		switch err := s.APIReader.Get(ctx, client.ObjectKey{Name: name}, crd); {
		case apierrors.IsNotFound(err), err == nil && crd.DeletionTimestamp != nil:
			return CRDTerminating.Waiting("nothing is deleted for %s: %w", name, errCRDTerminating)
		case err != nil:
			return err
		}
	}

	system := &corev1.Namespace{}
	if err := s.APIReader.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, system); err != nil {
		return err
	}
	if system.UID != s.Member.ID {
		return fmt.Errorf("another cluster answers at this address: %w", failure.ErrStale)
	}
	return nil
}

func (s *Scope) confirmUnchanged(ctx context.Context) error {
	if s.onHub {
		return nil
	}
	current := &metav1.PartialObjectMetadata{}
	current.SetGroupVersionKind(s.kind)
	if err := s.APIReader.Get(ctx, client.ObjectKeyFromObject(s.object), current); client.IgnoreNotFound(err) != nil {
		return err
	}
	if current.ResourceVersion != s.object.GetResourceVersion() {
		return failure.ErrStale
	}
	return nil
}

func lockedPatch(base client.Object) client.Patch {
	return client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})
}
