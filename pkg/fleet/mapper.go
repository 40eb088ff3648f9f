package fleet

import (
	"context"
	"strings"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// lazyMapper finds a cluster's resources without reading its whole discovery
// document, which would take a quarter of the memory that a cluster needs.
type lazyMapper struct {
	// RESTMapper is the fallback, which does read the whole document.
	meta.RESTMapper

	hub  meta.RESTMapper
	conn *connection

	mu    sync.Mutex
	known map[schema.GroupVersionKind]*meta.RESTMapping
}

// RESTMapping is the only method that clients and caches call.
func (m *lazyMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) != 1 || versions[0] == "" {
		return m.RESTMapper.RESTMapping(kind, versions...)
	}
	gvk := kind.WithVersion(versions[0])
	// Built-in kinds are the same everywhere, so the hub can answer for them.
	if clientgoscheme.Scheme.Recognizes(gvk) || gvk.GroupVersion() == apiextensionsv1.SchemeGroupVersion {
		if mapping, err := m.hub.RESTMapping(kind, gvk.Version); err == nil {
			return mapping, nil
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.known[gvk] == nil {
		if err := m.discover(gvk.GroupVersion()); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if m.known[gvk] == nil {
		return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	return m.known[gvk], nil
}

func (m *lazyMapper) discover(api schema.GroupVersion) error {
	ctx, cancel := context.WithTimeout(m.conn.ctx, discoveryTimeout)
	defer cancel()
	served := &metav1.APIResourceList{}
	if err := m.conn.core.RESTClient().Get().AbsPath("/apis", api.Group, api.Version).Do(ctx).Into(served); err != nil {
		return err
	}
	for _, resource := range served.APIResources {
		mapping := &meta.RESTMapping{Resource: api.WithResource(resource.Name), GroupVersionKind: api.WithKind(resource.Kind), Scope: meta.RESTScopeRoot}
		if resource.Namespaced {
			mapping.Scope = meta.RESTScopeNamespace
		}
		if isSubresource := strings.Contains(resource.Name, "/"); !isSubresource {
			m.known[mapping.GroupVersionKind] = mapping
		}
	}
	return nil
}
