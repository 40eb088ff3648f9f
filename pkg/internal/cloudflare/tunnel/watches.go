package tunnel

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type binding = v1alpha1.TunnelBinding

func watches(kind string) []fleet.Watch {
	all := []fleet.Watch{
		{Object: &binding{}, Changed: movedOrEdited, Map: func(_ context.Context, _ client.Reader, obj client.Object) []types.NamespacedName {
			return tunnelsOf(obj.(*binding), kind)
		}},
		{Object: &corev1.Service{}, Changed: reconcile.BeyondStatus, Map: tunnelsOfService(kind)},
		account.Watch(func(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
			return allTunnels(ctx, cache, kind, metav1.NamespaceAll)
		}),
	}
	owner := v1alpha2.GroupVersion.WithKind(kind).GroupKind()
	for _, watch := range []fleet.Watch{
		account.WatchSecrets(owner), reconcile.Children(&corev1.ConfigMap{}, owner),
		reconcile.ChildDeployments(owner), reconcile.Children(&policyv1.PodDisruptionBudget{}, owner),
	} {
		if toOwner := watch.Map; kind == routing.ClusterTunnelKind {
			watch.Map = func(ctx context.Context, cache client.Reader, child client.Object) []types.NamespacedName {
				owners := toOwner(ctx, cache, child)
				for i := range owners {
					owners[i].Namespace = ""
				}
				return owners
			}
		}
		all = append(all, watch)
	}
	return all
}

// policyWatches reconcile every tunnel when an AccessPolicy changes, but only the tunnels under a policy when its applications do.
func (c Config) policyWatches(kind string) []fleet.Watch {
	toAll := func(ctx context.Context, cache client.Reader, _ client.Object) []types.NamespacedName {
		return allTunnels(ctx, cache, kind, metav1.NamespaceAll)
	}
	toUsers := func(ctx context.Context, cache client.Reader, policy client.Object) []types.NamespacedName {
		member, _ := fleet.MemberFrom(ctx)
		isUnder := func(rule warrenv1alpha1.ClaimedRule) bool { return rule.AccessPolicy.Name == policy.GetName() }
		return slices.DeleteFunc(toAll(ctx, cache, policy), func(key types.NamespacedName) bool {
			held := c.Claims.HeldBy(claim.Holder{ClusterID: member.ID, Kind: kind, Namespace: key.Namespace, Name: key.Name}, warrenv1alpha1.ClaimTunnel)
			return !slices.ContainsFunc(held, func(spec *claim.Spec) bool { return slices.ContainsFunc(spec.Rules, isUnder) })
		})
	}
	return slices.Concat(c.Router.Policies.Watches(toAll), c.Router.Policies.StatusWatches(toUsers))
}

// movedOrEdited includes the end of a move, which leaves routes that only the old tunnel can remove.
func movedOrEdited(before, after client.Object) bool {
	return reconcile.BeyondStatus(before, after) || routing.CurrentTunnel(before.(*binding)) != routing.CurrentTunnel(after.(*binding))
}

func tunnelsOf(b *binding, kind string) (keys []types.NamespacedName) {
	for _, ref := range slices.Compact([]routing.Ref{routing.DesiredTunnel(b), routing.CurrentTunnel(b)}) {
		if ref.Kind() == kind {
			keys = append(keys, types.NamespacedName(ref))
		}
	}
	return keys
}

// allTunnels names the ClusterTunnels, or a namespace's Tunnels.
func allTunnels(ctx context.Context, cache client.Reader, kind, namespace string) []types.NamespacedName {
	var list client.ObjectList = &v1alpha2.TunnelList{}
	if kind == routing.ClusterTunnelKind {
		list, namespace = &v1alpha2.ClusterTunnelList{}, metav1.NamespaceAll
	}
	return reconcile.Matching(ctx, cache, list, namespace, func(client.Object) bool { return true })
}

func tunnelsOfService(kind string) reconcile.MapFunc {
	return func(ctx context.Context, cache client.Reader, service client.Object) (keys []types.NamespacedName) {
		// A rule that no subject names any more may still lead to the Service, and by an ExternalName anywhere.
		if service.(*corev1.Service).Spec.Type == corev1.ServiceTypeExternalName {
			return allTunnels(ctx, cache, kind, service.GetNamespace())
		}
		mayName := func(s v1alpha1.Subject) bool {
			return strings.TrimSpace(s.Name) == service.GetName() || strings.Contains(strings.ToLower(s.Spec.Target), service.GetName())
		}
		reconcile.Matching(ctx, cache, &v1alpha1.TunnelBindingList{}, service.GetNamespace(), func(b *binding) bool {
			if slices.ContainsFunc(b.Subjects, mayName) {
				keys = append(keys, tunnelsOf(b, kind)...)
			}
			return false
		})
		return keys
	}
}

func (r *reconciler) hasDeletedBindings(ctx context.Context) bool {
	return len(reconcile.Matching(ctx, r.scope.Client, &v1alpha1.TunnelBindingList{}, r.ref.Namespace, func(b *binding) bool {
		return b.DeletionTimestamp != nil && (routing.DesiredTunnel(b) == r.ref || routing.CurrentTunnel(b) == r.ref)
	})) > 0
}
