package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// gather reads all that the translation needs. Most of the objects are the cache's own, and must not be changed.
func (r *reconciliation) gather(ctx context.Context, class *gatewayv1.GatewayClass) (*translate.Input, error) {
	in, err := r.gatherRoutes(ctx, class)
	if err != nil {
		return nil, err
	}
	if name, ok := translate.ParametersName(r.gateway); ok {
		if in.Parameters, err = lookUp[corev1.ConfigMap](ctx, r.scope, client.ObjectKey{Namespace: r.gateway.Namespace, Name: name}); err != nil {
			return nil, err
		}
	}
	return in, errors.Join(r.gatherTunnel(ctx, in), r.gatherCertificates(ctx, in), r.gatherNamespaces(ctx, in))
}

// gatherRoutes returns an input that has only the Gateway, its class, its routes and their backends.
func (r *reconciliation) gatherRoutes(ctx context.Context, class *gatewayv1.GatewayClass) (in *translate.Input, err error) {
	in = &translate.Input{
		Gateway: r.gateway, Class: class, Publications: map[string]metav1.Condition{},
		Grants:     translate.Grants{},
		Namespaces: map[string]labels.Set{},
		Secrets:    map[types.NamespacedName]*corev1.Secret{},
		Services:   map[types.NamespacedName]*corev1.Service{},
		Imports:    map[types.NamespacedName]*mcsv1alpha1.ServiceImport{},
	}
	if in.Routes, err = routesBy(ctx, r.scope.Client, parentIndex, client.ObjectKeyFromObject(r.gateway).String()); err != nil {
		return nil, err
	}
	return in, r.gatherBackends(ctx, in)
}

// gatherCertificates reads no Secret that the Gateway may not use.
func (r *reconciliation) gatherCertificates(ctx context.Context, in *translate.Input) (err error) {
	for _, ref := range translate.Certificates(r.gateway) {
		if err := r.gatherGrants(ctx, in, ref.Key.Namespace); err != nil {
			return err
		}
		if in.Grants.MayRead(r.gateway, ref) {
			if in.Secrets[ref.Key], err = lookUp[corev1.Secret](ctx, r.scope, ref.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reconciliation) gatherBackends(ctx context.Context, in *translate.Input) error {
	seen := map[translate.Reference]bool{}
	for _, route := range in.Routes {
		for _, ref := range route.Backends() {
			if seen[ref] || !serves(r.scope.Member, ref.Key.Namespace) {
				continue
			}
			seen[ref] = true
			if err := errors.Join(r.gatherGrants(ctx, in, ref.Key.Namespace), r.gatherBackend(ctx, in, ref)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reconciliation) gatherBackend(ctx context.Context, in *translate.Input, ref translate.Reference) (err error) {
	switch {
	case ref.Kind == translate.ServiceKind:
		in.Services[ref.Key], err = cached[corev1.Service](ctx, r.scope.Client, ref.Key)
	case ref.Kind == translate.ImportKind && in.Imports != nil:
		if in.Imports[ref.Key], err = cached[mcsv1alpha1.ServiceImport](ctx, r.scope.Client, ref.Key); reconcile.IsUnwatched(err) {
			in.Imports, err = nil, nil
		}
	}
	return err
}

func (r *reconciliation) gatherGrants(ctx context.Context, in *translate.Input, namespace string) error {
	if _, known := in.Grants[namespace]; known || !serves(r.scope.Member, namespace) {
		return nil
	}
	// v1beta1 is served by every release of the CRDs.
	var grants gatewayv1beta1.ReferenceGrantList
	err := r.scope.Client.List(ctx, &grants, client.InNamespace(namespace), client.UnsafeDisableDeepCopy)
	in.Grants[namespace] = nil
	for _, grant := range grants.Items {
		if grant.DeletionTimestamp == nil {
			in.Grants[namespace] = append(in.Grants[namespace], grant.Spec)
		}
	}
	return err
}

func (r *reconciliation) gatherNamespaces(ctx context.Context, in *translate.Input) error {
	if !translate.SelectsNamespaces(r.gateway) {
		return nil
	}
	reader := client.Reader(r.scope.Client)
	if len(r.scope.Member.Spec.Namespaces) > 0 {
		reader = r.scope.APIReader // The roles of a namespace-scoped cluster cannot allow watching namespaces.
	}
	for _, route := range in.Routes {
		if _, known := in.Namespaces[route.GetNamespace()]; known {
			continue
		}
		namespace, err := cached[corev1.Namespace](ctx, reader, client.ObjectKey{Name: route.GetNamespace()})
		if err != nil {
			return err
		}
		if namespace != nil {
			in.Namespaces[namespace.Name] = namespace.Labels
		}
	}
	return nil
}

func serves(member fleet.Member, namespace string) bool {
	return len(member.Spec.Namespaces) == 0 || slices.Contains(member.Spec.Namespaces, namespace)
}

type pointerTo[T any] interface {
	*T
	client.Object
}

// cached returns the cache's own object, which must not be changed, or nil if there is none.
func cached[T any, P pointerTo[T]](ctx context.Context, reader client.Reader, key client.ObjectKey) (*T, error) {
	obj := new(T)
	if err := reader.Get(ctx, key, P(obj), client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

// lookUp is Scope.Lookup, but returns nil if there is no such object.
func lookUp[T any, P pointerTo[T]](ctx context.Context, scope *reconcile.Scope, key client.ObjectKey) (*T, error) {
	obj := new(T)
	if err := scope.Lookup(ctx, key, P(obj)); err != nil {
		return nil, client.IgnoreNotFound(fmt.Errorf("reading %s: %w", key, err))
	}
	return obj, nil
}
