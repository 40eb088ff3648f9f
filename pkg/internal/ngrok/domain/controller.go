// Package domain reserves the hostname of each Domain at ngrok, and generates Domains for the endpoints
// and Services that have none. The ngrok feature runs its controller, and the controllers of endpoints and
// Services call its Generator. They report any error on their own object, and the reconcile skeleton retries it.
package domain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	ngrokapi "github.com/warren-operator/warren/pkg/internal/ngrok/api"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// While a certificate is awaited, ngrok is polled at a quarter of the Domain's age, within these bounds.
const fastestPoll, slowestPoll = 5 * time.Second, 10 * time.Minute

// sharedClaim lets any number of Domains hold a reservation. It is endpoints that compete for a host.
var sharedClaim = ngrokaccount.ClaimOptions{Share: true, AllowsLocalHolder: ngrokaccount.AnyHolder}

type domain = ingressv1alpha1.Domain

type controller struct{ manager *ngrokaccount.Manager }

// Controller returns the controller of Domains.
func Controller(manager *ngrokaccount.Manager) fleet.Controller {
	c := controller{manager}
	return ngrokaccount.Controller(manager, ingressv1alpha1.GroupVersion.WithKind("Domain").GroupKind(), &ingressv1alpha1.DomainList{}, reconcile.Definition[*domain]{
		Name:       "ngrokdomain",
		Kind:       &domain{},
		CRD:        "domains." + ingressv1alpha1.GroupVersion.Group,
		Conditions: func(d *domain) *[]metav1.Condition { return &d.Status.Conditions },
		Apply:      c.apply,
		Finalize:   c.finalize,
		Exports:    &reconcile.Exports[*domain]{Spec: func(d *domain) *v1alpha1.OperatorSpec { return d.Spec.OperatorSpec }},
		Watches: []fleet.Watch{
			{Object: &ngrokv1alpha1.AgentEndpoint{}, Changed: usageChanged, Map: generatedFor},
			{Object: &ngrokv1alpha1.CloudEndpoint{}, Changed: usageChanged, Map: generatedFor},
			{Object: &corev1.Service{}, Changed: usageChanged, Map: generatedFor},
		},
	})
}

func (c controller) apply(ctx context.Context, scope *reconcile.Scope, d *domain) error {
	d.Status.ObservedGeneration = d.Generation
	if deleted, err := syncGenerated(ctx, scope, d); deleted || err != nil {
		return cmp.Or(err, failure.ErrStale)
	}
	var account *ngrokaccount.Client
	var reserved ngrokapi.Domain
	host, want, err := readSpec(d)
	if err == nil {
		account, err = c.manager.Open(ctx, scope, &d.Status.Conditions, host)
	}
	if err == nil {
		reserved, err = reserve(ctx, account, d, host, want)
	}
	scope.SetOutcome(&d.Status.Conditions, conditionCreated, "DomainCreated", err)
	if err != nil {
		return err
	}
	certificateErr := setStatus(scope, d, host, reserved)
	// An earlier Domain of the same name may have given up another host.
	return cmp.Or(account.GraceWarning, certificateErr, c.manager.ReleaseDue(ctx, scope, host))
}

// reserve finds or makes the host's reservation, claims it, and brings its settings up to date.
// If a wildcard serves the host, it claims the host and returns the wildcard's reservation unchanged.
func reserve(ctx context.Context, account *ngrokaccount.Client, d *domain, host string, want ngrokapi.DomainSettings) (ngrokapi.Domain, error) {
	if now := account.Scope.Now(); awaitsCertificate(d.Status) {
		account.API = account.API.Since(now.Add(-min(max(now.Sub(d.CreationTimestamp.Time)/4, fastestPoll), slowestPoll)))
	}
	key := ngrokaccount.DomainKey(host)
	if err := account.CheckClaim(ctx, key, sharedClaim); err != nil {
		return ngrokapi.Domain{}, err
	}
	find := account.FindDomainOrWildcard
	if len(want.ResolvesTo) > 0 {
		find = account.FindDomain // Only a reservation of the host's own can have that setting.
	}
	reserved, found, err := find(ctx, host)
	switch {
	case err != nil:
	case !found:
		reserved, err = create(ctx, account, d, host, want)
	case reserved.Domain != host:
		return reserved, claimUnderWildcard(ctx, account, host)
	default:
		if err = account.CheckAvailable(ctx, key, reserved.Record); err == nil {
			err = account.ClaimAndEndIntent(ctx, v1alpha1.ClaimDomain, func() error { return claimDomain(ctx, account, d, reserved) })
		}
	}
	if err != nil {
		return reserved, err
	}
	updated, err := update(ctx, account, d, reserved, want)
	if err == nil && reserved.Mark().Hub == "" && updated.Mark().Adopted {
		// The claim must know of the new mark, or it would not record the name as free once this Domain has gone.
		err = claimDomain(ctx, account, d, updated)
	}
	return updated, err
}

