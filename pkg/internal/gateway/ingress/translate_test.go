package ingress

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestATranslationMatchesItsGoldenFile(t *testing.T) {
	const golden = "testdata/tenants.out.yaml"
	f := newFixture(t, "web")
	manifests, err := os.ReadFile("testdata/tenants.in.yaml")
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(manifests, &f.Ingresses))
	for range 2 {
		result := f.load()
		for i := range result.Outcomes {
			result.Outcomes[i].Ingress = nil
		}
		got, err := yaml.Marshal(result)
		require.NoError(t, err)
		if *update {
			require.NoError(t, os.WriteFile(golden, got, 0o600))
		}
		want, err := os.ReadFile(golden)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "if the change is right, run the test with -update")
		slices.Reverse(f.Ingresses)
	}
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
