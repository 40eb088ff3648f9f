//go:build e2e

package pods

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// accessTeam stands in for the Cloudflare Access team named "team". It publishes
// the key with which connectors check tokens, and signs those tokens.
type accessTeam struct {
	key *rsa.PrivateKey
	// fetches counts the requests for the key.
	fetches *atomic.Int32
}

func startAccessTeam(t *testing.T) accessTeam {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	team, mux := accessTeam{key, &atomic.Int32{}}, http.NewServeMux()
	mux.HandleFunc("GET team.cloudflareaccess.com/cdn-cgi/access/certs", func(w http.ResponseWriter, _ *http.Request) {
		team.fetches.Add(1)
		fmt.Fprintf(w, `{"keys": [{"kty": "RSA", "alg": "RS256", "n": %q, "e": %q}]}`,
			base64URL(key.N.Bytes()), base64URL(big.NewInt(int64(key.E)).Bytes()))
	})
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", accessAddress)
	require.NoError(t, err)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: rig.Patience}
	go func() { _ = server.ServeTLS(listener, edgeCert, edgeKey) }()
	t.Cleanup(func() { _ = server.Close() })
	return team
}

// signIn returns the header that Cloudflare adds for a visitor who has signed in to the application with this audience tag.
func (a accessTeam) signIn(t *testing.T, audience string) string {
	t.Helper()
	return a.issue(t, "team", audience, time.Now().Add(time.Hour))
}

// issue is signIn for a token that claims to be any team's, and expires at any time.
func (a accessTeam) issue(t *testing.T, team, audience string, expiry time.Time) string {
	t.Helper()
	claims := fmt.Appendf(nil, `{"iss": "https://%s.cloudflareaccess.com", "aud": [%q], "exp": %d}`, team, audience, expiry.Unix())
	content := base64URL([]byte(`{"alg": "RS256"}`)) + "." + base64URL(claims)
	digest := sha256.Sum256([]byte(content))
	signature, err := rsa.SignPKCS1v15(nil, a.key, crypto.SHA256, digest[:])
	require.NoError(t, err)
	return "Cf-Access-Jwt-Assertion: " + content + "." + base64URL(signature)
}

func base64URL(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }
