package rig

import (
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/client-go/util/keyutil"
)

// Aged returns the account with the token that the cluster would have issued some time ago, for a given lifetime. An API
// server grants no less than ten minutes, which is too long for a test to wait.
func (c *Cluster) Aged(account Account, age, lifetime time.Duration) (Account, error) {
	claims := jwt.MapClaims{}
	token, _, err := jwt.NewParser().ParseUnverified(account.Token, claims)
	if err != nil {
		return Account{}, fmt.Errorf("reading the token of %s: %w", account.User, err)
	}
	issued := time.Now().Add(-age)
	claims["iat"], claims["nbf"], claims["exp"] = issued.Unix(), issued.Unix(), issued.Add(lifetime).Unix()
	key, err := keyutil.ParsePrivateKeyPEM(c.rig.identity.tokenKey)
	if err != nil {
		return Account{}, err
	}
	account.Token, err = token.SignedString(key)
	return account, err
}
