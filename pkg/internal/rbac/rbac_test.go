package rbac

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/warren-operator/warren/pkg/internal/crds"
)

func TestTheTablesNameEveryEmbeddedCRD(t *testing.T) {
	for feature, named := range map[string][]string{"": hubCRDs, "cloudflare": cloudflareCRDs, "ngrok": ngrokCRDs} {
		all, err := crds.OfFeature(feature)
		if feature == "" {
			all, err = crds.OfGroup(warren)
		}
		require.NoError(t, err)
		var embedded []string
		for _, crd := range all {
			embedded = append(embedded, crd.Name)
		}
		assert.ElementsMatch(t, embedded, named)
	}
}

func TestANarrowedSpokeIsChangedOnlyInItsNamespaces(t *testing.T) {
	var inside []string
	for _, p := range (Spoke{Features: Features(), Namespaces: []string{"shop", "store"}}).Permissions() {
		if p.Namespace != "" {
			inside = append(inside, p.Namespace)
			continue
		}
		assert.Contains(t, read, p.Verb, p)
		assert.True(t, p.Name != "" || p.Resource == crdResource || p.Resource == "gatewayclasses", "%v reaches beyond one object", p)
	}
	assert.Equal(t, []string{"shop", "store"}, slices.Compact(inside))
}

func TestNoLeaseOfASpokeButTheStampCanBeChanged(t *testing.T) {
	var writes []authorizationv1.ResourceAttributes
	for _, p := range (Spoke{Features: Features()}).Permissions() {
		if p.Resource == "leases" && !slices.Contains(read, p.Verb) {
			writes = append(writes, p.ResourceAttributes)
		}
	}
	assert.Equal(t, []authorizationv1.ResourceAttributes{
		{Verb: "create", Group: coordination, Resource: "leases"},
		{Verb: "update", Group: coordination, Resource: "leases", Name: "warren-hub"},
		{Verb: "delete", Group: coordination, Resource: "leases", Name: "warren-hub"},
	}, writes)
}

func TestAPermissionNamesItsFeatureAndSubresource(t *testing.T) {
	permissions := Spoke{Features: []Feature{Ngrok}}.Permissions()
	assert.Contains(t, permissions, Permission{
		Feature: Ngrok, ResourceAttributes: authorizationv1.ResourceAttributes{Verb: "patch", Resource: "services", Subresource: "status"},
	})
	for _, p := range permissions {
		assert.Contains(t, []Feature{"", Ngrok}, p.Feature)
	}
}
