package config_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// A stored default would pin these for good, so Warren chooses them at run time.
var fieldsWithoutDefault = []string{".spec.size", ".spec.image", ".target.image"}

func TestCRDsAcceptWhatCloudflareOperatorAccepts(t *testing.T) {
	samples := os.Getenv("WARREN_SAMPLES")
	if samples == "" {
		t.Skip("set WARREN_SAMPLES to a folder with cloudflare-operator's CRDs in takeover/crds.json")
	}
	manifest, err := os.ReadFile(filepath.Join(samples, "takeover", "crds.json"))
	require.NoError(t, err)
	var upstream apiextensionsv1.CustomResourceDefinitionList
	require.NoError(t, json.Unmarshal(manifest, &upstream))
	require.NotEmpty(t, upstream.Items)

	crds := embeddedCRDs(t)
	for _, theirs := range upstream.Items {
		t.Run(theirs.Spec.Names.Kind, func(t *testing.T) {
			ours := crds[theirs.Spec.Names.Kind]
			assert.Equal(t, theirs.Name, ours.Name)
			assert.Equal(t, theirs.Spec.Names, ours.Spec.Names)
			assert.Equal(t, theirs.Spec.Scope, ours.Spec.Scope)
			require.Len(t, ours.Spec.Versions, len(theirs.Spec.Versions))
			for i, version := range theirs.Spec.Versions {
				t.Run(version.Name, func(t *testing.T) { assertCovers(t, version, ours.Spec.Versions[i]) })
			}
		})
	}
}

func assertCovers(t *testing.T, theirs, ours apiextensionsv1.CustomResourceDefinitionVersion) {
	t.Helper()
	assert.Equal(t, theirs.Name, ours.Name)
	assert.Equal(t, theirs.Served, ours.Served, "served")
	assert.Equal(t, theirs.Storage, ours.Storage, "storage")
	assert.Equal(t, theirs.Deprecated, ours.Deprecated, "deprecated")
	assert.Equal(t, theirs.Subresources, ours.Subresources)
	assert.Subset(t, ours.AdditionalPrinterColumns, theirs.AdditionalPrinterColumns)

	ourFields := fieldsOf(ours)
	for path, want := range fieldsOf(theirs) {
		got, found := ourFields[path]
		if !assert.True(t, found, "%s is missing", path) {
			continue
		}
		if slices.Contains(fieldsWithoutDefault, path) {
			want.Default = nil
		}
		assert.Equal(t, want.Type, got.Type, "type of %s", path)
		assert.Equal(t, want.Default, got.Default, "default of %s", path)
		assert.ElementsMatch(t, want.Enum, got.Enum, "enum of %s", path)
		assert.Equal(t, want.Minimum, got.Minimum, "minimum of %s", path)
		assert.Equal(t, want.Maximum, got.Maximum, "maximum of %s", path)
		assert.Subset(t, want.Required, got.Required, "%s requires more than upstream", path)
	}
}
