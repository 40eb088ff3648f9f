package cloudflare

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// hubProvider implements provider.Provider. The API supplies Verify.
type hubProvider struct {
	*cloudflareapi.API

	router *routing.Router
}

func (hubProvider) Info() providerapi.Info { return cloudflareapi.Info }

// Withdraw acts on a tunnel's claim, which lists the tunnel's rules with their namespaces. A hostname's claim goes with its rules.
func (p hubProvider) Withdraw(ctx context.Context, w provider.Withdrawal) (next time.Time, _ error) {
	if !slices.ContainsFunc(w.Claim.Rules, func(rule v1alpha1.ClaimedRule) bool {
		return rule.WithdrawAt != nil || (rule.Hostname != "" && w.Grants.Allows(rule.Grantee(), rule.Hostname) != nil)
	}) {
		return next, nil
	}
	access, err := w.Open(ctx)
	if err != nil {
		return next, err
	}
	t := routing.Target{API: p.HubClient(access.Secret, p.router.Clock.Now()), Holder: w.Holder, Grants: w.Grants}
	if t.Tunnel, err = t.API.Tunnel(ctx, w.Claim.Scope, w.Claim.Name); err != nil {
		return next, err
	}
	if t.Tunnel.ID != "" && !t.Tunnel.Local {
		t.UseRemoteRules(w.Claim.Created, nil)
	}
	// The records of a tunnel that was deleted at Cloudflare must go too.
	t.Tunnel.AccountID, t.Tunnel.ID = w.Claim.Scope, w.Claim.Name
	if next, err = p.router.Withdraw(ctx, t); errors.Is(err, routing.ErrOwnedElsewhere) {
		log.FromContext(ctx).V(1).Info("Withdrawing nothing", "reason", err.Error())
		return next, nil
	}
	return next, err
}
