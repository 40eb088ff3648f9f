package ingress

import (
	"cmp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// upstream says how to speak to an Ingress's backends.
type upstream struct {
	// explicit is set if an annotation names the protocol, which then wins over a port's appProtocol.
	explicit, http2, secure bool
	tls                     snapshot.BackendTLS
}

// targetOf resolves a backend. One that is invalid gets a target with no Service, and so with no endpoints: its path answers 503.
func (t *translation) targetOf(s *source, how upstream, backend *networkingv1.IngressBackend) *snapshot.Target {
	target := &snapshot.Target{Source: snapshot.Source{Namespace: s.Ingress.Namespace}}
	service, port := t.findPort(s, backend)
	if port == nil {
		return target
	}
	target.Service, target.Port = service.Name, port.Name
	if !how.explicit {
		protocol := ptr.Deref(port.AppProtocol, "")
		how.http2 = slices.Contains([]string{"kubernetes.io/h2c", "h2c", "grpc"}, protocol)
		if t.dialectOf(s.Ingress) == Ngrok {
			how.http2 = how.http2 || protocol == "k8s.ngrok.com/http2" || protocol == "ngrok.com/http2"
			how.secure = s.ngrokSpeaksTLS(service, port.Name)
		}
	}
	target.H2C = how.http2
	if how.secure {
		target.TLS = new(how.tls)
		if !how.tls.Unverified {
			target.TLS.ServerName = cmp.Or(how.tls.ServerName, service.Name+"."+service.Namespace+".svc.cluster.local")
		}
	}
	return target
}

func (t *translation) findPort(s *source, backend *networkingv1.IngressBackend) (*corev1.Service, *corev1.ServicePort) {
	ref := backend.Service
	if ref == nil {
		s.fail(ReasonInvalidBackend, "a backend is a resource, and only Services are served")
		return nil, nil
	}
	service := t.Services[types.NamespacedName{Namespace: s.Ingress.Namespace, Name: ref.Name}]
	switch {
	case service == nil:
		s.fail(ReasonInvalidBackend, "Service %s does not exist", ref.Name)
		return nil, nil
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		s.fail(ReasonInvalidBackend, "Service %s is of type ExternalName, which could lead to another namespace; give it EndpointSlices instead", ref.Name)
		return nil, nil
	}
	for i, port := range service.Spec.Ports {
		isNamed := port.Port == ref.Port.Number || (ref.Port.Name != "" && port.Name == ref.Port.Name)
		if isNamed && cmp.Or(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP {
			return service, &service.Spec.Ports[i]
		}
	}
	s.fail(ReasonInvalidBackend, "Service %s has no TCP port %s", ref.Name, cmp.Or(ref.Port.Name, strconv.Itoa(int(ref.Port.Number))))
	return nil, nil
}

// readUpstream reads ingress-nginx's annotations on the protocol. A mistake refuses the Ingress, which may have asked for encryption.
func (r reader) readUpstream() {
	how := &r.upstream
	protocol := r.strict().oneOf("backend-protocol", "HTTP", "HTTPS", "GRPC", "GRPCS", "AUTO_HTTP")
	how.explicit, how.http2, how.secure = protocol != "", protocol == "GRPC" || protocol == "GRPCS", protocol == "HTTPS" || protocol == "GRPCS"
	if protocol == "AUTO_HTTP" {
		r.differs("backend-protocol AUTO_HTTP always speaks plain HTTP")
	}
	how.tls.Unverified = r.strict().oneOf("proxy-ssl-verify", "on", "off") != "on"
	if name := r.strict().hostname("proxy-ssl-name"); !how.tls.Unverified || r.oneOf("proxy-ssl-server-name", "on", "off") == "on" {
		how.tls.ServerName = name
	}
	secret := r.strict().secret("proxy-ssl-secret")
	if secret == nil {
		return
	}
	if how.tls.Authorities = string(secret.Data["ca.crt"]); how.tls.Unverified {
		how.tls.Authorities = ""
	} else if !areAuthorities(how.tls.Authorities) {
		r.strict().invalid("proxy-ssl-secret", "must name a Secret with certificates in ca.crt")
	}
	if len(secret.Data[corev1.TLSCertKey]) > 0 {
		var ok bool
		if how.tls.Client, ok = keyPairOf(secret); !ok {
			r.strict().invalid("proxy-ssl-secret", "names a Secret whose tls.crt and tls.key are not a pair")
		}
	}
}
