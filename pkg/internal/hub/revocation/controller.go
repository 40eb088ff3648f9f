// Package revocation takes names away from clusters that have lost their grants, and closes names that lack their AccessPolicy.
//
// Its controller runs in every replica, for the clusters that the replica owns. It works
// from the hub's claims alone, so a spoke cannot keep a name by cutting the hub off, by a
// reconcile policy or by dropping a finalizer. The provider's Withdraw does the taking, and is retried until it succeeds.
package revocation

import (
	"context"
	"net/url"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	withdrawTimeout = 2 * time.Minute
	retryInterval   = 5 * time.Second
)

// Reconciler reconciles FleetClaims against the grants.
type Reconciler struct {
	Env       reconcile.Env
	Accounts  account.Accounts
	Policies  accesspolicy.Policies
	Providers provider.ByName
	// Owning returns a context that may write for a cluster, if this replica owns it.
	Owning func(cluster string) (context.Context, bool)
	// LabelsOf returns the labels by which grants select a cluster.
	LabelsOf func(*v1alpha1.MemberCluster) labels.Set
}

// Controller returns the hub controller.
func (r Reconciler) Controller() fleet.Controller {
	// Every account's claims are reviewed, because one account's grants can decide who may share a name with another's.
	toAllClaims := func(ctx context.Context, hub client.Reader, changed client.Object) []types.NamespacedName {
		return claimsInHubAccounts(ctx, hub, client.InNamespace(changed.GetNamespace()))
	}
	watches := []fleet.Watch{
		{Object: &v1alpha1.FleetClaim{}, Map: toItselfAndCovering},
		account.Watch(toAllClaims),
		// A cluster's labels select its grants, and its status shows when it comes to this replica.
		{Object: &v1alpha1.MemberCluster{}, Map: func(ctx context.Context, hub client.Reader, changed client.Object) []types.NamespacedName {
			// Until the start every claim is still waiting for its first review, which will see this change.
			if !r.Env.HasStarted() {
				return nil
			}
			return claimsInHubAccounts(ctx, hub, client.InNamespace(changed.GetNamespace()), claim.HeldInCluster(changed.GetName()))
		}},
	}
	if r.Accounts.ReadsFleetGateways {
		watches = append(watches, fleet.Watch{Object: &v1alpha1.FleetGateway{}, Changed: reconcile.BeyondStatus, Map: toAllClaims})
	}
	watches = append(watches, r.Policies.HubWatches(toAllClaims)...)
	return fleet.Controller{Name: "revocation", Reconciler: r, Watches: watches}
}

// toItselfAndCovering names a claim. If that is on a URL which opted in to an AccessPolicy, it
// also names the claims whose URLs could get the requests for that hostname, and so need the policy too.
func toItselfAndCovering(ctx context.Context, hub client.Reader, changed client.Object) []types.NamespacedName {
	keys, spec := []types.NamespacedName{client.ObjectKeyFromObject(changed)}, &changed.(*v1alpha1.FleetClaim).Spec
	optedIn := func(h claim.Holder) bool { return h.AccessPolicy.Name != "" && h.AccessPolicy.Pattern == "" }
	if spec.Type != v1alpha1.ClaimURL || !slices.ContainsFunc(spec.Holders, optedIn) {
		return keys
	}
	host := hostOf(spec)
	return append(keys, reconcile.Matching(ctx, hub, &v1alpha1.FleetClaimList{}, changed.GetNamespace(), func(other *v1alpha1.FleetClaim) bool {
		return other.Spec.Type == v1alpha1.ClaimURL && other.Name != changed.GetName() && hostname.Covers(hostOf(&other.Spec), host)
	})...)
}

// hostOf returns the host in a claim on a URL.
func hostOf(spec *claim.Spec) string {
	parsed, err := url.Parse(spec.Name)
	if err != nil {
		return spec.Name
	}
	return parsed.Hostname()
}

func usesHubAccount(h claim.Holder) bool { return h.Account != "" }