func claimDomain(ctx context.Context, account *ngrokaccount.Client, d *domain, reserved ngrokapi.Domain) error {
	key, record, options := keyOf(reserved), reserved.Record, sharedClaim
	if account.MayTakeOver(ctx, key, record.Mark()) {
		record = account.WithOwnMark(record) // The claim then says that Warren made it, so update rewrites the mark.
	}
	options.Record = account.RecordResource(record)
	options.Counted = account.Created(reserved.Record) || isGenerated(d) && isSuccessor(account.Holder, account.Claims.Get(key))
	return account.Claim(ctx, key, options)
}

func create(ctx context.Context, account *ngrokaccount.Client, d *domain, host string, want ngrokapi.DomainSettings) (created ngrokapi.Domain, _ error) {
	all, err := account.API.Domains(ctx)
	if err := cmp.Or(err, account.CheckSameAccount(account.Claims.Get(ngrokaccount.DomainKey(host)))); err != nil {
		return created, err
	}
	if err := cmp.Or(checkNoWildcardPending(ctx, account.Scope, host), account.CheckNotServedByWildcard(ctx, host)); err != nil {
		return created, err
	}
	want.Metadata = account.Mark().On(want.Metadata)
	err = ngrokaccount.Create(ctx, account, v1alpha1.ClaimDomain, host, all, keyOf, func() (err error) {
		if created, err = account.API.ReserveDomain(ctx, host, want); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Reserved a domain", "domain", host)
		return claimDomain(ctx, account, d, created)
	})
	return created, err
}

// update writes a Domain's settings to the reservation, if the Domain is the first holder of its claim.
func update(ctx context.Context, account *ngrokaccount.Client, d *domain, have ngrokapi.Domain, want ngrokapi.DomainSettings) (ngrokapi.Domain, error) {
	spec := account.Claims.Get(keyOf(have))
	if len(spec.Holders) == 0 || !claim.Is(account.Holder)(spec.Holders[0]) {
		return have, nil
	}
	settings, adopts := planUpdate(have, want, ownership{
		mark: account.Mark(), generated: isGenerated(d), createdByWarren: spec.Created, markedByOtherHub: account.MarkedByOtherHub(have.Record),
		takesOver: have.Mark().Adopted && account.MayTakeOver(ctx, keyOf(have), have.Mark()),
	})
	if settings == nil {
		return have, nil
	}
	if adopts {
		if err := account.ConfirmMark(ctx, have); err != nil {
			return have, err
		}
	}
	return ngrokapi.Update(ctx, account.API, have, *settings)
}

func (c controller) finalize(ctx context.Context, scope *reconcile.Scope, d *domain) error {
	host := hostOf(d)
	if host == "" || d.Spec.ReclaimPolicy == ingressv1alpha1.ReclaimRetain || !c.manager.HoldsClaims(scope) {
		return c.manager.FreeClaims(ctx, scope)
	}
	return c.manager.CleanUp(ctx, scope, v1alpha1.ClaimDomain, func(account *ngrokaccount.Client) error {
		waitForEndpoints := func() (served bool, _ error) {
			if err := cmp.Or(ngrokaccount.CheckUnused(c.manager.Claims, scope, host), account.CheckWildcardUnused(ctx, host)); err != nil {
				return true, fmt.Errorf("%w, or set reclaimPolicy to Retain", err)
			}
			return false, nil
		}
		return account.GiveUp(ctx, ngrokaccount.DomainKey(host), waitForEndpoints)
	})
}

func keyOf(reserved ngrokapi.Domain) claim.Key { return ngrokaccount.DomainKey(reserved.Domain) }

// claimUnderWildcard claims a host that a wildcard serves. The claim names no reservation, so nothing is released with it.
func claimUnderWildcard(ctx context.Context, account *ngrokaccount.Client, host string) error {
	options := sharedClaim
	options.Record = func(spec *claim.Spec) { spec.ProviderID, spec.Created = "", false }
	return account.ClaimAndEndIntent(ctx, v1alpha1.ClaimDomain, func() error { return account.Claim(ctx, ngrokaccount.DomainKey(host), options) })
}

// checkNoWildcardPending returns an error while the cluster has a new Domain for the wildcard over
// a host. When both are applied together, the host would otherwise get a reservation that it does not need.
func checkNoWildcardPending(ctx context.Context, scope *reconcile.Scope, host string) error {
	wildcard := ngrokaccount.WildcardOver(host)
	if wildcard == "" {
		return nil
	}
	all, err := reconcile.ListCached(ctx, scope.Client, &ingressv1alpha1.DomainList{})
	if slices.ContainsFunc(all, func(obj client.Object) bool {
		d := obj.(*domain)
		return len(d.Status.Conditions) == 0 && d.DeletionTimestamp == nil && hostOf(d) == wildcard
	}) {
		return failure.Waiting("Pending", "the wildcard %s is about to be reserved, and may serve this host", wildcard)
	}
	return err
}
