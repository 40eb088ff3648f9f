package accesspolicy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	// listEvery is how often the protected names are listed. Watching claims instead would turn a burst of claims into a burst of status writes.
	listEvery = 5 * time.Second
	maxListed = 1000
)

// Controllers returns the hub controller that lists what each policy protects, and sums up its problems
// in the Ready condition. It runs in every replica. All reach the same status, so the first to write wins.
func (p Policies) Controllers(env reconcile.Env, claims *claim.Claims) []fleet.Controller {
	if !p.Readable {
		return nil
	}
	return []fleet.Controller{reconcile.Controller(env, reconcile.Definition[*v1alpha1.AccessPolicy]{
		Name:       "accesspolicy",
		Kind:       &v1alpha1.AccessPolicy{},
		Conditions: func(policy *v1alpha1.AccessPolicy) *[]metav1.Condition { return &policy.Status.Conditions },
		Watches: p.HubWatches(func(_ context.Context, _ client.Reader, changed client.Object) []types.NamespacedName {
			return []types.NamespacedName{client.ObjectKeyFromObject(changed)}
		}),
		Apply: func(ctx context.Context, scope *reconcile.Scope, policy *v1alpha1.AccessPolicy) error {
			scope.RequeueAfter(listEvery)
			all, err := p.Load(ctx)
			if err != nil {
				return err
			}
			suspended, err := p.suspendedClusters(ctx)
			if err != nil {
				return err
			}
			tunnels := claims.OfType(v1alpha1.ClaimTunnel)
			protected := protectedBy(policy.Name, slices.Concat(tunnels, claims.OfType(v1alpha1.ClaimURL)))
			policy.Status.ProtectedCount = int32(len(protected)) //nolint:gosec // Each is an object in memory.
			policy.Status.Protected = protected[:min(len(protected), maxListed)]
			return cmp.Or(problemsOf(&Policy{policy}, all), checkInForce(&Policy{policy}, all, tunnels, suspended))
		},
	})}
}

func (p Policies) suspendedClusters(ctx context.Context) (sets.Set[string], error) {
	var list v1alpha1.MemberClusterList
	if err := p.Hub.List(ctx, &list, client.InNamespace(p.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("listing MemberClusters: %w", err)
	}
	suspended := sets.New[string]()
	for i := range list.Items {
		if list.Items[i].Spec.Suspend {
			suspended.Insert(list.Items[i].Name)
		}
	}
	return suspended, nil
}

// protectedBy returns the names whose claims record a policy, in order.
func protectedBy(policy string, claims []*claim.Spec) []v1alpha1.ProtectedName {
	byName := map[string]v1alpha1.ProtectedName{}
	add := func(name, cluster string, inForce v1alpha1.PolicyInForce) {
		if inForce.Name != policy {
			return
		}
		entry, known := byName[name]
		clusters := append(entry.Clusters, cluster) //nolint:gocritic // The entry is replaced below.
		slices.Sort(clusters)
		byName[name] = v1alpha1.ProtectedName{Name: name, Clusters: slices.Compact(clusters), Retained: inForce.Retained && (entry.Retained || !known)}
	}
	for _, spec := range claims {
		for _, holder := range spec.Holders {
			if holder.Account == "" {
				continue // No policy applies with a spoke's own credential.
			}
			add(spec.Name, holder.Cluster, holder.AccessPolicy)
			for _, rule := range spec.Rules {
				add(rule.Hostname, holder.Cluster, rule.AccessPolicy)
			}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b v1alpha1.ProtectedName) int { return cmp.Compare(a.Name, b.Name) })
}

// problemsOf returns the policy's own mistakes, its ties with others, and what the providers' controllers have written in its status.
func problemsOf(policy *Policy, all Set) error {
	errs := []error{policy.Rules().Err}
	for _, pattern := range all.Patterns() {
		if tied := all.protecting[pattern]; len(tied) > 1 && slices.Contains(tied, policy.Name) {
			errs = append(errs, Conflict.Stalled("%s is not served while AccessPolicies %s all list it; leave it in one", pattern, strings.Join(tied, ", ")))
		}
	}
	for _, account := range policy.Status.Cloudflare {
		if account.ObservedGeneration != policy.Generation {
			errs = append(errs, failure.Waiting("Pending", "ProviderAccount %s has yet to get this version of the policy", account.ProviderAccount))
			continue
		}
		for _, problem := range account.Problems {
			err := ErrorOf(problem)
			if len(problem.Hostnames) > 0 {
				err = fmt.Errorf("%s: %w", conditions.ListSome(problem.Hostnames), err)
			}
			errs = append(errs, err)
		}
	}
	for _, token := range policy.Status.ServiceTokens {
		if token.Problem != nil {
			errs = append(errs, fmt.Errorf("service token %s: %w", token.Name, ErrorOf(*token.Problem)))
		}
	}
	return errors.Join(errs...)
}

// checkInForce names the tunnels' hostnames that the policy covers and has yet to reach,
// that lack their application, or whose rules cannot get its check because their cluster is suspended.
func checkInForce(policy *Policy, all Set, tunnels []*claim.Spec, suspended sets.Set[string]) error {
	hasApplication, waiting := sets.New[string](), sets.New[string]()
	for _, account := range policy.Status.Cloudflare {
		for _, app := range account.Applications {
			hasApplication.Insert(app.Hostnames...)
		}
	}
	for _, spec := range tunnels {
		if len(spec.Holders) == 0 || spec.Holders[0].Account == "" {
			continue
		}
		for _, rule := range spec.Rules {
			isRecorded := rule.AccessPolicy.Name == policy.Name
			isDue := !isRecorded && len(policy.Spec.Hostnames) > 0 && all.Decide(Request{Hostname: rule.Hostname, Last: rule.AccessPolicy}).InForce.Name == policy.Name
			lacksCheck := rule.AUD == "" && suspended.Has(spec.Holders[0].Cluster)
			if isDue || (isRecorded && (lacksCheck || !hasApplication.Has(rule.Hostname))) {
				waiting.Insert(rule.Hostname + " in cluster " + spec.Holders[0].Cluster)
			}
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	return failure.Waiting("Pending", "the policy is not yet in force for %s", conditions.ListSome(sets.List(waiting)))
}

// ProblemOf returns an error as a policy's status keeps it.
func ProblemOf(err error) v1alpha1.AccessProblem {
	return v1alpha1.AccessProblem{Reason: failure.Classify(err).Reason, Message: conditions.Shorten(err.Error()), Stalled: failure.IsStalled(err)}
}

// ErrorOf is the reverse of ProblemOf.
func ErrorOf(problem v1alpha1.AccessProblem) error {
	if problem.Stalled {
		return failure.Stalled(problem.Reason, "%s", problem.Message)
	}
	return failure.Waiting(problem.Reason, "%s", problem.Message)
}
