package ingress

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/lru"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// readTLS gives the Ingress's own hosts their certificates. The oldest Ingress with a usable one wins.
func (t *translation) readTLS(s *source, evicted bool) {
	for _, entry := range s.Ingress.Spec.TLS {
		listed, certificate := sets.New(entry.Hosts...), t.certificateOf(s, entry.SecretName, evicted)
		for name, h := range s.hosts {
			if name == "" || (len(listed) > 0 && !listed.HasAny(name, wildcardOver(name))) {
				continue
			}
			h.wantsTLS = true
			if h.certificate == nil && certificate != nil {
				h.certificate, h.certificateSource = certificate, s
			}
		}
	}
}

func (t *translation) certificateOf(s *source, name string, evicted bool) *snapshot.KeyPair {
	const effect = "visitors get the provider's certificate, but the proxy's own address has no HTTPS for its hosts"
	switch secret := t.Secrets[types.NamespacedName{Namespace: s.Ingress.Namespace, Name: name}]; {
	case name == "":
	case secret == nil:
		s.fail(ReasonInvalidCertificate, "Secret %s does not exist; %s", name, effect)
	case evicted:
		s.fail(ReasonTooLarge, "the proxy's configuration has no room for Secret %s; %s", name, effect)
	default:
		if pair, ok := keyPairOf(secret); ok {
			return &pair
		}
		s.fail(ReasonInvalidCertificate, "Secret %s has no matching tls.crt and tls.key; %s", name, effect)
	}
	return nil
}

// addHTTPSListener gives a host a listener if it has a certificate. A host under a wildcard
// that has one needs a listener even without, or the wildcard's rules would get its requests.
func (t *translation) addHTTPSListener(h *host, attachments []snapshot.Attachment) {
	certificate, from := h.certificate, h.certificateSource
	if certificate == nil {
		wildcard := t.hosts[wildcardOver(h.name)]
		if wildcard == nil || wildcard.certificate == nil {
			return
		}
		if wildcard.namespace == h.namespace {
			certificate, from = wildcard.certificate, wildcard.certificateSource
		}
	}
	l := snapshot.Listener{Name: "https", Port: HTTPSPort, Hostname: h.name, Attachments: attachments}
	if certificate != nil {
		l.Certificates = []snapshot.KeyPair{*certificate}
		from.certificateBytes += len(certificate.Certificate) + len(certificate.Key)
	}
	t.result.Listeners = append(t.result.Listeners, l)
}

// validPEM remembers, by digest, whether keys and certificates are valid. Parsing them would be most of a translation's cost.
var validPEM = lru.New(16 << 10)

func isValidPEM(check func() bool, parts ...string) bool {
	digest := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	valid, ok := validPEM.Get(digest)
	if !ok {
		valid = check()
		validPEM.Add(digest, valid)
	}
	return valid.(bool)
}

func keyPairOf(secret *corev1.Secret) (_ snapshot.KeyPair, valid bool) {
	certificate, key := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	pair := snapshot.KeyPair{Certificate: string(certificate), Key: string(key)}
	// A NUL would let two pairs share a digest.
	return pair, !strings.Contains(pair.Certificate, "\x00") && isValidPEM(func() bool {
		_, err := tls.X509KeyPair(certificate, key)
		return err == nil
	}, "pair", pair.Certificate, pair.Key)
}

func areAuthorities(pem string) bool {
	return isValidPEM(func() bool { return x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) }, "authorities", pem)
}
