// Package tunnel gives each Tunnel and ClusterTunnel a tunnel at Cloudflare, a
// Secret with its token, its routes and a Deployment of connectors.
//
// Its controllers run in the reconcile skeleton, which shows their errors in the object's status and retries. They
// leave the rules and DNS records to package routing. The exported functions also serve `warren check` and `warren prune`.
package tunnel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/fleet"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Config is what the controllers work with.
type Config struct {
	Env      reconcile.Env
	API      *cloudflareapi.API
	Router   *routing.Router
	Accounts account.Accounts
	Claims   *claim.Claims
	Rollouts rollout.Rollouts
	// Connectors has the connectors' image and pod settings, which a tunnel may override.
	Connectors rollout.Workload
	// ClusterNamespace has the Secrets and connectors of ClusterTunnels.
	ClusterNamespace string
}

// Tunnels returns the controller of Tunnels.
func (c Config) Tunnels() fleet.Controller {
	return controllerOf(c, routing.TunnelKind, routing.TunnelCRD, &v1alpha2.Tunnel{}, func(t *v1alpha2.Tunnel) *v1alpha2.Tunnel { return t })
}

// ClusterTunnels returns the controller of ClusterTunnels.
func (c Config) ClusterTunnels() fleet.Controller {
	controller := controllerOf(c, routing.ClusterTunnelKind, routing.ClusterTunnelCRD, &v1alpha2.ClusterTunnel{},
		func(t *v1alpha2.ClusterTunnel) *v1alpha2.Tunnel { return (*v1alpha2.Tunnel)(t) })
	controller.WholeCluster, controller.Home, controller.Requires = true, c.ClusterNamespace, []string{routing.ClusterTunnelCRD}
	next := controller.Reconciler
	// A cluster-scoped kind is left to the one registration of an API server that may write it.
	controller.Reconciler = mcreconcile.Func(func(ctx context.Context, req mcreconcile.Request) (ctrl.Result, error) {
		if member, _ := fleet.MemberFrom(ctx); !member.Primary {
			return ctrl.Result{}, nil
		}
		return next.Reconcile(ctx, req)
	})
	return controller
}

// reconciler handles one reconcile of one object. It treats a ClusterTunnel as a Tunnel with no namespace.
type reconciler struct {
	Config

	scope  *reconcile.Scope
	object *v1alpha2.Tunnel
	ref    routing.Ref
	holder claim.Holder
}

func controllerOf[T client.Object](c Config, kind, crd string, empty T, asTunnel func(T) *v1alpha2.Tunnel) fleet.Controller {
	do := func(work func(*reconciler, context.Context) error) func(context.Context, *reconcile.Scope, T) error {
		return func(ctx context.Context, scope *reconcile.Scope, obj T) error {
			if obj.GetNamespace() == "" {
				scope.Namespace = c.ClusterNamespace
			}
			return work(&reconciler{c, scope, asTunnel(obj), routing.Ref(client.ObjectKeyFromObject(obj)), claim.HolderOf(scope)}, ctx)
		}
	}
	return reconcile.Controller(c.Env, reconcile.Definition[T]{
		Name: strings.ToLower(kind), Kind: empty, CRD: crd, Finalizer: routing.Finalizer,
		Conditions: func(t T) *[]metav1.Condition { return &asTunnel(t).Status.Conditions },
		Apply:      do((*reconciler).apply),
		Finalize:   do((*reconciler).finalize),
		Detach:     do((*reconciler).detach),
		Gone:       do((*reconciler).gone),
		Exports:    exports(c, asTunnel),
		// A tunnel's rules must still be protected and removed while an annotation is refused.
		ObeysAnnotations: true,
		Watches:          append(watches(kind), c.policyWatches(kind)...),
		Initial:          c.Claims.ReconcileHolders(kind),
		Stopped:          func(cluster multicluster.ClusterName) { c.Router.ForgetCluster(cluster, kind) },
	})
}

