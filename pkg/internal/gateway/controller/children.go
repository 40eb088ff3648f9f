package controller

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	namePrefix = "warren-gateway-"
	// gatewayAnnotation names a child's Gateway as NAMESPACE/NAME. It is the only link
	// for a child in another namespace, which can have no owner reference.
	gatewayAnnotation = "warren.dev/gateway"
	// detachedAnnotation replaces gatewayAnnotation on a child that is to outlive its Gateway.
	detachedAnnotation = "warren.dev/detached-from-gateway"
)

// childIndex finds a Gateway's children, in any namespace.
var childIndex = dataplane.OwnerIndex{Name: "gateway.child", OwnerOf: gatewayOf}

// parentCRDs are those whose deletion must take none of a Gateway's children along.
var parentCRDs = []string{ClassCRD, httpRouteCRD, grpcRouteCRD, grantCRD}

// ownerOf gives a Gateway's children what spec.infrastructure asks for, and a label with the Gateway's name.
func ownerOf(gateway *gatewayv1.Gateway) dataplane.Owner {
	key := client.ObjectKeyFromObject(gateway)
	owner := dataplane.Owner{
		Key: key, Prefix: namePrefix, Link: labels.Set{gatewayAnnotation: key.String()},
		Labels: map[string]string{}, Annotations: translate.InfrastructureAnnotations(gateway),
	}
	if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
		for key, value := range infrastructure.Labels {
			owner.Labels[string(key)] = string(value)
		}
	}
	delete(owner.Annotations, v1alpha1.AccessPolicyAnnotation) // Only publications get it, each for its hostname.
	owner.Labels[gatewayv1.GatewayNameLabelKey] = names.Fit(gateway.Name, validation.LabelValueMaxLength)
	return owner
}

// gatewayOf returns the Gateway that a child's annotations name, or nothing for any other object.
func gatewayOf(child client.Object) []types.NamespacedName {
	namespace, name, _ := strings.Cut(cmp.Or(child.GetAnnotations()[gatewayAnnotation], child.GetAnnotations()[detachedAnnotation]), "/")
	validKey := len(validation.IsDNS1123Label(namespace)) == 0 && len(validation.IsDNS1123Subdomain(name)) == 0
	if !validKey || !strings.HasPrefix(child.GetName(), namePrefix) {
		return nil
	}
	return []types.NamespacedName{{Namespace: namespace, Name: name}}
}

// findChildren gives the proxy its children from the cache, and fills detached.
func (r *reconciliation) findChildren(ctx context.Context) error {
	children, err := dataplane.ListChildren(ctx, r.scope.Client, childIndex.Of(r.proxy.Key))
	for _, child := range children {
		r.addChild(child)
	}
	return err
}

// addChild records an object that names the Gateway, if the object really is the Gateway's child.
func (r *reconciliation) addChild(child client.Object) {
	_, attached := child.GetAnnotations()[gatewayAnnotation]
	local := child.GetNamespace() == r.gateway.Namespace
	crossNamespace := !local && strings.HasPrefix(child.GetName(), r.proxy.CrossNamespacePrefix()) && r.scope.Owns(child)
	switch {
	case local && r.scope.Controls(child), crossNamespace && attached:
		r.proxy.Adopt(child)
	case crossNamespace, local && r.scope.Owns(child): // The garbage collector orphans a child without changing its annotation.
		r.detached = append(r.detached, child)
	}
}

// isOrphaning reports whether the Gateway's children are meant to outlive it. The garbage collector may already have
// removed the orphan finalizer. The only sign then is a Deployment with no owner, which the cache may not show yet.
func (r *reconciliation) isOrphaning(ctx context.Context) (bool, error) {
	if slices.Contains(r.gateway.Finalizers, metav1.FinalizerOrphanDependents) {
		return true, nil
	}
	if len(r.proxy.Children()) == 0 {
		return false, nil
	}
	proxy := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: r.proxy.ProxyName()}}
	found, err := r.scope.Child(ctx, proxy)
	return found && !r.scope.Controls(proxy), err
}

// MarkDetached notes on a child of a Gateway that it is to stay when that Gateway
// is gone. It changes nothing, and returns false, for any other object.
func MarkDetached(child metav1.Object, gateway types.NamespacedName) bool {
	annotations := child.GetAnnotations()
	if annotations[gatewayAnnotation] != gateway.String() {
		return false
	}
	delete(annotations, gatewayAnnotation)
	annotations[detachedAnnotation] = gateway.String()
	child.SetAnnotations(annotations)
	return true
}