// claimsInHubAccounts names those of the selected claims that have a holder with a hub's credential.
func claimsInHubAccounts(ctx context.Context, hub client.Reader, selection ...client.ListOption) (keys []types.NamespacedName) {
	claims, err := reconcile.ListCached(ctx, hub, &v1alpha1.FleetClaimList{}, selection...)
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not find the claims that a change affects")
	}
	for _, held := range claims {
		if slices.ContainsFunc(held.(*v1alpha1.FleetClaim).Spec.Holders, usesHubAccount) {
			keys = append(keys, client.ObjectKeyFromObject(held))
		}
	}
	return keys
}

// Reconcile reviews each holder of one claim, and comes back when the first grace period ends.
func (r Reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (result ctrl.Result, _ error) {
	if err := r.Env.AwaitStart(ctx); err != nil {
		return result, err
	}
	held := &v1alpha1.FleetClaim{}
	if err := r.Accounts.Hub.Get(ctx, req.NamespacedName, held); err != nil || claim.IsIntent(&held.Spec) {
		return result, client.IgnoreNotFound(err)
	}
	for _, holder := range held.Spec.Holders {
		next, err := r.review(ctx, &held.Spec, holder)
		if err != nil {
			if !failure.IsInterrupted(err) {
				log.FromContext(ctx).Error(err, "Could not withdraw a name; will retry", "cluster", holder.Cluster)
			}
			next = r.Env.Clock.Now().Add(retryInterval)
		}
		wait := max(next.Sub(r.Env.Clock.Now()), time.Millisecond)
		if !next.IsZero() && (result.RequeueAfter == 0 || wait < result.RequeueAfter) {
			result.RequeueAfter = wait
		}
	}
	return result, nil
}

// review hands one holder to its provider. A missing ProviderAccount or MemberCluster withdraws
// nothing, because it may have been deleted by mistake.
func (r Reconciler) review(ctx context.Context, spec *claim.Spec, holder claim.Holder) (next time.Time, _ error) {
	owning, owned := r.Owning(holder.Cluster)
	if !owned || !usesHubAccount(holder) || claim.AwaitsRelease(holder) {
		return next, nil
	}
	member := &v1alpha1.MemberCluster{}
	if err := r.Accounts.Hub.Get(ctx, client.ObjectKey{Namespace: r.Accounts.Namespace, Name: holder.Cluster}, member); err != nil {
		return next, client.IgnoreNotFound(err)
	}
	hubAccount, err := r.Accounts.Get(ctx, holder.Account)
	if hubAccount == nil {
		return next, err
	}
	from, known := r.Providers[hubAccount.Spec.Provider]
	if !known {
		return next, nil
	}

	cluster := fleet.Member{Name: member.Name, Labels: r.LabelsOf(member), Spec: member.Spec}
	if len(member.Status.Namespaces) > 0 {
		cluster.Spec.Namespaces = member.Status.Namespaces
	}
	grants, err := r.grantsOf(ctx, hubAccount, cluster, account.RecordOf(member, holder.FleetGateway), holder)
	if err != nil {
		return next, err
	}

	gated, cancel := context.WithTimeout(log.IntoContext(owning, log.FromContext(ctx).WithValues("cluster", holder.Cluster)), withdrawTimeout)
	defer cancel()
	return from.Withdraw(gated, provider.Withdrawal{
		Claim: spec, Holder: holder, Grants: grants, Suspended: member.Spec.Suspend,
		Open: func(ctx context.Context) (account.Access, error) {
			access, err := r.Accounts.Open(ctx, hubAccount, cluster)
			access.Grants = grants
			return access, err
		},
	})
}

func (r Reconciler) grantsOf(ctx context.Context, hubAccount *v1alpha1.ProviderAccount, cluster fleet.Member, installed *v1alpha1.InstalledGateway, holder claim.Holder) (account.Grants, error) {
	grants := account.GrantsOf(hubAccount, cluster.Name, cluster.Labels)
	if holder.FleetGateway == "" {
		return grants, nil
	}
	known, err := r.Accounts.GatewayIn(ctx, holder.FleetGateway, installed, cluster.Labels)
	return grants.Delegated(account.DelegationOf(holder), known, cluster), err
}
