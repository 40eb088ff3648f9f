//go:build linux

package main

import (
	"crypto/rand"
	"errors"
	"net"
	"os"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	kubeconfig  = root + "/kubeconfig"
	servingCert = root + "/tls.crt"
	servingKey  = root + "/tls.key"
	signingKey  = root + "/signing.key"
	tokens      = root + "/tokens.csv"
)

// writeCredentials makes the API server's keys, and one administrator for all components.
func writeCredentials() error {
	certificates, key, err := cert.GenerateSelfSignedCertKey(nodeIP, []net.IP{net.ParseIP(serviceIP)}, []string{"kubernetes.default.svc"})
	if err != nil {
		return err
	}
	signing, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	admin := rig.Account{Cluster: nodeName, Server: "https://" + net.JoinHostPort(nodeIP, "6443"), CA: certificates, Token: rand.Text()}
	return errors.Join(
		os.WriteFile(servingCert, certificates, 0o600),
		os.WriteFile(servingKey, key, 0o600),
		os.WriteFile(signingKey, signing, 0o600),
		os.WriteFile(tokens, []byte(admin.Token+",admin,1,system:masters\n"), 0o600),
		os.WriteFile(kubeconfig, admin.Kubeconfig(), 0o600),
	)
}
