package features

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/rbac"
)

func TestANamespaceScopedSpokeIsChangedOnlyInItsNamespaces(t *testing.T) {
	var inside []string
	for _, p := range (rbac.Spoke{Table: All.SpokeTable(), Namespaces: []string{"shop", "store"}}).Permissions() {
		if p.Namespace != "" {
			inside = append(inside, p.Namespace)
			continue
		}
		assert.Contains(t, rbac.Read, p.Verb, p)
		getsIngressClass := p.Resource == "ingressclasses" && p.Verb == "get"
		assert.True(t, getsIngressClass || p.Name != "" || p.Resource == "customresourcedefinitions" || p.Resource == "gatewayclasses", "%v reaches beyond one object", p)
	}
	assert.Equal(t, []string{"shop", "store"}, slices.Compact(inside))
}

func TestNoLeaseOfASpokeButTheHubsOwnCanBeChanged(t *testing.T) {
	var writes []authorizationv1.ResourceAttributes
	for _, p := range (rbac.Spoke{Table: All.SpokeTable()}).Permissions() {
		if p.Resource == "leases" && !slices.Contains(rbac.Read, p.Verb) {
			writes = append(writes, p.ResourceAttributes)
		}
	}
	assert.Equal(t, []authorizationv1.ResourceAttributes{
		{Verb: "create", Group: rbac.Coordination, Resource: "leases"},
		{Verb: "update", Group: rbac.Coordination, Resource: "leases", Name: "warren-hub"},
		{Verb: "delete", Group: rbac.Coordination, Resource: "leases", Name: "warren-hub"},
	}, writes)
}

func TestAPermissionNamesItsFeatureAndSubresource(t *testing.T) {
	permissions := All.Needs(&v1alpha1.MemberCluster{Spec: v1alpha1.MemberClusterSpec{DisabledFeatures: []string{"cloudflare", "placeholder", "gateway", "ingress"}}}).Permissions()
	assert.Contains(t, permissions, rbac.Permission{
		Feature: "ngrok", ResourceAttributes: authorizationv1.ResourceAttributes{Verb: "patch", Resource: "services", Subresource: "status"},
	})
	for _, p := range permissions {
		assert.Contains(t, []string{"", "ngrok"}, p.Feature)
	}
}

func TestEveryCRDIsTheHubsOrExactlyOneFeatures(t *testing.T) {
	described := crds.InGroups(v1alpha1.GroupVersion.Group)
	for _, f := range All {
		described = append(described, f.CRDs()...)
	}
	assert.ElementsMatch(t, crds.All(), described)
}

func TestTheHubMayUpdateEachOfItsCRDs(t *testing.T) {
	for _, crd := range crds.InGroups(v1alpha1.GroupVersion.Group) {
		assert.True(t, slices.ContainsFunc(rbac.HubTable("warren"), func(g rbac.Grant) bool {
			return g.Option == rbac.InstallCRDs && slices.Contains(g.Rule.ResourceNames, crd.Name)
		}), crd.Name)
	}
}

func TestTheCommandsCanNameEveryKindThatHasAFinalizer(t *testing.T) {
	mapper, _ := All.Kinds()
	for _, f := range All {
		for _, kind := range f.Finalizers {
			mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
			require.NoError(t, err)
			assert.Equal(t, kind.ClusterScoped, mapping.Scope == meta.RESTScopeRoot, kind.Kind)
			assert.True(t, slices.ContainsFunc(f.Permissions, func(g rbac.Grant) bool {
				return g.Rule.Resources[0] == mapping.Resource.Resource && slices.Contains(g.Rule.Verbs, "patch")
			}), "%s may not patch %s", f.Name, mapping.Resource)
		}
	}
}

func TestAProviderHasItsFeaturesNameAndAVerifier(t *testing.T) {
	require.NotEmpty(t, All.Providers())
	for _, f := range All {
		if f.API != nil {
			assert.EqualValues(t, f.Name, f.API.Name)
			assert.NotNil(t, f.NewAdmin(feature.AdminSettings{APIURL: "http://127.0.0.1:1"}).Verifier, f.Name)
		}
	}
}

// The skeleton takes an object's kind from its Go type, to check its annotations and to name it in messages.
func TestEveryKindHasTheNameOfItsGoType(t *testing.T) {
	_, scheme := All.Kinds()
	for kind, goType := range scheme.AllKnownTypes() {
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[client.Object]()) {
			assert.Equal(t, kind.Kind, goType.Name(), goType.PkgPath())
		}
	}
}
