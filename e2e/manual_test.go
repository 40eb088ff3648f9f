package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

var (
	manifestBlock = regexp.MustCompile("(?s)```yaml\n(apiVersion:.*?)```")
	codeBlock     = regexp.MustCompile("(?s)```.*?```")
	pageLink      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	pageHeading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// readAll returns the content of the repository's files that match, by their path.
func readAll(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join("..", pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			files[path] = string(content)
		}
	}
	return files
}

func readManual(t *testing.T) map[string]string {
	t.Helper()
	return readAll(t, "README.md", "docs/*.md", "docs/*/*.md")
}

func TestEveryManifestOfTheManualAndTheSamplesApplies(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	require.NoError(t, server.InstallGatewayAPI(t.Context(), "backendtlspolicies", "listenersets"))
	require.NoError(t, server.ApplyYAML(t.Context(), "", rig.SecretProviderClassCRD))
	for _, definition := range readAll(t, "config/crd/*.yaml") {
		require.NoError(t, server.ApplyYAML(t.Context(), "", []byte(definition)))
	}
	examples := readAll(t, "config/samples/*/*.yaml")
	for page, text := range readManual(t) {
		for i, block := range manifestBlock.FindAllStringSubmatch(text, -1) {
			examples[fmt.Sprint(page, ", example ", i+1)] = block[1]
		}
	}

	for name, manifests := range examples {
		namespace := newPlace(t, server, "example").namespace
		for document := range strings.SplitSeq(manifests, "\n---\n") {
			object := &unstructured.Unstructured{}
			require.NoError(t, yaml.Unmarshal([]byte(document), object), name)
			object.SetNamespace(namespace)
			// A server-side apply refuses unknown fields. A kind is served a moment after its CRD is stored.
			eventually(t, func(c *assert.CollectT) {
				assert.NoError(c, server.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("reader")), name)
			})
		}
	}
}

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := readManual(t)
	for page, text := range pages {
		for _, link := range pageLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			require.NoError(t, err, "%s links to %s", page, link[0])
			var anchors []string
			for _, heading := range pageHeading.FindAllStringSubmatch(pages[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
			}
			assert.True(t, link[2] == "" || slices.Contains(anchors, link[2]), "%s links to %s", page, link[0])
		}
	}
}
