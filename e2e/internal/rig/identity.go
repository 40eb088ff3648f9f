package rig

import (
	"fmt"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// serverIdentity is the key material, in PEM, that a rig's servers share.
type serverIdentity struct {
	// certificates is the serving certificate followed by its CA.
	certificates []byte
	key          []byte
	// tokenKey signs ServiceAccount tokens.
	tokenKey []byte
}

func newServerIdentity() (serverIdentity, error) {
	certificates, key, err := cert.GenerateSelfSignedCertKey(loopback.String(), nil, nil)
	if err != nil {
		return serverIdentity{}, fmt.Errorf("making a serving certificate: %w", err)
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return serverIdentity{}, fmt.Errorf("making a token signing key: %w", err)
	}
	return serverIdentity{certificates: certificates, key: key, tokenKey: tokenKey}, nil
}
