package hostname

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANameAsPeopleTypeItEqualsTheCleanForm(t *testing.T) {
	for typed, want := range map[string]string{
		"App.Example.COM": "app.example.com", "  app.example.com.\r\n": "app.example.com", "\u00a0app.example.com": "app.example.com",
		"\uFEFFapp.example.com": "app.example.com", "ａｐｐ。example。com。": "app.example.com", "*.Example.com.": "*.example.com",
		"Bücher.example.com": "xn--bcher-kva.example.com", "Bu\u0308cher.example.com": "xn--bcher-kva.example.com",
	} {
		got, err := Clean(typed)
		require.NoError(t, err, typed)
		assert.Equal(t, want, got, typed)
	}
}

func TestANameThatLooksCleanIsOneThatNormalizingLeavesAlone(t *testing.T) {
	random, parts := rand.New(rand.NewPCG(1, 1)), []string{"a", "shop", "7", "-", "--", "_", ".", ".", "*.", "xn--", "bcher-kva", "A", " ", strings.Repeat("a", 60) + "."}
	for range 20_000 {
		var name strings.Builder
		for range random.IntN(8) {
			name.WriteString(parts[random.IntN(len(parts))])
		}
		typed := name.String()
		want, wantErr := normalize(typed)
		got, err := Clean(typed)
		require.Equal(t, wantErr, err, typed)
		require.Equal(t, want, got, typed)
	}
}

func TestWhatIsNoHostnameIsRefused(t *testing.T) {
	for _, typed := range []string{
		"", "*", "*.", "a.*.example.com", "a*.example.com", "https://example.com", "example.com:443", "a..example.com", "a b.example.com",
		"example.com..", "b\xfccher.example.com", strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 130) + "com", strings.Repeat("a", 1<<20),
	} {
		_, err := Clean(typed)
		assert.ErrorContains(t, err, "hostname", "%.30s", typed)
	}
}

func TestAWildcardCoversEveryDepthButNotItsParent(t *testing.T) {
	for name, want := range map[string]bool{
		"a.shop.example.com": true, "a.b.shop.example.com": true, "*.a.shop.example.com": true, "*.shop.example.com": true,
		"shop.example.com": false, "workshop.example.com": false, "a.workshop.example.com": false, "*.example.com": false,
	} {
		assert.Equal(t, want, Covers("*.shop.example.com", name), name)
	}
	assert.False(t, Covers("a.example.com", "*.example.com"))
}

func FuzzCleaningTwiceChangesNothing(f *testing.F) {
	for _, seed := range []string{"App.Example.com.", "*.bücher.example", "xn--.com", "a.*.b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if clean, err := Clean(typed); err == nil {
			again, err := Clean(clean)
			require.NoError(t, err)
			assert.Equal(t, clean, again)
		}
	})
}

func FuzzLabelsAreCheckedAsByTheirRegularExpression(f *testing.F) {
	valid := regexp.MustCompile(`^(\*\.)?([a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?\.)*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	labels := []string{"", "a", "0", "A", "*", "_", "_a", "a_b", "-", "-a", "a-", "a--b", "a b", "é", "a\n", strings.Repeat("a", 63), strings.Repeat("a", 64)}
	for _, label := range labels {
		for _, form := range []string{"%s", "*.%s", "%s.com", "a.%s", "a.%s.com", "*.%s.com"} {
			f.Add(fmt.Sprintf(form, label))
		}
	}
	f.Fuzz(func(t *testing.T, name string) { assert.Equal(t, valid.MatchString(name), hasValidLabels(name), name) })
}
