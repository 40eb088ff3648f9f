// Package pki makes throwaway certificates. It panics if the system has no randomness.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA is a root of trust.
type CA struct {
	PEM []byte

	own tls.Certificate
}

// Pair is a certificate and its key.
type Pair struct {
	tls.Certificate
	CertPEM, KeyPEM []byte
}

// NewCA makes a root.
func NewCA() *CA {
	root := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	return &CA{PEM: root.CertPEM, own: root.Certificate}
}

// Pool holds only this root.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.own.Leaf)
	return pool
}

// Issue makes a certificate for a name or an IP address, good for servers and clients.
func (ca *CA) Issue(name string) Pair {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if address := net.ParseIP(name); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{name}
	}
	return sign(template, &ca.own)
}

func sign(template *x509.Certificate, issuer *tls.Certificate) Pair {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	signed := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, &key.PublicKey, issuer.PrivateKey))
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	return Pair{Certificate: must(tls.X509KeyPair(certPEM, keyPEM)), CertPEM: certPEM, KeyPEM: keyPEM}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
