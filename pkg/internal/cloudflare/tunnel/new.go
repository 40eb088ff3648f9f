package tunnel

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	suffixLength  = 8
	finishTimeout = 2 * time.Minute
)

// ensureNewTunnel returns the tunnel that was created for the object, and creates or renames it as spec.newTunnel says.
func (r *reconciler) ensureNewTunnel(ctx context.Context, t routing.Target, stored tunnelSecret) (cloudflareapi.Tunnel, error) {
	if err := r.checkSameChoice(true); err != nil {
		return cloudflareapi.Tunnel{}, err
	}
	accountID, wanted := t.Domain.Account.ID, strings.TrimSpace(r.object.Spec.NewTunnel.Name)
	tunnel, err := r.findTunnel(ctx, t, accountID, stored)
	if err != nil {
		return tunnel, err
	}
	namesake, err := t.API.TunnelNamed(ctx, accountID, wanted)
	if err != nil {
		return tunnel, err
	}
	taken := namesake.ID != "" && namesake.ID != tunnel.ID
	if tunnel.ID == "" {
		return r.createTunnel(ctx, t, stored, wanted, taken)
	}
	if err := r.checkOwnership(ctx, t, tunnel, stored); err != nil {
		return tunnel, err
	}
	if err := takeover.CheckName(r.object.Spec.NewTunnel, tunnel.Name); err != nil && r.takeoverPending() {
		return tunnel, err
	}
	if err := r.claimTunnel(ctx, t, tunnel); err != nil {
		return tunnel, err
	}
	if r.object.Status.TunnelID == "" && stored.pendingSecret == "" {
		if err := r.keepLeftoverRoutes(ctx, t, tunnel); err != nil {
			return tunnel, err
		}
	}

	switch suffix, suffixed := strings.CutPrefix(tunnel.Name, wanted+"-"); {
	case tunnel.Name == wanted, suffixed && len(suffix) == suffixLength && t.Grants.Account != "":
		return tunnel, nil
	case taken && t.Grants.Account == "":
		return tunnel, nameTaken(wanted)
	case taken:
		wanted = withSuffix(wanted, tunnel.ID)
	}
	err = t.API.RenameTunnel(ctx, tunnel, wanted)
	tunnel.Name = wanted
	return tunnel, err
}

func nameTaken(name string) error {
	return failure.Stalled("NameTaken",
		"the account has a tunnel named %q that this object did not create; choose another newTunnel.name, or use existingTunnel", name)
}

// withSuffix makes a name unique in a hub's account, where one cluster must not be able to block another's tunnel by taking its name.
func withSuffix(name, unguessable string) string {
	return name + "-" + names.Digest(unguessable)[:suffixLength]
}

func (r *reconciler) createTunnel(ctx context.Context, t routing.Target, stored tunnelSecret, name string, taken bool) (tunnel cloudflareapi.Tunnel, _ error) {
	if err := t.Grants.Allows(r.ref.Namespace, ""); err != nil {
		return tunnel, err
	}
	if taken && t.Grants.Account == "" {
		return tunnel, cmp.Or(r.Claims.EndIntent(ctx, intentOf(t.Holder)), nameTaken(name))
	}
	// Any tunnel that the object still claims has been deleted at Cloudflare. A claim that
	// says which names are under an AccessPolicy stays until the new tunnel's has taken that over.
	if err := r.release(ctx, slices.DeleteFunc(r.tunnelClaims(), claim.RecordsAccessPolicy)); err != nil {
		return tunnel, err
	}
	// An earlier attempt may yet land, so its secret is kept.
	pending := stored
	if stored.owner.isOtherObject(r.holder) {
		pending = tunnelSecret{}
	}
	pending.owner = r.asOwner()
	pending.pendingAccount, pending.pendingName, pending.pendingSecret = t.Domain.Account.ID, name, cmp.Or(pending.pendingSecret, newSecret())
	if taken {
		pending.pendingName = withSuffix(name, pending.pendingSecret)
	}

	limit := t.Grants.Limit(v1alpha1.ClaimTunnel, r.ref.Namespace, "")
	if slices.ContainsFunc(r.tunnelClaims(), claim.RecordsAccessPolicy) && limit != claim.NoLimit {
		limit++ // The deleted tunnel's claim must not take the place of its replacement.
	}
	err := r.Claims.Create(ctx, intentOf(t.Holder), limit, r.scope.Now(), func() (err error) {
		// After a field conflict the tunnel's secret may not be stored, and nothing would prove whose the tunnel is.
		if err := cmp.Or(r.scope.Apply(ctx, pending.object(r.object)), r.scope.ChildProblem()); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Creating a tunnel", "tunnel", pending.pendingName)
		// A spoke can end this reconcile at will, and must not get an unclaimed tunnel by that.
		finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
		defer cancel()
		if tunnel, err = t.API.CreateTunnel(finishing, pending.pendingAccount, pending.pendingName, pending.pendingSecret); err != nil {
			return err
		}
		return r.claimTunnel(finishing, t, tunnel)
	})
	// Subscribing any earlier would retry a refused call at once, because the end of its own intent lowers the usage.
	if failure.Is(err, claim.LimitReached) {
		usage := claim.Usage{Account: t.Holder.Account, Cluster: t.Holder.Cluster, Type: v1alpha1.ClaimTunnel}
		r.Claims.SubscribeToUsage(r.scope, usage)
		return tunnel, cmp.Or(r.Claims.Room(usage, limit), failure.ErrStale)
	}
	return tunnel, err
}

