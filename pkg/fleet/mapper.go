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

	conn *connection

	mu sync.Mutex
	// discovered has the kinds of each API group that the cluster has been asked about.
	discovered map[schema.GroupVersionKind]*meta.RESTMapping
}

// RESTMapping is the only method that clients and caches call.
func (m *lazyMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) != 1 || versions[0] == "" {
		return m.RESTMapper.RESTMapping(kind, versions...)
	}
	gvk, f := kind.WithVersion(versions[0]), m.conn.fleet
	if mapping := f.builtInMapping(gvk); mapping != nil {
		return mapping, nil
	}
	// A CRD's name is made of its plural and its group, so an installed one of that name has the resource that the Fleet's has.
	if own, ok := f.crdMappings[gvk]; ok && m.conn.crds.Get("", own.Resource.GroupResource().String()) != nil {
		return own, nil
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.discovered[gvk] == nil {
		if err := m.discover(gvk.GroupVersion()); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if m.discovered[gvk] == nil {
		return nil, &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	return m.discovered[gvk], nil
}

// builtInMapping lets the hub answer for built-in kinds, which are the same everywhere. It returns nil for any other.
func (f *Fleet) builtInMapping(gvk schema.GroupVersionKind) *meta.RESTMapping {
	if known, ok := f.builtInMappings.Load(gvk); ok {
		return known.(*meta.RESTMapping)
	}
	if !clientgoscheme.Scheme.Recognizes(gvk) && gvk.GroupVersion() != apiextensionsv1.SchemeGroupVersion {
		return nil
	}
	mapping, err := f.manager.GetLocalManager().GetRESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil
	}
	f.builtInMappings.Store(gvk, mapping)
	return mapping
}

// addCRDMappings spares each cluster the discovery of a CRD that the Fleet installs.
func (f *Fleet) addCRDMappings(crd *apiextensionsv1.CustomResourceDefinition) {
	for _, version := range crd.Spec.Versions {
		api := schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}
		mapping := newMapping(api, crd.Spec.Names.Plural, crd.Spec.Names.Kind, crd.Spec.Scope == apiextensionsv1.NamespaceScoped)
		f.crdMappings[mapping.GroupVersionKind] = mapping
	}
}

func newMapping(api schema.GroupVersion, resource, kind string, namespaced bool) *meta.RESTMapping {
	mapping := &meta.RESTMapping{Resource: api.WithResource(resource), GroupVersionKind: api.WithKind(kind), Scope: meta.RESTScopeRoot}
	if namespaced {
		mapping.Scope = meta.RESTScopeNamespace
	}
	return mapping
}

func (m *lazyMapper) discover(api schema.GroupVersion) error {
	ctx, cancel := context.WithTimeout(m.conn.ctx, discoveryTimeout)
	defer cancel()
	served := &metav1.APIResourceList{}
	if err := m.conn.core.RESTClient().Get().AbsPath("/apis", api.Group, api.Version).Do(ctx).Into(served); err != nil {
		return err
	}
	for _, resource := range served.APIResources {
		if isSubresource := strings.Contains(resource.Name, "/"); !isSubresource {
			m.discovered[api.WithKind(resource.Kind)] = newMapping(api, resource.Name, resource.Kind, resource.Namespaced)
		}
	}
	return nil
}
