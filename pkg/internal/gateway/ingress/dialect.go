package ingress

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func (in *Input) dialectOf(ing *networkingv1.Ingress) Dialect {
	return cmp.Or(in.Dialects[ClassOf(ing)], in.Dialect)
}

// kind returns what package annotations calls an Ingress of the dialect.
func (d Dialect) kind() string {
	switch d {
	case STRRL:
		return annotations.STRRLIngress
	case Ngrok:
		return annotations.NgrokIngress
	default:
		return annotations.OwnIngress
	}
}

func (t *translation) readDialect(r reader) {
	switch t.dialectOf(r.Ingress) {
	case STRRL:
		r.prefix = annotations.STRRLPrefix
		r.readSTRRL()
	case Ngrok:
		r.readNgrok()
	case Standard:
	}
}

func (r reader) readSTRRL() {
	how := &r.upstream
	if protocol := r.strict().oneOf("backend-protocol", "http", "https"); protocol != "" {
		how.explicit, how.secure = true, protocol == "https"
		how.http2 = how.secure && r.flag("http2-origin", false)
	}
	if r.has("proxy-ssl-verify") && r.has("no-tls-verify") {
		r.strict().invalid("no-tls-verify", "cannot be set together with proxy-ssl-verify")
	}
	if r.strict().oneOf("proxy-ssl-verify", "on", "off") == "on" || !r.strict().flag("no-tls-verify", true) {
		how.tls.Unverified = false
	}
	how.tls.ServerName = cmp.Or(r.hostname("origin-server-name"), how.tls.ServerName)
	r.rule.Filters.Rewrite.Hostname = cmp.Or(r.hostname("http-host-header"), r.rule.Filters.Rewrite.Hostname)
	r.skipDNS = r.strict().flag("disable-dns-management", false)

	connect, err := time.ParseDuration(r.valid("connect-timeout", "must be a duration such as 10s", func(value string) bool {
		parsed, err := time.ParseDuration(value)
		return err == nil && parsed > 0
	}))
	if err == nil {
		r.rule.BackendTimeouts = cmp.Or(r.rule.BackendTimeouts, &snapshot.BackendTimeouts{})
		r.rule.BackendTimeouts.Connect = connect
	}
}

func (r reader) readNgrok() {
	// under returns a reader for whichever of ngrok's two prefixes an annotation has.
	under := func(name string) reader {
		key, _ := annotations.Ngrok(r.Ingress.Annotations, name)
		r.prefix = cmp.Or(strings.TrimSuffix(key, name), annotations.NgrokPrefixes[0])
		return r
	}
	r.ngrok.Description, _ = under("description").get("description")
	r.ngrok.Metadata, _ = under("metadata").get("metadata")
	r.ngrok.Pooling = under("pooling-enabled").flag("pooling-enabled", false)
	r.ngrok.TrafficPolicy = under("traffic-policy").strict().valid("traffic-policy", "must name one NgrokTrafficPolicy", func(value string) bool {
		return len(validation.IsDNS1123Subdomain(value)) == 0
	})
	if under("mapping-strategy").oneOf("mapping-strategy", "endpoints", "endpoints-verbose") == "endpoints-verbose" {
		r.differs("mapping-strategy endpoints-verbose makes no CloudEndpoint: each host has one AgentEndpoint")
	}
}

// ngrokSpeaksTLS reads ngrok-operator's annotation on a Service, which maps the names of ports to protocols.
func (s *source) ngrokSpeaksTLS(service *corev1.Service, port string) bool {
	key, value := annotations.Ngrok(service.Annotations, "app-protocols")
	if key == "" {
		return false
	}
	var protocols map[string]string
	err := json.Unmarshal([]byte(value), &protocols)
	if protocol := strings.ToUpper(protocols[port]); err == nil && (protocol == "" || protocol == "HTTP" || protocol == "HTTPS") {
		return protocol == "HTTPS"
	}
	s.fail(ReasonInvalidBackend, "annotation %s of Service %s must give the port HTTP or HTTPS, so HTTPS is assumed", key, service.Name)
	return true
}

// checkTrafficPolicy refuses an Ingress whose policy cannot be enforced on all of its hosts. A host has one policy, that of its oldest Ingress.
func (t *translation) checkTrafficPolicy(s *source) {
	policy := s.ngrok.TrafficPolicy
	if policy == "" {
		return
	}
	states := map[*host]PolicyState{}
	for h := range s.openHosts() {
		if t.TrafficPolicy != nil && h.name != "" {
			states[h] = t.TrafficPolicy(h.namespace, policy, h.name)
		}
		if h.trafficPolicy != "" && h.trafficPolicy != policy {
			s.refuse("an older Ingress gives %s another traffic policy", h)
		} else if states[h] == PolicyUnavailable {
			s.refuse("traffic policy %s cannot be enforced on %s; it must exist, and the class must be published through ngrok", policy, h)
		}
	}
	if s.Refusal != nil {
		return
	}
	for h := range s.openHosts() {
		if h.trafficPolicy, h.awaitsPolicy = policy, states[h] == PolicyPending; h.awaitsPolicy {
			s.fail(ReasonPolicyPending, "%s answers 503 until its endpoint has the traffic policy %s", h, policy)
		}
	}
}