func intentOf(holder claim.Holder) claim.Intent {
	return claim.Intent{Provider: v1alpha1.ProviderCloudflare, Type: v1alpha1.ClaimTunnel, Holder: holder}
}

// claimTunnel claims a tunnel that the object has been found to own. The claim takes the place of any intent, also under the limit.
func (r *reconciler) claimTunnel(ctx context.Context, t routing.Target, tunnel cloudflareapi.Tunnel) error {
	key, limit := routing.TunnelKey(tunnel), t.Grants.Limit(v1alpha1.ClaimTunnel, r.ref.Namespace, "")
	if intended := claim.Find(r.Claims.Get(intentOf(t.Holder).Key()), t.Holder); intended != nil && intended.Account == t.Holder.Account {
		limit = claim.NoLimit
	}
	r.Claims.Subscribe(r.scope, key)
	if _, err := r.Claims.EditWithinLimit(ctx, key, t.Holder, limit, func(spec *claim.Spec) error {
		if claim.Find(spec, t.Holder) == nil {
			spec.Created, spec.Released = WantsNew(r.object.Spec), nil
		}
		// A take-over annotation that has had its effect works again once it has been removed and put back.
		if spec.TakenOverBy = ""; spec.UsedTakeOver != r.takeOverAnnotation() {
			spec.UsedTakeOver = ""
		}
		return claim.Join(spec, t.Holder)
	}); err != nil {
		return err
	}
	return r.Claims.EndIntent(ctx, intentOf(t.Holder))
}

// checkSameChoice refuses a change between newTunnel and existingTunnel. The schema does too, but two edits in a row get around it.
func (r *reconciler) checkSameChoice(creates bool) error {
	created := r.object.Status.Created
	if held := r.tunnelClaims(); len(held) > 0 {
		created = &held[0].Created
	}
	if created != nil && *created != creates {
		return failure.Stalled("InvalidSpec", "the choice between newTunnel and existingTunnel cannot change; change it back, and create another %s", r.ref.Kind())
	}
	return nil
}

// findTunnel returns the tunnel that the object has or was copied with, which is empty if there is none.
func (r *reconciler) findTunnel(ctx context.Context, t routing.Target, accountID string, stored tunnelSecret) (cloudflareapi.Tunnel, error) {
	var known []string
	for _, held := range r.tunnelClaims() {
		known = append(known, held.Name)
	}
	if t.Grants.Account == "" {
		// With its own credential, a spoke gains nothing by forging its status.
		known = append(known, r.object.Status.TunnelID)
	}
	if len(r.tunnelClaims()) == 0 {
		for _, released := range r.Claims.OfType(v1alpha1.ClaimTunnel) {
			if released.Created && released.Scope == accountID && isRecoveryOf(released, r.holder) && t.Grants.MayInherit(released.Rules) {
				known = append(known, released.Name)
			}
		}
	}
	for _, id := range known {
		if tunnel, err := t.API.Tunnel(ctx, accountID, id); err != nil || tunnel.ID != "" {
			return tunnel, err
		}
	}

	// The claim and the status are missing or behind, as after a crash or a restore.
	pending, err := t.API.TunnelNamed(ctx, accountID, stored.pendingName)
	if err != nil {
		return pending, err
	}
	if tunnel, err := tunnelWithSecret(ctx, t.API, pending, stored.pendingSecret); err != nil || tunnel.ID != "" {
		return tunnel, err
	}
	if stored.existingID != "" && WantsNew(r.object.Spec) {
		return cloudflareapi.Tunnel{}, nil
	}
	claims := stored.token.Claims()
	tunnel, err := t.API.Tunnel(ctx, accountID, claims.TunnelID)
	if err != nil {
		return tunnel, err
	}
	return tunnelWithSecret(ctx, t.API, tunnel, claims.Secret)
}

// keepLeftoverRoutes marks as detached the routes of a tunnel that outlived an earlier object, as
// after a restore, so that they are kept until their bindings are back too.
func (r *reconciler) keepLeftoverRoutes(ctx context.Context, t routing.Target, tunnel cloudflareapi.Tunnel) error {
	t.Tunnel = tunnel
	r.chooseRuleStore(&t)
	left, err := r.Router.LeftoverHostnames(ctx, t, r.scope.FreshSince)
	r.object.Status.DetachedHostnames = sets.List(sets.New(left...).Insert(r.object.Status.DetachedHostnames...))
	return err
}
