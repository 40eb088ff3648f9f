package fleetgateway

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/internal/gateway/ingress"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// listIngresses returns those of every class. They are the cache's own, and must not be changed.
func (r *reconciliation) listIngresses(ctx context.Context) ([]*networkingv1.Ingress, error) {
	var list networkingv1.IngressList
	err := r.scope.Client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	all := make([]*networkingv1.Ingress, len(list.Items))
	for i := range list.Items {
		all[i] = &list.Items[i]
	}
	return all, err
}

// gatherIngresses returns the Ingresses of the class, and of the adopted ones, with their Services and Secrets. It makes a request only for a Secret that is new or has changed.
func (r *reconciliation) gatherIngresses(ctx context.Context, class classPlan, adopted adoption, all []*networkingv1.Ingress) (*ingress.Input, error) {
	in := &ingress.Input{Services: map[types.NamespacedName]*corev1.Service{}}
	secrets := sets.New[types.NamespacedName]()
	for _, ing := range all {
		if isAdopted := adopted.has(ing) && ing.DeletionTimestamp == nil; !class.has(ing) && !isAdopted {
			continue
		}
		in.Ingresses = append(in.Ingresses, ing)
		for _, name := range ingress.ServiceNames(ing) {
			key, service := types.NamespacedName{Namespace: ing.Namespace, Name: name}, &corev1.Service{}
			if err := r.scope.Client.Get(ctx, key, service, client.UnsafeDisableDeepCopy); err == nil {
				in.Services[key] = service
			} else if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
		for _, name := range ingress.SecretNames(ing) {
			// A request for any other name would fail, and hold up every namespace's Ingresses.
			if len(validation.IsDNS1123Subdomain(name)) == 0 {
				secrets.Insert(types.NamespacedName{Namespace: ing.Namespace, Name: name})
			}
		}
	}
	var err error
	in.Secrets, err = r.lookUpSecrets(ctx, secrets.UnsortedList())
	return in, err
}

func (r *reconciliation) lookUpSecrets(ctx context.Context, keys []types.NamespacedName) (map[types.NamespacedName]*corev1.Secret, error) {
	secrets, found := make([]corev1.Secret, len(keys)), make(map[types.NamespacedName]*corev1.Secret, len(keys))
	for i, err := range r.scope.Parallel(len(keys), func(scope *reconcile.Scope, i int) error { return scope.Lookup(ctx, keys[i], &secrets[i]) }) {
		if err == nil {
			found[keys[i]] = &secrets[i]
		} else if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading Secret %s: %w", keys[i], err)
		}
	}
	return found, nil
}

// readGrants returns the grants as the publications' own controllers will find them, or why there are none.
func (r *reconciliation) readGrants() grants {
	switch {
	case r.installed.WithdrawAt != nil:
		return grants{none: account.NotGranted.Stalled("FleetGateway %s is being withdrawn from this cluster, and publishes nothing new", r.name)}
	case r.account == nil:
		return grants{none: accountMissing(r.installed.ProviderAccount)}
	}
	member := r.scope.Member
	known := account.GatewayInCluster{Gateway: r.gateway, Installed: &r.installed, Selected: true, Unknown: r.unknown}
	delegated := account.GrantsOf(r.account, member.Name, member.Labels).Delegated(account.Delegation{Namespace: r.installed.Namespace, FleetGateway: r.name}, known, member)
	return grants{Grants: delegated, none: delegated.Allows("", "")}
}