func (r *reconciler) apply(ctx context.Context) error {
	if err := cmp.Or(r.checkBeforeFirstUse(), r.checkTakeoverAllowed(ctx)); err != nil {
		r.Router.Status.Fail(r.scope, r.ref, err)
		return err
	}
	stored, err := r.readSecret(ctx)
	if err != nil {
		return err
	}
	caPool, caPoolErr := r.readCAPool(ctx)
	req := routing.Request{Object: r.object, CAFiles: slices.Collect(maps.Keys(caPool)), CAPoolMissing: caPoolErr != nil}
	connectors := connectorRequest{caPool: caPool, caPoolMissing: req.CAPoolMissing}

	if connectors.token, err = r.ensureTunnel(ctx, &req.Target, stored); err != nil {
		return r.applyWithoutTunnel(ctx, req, connectors, stored, err)
	}
	var routeErr error
	if connectors.routes, routeErr = r.Router.Sync(ctx, r.scope, req); failure.IsInterrupted(routeErr) || errors.Is(routeErr, routing.ErrOwnedElsewhere) {
		return routeErr
	}
	if routeErr == nil {
		routeErr = r.releaseFormerTunnels(ctx, req.Target)
	}
	if routeErr == nil && req.Tunnel.Local && r.object.Spec.RemoteConfig {
		routeErr = confirmRemote(ctx, &req.Target)
	}
	r.object.Status.ConfigSource = cloudflareapi.SourceCloudflare
	if req.Tunnel.Local {
		r.object.Status.ConfigSource = cloudflareapi.SourceLocal
	}
	pods, podsErr := r.applyConnectors(ctx, connectors)
	err = errors.Join(caPoolErr, routeErr, podsErr, req.Grants.Allows(r.ref.Namespace, ""))
	if connectors.routes == nil || failure.IsInterrupted(podsErr) {
		return err
	}
	r.setProtectionCondition(connectors.routes.Unprotected)
	notServing := r.reportConnectors(ctx, req.Target, connectors.routes, pods, cmp.Or(podsErr, caPoolErr))
	// What the user has to correct comes first, and is often why no connector serves.
	return cmp.Or(err, notServing)
}

// applyWithoutTunnel does what it can for an object whose tunnel could not be found or created, and returns that cause.
func (r *reconciler) applyWithoutTunnel(ctx context.Context, req routing.Request, connectors connectorRequest, stored tunnelSecret, cause error) error {
	r.Router.Status.Fail(r.scope, r.ref, cause)
	if r.isCopy(stored, cause) {
		// Connectors that were restored with a copy would take a share of the original's traffic.
		_, stopErr := r.scaleToZero(ctx)
		return errors.Join(cause, stopErr)
	}
	if errors.Is(cause, routing.ErrOwnedElsewhere) || (len(r.tunnelClaims()) == 0 && !stored.controlled) {
		return cause
	}
	// Connectors need only the token that the spoke has, so they are looked after regardless.
	connectors.token = stored.token
	_, podsErr := r.applyConnectors(ctx, connectors)
	return errors.Join(cause, r.removeWithoutSecret(ctx, req, cause), podsErr)
}

func (r *reconciler) takeoverPending() bool {
	return takeover.IsPending(r.object, len(r.tunnelClaims()) > 0)
}

func (r *reconciler) checkTakeoverAllowed(ctx context.Context) error {
	if !r.takeoverPending() {
		return nil
	}
	return takeover.CheckAllowed(ctx, r.scope)
}

// setProtectionCondition names someone else's rule that lacks the tunnel's protection. Warren may not change such a rule.
func (r *reconciler) setProtectionCondition(rule *cloudflareapi.Rule) {
	if rule == nil {
		meta.RemoveStatusCondition(&r.object.Status.Conditions, v1alpha2.ConditionAllRulesProtected)
		return
	}
	r.scope.SetCondition(&r.object.Status.Conditions, v1alpha2.ConditionAllRulesProtected, false, "OthersRule", fmt.Sprintf(
		"the rule for %s is not Warren's, and lacks the tunnel's access or ipRules; protect or remove it at Cloudflare", routing.RequestsOf(*rule)))
}

// checkBeforeFirstUse keeps a new tunnel from being created while its annotations or allowedBindings have a mistake.
// Once a tunnel serves, such a mistake only keeps rules from being added, so that they can still be protected or removed.
func (r *reconciler) checkBeforeFirstUse() error {
	if r.object.Status.TunnelID != "" {
		return nil
	}
	if err := r.scope.Annotations.Err(); err != nil {
		return failure.Stalled(r.scope.Annotations.Reason(), "%w", err)
	}
	return routing.CheckAllowedBindings(r.object.Spec)
}

