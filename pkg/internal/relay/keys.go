package relay

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// The Secret in the hub's namespace that holds the hub's authority: the key that join tokens pin, and that every replica proves.
const (
	AuthoritySecret = "warren-relay-ca"
	AuthorityKey    = "ca.key"
)

// Key is the private key of the hub or of a relay. It has no expiry, so neither a wrong clock nor a long outage locks a spoke out.
type Key struct{ private ed25519.PrivateKey }

// NewKey generates a key.
func NewKey() Key {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return Key{ed25519.NewKeyFromSeed(seed)}
}

// ParseKey reads what Key.PEM wrote.
func ParseKey(data []byte) (Key, error) {
	parsed, _ := keyutil.ParsePrivateKeyPEM(data)
	if private, ok := parsed.(ed25519.PrivateKey); ok {
		return Key{private}, nil
	}
	return Key{}, errors.New("it is not an Ed25519 private key in PEM")
}

// PEM returns the key as it is stored.
func (k Key) PEM() []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(k.private) // It fails only for other types of key.
	return pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: der})
}

// Public returns the key's public half.
func (k Key) Public() ed25519.PublicKey { return k.private.Public().(ed25519.PublicKey) }

// Certificate returns the key in the form that TLS needs.
func (k Key) Certificate() (tls.Certificate, error) { return SelfSigned(k.private) }

// SelfSigned returns a certificate that only carries a key. Nothing reads its name or its dates.
func SelfSigned(key crypto.Signer) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "warren"},
		NotBefore: time.Unix(0, 0),
		NotAfter:  time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's date for no expiry.
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// Digest returns the SHA-256 of a public key or of a join token's secret.
func Digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:]
}

// provenKey returns the key that the other end of a TLS connection has proved, or nil.
func provenKey(state tls.ConnectionState) ed25519.PublicKey {
	if len(state.PeerCertificates) == 0 {
		return nil
	}
	key, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	return key
}

// MaxEndorsements is how many renewals a relay remembers. A hub that is restored from a backup knows an older key, and follows them from there.
const MaxEndorsements = 12

// Endorsement is one key's signature on the key that replaces it.
type Endorsement struct {
	Old       ed25519.PublicKey `json:"old"`
	New       ed25519.PublicKey `json:"new"`
	Signature []byte            `json:"signature"`
}

// Endorse signs the key that replaces this one.
func (k Key) Endorse(next ed25519.PublicKey) Endorsement {
	e := Endorsement{Old: k.Public(), New: next}
	e.Signature = ed25519.Sign(k.private, e.signedText())
	return e
}

func (e Endorsement) signedText() []byte {
	return slices.Concat([]byte("warren relay key renewal\x00"), e.New)
}

// leadsTo reports whether a chain of endorsements, oldest first, passes from one key to another.
func leadsTo(chain []Endorsement, from, to ed25519.PublicKey) bool {
	start := slices.IndexFunc(chain, func(e Endorsement) bool { return e.Old.Equal(from) })
	if start < 0 || len(chain) > MaxEndorsements {
		return false
	}
	for _, e := range chain[start:] {
		if len(from) != ed25519.PublicKeySize || !ed25519.Verify(from, e.signedText(), e.Signature) {
			return false
		}
		from = e.New
	}
	return from.Equal(to)
}
