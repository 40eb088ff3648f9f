package names

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/validation"
)

func TestDigestsNeverChange(t *testing.T) {
	// printf 'a\0b' | sha256sum
	assert.Equal(t, "59b271ae1bbcb1d3", Digest("a", "b"))
	assert.NotEqual(t, Digest("ab", "c"), Digest("a", "bc"))
}

func TestLongNamesStayValidAndDistinct(t *testing.T) {
	assert.Equal(t, "short", Fit("short", 63))
	for cut := 40; cut < 50; cut++ {
		long := strings.Repeat("a", cut) + "." + strings.Repeat("b", 40)
		assert.Empty(t, validation.IsValidLabelValue(Fit(long, 63)))
		assert.Empty(t, validation.IsDNS1123Subdomain(Fit(long, 63)))
		assert.NotEqual(t, Fit(long, 63), Fit(long+"c", 63))
	}
}