// ensureTunnel fills in the Target, finds or creates the object's tunnel, and stores that tunnel's token in the spoke.
func (r *reconciler) ensureTunnel(ctx context.Context, t *routing.Target, stored tunnelSecret) (cloudflareapi.Token, error) {
	if err := Validate(r.object.Spec); err != nil {
		return "", err
	}
	access, err := r.Accounts.ForObject(ctx, r.scope, r.credentialRequest())
	if err != nil {
		return "", err
	}
	// The zone comes first, so that a mistyped domain creates nothing.
	if *t, err = r.targetWithDomain(ctx, access); err != nil {
		return "", err
	}
	details := r.object.Spec.Cloudflare
	if err := account.SaveCopy(ctx, r.scope, access, details.APITokenKey, details.APIKeyKey); err != nil {
		return "", err
	}
	created := WantsNew(r.object.Spec)
	if created {
		t.Tunnel, err = r.ensureNewTunnel(ctx, *t, stored)
	} else {
		t.Tunnel, err = r.useExistingTunnel(ctx, *t, stored)
	}
	if err != nil {
		return "", err
	}
	status := &r.object.Status
	if status.TunnelID != t.Tunnel.ID {
		status.AppliedConfigVersion = nil
	}
	status.AccountID, status.ZoneID, status.TunnelID, status.TunnelName = t.Tunnel.AccountID, t.Domain.ID, t.Tunnel.ID, t.Tunnel.Name
	status.Credential, status.Created = access.String(), &created
	r.chooseRuleStore(t)

	token, err := r.tokenOf(ctx, *t, access)
	if err != nil {
		return "", err
	}
	stored = tunnelSecret{token: token, owner: r.asOwner()}
	if !created {
		stored.existingID = t.Tunnel.ID
	}
	return token, r.scope.Apply(ctx, stored.object(r.object))
}

// chooseRuleStore keeps a locally configured tunnel's rules in their file until its user asks for remoteConfig.
func (r *reconciler) chooseRuleStore(t *routing.Target) {
	switch file, created := (localRules{r.scope, r.object, t.Tunnel.ID}), WantsNew(r.object.Spec); {
	case !t.Tunnel.Local:
		t.UseRemoteRules(created, nil)
	case r.object.Spec.RemoteConfig:
		t.UseRemoteRules(created, file)
	default:
		t.Rules, t.PodsOutdated = file, file.podsOutdated
	}
}

// confirmRemote lets connectors keep their file until Cloudflare says that it serves their rules.
func confirmRemote(ctx context.Context, t *routing.Target) error {
	now, err := t.API.Tunnel(ctx, t.Tunnel.AccountID, t.Tunnel.ID)
	if err != nil {
		return err
	}
	if now.ID == "" || now.Local {
		return failure.Stalled("StillLocal", "Cloudflare has the rules, but still calls the tunnel locally configured; migrate it in the dashboard, or unset remoteConfig")
	}
	t.Tunnel = now
	return nil
}

// removeWithoutSecret lets bindings be deleted after the Secret with the credential has been, by using the saved copy.
func (r *reconciler) removeWithoutSecret(ctx context.Context, req routing.Request, cause error) error {
	// Without its Secret an object falls back to the hub's accounts, which gives the other causes.
	if !failure.Is(cause, failure.SecretMissing, account.NotGranted, account.Ambiguous, zoneNotFound, accountChanged) {
		return nil
	}
	if _, err := account.ReleaseDeletedCopy(ctx, r.scope); err != nil {
		return err
	}
	saved, found, err := account.SavedCopy(ctx, r.scope)
	if !found || !r.hasDeletedBindings(ctx) {
		return err
	}
	if req.Target, err = r.targetWithDomain(ctx, saved); err != nil {
		return err
	}
	if req.Tunnel, err = req.API.Tunnel(ctx, req.Domain.Account.ID, r.object.Status.TunnelID); err != nil || req.Tunnel.ID == "" {
		return err
	}
	r.chooseRuleStore(&req.Target)
	req.PauseBindings = true
	synced, err := r.Router.Sync(ctx, r.scope, req)
	if synced != nil {
		r.Router.Status.Report(r.scope, r.ref, synced, routing.ConnectorStatus{})
	}
	r.Router.Status.Fail(r.scope, r.ref, cause)
	return err
}

func (r *reconciler) readCAPool(ctx context.Context) (map[string][]byte, error) {
	name := strings.TrimSpace(r.object.Spec.OriginCAPool)
	if name == "" {
		return nil, nil
	}
	pool, err := account.NamedSecret(ctx, r.scope, name)
	if err != nil {
		return nil, fmt.Errorf("spec.originCaPool: %w", err)
	}
	return pool.Data, nil
}
