// Package accesspolicy says which AccessPolicy a hostname is under, for every provider.
//
// A controller calls Policies.Load, and Set.Decide for each name that it publishes. It stores the
// Decision's record in the name's claim before it serves anything, and passes that record to the next
// Decide. So a name stays protected when its policy or its annotation goes, until someone unprotects it.
// While a Decision has an error, the name must not be served, not even as it was served before.
// Before it publishes a name for the first time, the controller also calls Policies.Confirm.
//
// The policy's status lists what it protects from those records; see Policies.Controllers.
package accesspolicy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Policies reads a hub's AccessPolicies. In the zero value there are none.
type Policies struct {
	// Hub reads from the hub's cache. Its writes are not gated, and are only for the policies' statuses.
	Hub client.Client
	// HubAPI reads from the hub's API server.
	HubAPI    client.Reader
	Namespace string
	// Readable is false on a hub that lacks the CRD, or the permission to read the kind.
	Readable bool
	// Owning returns a context that may write for a cluster, if this replica owns it.
	Owning func(cluster string) (context.Context, bool)
}

// Load returns the policies as they are now.
func (p Policies) Load(ctx context.Context) (Set, error) {
	if !p.Readable {
		return Set{}, nil
	}
	var list v1alpha1.AccessPolicyList
	if err := p.Hub.List(ctx, &list, client.InNamespace(p.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return Set{}, fmt.Errorf("listing AccessPolicies: %w", err)
	}
	return NewSet(list.Items...), nil
}

// Watches reconciles a spoke's objects when a policy comes, goes or is edited.
func (p Policies) Watches(toObjects reconcile.MapFunc) []fleet.Watch {
	if !p.Readable {
		return nil
	}
	return []fleet.Watch{{Object: &v1alpha1.AccessPolicy{}, OnHub: true, Map: toObjects, Changed: reconcile.BeyondStatus}}
}

// StatusWatches reconciles a spoke's objects when what providers have made for a policy changes.
func (p Policies) StatusWatches(toObjects reconcile.MapFunc) []fleet.Watch {
	if !p.Readable {
		return nil
	}
	return []fleet.Watch{{Object: &v1alpha1.AccessPolicy{}, OnHub: true, Map: toObjects, Changed: providersChanged}}
}

// HubWatches is Watches for a hub controller. It also reports a change to what providers have made for a policy.
func (p Policies) HubWatches(toObjects reconcile.MapFunc) []fleet.Watch {
	if !p.Readable {
		return nil
	}
	return []fleet.Watch{{Object: &v1alpha1.AccessPolicy{}, Map: toObjects, Changed: func(before, after client.Object) bool {
		return reconcile.BeyondStatus(before, after) || providersChanged(before, after)
	}}}
}

func providersChanged(before, after client.Object) bool {
	was, is := before.(*v1alpha1.AccessPolicy).Status, after.(*v1alpha1.AccessPolicy).Status
	return !equality.Semantic.DeepEqual(was.Cloudflare, is.Cloudflare) || !equality.Semantic.DeepEqual(was.ServiceTokens, is.ServiceTokens)
}

// Writing returns a context that passes the write gate, in the one replica that is to write what all clusters share at a provider.
// That is the owner of the oldest cluster, preferring those that are ready. No event tells a replica that it has
// become the writer, so callers ask again every few seconds. Two replicas may both be the writer while their caches differ.
func (p Policies) Writing(ctx context.Context) (_ context.Context, isWriter bool, _ error) {
	var list v1alpha1.MemberClusterList
	if err := p.Hub.List(ctx, &list, client.InNamespace(p.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, false, fmt.Errorf("listing MemberClusters: %w", err)
	}
	var owned, ready []*v1alpha1.MemberCluster
	for i := range list.Items {
		if member := &list.Items[i]; member.Status.Owner != "" && !member.Spec.Suspend && member.DeletionTimestamp == nil {
			if owned = append(owned, member); meta.IsStatusConditionTrue(member.Status.Conditions, v1alpha1.ConditionReady) {
				ready = append(ready, member)
			}
		}
	}
	if len(ready) > 0 {
		owned = ready
	}
	if len(owned) == 0 {
		return nil, false, nil
	}
	gated, isWriter := p.Owning(slices.MinFunc(owned, func(a, b *v1alpha1.MemberCluster) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name)
	return gated, isWriter, nil
}

// EditStatus stores an edit of a policy's status, unless it changes nothing. If the
// policy has changed since it was loaded, the error is a conflict, and the watch reports that change.
func (p Policies) EditStatus(ctx context.Context, policy *Policy, edit func(*v1alpha1.AccessPolicyStatus)) error {
	edited := policy.DeepCopy()
	if edit(&edited.Status); equality.Semantic.DeepEqual(edited.Status, policy.Status) {
		return nil
	}
	if err := p.Hub.Status().Patch(ctx, edited, client.MergeFromWithOptions(policy.AccessPolicy, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("writing the status of AccessPolicy %s: %w", policy.Name, err)
	}
	return nil
}
