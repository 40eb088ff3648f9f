// Package takeover knows what cloudflare-operator leaves behind: its Lease, its label on a tunnel's object and its TXT
// records. Packages tunnel and routing ask it whether they may adopt a thing in place. Its errors are meant for the
// object's status. Package preview forecasts a takeover for `warren check`. strrl.go knows the DNS records of
// STRRL's cloudflare-tunnel-ingress-controller, whose Ingresses a FleetGateway takes over.
package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// operatorLease is the Lease that cloudflare-operator's leader renews.
	operatorLease = "9f193cf8.cfargotunnel.com"
	// operatorLabel is a label that cloudflare-operator puts on each tunnel's object.
	operatorLabel = "cfargotunnel.com/id"
)

// CheckOperatorStopped returns an error while cloudflare-operator leads in any namespace.
func CheckOperatorStopped(ctx context.Context, spoke client.Reader, now time.Time) error {
	leases := &coordinationv1.LeaseList{}
	if err := spoke.List(ctx, leases, client.MatchingFields{"metadata.name": operatorLease}); err != nil {
		return fmt.Errorf("cannot tell whether cloudflare-operator has stopped: %w", err)
	}
	for _, lease := range leases.Items {
		duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		if ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && now.Before(lease.Spec.RenewTime.Add(duration)) {
			return fmt.Errorf("cloudflare-operator still holds its Lease in namespace %s; scale its Deployment to 0", lease.Namespace)
		}
	}
	return nil
}

// IsPending reports whether cloudflare-operator gave an object its tunnel, and Warren has yet to claim that tunnel.
func IsPending(object *v1alpha2.Tunnel, claimed bool) bool {
	return !claimed && object.Status.TunnelID != "" && object.Status.Created == nil && object.Labels[operatorLabel] != ""
}

// CheckAllowed returns why a pending takeover must wait. Someone may have applied Warren's CRDs
// over cloudflare-operator's, and so started Warren's controllers without asking for a takeover.
func CheckAllowed(ctx context.Context, scope *reconcile.Scope) error {
	if !slices.Contains(scope.Member.Spec.Adopt, v1alpha1.AdoptCloudflare) {
		return failure.Stalled("NotAdopted", "cloudflare-operator set this up; stop it, and add cloudflare to spec.adopt of MemberCluster %s on the hub", scope.Member.Name)
	}
	if err := CheckOperatorStopped(ctx, scope.APIReader, scope.Now()); err != nil {
		return failure.Waiting("NotAdopted", "the takeover waits: %w", err)
	}
	return nil
}

// CheckName guards the pending takeover of a newTunnel. Under cloudflare-operator the object may have been
// edited from existingTunnel to newTunnel, and Warren must not come to delete a tunnel that someone else made.
func CheckName(wanted *v1alpha2.NewTunnel, actual string) error {
	if actual == strings.TrimSpace(wanted.Name) {
		return nil
	}
	return failure.Stalled("NameDiffers", "the tunnel is named %q, so it may not have been created for this object; "+
		"set newTunnel.name to that to take it over, and have it deleted with the object", actual)
}
