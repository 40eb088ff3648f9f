package endpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	ngrokdomain "github.com/warren-operator/warren/pkg/internal/ngrok/domain"
	"github.com/warren-operator/warren/pkg/internal/ngrok/takeover"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type cloudEndpoint = ngrokv1alpha1.CloudEndpoint

// replaceRetry is how long a refused change of pooling waits. It is long because each try interrupts the endpoint.
const replaceRetry = 10 * time.Minute

type cloudController struct {
	manager *ngrokaccount.Manager
	domains ngrokdomain.Generator
	// refusedReplacements has ngrok's errors for the changes of pooling that were rolled back within replaceRetry.
	refusedReplacements *cache.Expiring
}

// CloudController returns the controller of CloudEndpoints.
func CloudController(manager *ngrokaccount.Manager, domains ngrokdomain.Generator) fleet.Controller {
	c, list := cloudController{manager, domains, cache.NewExpiring()}, &ngrokv1alpha1.CloudEndpointList{}
	return ngrokaccount.Controller(manager, ngrokv1alpha1.GroupVersion.WithKind(ngrokaccount.CloudEndpointKind).GroupKind(), list, reconcile.Definition[*cloudEndpoint]{
		Name:       "cloudendpoint",
		Kind:       &cloudEndpoint{},
		CRD:        "cloudendpoints." + ngrokv1alpha1.GroupVersion.Group,
		Conditions: func(e *cloudEndpoint) *[]metav1.Condition { return &e.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Detach:     c.detach,
		Gone:       c.gone,
		Exports:    &reconcile.Exports[*cloudEndpoint]{Spec: func(e *cloudEndpoint) *v1alpha1.OperatorSpec { return e.Spec.OperatorSpec }},
		Watches: slices.Concat(WatchPolicies(list, func(e *cloudEndpoint) string { return cloudPolicy(e).String() }),
			[]fleet.Watch{ngrokdomain.Watch(list)}, watchProtection(manager.Policies, list)),
	})
}

func (c cloudController) apply(ctx context.Context, scope *reconcile.Scope, e *cloudEndpoint) error {
	source, status := cloudPolicy(e), &e.Status
	want := readSpec(ctx, scope, e.Spec.URL, e.Spec.Bindings, source)
	// The status does not say which policy is in force, so any edit may have named another.
	want.policyReplaced = source.ref != nil && status.ObservedGeneration != e.Generation
	if want.policyErr == nil && len(want.policy) == 0 {
		want.policyErr = failure.Stalled("TrafficPolicyError", "a cloud endpoint needs a traffic policy that answers or forwards; set spec.trafficPolicy")
	}
	r := &request{manager: c.manager, domains: c.domains, scope: scope, want: want, conditions: &status.Conditions, domainRef: &status.DomainRef}
	r.reported = reportedPolicy{status.AccessPolicy, status.AssignedURL}

	id, failed := c.publish(ctx, r, e)
	if failure.IsInterrupted(failed) {
		return failed
	}
	var recordErr error
	if id != "" {
		recordErr = r.account.SetResourceID(ctx, want.url, id)
	}
	cleanUpErr := cmp.Or(r.prune(ctx, e, id, failed), recordErr)
	if cleanUpErr == nil || want.policyErr == nil {
		status.ObservedGeneration = e.Generation
	}
	if status.ID == "" {
		status.AccessPolicy = ""
	} else if failed == nil {
		status.AccessPolicy = r.protection.InForce.Name
	}
	offline := failed
	if status.ID != "" {
		offline = nil
	}
	scope.SetOutcome(r.conditions, ConditionCloudOnline, "CloudEndpointCreated", offline)
	r.setPolicyCondition(source.deprecation, failed)
	if failed != nil && cleanUpErr != nil && !failure.NeedsUser(cleanUpErr) {
		return errors.Join(failed, cleanUpErr) // An endpoint that must not stay may still be online, so the next try is soon.
	} else if failed != nil {
		return failed
	}
	return cmp.Or(r.account.GraceWarning, r.domainErr, cleanUpErr)
}

// publish puts the spec online, and returns the endpoint's ID.
func (c cloudController) publish(ctx context.Context, r *request, e *cloudEndpoint) (id string, _ error) {
	// An endpoint that has no owner but already holds its URL was orphaned on purpose.
	if err := checkOwner(e); err != nil && !c.manager.HoldsClaims(r.scope) {
		return "", err
	}
	metadata, err := contract.Metadata(e.Spec.Metadata)
	if err != nil {
		return "", ngrokaccount.Deny(failure.Stalled("ConfigurationError", "spec.metadata: %w", err))
	}
	if err := r.claimNames(ctx); err != nil {
		return "", err
	}
	if err := r.checkInPool(ctx, e); err != nil {
		return "", err
	}
	existing, err := r.existingEndpoints(ctx, e.Status.ID)
	if err != nil {
		return "", err
	}
	notes := ngrokapi.Notes{Description: e.Spec.Description, Metadata: r.account.Mark().On(metadata)}
	settings := ngrokapi.EndpointSettings{Notes: notes, TrafficPolicy: r.protected.String()}
	kept, upToDate := chooseEndpoint(existing, r.want.pooled, settings)
	switch {
	case len(existing) == 0:
		return r.create(ctx, r.want.pooled, settings)
	case kept == nil:
		return c.replace(ctx, r, e, existing, settings)
	case !upToDate:
		*kept, err = ngrokapi.Update(ctx, r.account.API, *kept, settings)
	}
	return kept.ID, err
}

// checkInPool returns an error while the endpoint is to stay out of its pool. The edge does not try a second member.
func (r *request) checkInPool(ctx context.Context, e *cloudEndpoint) error {
	pool, err := r.account.Pool(ctx, r.want.url)
	service := ngrokaccount.ServiceOf(e)
	if err = cmp.Or(err, checkNotDrained(r.scope.Member, pool, r.want.url)); err != nil || service == "" || !pool.Shared {
		return err
	}
	if ready, err := r.scope.HasReadyEndpoint(ctx, client.ObjectKey{Namespace: e.Namespace, Name: service}); err != nil || ready {
		return err
	}
	return noReadyBackend.Waiting("Service %s has no ready endpoint, so this cluster has left the pool at %s", service, r.want.url)
}

// existingEndpoints returns the endpoints at the spec's URL that the object owns, adopts or takes over.
func (r *request) existingEndpoints(ctx context.Context, statusID string) ([]ngrokapi.Endpoint, error) {
	all, err := r.account.API.Endpoints(ctx)
	return slices.DeleteFunc(all, func(have ngrokapi.Endpoint) bool {
		if ngrokaccount.URLOf(have) != r.want.url {
			return true
		}
		return !takeover.AdoptsCloudEndpoint(r.scope, have, statusID) && !r.account.Owns(have.Record) && !r.account.MayTakeOver(ctx, r.account.URLKey(r.want.url), have.Mark())
	}), err
}

func (r *request) create(ctx context.Context, pooled bool, settings ngrokapi.EndpointSettings) (id string, _ error) {
	listener := ngrokapi.Listener{URL: r.want.url.String(), Bindings: []string{r.want.url.Binding}, Pooled: pooled}
	created, err := r.account.API.CreateEndpoint(ctx, listener, settings)
	if err == nil {
		log.FromContext(ctx).Info("Created a cloud endpoint", "url", listener.URL)
	}
	return created.ID, r.account.ExplainURLInUse(ctx, r.want.url, err)
}

// replace changes an endpoint's pooling. The old endpoint would keep the new one off
// the URL, so it is deleted first, and is made again if ngrok refuses the new one.
func (c cloudController) replace(ctx context.Context, r *request, e *cloudEndpoint, old []ngrokapi.Endpoint, settings ngrokapi.EndpointSettings) (id string, _ error) {
	key := names.Digest(string(e.UID), strconv.FormatInt(e.Generation, 10), settings.TrafficPolicy)
	if refusal, refused := c.refusedReplacements.Get(key); refused {
		return "", refusal.(error)
	}
	if err := ngrokaccount.Delete(ctx, r.account, old...); err != nil {
		return "", err
	}
	id, err := r.create(ctx, r.want.pooled, settings)
	if !failure.NeedsUser(err) || !r.mayStay(ctx, old[0], err) {
		return id, err
	}
	c.refusedReplacements.Set(key, err, replaceRetry)
	_, rollbackErr := r.create(ctx, old[0].Pooled, ngrokapi.EndpointSettings{Notes: settings.Notes, TrafficPolicy: old[0].TrafficPolicy})
	return "", cmp.Or(rollbackErr, err)
}

func (r *request) mayStay(ctx context.Context, have ngrokapi.Endpoint, failed error) bool {
	return mayStayOnline(r.want, have, failed) && !r.manager.MustStopServing(r.scope, ngrokaccount.ClaimNamesOf(have), failed) && r.isProtected(ctx, have, failed)
}

// prune deletes the object's endpoints that must not stay, gives up the claims that it does not need, and
// says in its status what is online. publishedID and failed are what publish returned.
func (r *request) prune(ctx context.Context, e *cloudEndpoint, publishedID string, failed error) error {
	if publishedID == "" && !r.manager.HoldsClaims(r.scope) {
		if r.hasCopiedStatus(ctx, e.Status.ID, failed) {
			e.Status.ID, e.Status.AssignedURL = "", ""
		}
		return nil
	}
	var kept ngrokapi.Endpoint
	deleteOthers := func(account *ngrokaccount.Client) (err error) {
		kept, err = r.deleteOtherEndpoints(ctx, account, e, publishedID, failed)
		return err
	}
	var err error
	if publishedID != "" {
		err = deleteOthers(r.account)
	} else {
		err = r.manager.CleanUp(ctx, r.scope, v1alpha1.ClaimURL, deleteOthers)
	}
	if err != nil {
		return err
	}
	return r.manager.ReleaseURLs(ctx, r.scope, r.unneededClaims(ngrokaccount.ClaimNamesOf(kept)), kept.ID)
}

// hasCopiedStatus reports whether the status of an object that holds no claim describes another object's endpoint, as a restored one does.
func (r *request) hasCopiedStatus(ctx context.Context, statusID string, failed error) bool {
	if statusID != "" && failure.IsStalled(r.domainErr) {
		all, _ := r.account.API.Endpoints(ctx) // Without a listing the status stays until the next reconcile.
		if slices.ContainsFunc(all, func(e ngrokapi.Endpoint) bool {
			return e.ID == statusID && e.Mark().Hub != "" && !r.account.Owns(e.Record)
		}) {
			return true
		}
	}
	return failure.Is(failed, ngrokaccount.OwnedElsewhere) || ngrokaccount.IsDenied(failed) && !ngrokaccount.MayAdopt(r.scope)
}

// deleteOtherEndpoints is prune's work at ngrok. It returns the endpoint that stays, if one does.
func (r *request) deleteOtherEndpoints(ctx context.Context, account *ngrokaccount.Client, e *cloudEndpoint, publishedID string, failed error) (kept ngrokapi.Endpoint, _ error) {
	all, err := account.API.Endpoints(ctx)
	if err != nil {
		return kept, err
	}
	for _, have := range ngrokaccount.Owned(account, all) {
		if have.ID == publishedID || publishedID == "" && r.mayStay(ctx, have, failed) {
			kept = have
		} else if err := ngrokaccount.Delete(ctx, account, have); err != nil {
			return kept, err
		}
	}
	if publishedID != "" && publishedID != e.Status.ID {
		if err := takeover.DeleteCloudEndpoint(ctx, account, all, e.Status.ID); err != nil {
			return kept, err
		}
	}
	if _, awaitsAdoption := takeover.FindUnmarked(all, e.Status.ID); kept.ID != "" || !awaitsAdoption {
		e.Status.ID, e.Status.AssignedURL = kept.ID, kept.URL
	}
	return kept, nil
}

func (c cloudController) finalize(ctx context.Context, scope *reconcile.Scope, e *cloudEndpoint) error {
	var notAdopted error // It is kept apart because CleanUp drops the errors of an object that holds no claim.
	err := c.manager.CleanUp(ctx, scope, v1alpha1.ClaimURL, func(account *ngrokaccount.Client) error {
		all, err := account.API.Endpoints(ctx)
		if err != nil {
			return err
		}
		own := ngrokaccount.Owned(account, all)
		if err := ngrokaccount.Delete(ctx, account, own...); err != nil {
			return err
		}
		if err := takeover.DeleteCloudEndpoint(ctx, account, all, e.Status.ID); failure.Is(err, takeover.NotAdopted) {
			notAdopted = reconcile.WithDetachHint(err)
		} else if err != nil {
			return err
		}
		held := account.HeldClaims(v1alpha1.ClaimURL)
		isSameAccount := len(own) > 0 || slices.ContainsFunc(held, func(spec *claim.Spec) bool { return account.CheckSameAccount(spec) == nil })
		for _, spec := range held {
			if !isSameAccount {
				return account.CheckSameAccount(spec)
			}
			if err := account.Claims.Release(ctx, claim.KeyOf(spec), account.Holder); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(err, notAdopted)
}

// detach leaves the endpoint online, unless it only led to the agent of a Service.
func (c cloudController) detach(ctx context.Context, scope *reconcile.Scope, e *cloudEndpoint) error {
	if ngrokaccount.ServiceOf(e) != "" && scope.Policy == reconcile.DetachOnDelete {
		if err := c.finalize(ctx, scope, e); err != nil && !failure.NeedsUser(err) {
			return err
		}
	}
	return ngrokdomain.Retain(ctx, scope)
}

// gone keeps the claims of an endpoint that may still be online under a ProviderAccount. Without
// them another cluster's agent could pool with the endpoint, and nothing could withdraw it.
func (c cloudController) gone(ctx context.Context, scope *reconcile.Scope, _ *cloudEndpoint) error {
	holder := claim.HolderOf(scope)
	for _, spec := range c.manager.HeldClaims(scope, v1alpha1.ClaimURL) {
		if claim.Find(spec, holder).Account != "" {
			// A restore of the hub brings back the claims of an object whose endpoint was deleted after the snapshot.
			switch needed, err := c.manager.HasEndpointAt(ctx, scope, spec); {
			case needed, failure.NeedsUser(err):
				continue
			case err != nil:
				return err
			}
		}
		if err := c.manager.Claims.Release(ctx, claim.KeyOf(spec), holder); err != nil {
			return err
		}
	}
	return nil
}
