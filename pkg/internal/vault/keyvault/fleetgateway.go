package keyvault

import (
	"cmp"
	"context"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// FleetGateways says where the MemberClusters are cached, which record the classes that FleetGateways serve.
type FleetGateways struct {
	Hub       client.Reader
	Namespace string
}

// serve reports whether an Ingress is a FleetGateway's. The IngressClass alone cannot tell: an Ingress
// may name none, and a cluster that is served only in some namespaces may have none, or not let the hub read it.
func (g FleetGateways) serve(ctx context.Context, scope *reconcile.Scope, i *ingress) (bool, error) {
	member := &v1alpha1.MemberCluster{}
	if err := g.Hub.Get(ctx, client.ObjectKey{Namespace: g.Namespace, Name: scope.Member.Name}, member, client.UnsafeDisableDeepCopy); err != nil {
		return false, err
	}
	controller, err := controllerOfClass(ctx, scope, classOf(i))
	return isOfFleetGateway(i, controller, member.Status.FleetGateways), err
}

// controllerOfClass returns "" for an IngressClass that is missing or may not be read.
func controllerOfClass(ctx context.Context, scope *reconcile.Scope, name string) (_ string, err error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", nil
	}
	key, stored := client.ObjectKey{Name: name}, &networkingv1.IngressClass{}
	if len(scope.Member.Spec.Namespaces) > 0 {
		// Lookup opens a watch, and the role of a namespace-scoped cluster may only get IngressClasses.
		err = scope.APIReader.Get(ctx, key, stored)
	} else {
		err = scope.Lookup(ctx, key, stored)
	}
	if apierrors.IsForbidden(err) {
		return "", nil
	}
	return stored.Spec.Controller, client.IgnoreNotFound(err)
}

// isOfFleetGateway takes the controller of the Ingress's class, or "" if that is not known.
func isOfFleetGateway(i *ingress, controller string, installed []v1alpha1.InstalledGateway) bool {
	// A published Ingress keeps its certificate while a restored MemberCluster has no records yet.
	isPublished := slices.ContainsFunc(i.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, reconcile.IngressStatusManager)
	}) && len(i.Status.LoadBalancer.Ingress) > 0
	name := classOf(i)
	return isPublished || controller == v1alpha1.IngressControllerName || slices.ContainsFunc(installed, func(g v1alpha1.InstalledGateway) bool {
		return (name == "" && g.DefaultClass) || (name == g.Name && controller == "") || slices.Contains(g.AdoptedClasses, name)
	})
}

func classOf(i *ingress) string {
	return cmp.Or(ptr.Deref(i.Spec.IngressClassName, ""), i.Annotations[classAnnotation])
}

func servedClassesDiffer(before, after client.Object) bool {
	return !slices.EqualFunc(before.(*v1alpha1.MemberCluster).Status.FleetGateways, after.(*v1alpha1.MemberCluster).Status.FleetGateways,
		func(a, b v1alpha1.InstalledGateway) bool {
			return a.Name == b.Name && a.DefaultClass == b.DefaultClass && slices.Equal(a.AdoptedClasses, b.AdoptedClasses)
		})
}

func ingressesOfMember(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
	if member, _ := fleet.MemberFrom(ctx); member.Name != changed.GetName() {
		return nil
	}
	return reconcile.Matching(ctx, cache, &networkingv1.IngressList{}, metav1.NamespaceAll, func(i *ingress) bool { return isSet(i.Annotations[uriKey]) })
}
