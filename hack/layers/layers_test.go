// Package layers checks which of Warren's packages may import which. `make lint` runs it.
package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module      = "github.com/warren-operator/warren/"
	featureList = "pkg/internal/features"
	typedErrors = "pkg/internal/failure"
)

// layers returns the layers from top to bottom. A package may import from its own layer and from
// those below. A name stands for a folder and all within it, unless a higher layer names a part.
func layers(features []string) [][]string {
	return [][]string{
		{"cmd"},
		{"pkg/cli", "pkg/internal/rbac/generate"},
		{featureList},
		features,
		internal("admin/enroll", "admin/inspect"),
		internal("feature"),
		internal("admin"),
		internal("hub"),
		internal("reconcile"),
		{"pkg/fleet"},
		internal("sharding", "clustercache", "kubeconfig", "hublease", "kubeversion", "crds", "rbac", "relay"),
		internal("migrate"),
		internal("annotations", "conditions", "flagvalue", "hostname", "keylock", "memlimit", "names", "podcache", "podreport",
			"relist", "retry", "satoken", "serviceport", "telemetry", "version", "wake", "workload"),
		{typedErrors},
		{"pkg/apis", "config"},
	}
}

func internal(names ...string) []string {
	for i, name := range names {
		names[i] = "pkg/internal/" + name
	}
	return names
}

// featureFolders returns the folders that describe a feature.
func featureFolders(t *testing.T, checkout fs.FS) (folders []string) {
	t.Helper()
	descriptions, err := fs.Glob(checkout, "pkg/internal/*/feature.go")
	require.NoError(t, err)
	for _, file := range descriptions {
		if folder := path.Dir(file); folder != "pkg/internal/feature" {
			folders = append(folders, folder)
		}
	}
	return folders
}

// folderOf returns the first of the folders that contains a package, if any does.
func folderOf(pkg string, folders []string) string {
	for _, folder := range folders {
		if strings.HasPrefix(pkg+"/", folder+"/") {
			return folder
		}
	}
	return ""
}

// layerOf returns -1 for a package that is in no layer.
func layerOf(pkg string, features []string) int {
	return slices.IndexFunc(layers(features), func(folders []string) bool { return folderOf(pkg, folders) != "" })
}

// brokenRule returns the rule that forbids an import, if one does.
func brokenRule(pkg, imported string, features []string) string {
	ownFeature, importedFeature := folderOf(pkg, features), folderOf(imported, features)
	switch {
	case pkg == typedErrors:
		return "failure imports nothing of Warren's"
	case importedFeature != "" && ownFeature != "" && importedFeature != ownFeature:
		return "no feature imports another"
	case importedFeature != "" && ownFeature == "" && (pkg != featureList || imported != importedFeature):
		return "outside a feature's folder, only the list of features imports it, and only its description"
	case imported == featureList && layerOf(pkg, features) != layerOf("pkg/cli", features):
		return "only pkg/cli and the generator read the list of features"
	case layerOf(imported, features) < layerOf(pkg, features):
		return "imports point down the layers"
	}
	return ""
}

// violations returns a line for each import of product code that breaks a rule.
func violations(t *testing.T, checkout fs.FS, roots ...string) (found []string) {
	t.Helper()
	features := featureFolders(t, checkout)
	for _, root := range roots {
		require.NoError(t, fs.WalkDir(checkout, root, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			if layerOf(path.Dir(file), features) < 0 {
				found = append(found, file+" is in no layer; add its package to one in hack/layers")
			}
			for _, imported := range warrenImports(t, checkout, file) {
				if rule := brokenRule(path.Dir(file), imported, features); rule != "" {
					found = append(found, fmt.Sprintf("%s imports %s, but %s", file, imported, rule))
				}
			}
			return nil
		}))
	}
	return found
}

func warrenImports(t *testing.T, checkout fs.FS, file string) (packages []string) {
	t.Helper()
	source, err := fs.ReadFile(checkout, file)
	require.NoError(t, err)
	parsed, err := parser.ParseFile(token.NewFileSet(), file, source, parser.ImportsOnly)
	require.NoError(t, err)
	for _, spec := range parsed.Imports {
		if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module); ours {
			packages = append(packages, imported)
		}
	}
	return packages
}

func TestImportsKeepToTheRules(t *testing.T) {
	for _, violation := range violations(t, os.DirFS("../.."), "cmd", "config", "pkg") {
		t.Error(violation)
	}
}

func TestEachRuleRefusesAnImportThatBreaksIt(t *testing.T) {
	for _, c := range []struct{ pkg, imported, want string }{
		{"internal/red/api", "internal/blue/api", "no feature imports another"},
		{"internal/hub/claim", "internal/red/api", "only the list of features"},
		{"internal/reconcile", "internal/red", "only the list of features"},
		{"internal/admin/inspect", "internal/red/check", "only the list of features"},
		{"internal/migrate", "internal/red", "only the list of features"},
		{"fleet", "internal/red", "only the list of features"},
		{"cli", "internal/red", "only the list of features"},
		{"internal/features", "internal/red/api", "only its description"},
		{"internal/admin/enroll", "internal/features", "only pkg/cli and the generator"},
		{"internal/failure", "apis/warren/v1alpha1", "nothing of Warren's"},
		{"fleet", "internal/reconcile", "point down"},
		{"internal/unlisted", "apis/warren/v1alpha1", "in no layer"},
		{"internal/red/check", "internal/red/api", ""},
		{"internal/features", "internal/red", ""},
		{"internal/rbac/generate", "internal/features", ""},
	} {
		found := violations(t, fstest.MapFS{
			"pkg/internal/red/feature.go":  {Data: []byte("package red")},
			"pkg/internal/blue/feature.go": {Data: []byte("package blue")},
			"pkg/" + c.pkg + "/file.go":    {Data: fmt.Appendf(nil, "package p\nimport %q", module+"pkg/"+c.imported)},
		}, "pkg")
		if c.want == "" {
			assert.Empty(t, found, c)
		} else if assert.Len(t, found, 1, c) {
			assert.Contains(t, found[0], c.want)
		}
	}
}
