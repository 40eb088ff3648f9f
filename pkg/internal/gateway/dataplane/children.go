package dataplane

import (
	"context"
	"errors"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

type childKey struct {
	kind reflect.Type
	key  client.ObjectKey
}

func keyOf(child client.Object) childKey {
	return childKey{reflect.TypeOf(child), client.ObjectKeyFromObject(child)}
}

// ListChildren returns the cached objects that an index finds among the kinds of child that every proxy
// has, and then among further kinds. The order is that of deletion: what lets traffic in comes first.
func ListChildren(ctx context.Context, cache client.Reader, index client.MatchingFields, further ...client.ObjectList) (found []client.Object, _ error) {
	for _, list := range append([]client.ObjectList{
		&cloudflarev1alpha1.TunnelBindingList{}, &ngrokv1alpha1.AgentEndpointList{}, &corev1.ServiceList{}, &appsv1.DeploymentList{},
		&corev1.SecretList{}, &corev1.ConfigMapList{}, &rbacv1.RoleBindingList{}, &rbacv1.RoleList{}, &corev1.ServiceAccountList{},
		&policyv1.PodDisruptionBudgetList{},
	}, further...) {
		children, err := reconcile.ListCached(ctx, cache, list, index)
		if err != nil && !reconcile.IsUnwatched(err) {
			return nil, err
		}
		found = append(found, children...)
	}
	return found, nil
}

// Adopt records cached objects that the controller has found to be the owner's children.
func (p *Proxy) Adopt(children ...client.Object) {
	p.existing = append(p.existing, children...)
	for _, child := range children {
		p.byKey[keyOf(child)] = child
	}
}

// Children returns what has been adopted. The objects are the cache's, and must not be changed.
func (p *Proxy) Children() []client.Object { return p.existing }

// Child returns an adopted child in the proxy's namespace, or nil.
func Child[T client.Object](p *Proxy, name string) T {
	found, _ := p.byKey[childKey{reflect.TypeFor[T](), client.ObjectKey{Namespace: p.Key.Namespace, Name: name}}].(T)
	return found
}

// IsCrossNamespaceAccess reports whether a child lets the proxy read a namespace other than its own.
func (p *Proxy) IsCrossNamespaceAccess(child client.Object) bool {
	_, isRole := child.(*rbacv1.Role)
	_, isBinding := child.(*rbacv1.RoleBinding)
	return (isRole || isBinding) && child.GetNamespace() != p.Key.Namespace
}

// Keep saves children from being pruned, and leaves them as they are.
func (p *Proxy) Keep(children ...client.Object) {
	for _, child := range children {
		p.wanted[keyOf(child)] = true
	}
}

// Apply stops at the first failure, but keeps all of the given children from being pruned.
func (p *Proxy) Apply(ctx context.Context, children ...client.Object) error {
	p.Keep(children...)
	return p.applyInOrder(ctx, p.scope, p.outdated(children))
}

// outdated links children to their owner, and returns those that are not known to be up to date.
func (p *Proxy) outdated(children []client.Object) (outdated []client.Object) {
	for _, child := range children {
		child.SetAnnotations(labels.Merge(child.GetAnnotations(), p.Link))
		if !p.Applied.has(child, p.byKey[keyOf(child)]) {
			outdated = append(outdated, child)
		}
	}
	return outdated
}

func (p *Proxy) applyInOrder(ctx context.Context, scope *reconcile.Scope, children []client.Object) error {
	for _, child := range children {
		asked := child.DeepCopyObject()
		if err := p.applyChild(ctx, scope, child); err != nil {
			return err
		}
		// Scope.Apply has to see a Deployment's pods refused, and a repair that it has put off.
		if _, isDeployment := child.(*appsv1.Deployment); !isDeployment && scope.ChildProblem() == nil {
			p.Applied.note(asked, p.byKey[keyOf(child)])
		}
	}
	return nil
}

func (p *Proxy) applyChild(ctx context.Context, scope *reconcile.Scope, child client.Object) error {
	if child.GetNamespace() != p.Key.Namespace {
		return scope.ApplyCrossNamespace(ctx, child)
	}
	// Only the backends may say whether a hostname is healthy, and not a backup.
	exclusive := []reconcile.Field{reconcile.Annotation(v1alpha1.NoReadyBackendAnnotation)}
	if service, ok := child.(*corev1.Service); ok && service.Spec.Type != corev1.ServiceTypeLoadBalancer {
		// The API server allows source ranges only on a load balancer.
		exclusive = append(exclusive, reconcile.Field{"spec", "loadBalancerSourceRanges"})
	}
	if p.OnHub {
		return scope.ApplyCrossNamespace(ctx, child, exclusive...)
	}
	return scope.Apply(ctx, child, exclusive...)
}

// Prune deletes the prunable children that this reconcile has neither kept nor tried to apply. The CRDs are those of
// the kinds that ask for children: nothing is deleted while one of them is.
func (p *Proxy) Prune(ctx context.Context, prunable func(client.Object) bool, crds ...string) error {
	unwanted := slices.DeleteFunc(slices.Clone(p.existing), func(child client.Object) bool {
		return p.wanted[keyOf(child)] || !prunable(child) || child.GetDeletionTimestamp() != nil
	})
	if len(unwanted) == 0 {
		return nil
	}
	err := p.scope.ConfirmDeletion(ctx, crds...)
	// One kind goes after another, in the order of ListChildren.
	for err == nil && len(unwanted) > 0 {
		count := slices.IndexFunc(unwanted, func(child client.Object) bool { return keyOf(child).kind != keyOf(unwanted[0]).kind })
		if count < 0 {
			count = len(unwanted)
		}
		err = errors.Join(p.scope.Parallel(count, func(scope *reconcile.Scope, i int) error { return scope.RemoveCached(ctx, unwanted[i]) })...)
		unwanted = unwanted[count:]
	}
	return err
}
