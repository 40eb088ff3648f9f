// Package access keeps the Cloudflare Access applications and reusable policies that AccessPolicies call for.
//
// One replica does this for the whole fleet, one account at a time. It works from the tunnels' claims, which say which
// policy each hostname is under, and never reads a spoke. It lists each hostname's application in the policy's status,
// and only then does package routing serve the hostname. So a shared hostname has one application and one AUD in every
// cluster, and a call to Access that fails or hangs holds up no tunnel.
//
// An application belongs to one policy for life, by its name. Whatever goes wrong here, a token for one policy opens no hostname of another.
package access

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

const (
	timeout = 5 * time.Minute
	// pollInterval is how soon a failure is retried, and how soon a replica notices that it has become the writer.
	pollInterval = 2500 * time.Millisecond
	// catchUpDelay follows a change, in case the watch ran ahead of the index of claims.
	catchUpDelay = 200 * time.Millisecond
	// troubledMaxAge is how old listings and refusals may be while there is a problem, which may be mended at Cloudflare.
	troubledMaxAge = time.Minute
)

// Config is what the controller works with.
type Config struct {
	Env      reconcile.Env
	API      *cloudflareapi.API
	Hub      hublease.Identity
	Policies accesspolicy.Policies
	Accounts account.Accounts
	Claims   *claim.Claims
}

// reconciler reconciles accounts. A request has the account's ID as its name.
type reconciler struct {
	Config

	// memories has a *memory for each account in which the hub may have something.
	memories sync.Map
}

// memory is what a replica remembers of an account between reconciles.
type memory struct {
	// credentials are the ProviderAccounts that were last seen in use. A deleted policy's applications are removed with them.
	credentials []string
	// working is the one of them with which Access was last not refused.
	working string
	// writerSince is zero unless this replica is the writer. What it listed before then, another may have changed.
	writerSince time.Time
	// uses and generations are as they were last seen, and changedAt is when uses last changed.
	uses        map[string][]use
	generations map[types.UID]int64
	changedAt   time.Time
	// refused is as in the inputs. It is emptied, and everything listed again, at retriedAt.
	refused   map[string]error
	retriedAt time.Time
	troubled  bool
}

// Controllers returns the hub controller, unless the hub cannot read AccessPolicies.
func (c Config) Controllers() []fleet.Controller {
	if !c.Policies.Readable {
		return nil
	}
	r := &reconciler{Config: c}
	return []fleet.Controller{{
		Name: "access", Reconciler: r,
		Watches: append(c.Policies.HubWatches(r.accountsOfPolicy), fleet.Watch{Object: &v1alpha1.FleetClaim{}, Map: accountOfClaim}),
	}}
}

func accountOfClaim(_ context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
	if spec := &changed.(*v1alpha1.FleetClaim).Spec; claim.HasProtectedRule(spec) {
		return []types.NamespacedName{{Name: spec.Scope}}
	}
	return nil
}

func (r *reconciler) accountsOfPolicy(_ context.Context, _ client.Reader, changed client.Object) (accounts []types.NamespacedName) {
	for _, used := range changed.(*v1alpha1.AccessPolicy).Status.Cloudflare {
		accounts = append(accounts, types.NamespacedName{Name: used.AccountID})
	}
	for _, spec := range r.Claims.OfType(v1alpha1.ClaimTunnel) {
		if key := (types.NamespacedName{Name: spec.Scope}); !slices.Contains(accounts, key) && claim.HasProtectedRule(spec) {
			accounts = append(accounts, key)
		}
	}
	return accounts
}

// Reconcile schedules its own retries. A call that has failed is repeated on the API client's schedule, and not on each poll.
func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (ctrl.Result, error) {
	if err := r.Env.AwaitStart(ctx); err != nil {
		return ctrl.Result{}, err
	}
	inUse, err := r.reconcile(ctx, req.Name)
	switch {
	case err != nil && !failure.IsInterrupted(err):
		log.FromContext(ctx).Error(err, "Could not update the Access applications; will retry")
	case err != nil, fairqueue.QueueInfoFrom(ctx).Changed:
		return ctrl.Result{RequeueAfter: catchUpDelay}, nil //nolint:nilerr // An interruption is no failure.
	case !inUse:
		return ctrl.Result{}, nil
	}
	return ctrl.Result{RequeueAfter: pollInterval}, nil
}

