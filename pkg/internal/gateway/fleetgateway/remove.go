package fleetgateway

import (
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// errRemoved says that nothing of the FleetGateway is left to do in the cluster, so that its record can go.
var errRemoved = errors.New("the FleetGateway has been removed from the cluster")

// remove clears the statuses that Warren wrote, and deletes the children. It returns errRemoved once they have all gone.
func (r *reconciliation) remove(ctx context.Context) error {
	all, err := r.listIngresses(ctx)
	if err != nil {
		return err
	}
	outdated := outcomeFacts{gateway: r.name}.decide(nil, all)
	err = r.writeAddresses(ctx, outdated)
	if shared := r.sharedGateway(); shared != nil {
		if releaseErr := shared.Release(ctx); !reconcile.IsUnwatched(releaseErr) {
			err = errors.Join(err, releaseErr)
		}
	}
	if err := errors.Join(err, r.proxy.Prune(ctx, func(client.Object) bool { return true })); err != nil {
		return err
	}
	if len(outdated) == 0 && !hasChildrenLeft(r.proxy) {
		return errRemoved
	}
	for _, child := range r.proxy.Children() {
		if dataplane.IsPublication(child) {
			return failure.Waiting("Removing", "its hostnames are being removed; if this lasts, see %s/%s", child.GetNamespace(), child.GetName())
		}
	}
	return failure.Waiting("Removing", "its proxy and its tunnel are being removed from namespace %s", r.installed.Namespace)
}

// hasChildrenLeft does not count deleted access in another namespace, where a tenant's finalizer could hold it for ever.
func hasChildrenLeft(proxy *dataplane.Proxy) bool {
	return slices.ContainsFunc(proxy.Children(), func(child client.Object) bool {
		return child.GetDeletionTimestamp() == nil || !proxy.IsCrossNamespaceAccess(child)
	})
}
