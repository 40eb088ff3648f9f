package fleetgateway

import (
	"context"
	"errors"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// takeoverPoll is how often a takeover that waits looks again, since the predecessor's Deployments are not watched.
const takeoverPoll = 5 * time.Second

// adoption is what a reconcile knows of the Ingress controller that the FleetGateway replaces. The zero value replaces none.
type adoption struct {
	takeover.Predecessor

	// classes are the adopted ones. They stay adopted without spec.adopt, so that tidying it up is no outage.
	classes []string
	// obstacle is why nothing more may be taken over now.
	obstacle error
	// withheld has the Ingresses that the predecessor did not serve, and hosts has what the others ask for.
	withheld []ingress.Outcome
	hosts    sets.Set[takeover.Host]
	// endpoints and policies are ngrok-operator's.
	endpoints takeover.Endpoints
	policies  policies
}

func (a adoption) has(ing *networkingv1.Ingress) bool {
	return slices.Contains(a.classes, ingress.ClassOf(ing))
}

// readAdoption decides which of the predecessor's classes are served, and records that on the hub before any is.
func (r *reconciliation) readAdoption(ctx context.Context, all []*networkingv1.Ingress) (adoption, error) {
	a := adoption{Predecessor: takeover.For(r.installed.Provider), classes: r.installed.AdoptedClasses}
	asked, err := r.isAskedToAdopt(ctx, a.Predecessor)
	switch {
	case err != nil || (!asked && len(a.classes) == 0):
		return a, err
	case !r.servesWholeCluster():
		a.obstacle = failure.Stalled("TakeoverWaits", "taking Ingresses over from %s needs the whole cluster, and only some of its namespaces are served", a.Title)
		return a, nil
	}
	var stored networkingv1.IngressClassList
	if err := r.scope.Client.List(ctx, &stored, client.UnsafeDisableDeepCopy); err != nil {
		return a, err
	}
	isNew := func(name string) bool { return !slices.Contains(r.installed.AdoptedClasses, name) }
	a.classes = slices.DeleteFunc(a.Classes(stored.Items, a.classes), func(name string) bool { return name == r.name || (!asked && isNew(name)) })
	ingresses := slices.DeleteFunc(slices.Clone(all), func(ing *networkingv1.Ingress) bool { return !a.has(ing) })
	// A predecessor that is started again puts its finalizers back.
	if slices.ContainsFunc(a.classes, isNew) || slices.ContainsFunc(ingresses, a.HasFinalizer) {
		a.obstacle = a.CheckStopped(ctx, r.scope.APIReader)
	}
	if a.obstacle != nil {
		r.scope.RequeueAfter(takeoverPoll)
		a.classes = slices.DeleteFunc(a.classes, isNew)
		return a, nil //nolint:nilerr // The FleetGateway's own class is served meanwhile, and its status names the obstacle.
	}
	r.installed.AdoptedClasses = a.classes
	for _, ing := range ingresses {
		if statusWriterOf(ing) == "" {
			r.installed.AdoptedTunnels = takeover.AddTunnels(r.installed.AdoptedTunnels, ing)
		}
	}
	return a, r.store(ctx, &r.installed)
}

// isAskedToAdopt picks one of the FleetGateways that could replace a predecessor: the one that has begun to, or else the oldest.
func (r *reconciliation) isAskedToAdopt(ctx context.Context, predecessor takeover.Predecessor) (bool, error) {
	if !slices.Contains(r.scope.Member.Spec.Adopt, predecessor.Name) || r.installed.WithdrawAt != nil {
		return false, nil
	}
	if len(r.installed.AdoptedClasses) > 0 {
		return true, nil
	}
	if slices.ContainsFunc(r.cachedMember(ctx).Status.FleetGateways, func(other v1alpha1.InstalledGateway) bool {
		return other.Name != r.name && other.Provider == predecessor.Provider && len(other.AdoptedClasses) > 0
	}) {
		return false, nil
	}
	oldest, err := r.Accounts.OldestFleetGateway(ctx, r.scope.Member.Labels, predecessor.Provider)
	return oldest == r.name, err
}

// gatherAdopted gives the adopted classes their dialect, and keeps what the predecessor did not serve out of the translation.
func (r *reconciliation) gatherAdopted(ctx context.Context, seen *observed) (err error) {
	a, in := &seen.adoption, seen.ingresses
	if len(a.classes) == 0 {
		return nil
	}
	in.Dialects, a.hosts = map[string]ingress.Dialect{}, sets.New[takeover.Host]()
	for _, name := range a.classes {
		in.Dialects[name] = a.Dialect
	}
	a.withheld = a.Withhold(in, func(ing *networkingv1.Ingress) bool {
		return slices.ContainsFunc(ing.Spec.Rules, func(rule networkingv1.IngressRule) bool {
			existing := seen.published[rule.Host]
			return existing.namespace == ing.Namespace && slices.Contains(addressesIn(ing), existing.address)
		})
	})
	adopted := slices.DeleteFunc(slices.Clone(in.Ingresses), func(ing *networkingv1.Ingress) bool { return !a.has(ing) })
	for _, ing := range adopted {
		for _, rule := range ing.Spec.Rules {
			a.hosts.Insert(takeover.Host{Namespace: ing.Namespace, Name: rule.Host})
		}
	}
	if a.Dialect != ingress.Ngrok {
		return nil
	}
	if a.endpoints, err = takeover.ListEndpoints(ctx, r.scope.Client); err != nil {
		return err
	}
	a.policies, err = readPolicies(ctx, r.scope.Client, adopted)
	in.TrafficPolicy = a.policies.stateIn(seen.published)
	return err
}

// checkServedBefore refuses a host for which ngrok-operator left no endpoint. For
// STRRL's controller the proof is a DNS record, which the cloudflare feature looks for.
func (a adoption) checkServedBefore(host takeover.Host, existing publication) error {
	if a.Dialect != ingress.Ngrok || !a.hosts.Has(host) || len(a.endpoints[host]) > 0 || existing.namespace == host.Namespace {
		return nil
	}
	problem := a.NotServed("host " + host.Name)
	return failure.Stalled(problem.Reason, "%s", problem.Message)
}

// removeFinalizers removes the predecessor's from the Ingresses of the adopted classes, once it has stopped.
func (r *reconciliation) removeFinalizers(ctx context.Context, a adoption, all []*networkingv1.Ingress) error {
	if a.obstacle != nil || len(a.classes) == 0 {
		return nil //nolint:nilerr // The FleetGateway's status names the obstacle.
	}
	// STRRL's controller also leaves its finalizer on an Ingress that has moved to another class.
	due := slices.DeleteFunc(slices.Clone(all), func(ing *networkingv1.Ingress) bool {
		return !a.HasFinalizer(ing) || (!a.has(ing) && ingress.ClassOf(ing) != r.name)
	})
	// Each Ingress that is written causes another reconcile, and so does the newer one after a conflict.
	return errors.Join(r.scope.Parallel(min(len(due), reportBatch), func(scope *reconcile.Scope, i int) error {
		if err := a.RemoveFinalizer(ctx, scope.Client, due[i]); !apierrors.IsConflict(err) {
			return client.IgnoreNotFound(err)
		}
		return nil
	})...)
}
