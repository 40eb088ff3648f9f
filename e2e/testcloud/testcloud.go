// Package testcloud has stand-ins, on loopback, for the services through which a workload signs in to EKS, GKE and AKS.
// They check what the clouds' documentation says that the clouds check, and use none of the clouds' libraries.
// The package is for this repository's tests, and its API may change at any time.
package testcloud

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"
)

// hubSubject is the ServiceAccount that the stand-ins' identities trust.
const hubSubject = "system:serviceaccount:warren-system:warren"

// issuer is the hub's cluster as an OIDC provider, whose key a cloud has been given.
type issuer struct {
	tb  testing.TB
	key *ecdsa.PrivateKey
}

func newIssuer(tb testing.TB) issuer {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	return issuer{tb, key}
}

// project writes a token for the hub's ServiceAccount, as a kubelet does, and returns the file.
func (i issuer) project(audience string) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.RegisteredClaims{
		Subject: hubSubject, Audience: jwt.ClaimStrings{audience}, ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
	}).SignedString(i.key)
	require.NoError(i.tb, err)
	return writeFile(i.tb, []byte(token))
}

// accepts checks a token's signature, expiry, subject and audience.
func (i issuer) accepts(token, audience string) bool {
	_, err := jwt.Parse(token, func(*jwt.Token) (any, error) { return i.key.Public(), nil },
		jwt.WithValidMethods([]string{"ES256"}), jwt.WithExpirationRequired(), jwt.WithSubject(hubSubject), jwt.WithAudience(audience))
	return err == nil
}

func writeFile(tb testing.TB, content []byte) string {
	tb.Helper()
	file := filepath.Join(tb.TempDir(), "file")
	require.NoError(tb, os.WriteFile(file, content, 0o600))
	return file
}

// Authority returns, in PEM, what a client must trust to reach a server that httptest has started with TLS.
func Authority(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.NewEncoder(w).Encode(body); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}
