package tunnel

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	podRecheck = time.Second
	// drainTime bounds the wait for connectors to finish their requests, since pods on a dead node never stop.
	drainTime = time.Minute
)

func (r *reconciler) children() []client.Object {
	meta := childMeta(r.object)
	return []client.Object{
		&appsv1.Deployment{ObjectMeta: meta}, &policyv1.PodDisruptionBudget{ObjectMeta: meta}, &corev1.ConfigMap{ObjectMeta: meta}, &corev1.Secret{ObjectMeta: meta},
	}
}

// finalize goes from the outside in: DNS, connectors, the tunnel, and last the Secret that proves whose the tunnel is.
func (r *reconciler) finalize(ctx context.Context) error {
	r.Router.Forget(r.scope, r.ref)
	if err := errors.Join(r.checkTakeoverAllowed(ctx), r.scope.ConfirmDeletion(ctx)); err != nil {
		return err
	}
	stored, err := r.readSecret(ctx)
	if err != nil {
		return err
	}
	remove, accountID := r.scope.Remove, cmp.Or(r.accountID(), stored.accountID())
	// A copy that never got a tunnel needs no credential to go.
	if accountID != "" && !r.isCopy(stored, nil) {
		err = r.deleteAtCloudflare(ctx, accountID, stored)
	}
	switch {
	case r.isCopy(stored, err):
		remove = r.scope.RemoveRestored
	case errors.Is(err, routing.ErrOwnedElsewhere):
		if err := r.release(ctx, r.allClaims()); err != nil {
			return err
		}
	case failure.NeedsUser(err):
		return reconcile.WithDetachHint(err)
	case err != nil:
		return err
	}
	for _, child := range r.children() {
		if err := remove(ctx, child); err != nil {
			return err
		}
	}
	return r.Claims.EndIntent(ctx, intentOf(r.holder))
}

func (r *reconciler) deleteAtCloudflare(ctx context.Context, accountID string, stored tunnelSecret) error {
	access, err := r.Accounts.ForCleanup(ctx, r.scope, r.credentialRequest())
	if err != nil {
		return err
	}
	t, err := r.newTarget(ctx, access)
	if err != nil {
		return err
	}
	t.Zones = cloudflareapi.ZonesIn(t.Zones, accountID)
	t.Domain, _ = Domain(t.Zones, v1alpha2.CloudflareDetails{Domain: r.object.Spec.Cloudflare.Domain}) // Claims name the zones that matter.
	if t.Tunnel, err = r.findTunnel(ctx, t, accountID, stored); err != nil {
		return err
	}
	held := r.Claims.Get(routing.TunnelKey(t.Tunnel))
	if claim.Admits(held, r.holder) != nil && (len(r.tunnelClaims()) > 0 || !stored.isFor(t.Tunnel)) {
		t.Tunnel = cloudflareapi.Tunnel{} // The tunnel is another object's, so only this object's records are removed.
	}
	if t.Tunnel.ID != "" {
		if err := r.checkOwnership(ctx, t, t.Tunnel, stored); err != nil {
			return err
		}
	}
	pending := r.takeoverPending()
	created := ptr.Deref(r.object.Status.Created, WantsNew(r.object.Spec) && (!pending || takeover.CheckName(r.object.Spec.NewTunnel, t.Tunnel.Name) == nil))
	if claim.Find(held, r.holder) != nil {
		created = held.Created
	}
	if t.Tunnel.ID != "" && !t.Tunnel.Local && !created {
		t.UseRemoteRules(created, nil)
	}
	if err := r.Router.RemoveAll(ctx, r.scope, t, takeover.Leftovers{All: pending || created}, pending); err != nil {
		return err
	}
	if err := r.stopConnectors(ctx); err != nil {
		return err
	}
	if t.Tunnel.ID != "" && created {
		log.FromContext(ctx).Info("Deleting a tunnel", "tunnel", t.Tunnel.Name)
		if err := t.API.DeleteTunnel(ctx, t.Tunnel); err != nil {
			return err
		}
	}
	if err := r.releaseFormerTunnels(ctx, t); err != nil {
		return err
	}
	return r.Claims.Release(ctx, routing.TunnelKey(t.Tunnel), r.holder)
}

// stopConnectors scales the connectors to zero and waits for them, because Cloudflare deletes no tunnel that has connections.
func (r *reconciler) stopConnectors(ctx context.Context) error {
	running, err := r.scaleToZero(ctx)
	if err != nil {
		return err
	}
	if running.Status.Replicas+ptr.Deref(running.Status.TerminatingReplicas, 0) > 0 && r.scope.Now().Sub(r.object.DeletionTimestamp.Time) < drainTime {
		r.scope.RequeueAfter(podRecheck)
		return failure.Waiting("ConnectorsStopping", "the tunnel is deleted once its connectors have stopped")
	}
	return nil
}

// detach keeps the connectors and their token from the garbage collector. A new
// object of the same name takes them over.
func (r *reconciler) detach(ctx context.Context) error {
	var errs []error
	for _, child := range r.children() {
		errs = append(errs, r.scope.Orphan(ctx, child))
	}
	if err := errors.Join(errs...); err != nil || r.scope.Policy == reconcile.Manage {
		return errors.Join(err, account.DeleteCopy(ctx, r.scope))
	}
	return r.releaseClaims(ctx)
}

func (r *reconciler) gone(ctx context.Context) error {
	r.Router.Forget(r.scope, r.ref)
	if len(r.allClaims()) > 0 {
		// Objects that go with their CRD keep their claims for when the CRD is back.
		if err := r.scope.ConfirmDeletion(ctx); failure.Is(err, reconcile.CRDTerminating) {
			return account.DeleteCopy(ctx, r.scope)
		} else if err != nil {
			return err
		}
	}
	if err := r.releaseClaims(ctx); err != nil {
		return err
	}
	return r.releaseIfTunnelDeleted(ctx)
}

// releaseIfTunnelDeleted releases a deleted object's claims in a hub's account, unless it has left a tunnel
// there. A restore of the hub brings back the claims of an object that was finalized after the snapshot.
func (r *reconciler) releaseIfTunnelDeleted(ctx context.Context) error {
	for _, held := range r.tunnelClaims() {
		access, err := r.Accounts.ForCleanup(ctx, r.scope, r.credentialRequest())
		if failure.NeedsUser(err) || (err == nil && access.Hub == nil) {
			return nil // Without the account nothing can be learned of the tunnel, so the claims stay.
		} else if err != nil {
			return err
		}
		tunnel, err := r.API.HubClient(access.Secret, r.scope.FreshSince).Tunnel(ctx, held.Scope, held.Name)
		if err != nil || tunnel.ID != "" {
			return err
		}
	}
	return r.release(ctx, slices.DeleteFunc(r.allClaims(), claim.IsIntent))
}

func (r *reconciler) allClaims() []*claim.Spec {
	return slices.Concat(r.Claims.HeldBy(r.holder, v1alpha1.ClaimHostname), r.Claims.HeldBy(r.holder, v1alpha1.ClaimTunnel))
}

// releaseClaims is for an object that leaves things at Cloudflare, where their marks still guard
// them. Claims in a hub's account are kept, so that they count against limits and grants.
func (r *reconciler) releaseClaims(ctx context.Context) error {
	inHubAccount := func(held *claim.Spec) bool { return claim.Find(held, r.holder).Account != "" }
	if err := r.release(ctx, slices.DeleteFunc(r.allClaims(), inHubAccount)); err != nil {
		return err
	}
	return account.DeleteCopy(ctx, r.scope)
}

func (r *reconciler) release(ctx context.Context, claims []*claim.Spec) error {
	for _, held := range claims {
		if err := r.Claims.Release(ctx, claim.KeyOf(held), r.holder); err != nil {
			return err
		}
	}
	return nil
}
