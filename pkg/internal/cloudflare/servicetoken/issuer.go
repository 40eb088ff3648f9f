// Package servicetoken issues the Cloudflare Access service tokens that AccessPolicies ask for, and delivers them to spokes.
// The Cloudflare feature runs its two controllers:
//
//	issuer.go    runs on the hub, in one replica at a time. It makes, rotates and deletes tokens as plan.go decides
//	delivery.go  runs for each cluster, and copies a token into the Secret that the policy names there
//
// They meet in a record on the hub (record.go). A failure of either shows in the policy's status.serviceTokens.
package servicetoken

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	timeout = 2 * time.Minute
	// pollInterval is how soon a replica notices that it has become the writer, or that a rotation is due.
	pollInterval = 2 * time.Second
	// slowRetry follows a failure that has lasted, or that only an administrator can end.
	slowRetry = 30 * time.Second
)

// Config is what the controllers work with.
type Config struct {
	Env      reconcile.Env
	API      *cloudflareapi.API
	HubID    string
	Accounts account.Accounts
	Policies accesspolicy.Policies
	// Hub reads from the hub's API server, and its writes pass the write gate.
	Hub client.Client
}

func (c Config) records() records { return records{c.Accounts.Hub, c.Hub, c.Accounts.Namespace} }

type issuer struct {
	Config

	// retries spaces out the tries for a policy whose tokens keep failing.
	retries workqueue.TypedRateLimiter[string]
	// id names this process in the locks that it holds.
	id string
}

// Issuers returns the hub controller, unless the hub cannot read AccessPolicies. A request has a policy's name.
func (c Config) Issuers() []fleet.Controller {
	if !c.Policies.Readable {
		return nil
	}
	return []fleet.Controller{{
		Name: "servicetoken", Reconciler: issuer{c, workqueue.NewTypedItemExponentialFailureRateLimiter[string](pollInterval/8, slowRetry), rand.Text()},
		Watches: append(c.Policies.HubWatches(toItself), fleet.Watch{Object: &corev1.Secret{}, Map: toPolicy}),
	}}
}

// toItself leaves out the policies that have no token, nor had one.
func toItself(_ context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
	if policy := changed.(*v1alpha1.AccessPolicy); len(issuedBy(policy))+len(policy.Status.ServiceTokens) == 0 {
		return nil
	}
	return []types.NamespacedName{{Name: changed.GetName()}}
}

func toPolicy(_ context.Context, _ client.Reader, secret client.Object) []types.NamespacedName {
	if name := secret.GetLabels()[policyLabel]; name != "" {
		return []types.NamespacedName{{Name: name}}
	}
	return nil
}

// read returns a policy, or nil if there is none, and the records of its tokens.
func (c Config) read(ctx context.Context, name string) (*v1alpha1.AccessPolicy, map[string]record, error) {
	kept, err := c.records().of(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	policy := &v1alpha1.AccessPolicy{}
	if err := c.Accounts.Hub.Get(ctx, client.ObjectKey{Namespace: c.Accounts.Namespace, Name: name}, policy); err != nil {
		return nil, kept, client.IgnoreNotFound(err)
	}
	return policy, kept, nil
}

// Reconcile schedules its own retries, because it must also go on polling.
func (r issuer) Reconcile(ctx context.Context, req mcreconcile.Request) (ctrl.Result, error) {
	if err := r.Env.AwaitStart(ctx); err != nil {
		return ctrl.Result{}, err
	}
	policy, kept, err := r.read(ctx, req.Name)
	if err != nil || (len(kept) == 0 && (policy == nil || len(toItself(ctx, nil, policy)) == 0)) {
		return ctrl.Result{}, err
	}
	writing, isWriter, err := r.Policies.Writing(ctx)
	if !isWriter {
		return ctrl.Result{RequeueAfter: pollInterval}, err
	}
	gated, cancel := context.WithTimeout(log.IntoContext(writing, log.FromContext(ctx)), timeout)
	defer cancel()
	statuses, failed := r.sync(gated, policy, kept) //nolint:contextcheck // Only this context passes the write gate.
	if policy != nil && gated.Err() == nil {
		failed = errors.Join(failed, r.Policies.EditStatus(ctx, &accesspolicy.Policy{AccessPolicy: policy}, func(status *v1alpha1.AccessPolicyStatus) {
			status.ServiceTokens = statuses
		}))
	}
	if failed == nil {
		r.retries.Forget(req.Name)
		return ctrl.Result{RequeueAfter: pollInterval}, nil
	}
	log.FromContext(ctx).V(1).Info("Could not update the service tokens; will retry", "error", failed.Error())
	return ctrl.Result{RequeueAfter: max(r.retries.When(req.Name), failure.Classify(failed).RetryAfter)}, nil
}

// sync returns the status of each token that a policy has, or that cannot be deleted yet.
func (r issuer) sync(ctx context.Context, policy *v1alpha1.AccessPolicy, kept map[string]record) (statuses []v1alpha1.ServiceTokenStatus, failed error) {
	report := func(status v1alpha1.ServiceTokenStatus, err, undelivered error) {
		if problem := cmp.Or(err, undelivered); problem != nil {
			status.Problem = new(accesspolicy.ProblemOf(problem))
		}
		statuses, failed = append(statuses, status), errors.Join(failed, err)
	}
	wanted := issuedBy(policy)
	// What goes comes first, since it makes room within the account's limit.
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		if !slices.ContainsFunc(wanted, kept[name].isFor) {
			// The status has no ID from here on, so that the policy stops admitting the token.
			if err := r.retire(ctx, kept[name]); err != nil {
				report(v1alpha1.ServiceTokenStatus{Name: name}, err, nil)
				wanted = slices.DeleteFunc(wanted, func(spec v1alpha1.ServiceToken) bool { return spec.Name == name })
			}
			delete(kept, name)
		}
	}
	for _, spec := range wanted {
		current := kept[spec.Name]
		current.Policy, current.Name = policy.Name, spec.Name
		current, expiry, err := r.ensure(ctx, spec, current)
		status := v1alpha1.ServiceTokenStatus{Name: spec.Name, ProviderAccount: current.ProviderAccount, AccountID: current.AccountID, ID: current.ID, ClientID: current.ClientID}
		if i := slices.IndexFunc(policy.Status.ServiceTokens, func(last v1alpha1.ServiceTokenStatus) bool { return last.Name == spec.Name }); !expiry.IsZero() {
			status.ExpiresAt = new(metav1.NewTime(expiry).Rfc3339Copy())
		} else if i >= 0 && err != nil {
			status = policy.Status.ServiceTokens[i] // A failure must not have the policy stop admitting a token that works.
		}
		status.Problem = nil
		report(status, err, r.undelivered(ctx, spec, current))
	}
	return statuses, failed
}

