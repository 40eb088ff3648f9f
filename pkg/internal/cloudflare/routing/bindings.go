package routing

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// bindingNamespaces returns the namespaces in which to list the bindings that may name a tunnel. An empty one stands for all.
func bindingNamespaces(scope *reconcile.Scope, tunnelNamespace string) []string {
	if visible := visibleNamespaces(scope, tunnelNamespace); len(visible) > 0 {
		return visible
	}
	return []string{tunnelNamespace}
}

// listBindings returns objects that share their content with the cache, and must not be changed.
func listBindings(ctx context.Context, from client.Reader, namespaces []string) (bindings []*v1alpha1.TunnelBinding, _ error) {
	for _, namespace := range namespaces {
		list := &v1alpha1.TunnelBindingList{}
		if err := from.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
		for i := range list.Items {
			bindings = append(bindings, &list.Items[i])
		}
	}
	return bindings, nil
}

// currentBindings returns the bindings as the API server has them now. Their metadata is much cheaper
// to decode than they are, so it lists that first, and returns the cached bindings if none is behind.
func currentBindings(ctx context.Context, apiServer client.Reader, namespaces []string, cached []*v1alpha1.TunnelBinding) ([]*v1alpha1.TunnelBinding, error) {
	// A restore of etcd can give a resource version a second use, so the generation is compared too.
	type version struct {
		resourceVersion string
		generation      int64
	}
	live := make(map[types.UID]version, len(cached))
	for _, namespace := range namespaces {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(BindingKind + "List"))
		if err := apiServer.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for i := range list.Items {
			item := &list.Items[i]
			live[item.UID] = version{item.ResourceVersion, item.Generation}
		}
	}
	isCurrent := len(live) == len(cached)
	for _, b := range cached {
		isCurrent = isCurrent && live[b.UID] == version{b.ResourceVersion, b.Generation}
	}
	if isCurrent {
		return cached, nil
	}
	return listBindings(ctx, apiServer, namespaces)
}
