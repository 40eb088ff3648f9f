package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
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
	return in, r.gatherTunnel(ctx, in)
}

// gatherRoutes returns an input that lacks only the parameters and the tunnel.
func (r *reconciliation) gatherRoutes(ctx context.Context, class *gatewayv1.GatewayClass) (in *translate.Input, err error) {
	in = &translate.Input{
		Gateway: r.gateway, Class: class, Publications: map[string]metav1.Condition{},
		Grants:     translate.Grants{},
		Namespaces: map[string]labels.Set{},
		Secrets:    map[types.NamespacedName]*corev1.Secret{},
		ConfigMaps: map[types.NamespacedName]*corev1.ConfigMap{},
		Services:   map[types.NamespacedName]*corev1.Service{},
		Imports:    map[types.NamespacedName]*mcsv1alpha1.ServiceImport{},
	}
	// Each step needs what those before it have read.
	for _, step := range []func(context.Context, *translate.Input) error{r.gatherAttached, r.gatherBackends, r.gatherPolicies, r.gatherNamespaces, r.gatherCertificates} {
		if err := step(ctx, in); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// gatherAttached reads the ListenerSets and the routes, and notes the parents that this reconcile answers for.
func (r *reconciliation) gatherAttached(ctx context.Context, in *translate.Input) error {
	r.parents = sets.New(translate.Reference{Kind: translate.GatewayKind, Key: client.ObjectKeyFromObject(r.gateway)})
	if err := r.gatherListenerSets(ctx, in); err != nil {
		return err
	}
	for parent := range r.parents {
		routes, err := routesBy(ctx, r.scope.Client, parentIndex, parent.String())
		if err != nil {
			return err
		}
		in.Routes = append(in.Routes, routes...)
	}
	if len(r.parents) > 1 {
		// A route may have several of the parents.
		slices.SortFunc(in.Routes, func(a, b *translate.Route) int { return cmp.Compare(a.GetUID(), b.GetUID()) })
		in.Routes = slices.CompactFunc(in.Routes, func(a, b *translate.Route) bool { return a.GetUID() == b.GetUID() })
	}
	return nil
}

// gatherCertificates reads no Secret or ConfigMap that the object which names it may not use.
func (r *reconciliation) gatherCertificates(ctx context.Context, in *translate.Input) (err error) {
	for _, ref := range in.CertificateRefs() {
		switch err = r.gatherGrants(ctx, in, ref.To.Key.Namespace); {
		case err != nil, !in.Grants.MayRead(ref):
		case ref.To.Kind == translate.SecretKind:
			in.Secrets[ref.To.Key], err = lookUp[corev1.Secret](ctx, r.scope, ref.To.Key)
		default:
			in.ConfigMaps[ref.To.Key], err = lookUp[corev1.ConfigMap](ctx, r.scope, ref.To.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reconciliation) gatherBackends(ctx context.Context, in *translate.Input) error {
	r.backends = sets.New[translate.Reference]()
	for _, route := range in.Routes {
		for _, ref := range route.Backends() {
			if r.backends.Has(ref) || !serves(r.scope.Member, ref.Key.Namespace) {
				continue
			}
			r.backends.Insert(ref)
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
	if !translate.SelectsNamespaces(r.gateway, in.ListenerSets) {
		return nil
	}
	reader := client.Reader(r.scope.Client)
	if len(r.scope.Member.Spec.Namespaces) > 0 {
		reader = r.scope.APIReader // The roles of a namespace-scoped cluster cannot allow watching namespaces.
	}
	wanted := sets.New[string]()
	for _, route := range in.Routes {
		wanted.Insert(route.GetNamespace())
	}
	for _, set := range in.ListenerSets {
		wanted.Insert(set.Namespace)
	}
	for name := range wanted {
		namespace, err := cached[corev1.Namespace](ctx, reader, client.ObjectKey{Name: name})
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

// listOf is reconcile.ListCached for callers that need the objects' own type.
func listOf[T client.Object](ctx context.Context, reader client.Reader, list client.ObjectList, options ...client.ListOption) ([]T, error) {
	objects, err := reconcile.ListCached(ctx, reader, list, options...)
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = obj.(T)
	}
	return typed, err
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
