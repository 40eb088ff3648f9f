package accesspolicy

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
)

// Unreadable says that the hub may have policies which this replica cannot read.
var Unreadable = &failure.Cause{Reason: "AccessPoliciesUnreadable"}

// Confirm asks the hub's API server whether a Set has every policy as it is now. After an error, no new name may be
// published with a hub's credential: a policy that the cache has yet to show, or that the hub may not read, might cover it.
// A hub without the CRD has no policies, and passes.
func (p Policies) Confirm(ctx context.Context, loaded Set) error {
	stored := &metav1.PartialObjectMetadataList{}
	stored.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("AccessPolicyList"))
	switch err := p.HubAPI.List(ctx, stored, client.InNamespace(p.Namespace)); {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return Unreadable.Stalled("the hub may not list its AccessPolicies; apply this release's roles to the hub, and restart it")
	case err != nil:
		return fmt.Errorf("listing AccessPolicies: %w", err)
	case len(stored.Items) > 0 && !loaded.IsReadable():
		return Unreadable.Stalled("the hub has AccessPolicies, and was started before it could read them; restart it")
	}
	for _, policy := range stored.Items {
		if known := loaded.Get(policy.Name); known == nil || known.UID != policy.UID || known.Generation != policy.Generation {
			return failure.Waiting("AccessPending", "the hub has yet to see a change to its AccessPolicies")
		}
	}
	return nil
}
