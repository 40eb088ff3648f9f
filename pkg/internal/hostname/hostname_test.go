package hostname

import (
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
