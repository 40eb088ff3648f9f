package translate

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// clientValidation says how the HTTPS listeners of one port check their clients' certificates.
type clientValidation struct {
	authorities

	served snapshot.ClientValidation
}

func frontendOf(gateway *gatewayv1.Gateway) gatewayv1.FrontendTLSConfig {
	return ptr.Deref(ptr.Deref(gateway.Spec.TLS, gatewayv1.GatewayTLSConfig{}).Frontend, gatewayv1.FrontendTLSConfig{})
}

func frontendValidations(gateway *gatewayv1.Gateway) []*gatewayv1.FrontendTLSValidation {
	frontend := frontendOf(gateway)
	all := mapSlice(frontend.PerPort, func(override gatewayv1.TLSPortConfig) *gatewayv1.FrontendTLSValidation {
		return override.TLS.Validation
	})
	return slices.DeleteFunc(append(all, frontend.Default.Validation), func(v *gatewayv1.FrontendTLSValidation) bool { return v == nil })
}

func frontendAuthorities(gateway *gatewayv1.Gateway, validation *gatewayv1.FrontendTLSValidation) []Reference {
	return mapSlice(validation.CACertificateRefs, func(ref gatewayv1.ObjectReference) Reference {
		return referenceTo(configMapKind, gateway.Namespace, &ref.Group, &ref.Kind, ref.Namespace, ref.Name)
	})
}

// validationOn returns nil if the clients of a port need no certificate. The Gateway's setting covers its ListenerSets too.
func (t *translation) validationOn(port int32) *clientValidation {
	frontend := frontendOf(t.Gateway)
	spec := frontend.Default.Validation
	for _, override := range frontend.PerPort {
		if override.Port == port {
			spec = override.TLS.Validation
		}
	}
	if spec != nil && t.validations[port] == nil {
		found := t.readAuthorities(GatewayKind.Kind, t.Gateway.Namespace, frontendAuthorities(t.Gateway, spec), string(gatewayv1.ListenerReasonInvalidCACertificateKind))
		t.validations[port] = &clientValidation{found, snapshot.ClientValidation{Port: port, Authorities: found.bundle, Optional: isInsecure(spec)}}
	}
	return t.validations[port]
}

func isInsecure(v *gatewayv1.FrontendTLSValidation) bool {
	return v.Mode == gatewayv1.AllowInsecureFallback
}

// requiresCertificate reports whether the listener admits only clients with a valid certificate, which no tunnel has.
func (l *listener) requiresCertificate() bool { return l.clients != nil && !l.clients.served.Optional }

// tlsConditions returns the Gateway's conditions that are about its spec.tls.
func (t *translation) tlsConditions() (all []metav1.Condition) {
	if _, ok := clientCertificateOf(t.Gateway); ok {
		why := t.backendTLS.badClient
		if why == nil && slices.ContainsFunc(t.gateway.listeners, func(l *listener) bool { return l.whyUnresolved() != nil }) {
			why = problemOf(gatewayv1.GatewayReasonListenersNotResolved, "see the conditions of the listeners")
		}
		all = append(all, conditionOf(t.Gateway, gatewayv1.GatewayConditionResolvedRefs, why))
	}
	if slices.ContainsFunc(frontendValidations(t.Gateway), isInsecure) {
		all = append(all, warningOf(t.Gateway, gatewayv1.GatewayConditionInsecureFrontendValidationMode,
			problemOf(gatewayv1.GatewayReasonConfigurationChanged, "AllowInsecureFallback admits clients with no valid certificate")))
	}
	return all
}
