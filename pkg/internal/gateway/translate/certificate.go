package translate

import (
	"bytes"
	"cmp"
	"crypto/tls"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// authoritiesKey is where a ConfigMap or a Secret has the certificates of authorities.
const authoritiesKey = "ca.crt"

// CertificateRef is a reference to an object with certificates, and the object that makes it.
type CertificateRef struct {
	From, To Reference
}

// MayRead reports whether the reference is to a Secret or a ConfigMap that its maker may use.
func (g Grants) MayRead(ref CertificateRef) bool {
	return (ref.To.Kind == SecretKind || ref.To.Kind == configMapKind) && isName(ref.To.Key.Name) && g.Permit(ref.From.Kind.Kind, ref.From.Key.Namespace, ref.To)
}

// CertificateRefs returns those of the Gateway, of the ListenerSets that it allows, and of the BackendTLSPolicies.
func (in *Input) CertificateRefs() []CertificateRef {
	refs := CertificateRefsOf(in.Gateway)
	for _, set := range in.ListenerSets {
		if in.checkAllowed(set) == nil {
			refs = append(refs, CertificateRefsOf(set)...)
		}
	}
	for _, policy := range in.BackendTLSPolicies {
		refs = append(refs, CertificateRefsOf(policy)...)
	}
	return refs
}

// CertificateRefsOf takes a Gateway, a ListenerSet or a BackendTLSPolicy.
func CertificateRefsOf(obj client.Object) []CertificateRef {
	var (
		kind      schema.GroupKind
		listeners []gatewayv1.Listener
		refs      []Reference
	)
	switch obj := obj.(type) {
	case *gatewayv1.Gateway:
		kind, listeners = GatewayKind, obj.Spec.Listeners
		if ref, ok := clientCertificateOf(obj); ok {
			refs = append(refs, ref)
		}
		for _, validation := range frontendValidations(obj) {
			refs = append(refs, frontendAuthorities(obj, validation)...)
		}
	case *gatewayv1.ListenerSet:
		kind, listeners = ListenerSetKind, listenersOf(obj)
	case *gatewayv1.BackendTLSPolicy:
		kind, refs = policyKind, backendAuthorities(obj)
	}
	for i := range listeners {
		refs = append(refs, certificatesOf(obj, &listeners[i])...)
	}
	from := Reference{kind, client.ObjectKeyFromObject(obj)}
	return mapSlice(refs, func(to Reference) CertificateRef { return CertificateRef{from, to} })
}

func certificatesOf(owner metav1.Object, l *gatewayv1.Listener) []Reference {
	if l.Protocol != gatewayv1.HTTPSProtocolType || l.TLS == nil {
		return nil
	}
	return mapSlice(l.TLS.CertificateRefs, func(ref gatewayv1.SecretObjectReference) Reference {
		return referenceTo(SecretKind, owner.GetNamespace(), ref.Group, ref.Kind, ref.Namespace, ref.Name)
	})
}

// readKeyPair gives the reason invalid for any problem but a missing ReferenceGrant.
func (t *translation) readKeyPair(p *parent, ref Reference, invalid string) (pair snapshot.KeyPair, _ *problem) {
	secret := t.Secrets[ref.Key]
	switch {
	case !t.Grants.Permit(p.kind.Kind, p.GetNamespace(), ref):
		return pair, notPermitted(p.kind.Kind, p.GetNamespace(), ref)
	case ref.Kind != SecretKind:
		return pair, problemOf(invalid, "%s is not a Secret", ref)
	case secret == nil:
		return pair, problemOf(invalid, "%s does not exist", ref)
	}
	certificate, key := secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
	if _, err := tls.X509KeyPair(certificate, key); err != nil {
		return pair, problemOf(invalid, "%s needs a certificate in tls.crt and its key in tls.key: %v", ref, err)
	}
	return snapshot.KeyPair{Certificate: string(certificate), Key: string(key)}, nil
}

// authorities are what a list of caCertificateRefs leads to.
type authorities struct {
	// bundle has, in PEM, the certificates of the references that are valid.
	bundle string
	// unresolved is about the first that is not. refusal is set if none is.
	unresolved, refusal *problem
}

// readAuthorities takes the reason for a reference to an unsupported kind, the only one in which listeners and policies differ.
func (t *translation) readAuthorities(fromKind, namespace string, refs []Reference, invalidKind string) (found authorities) {
	const invalid = gatewayv1.ListenerReasonInvalidCACertificateRef
	for _, ref := range refs {
		var why *problem
		switch content, exists := t.authoritiesIn(ref); {
		case !t.Grants.Permit(fromKind, namespace, ref):
			why = notPermitted(fromKind, namespace, ref)
		case ref.Kind != configMapKind && ref.Kind != SecretKind:
			why = problemOf(invalidKind, "%s is neither a ConfigMap nor a Secret", ref)
		case !exists:
			why = problemOf(invalid, "%s does not exist", ref)
		default:
			bundle, err := onlyCertificates(content)
			if found.bundle += bundle; err != nil {
				why = problemOf(invalid, "%s needs certificates in PEM under %s: %v", ref, authoritiesKey, err)
			}
		}
		found.unresolved = cmp.Or(found.unresolved, why)
	}
	if found.bundle == "" {
		why := cmp.Or(found.unresolved, &problem{message: "caCertificateRefs is empty"})
		found.refusal = problemOf(gatewayv1.ListenerReasonNoValidCACertificate, "%s", why.message)
	}
	return found
}

func (t *translation) authoritiesIn(ref Reference) (content []byte, exists bool) {
	if secret := t.Secrets[ref.Key]; ref.Kind == SecretKind && secret != nil {
		return secret.Data[authoritiesKey], true
	}
	if configMap := t.ConfigMaps[ref.Key]; ref.Kind == configMapKind && configMap != nil {
		return append([]byte(configMap.Data[authoritiesKey]), configMap.BinaryData[authoritiesKey]...), true
	}
	return nil, false
}

// onlyCertificates writes the certificates out anew, so that nothing else in the text, such as a key, reaches the snapshot.
func onlyCertificates(content []byte) (string, error) {
	certificates, err := cert.ParseCertsPEM(bytes.TrimPrefix(content, []byte("\ufeff")))
	if err != nil {
		return "", err
	}
	bundle, err := cert.EncodeCertificates(certificates...)
	return string(bundle), err
}
