package htpasswd

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// hashes are of the password "secret". OpenSSL made the first five.
var hashes = []string{
	"$apr1$salt$VEpBc9VHGUKwI9.yg13Iu0",
	"$1$salt$ez2vlPGdaLYkJam5pWs/Y1",
	"$5$salt$kpa26zwgX83BPSR8d7w93OIXbFt/d3UOTZaAu5vsTM6",
	"$6$salt$egUxKNxDs8kPfh8iPMNcosMhb2eWah6d3R44JDm5Rj/j/XWR5E33QPd0YmHXoDHOIDR6kL5D3JcQcz0O8FHE00",
	"$6$rounds=2000$salt$u7cSKlbs430YNh4c8E2siLp24BOxTp27JE5LCV0Yqe9JXjty9hpsnBlkASUIX2g7xIprOmQMY/C0Ph3Vp1vTI/",
	"{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=",
	"{PLAIN}secret",
}

func TestEachFormatAcceptsOnlyItsPassword(t *testing.T) {
	slow, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	for _, hash := range append([]string{string(slow), "$2y" + string(slow[3:])}, hashes...) {
		assert.True(t, Matches(hash, "secret"), hash)
		assert.False(t, Matches(hash, "Secret"), hash)
	}
}

func TestCostlyAndUnknownHashesAreRefused(t *testing.T) {
	for _, hash := range []string{"", "secret", "{PLAIN}", "$2y$13$" + strings.Repeat("a", 53), "$6$rounds=999999$s$" + strings.Repeat("a", 86)} {
		assert.Error(t, Check(hash), hash)
	}
}

func FuzzMatches(f *testing.F) {
	for _, hash := range hashes {
		f.Add(hash, "secret")
	}
	f.Fuzz(func(t *testing.T, hash, password string) {
		if Matches(hash, password) {
			require.NoError(t, Check(hash))
		}
	})
}