// reconcile makes no call for an account in which no policy is used, or has been.
func (r *reconciler) reconcile(ctx context.Context, accountID string) (inUse bool, _ error) {
	policies, err := r.Policies.Load(ctx)
	if err != nil {
		return true, err
	}
	in := &inputs{hub: r.Hub, accountID: accountID, policies: policies}
	in.demand = demandOf(accountID, r.Claims.OfType(v1alpha1.ClaimTunnel), func(h claim.Holder) []*claim.Spec { return r.Claims.HeldBy(h, v1alpha1.ClaimHostname) })
	used := slices.DeleteFunc(policies.All(), func(policy *accesspolicy.Policy) bool { return !isUsed(policy, in.demand, accountID) })
	if _, wasUsed := r.memories.Load(accountID); !wasUsed && len(used) == 0 {
		return false, nil
	}
	stored, _ := r.memories.LoadOrStore(accountID, &memory{})
	m := stored.(*memory)
	m.note(in, used, r.Env.Clock.Now())

	writing, isWriter, err := r.Policies.Writing(ctx)
	if !isWriter {
		m.writerSince = time.Time{}
		return true, err
	}
	gated, cancel := context.WithTimeout(log.IntoContext(writing, log.FromContext(ctx)), timeout)
	defer cancel()
	p, credential, err := r.sync(gated, in, m) //nolint:contextcheck // Only this context passes the write gate.
	if failure.IsInterrupted(err) {
		return true, err
	}
	m.troubled = err != nil || slices.ContainsFunc(slices.Collect(maps.Values(p.statuses)), func(s v1alpha1.CloudflareAccessStatus) bool { return len(s.Problems) > 0 })
	if err == nil && p.leavesNothing && len(used) == 0 {
		r.memories.Delete(accountID)
	}
	return true, r.report(ctx, in, p, credential, err)
}

// note updates the memory from what has just been read on the hub.
func (m *memory) note(in *inputs, used []*accesspolicy.Policy, now time.Time) {
	credentials, generations := in.demand.credentials.Clone(), map[types.UID]int64{}
	for _, policy := range used {
		generations[policy.UID] = policy.Generation
		if len(in.demand.credentials) == 0 {
			credentials.Insert(lastStatus(policy, in.accountID).ProviderAccount)
		}
	}
	if credentials.Delete(""); len(credentials) > 0 {
		m.credentials = sets.List(credentials)
	}
	if !reflect.DeepEqual(m.uses, in.demand.uses) {
		m.uses, m.changedAt = in.demand.uses, now
	}
	// An edited policy may name a group that was made a moment ago, or mend what Cloudflare refused.
	if !maps.Equal(m.generations, generations) || m.refused == nil || (m.troubled && now.Sub(m.retriedAt) > troubledMaxAge) {
		m.generations, m.refused, m.retriedAt = generations, map[string]error{}, now
	}
	in.refused = m.refused
}

// sync converges with the first of the ProviderAccounts whose credential may use Access, and returns that one's name.
func (r *reconciler) sync(ctx context.Context, in *inputs, m *memory) (p plan, credential string, err error) {
	now := r.Env.Clock.Now()
	if m.writerSince.IsZero() {
		m.writerSince = now
	}
	var all []openedAccount
	for _, name := range m.credentials {
		opened := openedAccount{name: name}
		if opened.api, opened.err = r.open(ctx, name, now.Add(-r.Env.SyncPeriod/2)); name == m.working {
			all = slices.Insert(all, 0, opened)
		} else {
			all = append(all, opened)
		}
	}
	for _, opened := range all {
		if credential, err = opened.name, opened.err; err != nil {
			continue
		}
		s := &syncer{in: in, api: opened.api.Since(m.writerSince).Since(m.retriedAt), accounts: all, now: now, recordsSince: m.changedAt}
		p, err = s.converge(ctx)
		if !providerapi.CredentialRefused(errors.Join(append(slices.Collect(maps.Values(in.failed)), err)...)) {
			m.working = credential
			break
		}
	}
	return p, credential, err
}

func (r *reconciler) open(ctx context.Context, name string, since time.Time) (*cloudflareapi.Client, error) {
	hubAccount, err := r.Accounts.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	if hubAccount == nil || hubAccount.Spec.Provider != v1alpha1.ProviderCloudflare {
		return nil, account.Missing.Stalled("ProviderAccount %s is gone from the hub; restore it", name)
	}
	token, _, err := r.Accounts.Credential(ctx, hubAccount)
	return r.API.Client(cloudflareapi.Credential{Token: token}, since), err
}

// report writes each policy's status for the account. If the account could not be read, the applications stay listed as they were.
func (r *reconciler) report(ctx context.Context, in *inputs, p plan, credential string, readErr error) (err error) {
	for _, policy := range in.policies.All() {
		status, listed := p.statuses[policy.Name]
		if readErr != nil {
			status, listed = lastStatus(policy, in.accountID), isUsed(policy, in.demand, in.accountID)
			status.Problems = []v1alpha1.AccessProblem{accesspolicy.ProblemOf(readErr)}
		}
		if !listed && !isUsed(policy, in.demand, in.accountID) {
			continue
		}
		status.ProviderAccount, status.ObservedGeneration = credential, policy.Generation
		err = errors.Join(err, r.Policies.EditStatus(ctx, policy, func(stored *v1alpha1.AccessPolicyStatus) {
			i := slices.IndexFunc(stored.Cloudflare, func(other v1alpha1.CloudflareAccessStatus) bool { return other.AccountID == in.accountID })
			switch {
			case listed && i >= 0:
				stored.Cloudflare[i] = status
			case listed:
				stored.Cloudflare = append(stored.Cloudflare, status)
			case i >= 0:
				stored.Cloudflare = slices.Delete(stored.Cloudflare, i, i+1)
			}
		}))
	}
	return err
}
