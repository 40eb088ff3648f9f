package dataplane

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// OwnerIndex finds children by their owner. Its values are the owners' keys, as strings.
type OwnerIndex struct {
	Name string
	// OwnerOf returns the owner that an object's annotations name, or nothing.
	OwnerOf func(client.Object) []types.NamespacedName
}

// Of selects an owner's children, for ListChildren.
func (x OwnerIndex) Of(owner types.NamespacedName) client.MatchingFields {
	return client.MatchingFields{x.Name: owner.String()}
}

// Watches returns a watch for each kind of child that every proxy has.
func (x OwnerIndex) Watches() []fleet.Watch {
	deployments := x.watchLabelled(&appsv1.Deployment{})
	deployments.Changed = nil // A proxy's readiness follows its Deployment's status.
	budgets := x.watchLabelled(&policyv1.PodDisruptionBudget{})
	budgets.Optional = true
	return []fleet.Watch{
		deployments, budgets,
		x.watchLabelled(&corev1.Secret{}),
		x.watchLabelled(&corev1.ConfigMap{}),
		x.watchLabelled(&corev1.ServiceAccount{}),
		x.watchLabelled(&rbacv1.Role{}),
		x.watchLabelled(&rbacv1.RoleBinding{}),
		x.Watch(&corev1.Service{}, ""),
		x.Watch(&cloudflarev1alpha1.TunnelBinding{}, BindingCRD),
		x.Watch(&ngrokv1alpha1.AgentEndpoint{}, AgentEndpointCRD),
	}
}

// watchLabelled watches a kind of which only Warren's own objects are cached.
func (x OwnerIndex) watchLabelled(kind client.Object) fleet.Watch {
	w, all := x.Watch(kind, ""), reconcile.Children(kind, schema.GroupKind{})
	w.Selector, w.Lazy, w.Changed = all.Selector, all.Lazy, all.Changed
	return w
}

// Watch watches a kind of which all objects are cached, and requeues an owner on any change of a child, its status included.
func (x OwnerIndex) Watch(kind client.Object, crd string) fleet.Watch {
	return fleet.Watch{
		Object: kind, Requires: crd,
		Indexes: map[string]client.IndexerFunc{x.Name: func(child client.Object) (keys []string) {
			for _, owner := range x.OwnerOf(child) {
				keys = append(keys, owner.String())
			}
			return keys
		}},
		Map: func(_ context.Context, _ client.Reader, child client.Object) []types.NamespacedName {
			return x.OwnerOf(child)
		},
	}
}
