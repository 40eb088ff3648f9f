package satoken

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
)

const bound = `{"sub": "system:serviceaccount:shop:warren", "iat": 1000, "exp": 4600,
	"kubernetes.io": {"serviceaccount": {"name": "warren", "uid": "a"}, "secret": {"name": "anchor", "uid": "b"}}}`

func tokenOf(payload string) string {
	return "aGVhZA." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + ".c2ln"
}

func TestARenewalIsBoundToTheSameSecret(t *testing.T) {
	claims, err := Parse(tokenOf(bound))
	require.NoError(t, err)
	assert.Equal(t, types.NamespacedName{Namespace: "shop", Name: "warren"}, claims.Account)

	spec := claims.Request(time.Hour).Spec
	assert.EqualValues(t, 3600, *spec.ExpirationSeconds)
	assert.Equal(t, "anchor", spec.BoundObjectRef.Name)
	assert.EqualValues(t, "b", spec.BoundObjectRef.UID)
}

func TestATokenIsRenewedAfterAThirdOfItsLifeOrAtOnceIfItLastsTooLong(t *testing.T) {
	hourly, err := Parse(tokenOf(bound))
	require.NoError(t, err)
	lasting, err := Parse(tokenOf(`{"sub": "system:serviceaccount:shop:warren"}`))
	require.NoError(t, err)

	assert.Equal(t, time.Unix(2200, 0), hourly.RenewAt(time.Hour))
	assert.Equal(t, time.Unix(2200, 0), hourly.RenewAt(DefaultLifetime), "the server granted less than was asked for")
	assert.Zero(t, hourly.RenewAt(30*time.Minute))
	assert.Zero(t, lasting.RenewAt(DefaultLifetime))
	assert.Nil(t, lasting.Request(time.Hour).Spec.BoundObjectRef)
}

func TestOnlyAServiceAccountsTokenIsRead(t *testing.T) {
	for name, token := range map[string]string{
		"an opaque token":      "kubeconfig-u-abc:xyz",
		"a user's JWT":         tokenOf(`{"sub": "someone@example.com"}`),
		"a path for a name":    tokenOf(`{"sub": "system:serviceaccount:shop:../admin"}`),
		"no JSON":              tokenOf("text"),
		"YAML after the token": tokenOf(bound) + "\n    exec: {}",
		"a huge token":         tokenOf(bound) + strings.Repeat("a", maxTokenBytes),
	} {
		_, err := Parse(token)
		require.Error(t, err, name)
	}
}

func TestALifetimeIsReadAsPeopleTypeIt(t *testing.T) {
	for _, text := range []string{"90d", "2160h", " 90D\n", "2160h0m0s"} {
		lifetime, err := ParseLifetime(text)
		require.NoError(t, err, text)
		assert.Equal(t, DefaultLifetime, lifetime)
	}
	for _, text := range []string{"", "true", "90", "9m", "-1d", "3651d", "99999999999d"} {
		_, err := ParseLifetime(text)
		require.ErrorContains(t, err, "such as", text)
	}
}

func FuzzAnAcceptedTokenNeedsNoQuoting(f *testing.F) {
	f.Add(tokenOf(bound))
	f.Fuzz(func(t *testing.T, token string) {
		if claims, err := Parse(token); err == nil {
			assert.False(t, strings.ContainsAny(token, " \t\r\n\"'\\:#,{}[]"))
			assert.NotEmpty(t, claims.Account.Name)
		}
	})
}