// isFor reports whether a record is that of the token which an entry of the spec asks for.
func (kept record) isFor(spec v1alpha1.ServiceToken) bool {
	return spec.Name == kept.Name && cmp.Or(strings.TrimSpace(spec.ProviderAccount), kept.ProviderAccount) == kept.ProviderAccount
}

func (r issuer) nameAtCloudflare(kept record) string {
	return fmt.Sprintf("warren %s %s/%s", r.HubID, kept.Policy, kept.Name)
}

// ensure returns the token's record, and when the token expires if that is known.
func (r issuer) ensure(ctx context.Context, spec v1alpha1.ServiceToken, kept record) (_ record, expiry time.Time, _ error) {
	api, located, err := r.locate(ctx, spec, kept)
	if err != nil {
		return kept, expiry, err
	}
	planFor := func(api *cloudflareapi.Client, kept record) plan {
		all, err := api.ServiceTokens(ctx, kept.AccountID, kept.ID)
		if err != nil {
			return plan{err: err}
		}
		return decide(spec, kept, r.nameAtCloudflare(kept), all, r.Env.Clock.Now())
	}
	if kept.ID == "" {
		api = api.Since(r.Env.Clock.Now().Add(-slowRetry)) // Someone may have made room.
	}
	p := planFor(api, located)
	if p.step == stepNone && len(p.surplus) == 0 {
		return kept, p.token.ExpiresAt, p.err
	}
	// The cache and the listing may both be behind, and one rotation too many ends the secret that is in use.
	current, err := r.records().edit(ctx, kept.Policy, kept.Name, func(stored *record) {
		stored.ProviderAccount, stored.AccountID = cmp.Or(stored.ProviderAccount, located.ProviderAccount), cmp.Or(stored.AccountID, located.AccountID)
	})
	if err != nil {
		return kept, expiry, err
	}
	p = planFor(api.Fresh(), current)
	if p.step != stepNone {
		if current, p.token.ExpiresAt, err = r.issue(ctx, api, spec, current, p); err != nil {
			return kept, expiry, err
		}
	}
	for _, surplus := range p.surplus {
		p.err = cmp.Or(p.err, api.DeleteServiceToken(ctx, current.AccountID, surplus.ID))
	}
	return current, p.token.ExpiresAt, p.err
}

// issue creates or rotates a token, and stores its new secret.
func (r issuer) issue(ctx context.Context, api *cloudflareapi.Client, spec v1alpha1.ServiceToken, kept record, p plan) (_ record, expiry time.Time, err error) {
	var issued cloudflareapi.IssuedToken
	now := r.Env.Clock.Now()
	if err := r.records().lock(ctx, kept, r.id, now, lockTime(spec)); err != nil {
		return kept, expiry, err
	}
	if duration, _ := lifetimeOf(spec); p.step == stepCreate {
		issued, err = api.CreateServiceToken(ctx, kept.AccountID, r.nameAtCloudflare(kept), duration)
	} else {
		issued, err = r.rotate(ctx, api, spec, kept, p.token)
	}
	if err != nil {
		return kept, expiry, err
	}
	log.FromContext(ctx).Info("Issued a secret for a service token", "token", kept.Name, "rotated", p.step == stepRotate)
	kept, err = r.records().edit(ctx, kept.Policy, kept.Name, func(stored *record) {
		stored.ProviderAccount, stored.AccountID, stored.ID, stored.ClientID = kept.ProviderAccount, kept.AccountID, issued.ID, issued.ClientID
		stored.ClientSecret, stored.SecretVersion = issued.ClientSecret, max(issued.SecretVersion, p.token.SecretVersion+1)
		stored.IssuedAt, stored.Rotating, stored.Lock = now.UTC(), false, lock{}
	})
	return kept, issued.ExpiresAt, err
}

