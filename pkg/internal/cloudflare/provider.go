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
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
)

// hubProvider implements provider.Provider. The API supplies Verify.
type hubProvider struct {
	*cloudflareapi.API

	router *routing.Router
	// syncPeriod is as in reconcile.Env.
	syncPeriod time.Duration
}

func (hubProvider) Info() providerapi.Info { return cloudflareapi.Info }

// Withdraw acts on a tunnel's claim, which lists the tunnel's rules with their namespaces. A hostname's claim goes with its rules.
func (p hubProvider) Withdraw(ctx context.Context, w provider.Withdrawal) (next time.Time, _ error) {
	if w.Claim = p.tunnelToReview(w); w.Claim == nil {
		return next, nil
	}
	if w.Suspended {
		return next, p.router.RecordPolicies(ctx, targetOf(w))
	}
	due := slices.ContainsFunc(w.Claim.Rules, func(rule v1alpha1.ClaimedRule) bool {
		return rule.WithdrawAt != nil || (rule.Hostname != "" && w.Grants.Allows(rule.Grantee(), rule.Hostname) != nil)
	})
	if !due {
		if lacks, err := p.lacksProtection(ctx, w); !lacks {
			return next, err
		}
	}
	t, err := p.target(ctx, w, p.router.Clock.Now())
	if err != nil {
		return next, err
	}
	if next, err = p.router.Withdraw(ctx, t); errors.Is(err, routing.ErrOwnedElsewhere) {
		log.FromContext(ctx).V(1).Info("Withdrawing nothing", "reason", err.Error())
		return next, nil
	}
	return next, err
}

// tunnelToReview returns a tunnel's claim as it is. For a shared hostname that another
// candidate has under a different AccessPolicy, it returns the claim on the holder's tunnel.
func (p hubProvider) tunnelToReview(w provider.Withdrawal) *claim.Spec {
	if w.Claim.Type == v1alpha1.ClaimTunnel {
		return w.Claim
	}
	own := w.Holder.Candidate
	if own == nil || !slices.ContainsFunc(w.Claim.Holders, func(h claim.Holder) bool {
		return h.Candidate != nil && h.Candidate.AccessPolicy.Name != "" && h.Candidate.AccessPolicy.Name != own.AccessPolicy.Name
	}) {
		return nil
	}
	for _, held := range p.router.Claims.HeldBy(w.Holder, v1alpha1.ClaimTunnel) {
		if held.Name == own.TunnelID {
			return held
		}
	}
	return nil
}

// lacksProtection makes no call on a hub that has no use for AccessPolicies. Otherwise it shares the listings of the tunnel's own reconciles.
func (p hubProvider) lacksProtection(ctx context.Context, w provider.Withdrawal) (bool, error) {
	policies, err := p.router.Policies.Load(ctx)
	if err != nil || (policies.IsEmpty() && !claim.RecordsAccessPolicy(w.Claim) && w.Holder.Candidate == nil) {
		return false, err
	}
	t, err := p.target(ctx, w, p.router.Clock.Now().Add(-p.syncPeriod/2))
	if err != nil {
		return false, err
	}
	return p.router.LacksProtection(ctx, t)
}

// targetOf returns the claim's tunnel, with no way to reach Cloudflare.
func targetOf(w provider.Withdrawal) routing.Target {
	t := routing.Target{Tunnel: cloudflareapi.Tunnel{AccountID: w.Claim.Scope, ID: w.Claim.Name}, Holder: w.Holder, Grants: w.Grants}
	t.Holder.Shared, t.Holder.Candidate = false, nil
	return t
}

// target returns the claim's tunnel, with a client whose reads are no older than since.
func (p hubProvider) target(ctx context.Context, w provider.Withdrawal, since time.Time) (t routing.Target, _ error) {
	access, err := w.Open(ctx)
	if err != nil {
		return t, err
	}
	t = targetOf(w)
	t.API = p.HubClient(access.Secret, since)
	if t.Tunnel, err = t.API.Tunnel(ctx, w.Claim.Scope, w.Claim.Name); err != nil {
		return t, err
	}
	if t.Tunnel.ID != "" && !t.Tunnel.Local {
		t.UseRemoteRules(w.Claim.Created, nil)
	}
	// The records of a tunnel that was deleted at Cloudflare must go too.
	t.Tunnel.AccountID, t.Tunnel.ID = w.Claim.Scope, w.Claim.Name
	return t, nil
}
