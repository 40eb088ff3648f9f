package servicetoken

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// The keys that an AccessTunnel reads by default.
const (
	clientIDKey     = "CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID"
	clientSecretKey = "CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN"
)

// Deliverers returns the controller that runs in each cluster, unless the hub cannot read AccessPolicies.
func (c Config) Deliverers() []fleet.Controller {
	if !c.Policies.Readable {
		return nil
	}
	delivered := reconcile.Children(&corev1.Secret{}, schema.GroupKind{})
	delivered.Map = toPolicy
	return []fleet.Controller{reconcile.HubObjectController(c.Env, reconcile.HubObjectDefinition[*v1alpha1.AccessPolicy]{
		Name: "servicetokensecret", Kind: &v1alpha1.AccessPolicy{}, Sync: c.deliverAll,
		Watches: append(c.Policies.Watches(toItself), delivered, fleet.Watch{Object: &corev1.Secret{}, OnHub: true, Map: toPolicy}),
	})}
}

// deliverAll gives a cluster the Secrets that one policy has for it, and deletes those that the policy no longer has.
func (c Config) deliverAll(ctx context.Context, scope *reconcile.Scope) (finished bool, _ error) {
	name := scope.Object().GetName()
	policy, kept, err := c.read(ctx, name)
	if err != nil {
		return false, err
	}
	var wanted []client.ObjectKey
	for _, spec := range issuedBy(policy) {
		key := client.ObjectKey{Namespace: spec.Secret.Namespace, Name: spec.Secret.Name}
		var undelivered error
		switch selected, invalid := account.SelectsForSecret(&spec.Secret.ClusterSelector, scope.Member.Labels); {
		case invalid != nil:
			wanted = append(wanted, key) // The issuer reports the mistake, which takes nothing away.
		case !selected:
		case slices.Contains(wanted, key):
			undelivered = failure.Stalled("NameTaken", "another of the policy's tokens is in Secret %s; give each its own", key)
		default:
			wanted, undelivered = append(wanted, key), deliver(ctx, scope, key, kept[spec.Name])
		}
		err = errors.Join(err, undelivered, c.noteDelivery(ctx, scope.Member.Name, kept[spec.Name], undelivered))
	}
	// A policy that has gone keeps its Secrets until its tokens have gone too.
	if policy == nil && len(kept) > 0 {
		return false, nil
	}
	err = errors.Join(err, prune(ctx, scope, name, wanted))
	return err == nil && len(wanted) == 0, err
}

// deliver leaves the Secret as it is while the hub has no secret for it.
func deliver(ctx context.Context, scope *reconcile.Scope, key client.ObjectKey, kept record) error {
	if served := scope.Member.Spec.Namespaces; len(served) > 0 && !slices.Contains(served, key.Namespace) {
		return failure.Stalled("NamespaceNotServed", "the hub does not serve namespace %s there; name another, or narrow the clusterSelector", key.Namespace)
	}
	if kept.ClientSecret == "" {
		return nil
	}
	// Warren's other Secrets that have no owner would pass the check that ApplyCrossNamespace makes.
	existing := &corev1.Secret{}
	if err := scope.Find(ctx, key, existing); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil && existing.Labels[policyLabel] != kept.Policy {
		return failure.Stalled("NameTaken", "Secret %s already exists and is not this policy's; name another, or delete it", key)
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: labels.Set{policyLabel: kept.Policy}},
		Data:       map[string][]byte{clientIDKey: []byte(kept.ClientID), clientSecretKey: []byte(kept.ClientSecret)},
	}
	scope.Reserve(secret)
	err := scope.ApplyCrossNamespace(ctx, secret)
	if apierrors.IsNotFound(err) {
		return failure.Waiting("NamespaceMissing", "namespace %s does not exist; create it", key.Namespace)
	}
	return err
}

// noteDelivery keeps in a token's record why it cannot be delivered to a cluster, for the issuer to report.
func (c Config) noteDelivery(ctx context.Context, cluster string, kept record, undelivered error) error {
	var problem v1alpha1.AccessProblem
	if undelivered != nil {
		problem = accesspolicy.ProblemOf(undelivered)
	}
	if kept.Name == "" || kept.Undelivered[cluster].Message == problem.Message || failure.IsInterrupted(undelivered) {
		return nil
	}
	_, err := c.records().edit(ctx, kept.Policy, kept.Name, func(stored *record) {
		if stored.Undelivered == nil {
			stored.Undelivered = map[string]v1alpha1.AccessProblem{}
		}
		if stored.Undelivered[cluster] = problem; undelivered == nil {
			delete(stored.Undelivered, cluster)
		}
	})
	return err
}

func prune(ctx context.Context, scope *reconcile.Scope, policy string, wanted []client.ObjectKey) error {
	delivered, err := reconcile.ListCached(ctx, scope.Client, &corev1.SecretList{}, client.MatchingLabels{policyLabel: policy})
	unwanted := slices.DeleteFunc(delivered, func(secret client.Object) bool {
		return !scope.Owns(secret) || slices.Contains(wanted, client.ObjectKeyFromObject(secret))
	})
	if err != nil || len(unwanted) == 0 {
		return err
	}
	if err := scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	return scope.RemoveCached(ctx, unwanted...)
}
