package ingress

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestATranslationMatchesItsGoldenFile(t *testing.T) {
	inputs, err := filepath.Glob("testdata/*.in.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, inputs)
	for _, input := range inputs {
		t.Run(filepath.Base(input), func(t *testing.T) {
			f, golden := newFixture(t, "web", "next", "grafana", "solver", "oauth2-proxy"), strings.Replace(input, ".in.", ".out.", 1)
			manifests, err := os.ReadFile(input)
			require.NoError(t, err)
			require.NoError(t, yaml.UnmarshalStrict(manifests, &f.Ingresses))
			got := render(t, f.load())
			if *update {
				require.NoError(t, os.WriteFile(golden, []byte(got), 0o600))
			}
			want, err := os.ReadFile(golden)
			require.NoError(t, err)
			assert.Equal(t, string(want), got, "if the change is right, run the test with -update")
			slices.Reverse(f.Ingresses)
			assert.Equal(t, got, render(t, f.load()), "the order of the input must not matter")
		})
	}
}

// render returns a result as YAML, with only the names of its Ingresses and without empty fields.
func render(t *testing.T, result *Result) string {
	t.Helper()
	for i, outcome := range result.Outcomes {
		result.Outcomes[i].Ingress = &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: outcome.Ingress.Namespace, Name: outcome.Ingress.Name}}
	}
	text, err := yaml.Marshal(result)
	require.NoError(t, err)
	var tree any
	require.NoError(t, yaml.Unmarshal(text, &tree))
	prune(tree)
	text, err = yaml.Marshal(tree)
	require.NoError(t, err)
	return string(text)
}

// prune removes the empty fields under a value, and reports whether the value itself is empty.
func prune(value any) (empty bool) {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, field any) bool { return prune(field) })
		return len(value) == 0
	case []any:
		for _, item := range value {
			prune(item)
		}
		return len(value) == 0
	}
	return value == nil || value == "" || value == false
}

func TestALargeSecretOnManyPathsFailsAloneWithoutBeingCopied(t *testing.T) {
	f := newFixture(t, "web")
	f.secret("users", map[string][]byte{"auth": []byte(strings.Repeat("a", 1<<20) + ":{PLAIN}b")})
	lines := []string{"auth-type: basic", "auth-secret: users"}
	for i := range 500 {
		lines = append(lines, fmt.Sprintf("large Prefix /%d web", i))
	}
	f.add(lines...)
	f.add("small Prefix / web")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.Equal(t, ReasonTooLarge, f.load().Outcomes[0].Refusal.Reason)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100<<20))
	assert.Equal(t, []string{"503", "web /"}, []string{f.get("large/1"), f.get("small/")})
}

func TestAHolderKeepsItsHostFromAnOlderIngressAndAWildcard(t *testing.T) {
	f := newFixture(t, "web")
	f.add("x.test Prefix / web", "*.test Prefix / web")
	f.add("x.test Prefix /only web").Namespace = "b"
	f.Holders = map[string]string{"x.test": "b"}
	assert.Equal(t, map[string]string{"x.test": "b", "*.test": "a"}, f.load().Holders)
	assert.Equal(t, "404", f.get("x.test/"))
}

func TestANamespaceThatTakesTooMuchFailsAlone(t *testing.T) {
	f := newFixture(t, "web")
	for i := range 100 {
		f.add(fmt.Sprintf("h%d Prefix /(abcdefghijkl){1000} web", i), "use-regex: true").Namespace = "b"
	}
	f.add("small Prefix / web")
	result, _, _, err := Fit(&f.Input, snapshot.Snapshot{})
	require.NoError(t, err)
	assert.Equal(t, Served, result.Outcomes[0].Verdict)
	assert.Equal(t, Refused, result.Outcomes[100].Verdict)
}

// FuzzTheProxyLoadsEveryTranslation covers the parsers of paths and annotations. It sends no request.
func FuzzTheProxyLoadsEveryTranslation(f *testing.F) {
	f.Add("/a(.*)", "/$1?b=${host}", "a:{PLAIN}b")
	f.Add(`/a)|(\Q`, "10.0.0.0/8, ::1", "8m")
	f.Fuzz(func(t *testing.T, path, value, other string) {
		x := newFixture(t)
		x.secret("users", map[string][]byte{"auth": []byte(other)})
		for _, name := range []string{"rewrite-target", "auth-url", "denylist-source-range", "permanent-redirect", "canary-by-header-pattern"} {
			x.add(name+" Prefix / web", name+": "+value, "proxy-body-size: "+other).Spec.Rules[0].HTTP.Paths[0].Path = path
		}
		x.add("h Prefix / web", "auth-type: basic", "auth-secret: users")
		x.load()
	})
}

func BenchmarkFit1000(b *testing.B) {
	f := newFixture(b, "web")
	for i := range 1000 {
		f.add(fmt.Sprintf("h%d.test Prefix / web", i), "proxy-body-size: 8m", fmt.Sprint("meta.helm.sh/release-name: r", i))
	}
	for b.Loop() {
		_, _, _, err := Fit(&f.Input, snapshot.Snapshot{})
		require.NoError(b, err)
	}
}