// rotate extends the token first, because that can be repeated at no cost.
func (r issuer) rotate(ctx context.Context, api *cloudflareapi.Client, spec v1alpha1.ServiceToken, kept record, token cloudflareapi.ServiceToken) (issued cloudflareapi.IssuedToken, _ error) {
	_, overlap := lifetimeOf(spec)
	now := r.Env.Clock.Now()
	expiry, err := extend(ctx, api, spec, kept.AccountID, token, now)
	if err != nil {
		return issued, err
	}
	if _, err := r.records().edit(ctx, kept.Policy, kept.Name, func(stored *record) { stored.Rotating = true }); err != nil {
		return issued, err
	}
	issued, err = api.RotateServiceToken(ctx, kept.AccountID, token.ID, now.Add(overlap))
	issued.ID, issued.ClientID, issued.ExpiresAt = token.ID, cmp.Or(issued.ClientID, token.ClientID), expiry
	return issued, err
}

// extend returns when a token expires, once that is well past its next overlap. If it were not, a
// second rotation would be due at once, and would end the secret that is in use.
func extend(ctx context.Context, api *cloudflareapi.Client, spec v1alpha1.ServiceToken, accountID string, token cloudflareapi.ServiceToken, now time.Time) (time.Time, error) {
	duration, overlap := lifetimeOf(spec)
	earliest := now.Add(overlap + (duration-overlap)/2)
	expiry, err := api.ExtendServiceToken(ctx, accountID, token, duration)
	// Cloudflare does not document whether setting the same duration again moves the expiry.
	if err == nil && expiry.Before(earliest) {
		expiry, err = api.RefreshServiceToken(ctx, accountID, token.ID)
	}
	if err == nil && !expiry.IsZero() && expiry.Before(earliest) {
		err = failure.Waiting("NotExtended", "the token is not rotated, as Cloudflare still has it expire at %s; rename it in the policy to get a new one", expiry.UTC().Format(time.RFC3339))
	}
	return expiry, err
}

// retire deletes a token that its policy no longer asks for, and then its record.
func (r issuer) retire(ctx context.Context, kept record) error {
	// Policies that go with their CRD were not deleted by choice, and the cache may be behind.
	crd, policy := &crds.CRD{}, &v1alpha1.AccessPolicy{}
	if err := r.Hub.Get(ctx, client.ObjectKey{Name: crds.AccessPolicies}, crd); err != nil || crd.DeletionTimestamp != nil {
		return cmp.Or[error](err, failure.ErrStale)
	}
	if err := r.Hub.Get(ctx, client.ObjectKey{Namespace: r.Accounts.Namespace, Name: kept.Policy}, policy); client.IgnoreNotFound(err) != nil {
		return err
	}
	if slices.ContainsFunc(issuedBy(policy), kept.isFor) {
		return failure.ErrStale
	}
	api, _, err := r.locate(ctx, v1alpha1.ServiceToken{}, kept)
	if err != nil {
		return err
	}
	all, err := api.Fresh().ServiceTokens(ctx, kept.AccountID, kept.ID)
	for _, token := range all {
		if err == nil && isOwn(token, kept, r.nameAtCloudflare(kept)) {
			err = api.DeleteServiceToken(ctx, kept.AccountID, token.ID)
		}
	}
	if err != nil {
		return err
	}
	log.FromContext(ctx).Info("Deleted a service token", "token", kept.Name)
	return r.records().delete(ctx, kept)
}

// undelivered returns why a token does not reach the clusters that it is for.
func (r issuer) undelivered(ctx context.Context, spec v1alpha1.ServiceToken, kept record) error {
	if _, err := metav1.LabelSelectorAsSelector(&spec.Secret.ClusterSelector); err != nil {
		return failure.Stalled("InvalidSpec", "secret.clusterSelector: %w", err)
	}
	for _, cluster := range slices.Sorted(maps.Keys(kept.Undelivered)) {
		// A cluster that has been removed cannot take its entry back.
		if r.Accounts.Hub.Get(ctx, client.ObjectKey{Namespace: r.Accounts.Namespace, Name: cluster}, &v1alpha1.MemberCluster{}) == nil {
			return fmt.Errorf("cluster %s: %w", cluster, accesspolicy.ErrorOf(kept.Undelivered[cluster]))
		}
	}
	return nil
}
