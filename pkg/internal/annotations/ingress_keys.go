package annotations

// The prefixes of other controllers' annotations that Warren reads on the Ingresses of its own classes.
const (
	NginxPrefix = "nginx.ingress.kubernetes.io/"
	STRRLPrefix = "cloudflare-tunnel-ingress-controller.strrl.dev/"
)

// These are passed to Check in place of a kind. The kind Ingress itself stands for any Ingress, which may be another controller's.
const (
	// OwnIngress is an Ingress of one of Warren's classes.
	OwnIngress = "an Ingress of Warren's"
	// STRRLIngress and NgrokIngress are in a class that Warren has adopted from that controller.
	STRRLIngress = "an Ingress adopted from STRRL's controller"
	NgrokIngress = "an Ingress adopted from ngrok-operator"
)

var ownIngresses = []string{OwnIngress, STRRLIngress, NgrokIngress}

// ingressKeys has the annotations of other Ingress controllers. They are apart from
// keys because they are no concern of Warren's on an Ingress of another class.
var ingressKeys = func() map[string]entry {
	all := map[string]entry{}
	add := func(prefix string, e entry, names ...string) {
		for _, name := range names {
			all[prefix+name] = e
		}
	}

	add(NginxPrefix, entry{kinds: ownIngresses},
		"use-regex", "rewrite-target", "app-root", "upstream-vhost", "x-forwarded-prefix", "ssl-redirect", "force-ssl-redirect",
		"permanent-redirect", "permanent-redirect-code", "temporal-redirect", "temporal-redirect-code",
		"proxy-body-size", "proxy-connect-timeout", "proxy-read-timeout", "proxy-send-timeout", "backend-protocol", "proxy-ssl-server-name",
		"enable-cors", "cors-allow-methods", "cors-allow-headers", "cors-expose-headers", "cors-allow-credentials", "cors-max-age",
		"canary", "canary-weight", "canary-weight-total", "canary-by-header", "canary-by-header-value", "canary-by-header-pattern", "canary-by-cookie",
		"affinity", "affinity-mode", "affinity-canary-behavior", "session-cookie-name", "session-cookie-path", "session-cookie-domain",
		"session-cookie-max-age", "session-cookie-expires", "session-cookie-samesite", "session-cookie-secure", "satisfy")
	add(NginxPrefix, entry{kinds: ownIngresses, protects: true},
		"whitelist-source-range", "allowlist-source-range", "denylist-source-range", "cors-allow-origin",
		"auth-type", "auth-secret", "auth-secret-type", "auth-realm",
		"auth-url", "auth-method", "auth-signin", "auth-signin-redirect-param", "auth-response-headers", "auth-request-redirect",
		"limit-rps", "limit-rpm", "limit-connections", "limit-burst-multiplier", "limit-whitelist", "limit-allowlist",
		"proxy-ssl-secret", "proxy-ssl-verify", "proxy-ssl-name")

	add(NginxPrefix, entry{protects: true, remedy: "Warren does not run nginx, so say the same with other annotations, or remove it"},
		"configuration-snippet", "server-snippet", "stream-snippet", "auth-snippet", "modsecurity-snippet", "auth-proxy-set-headers", "global-rate-limit")
	const edge = "the provider's edge ends TLS, so ask for that there"
	add(NginxPrefix, entry{protects: true, remedy: edge}, "auth-tls-secret", "auth-tls-match-cn")
	add(NginxPrefix, entry{protects: true, harmless: "off", remedy: edge}, "auth-tls-verify-client")
	add(NginxPrefix, entry{protects: true, harmless: "false", remedy: edge}, "ssl-passthrough", "auth-tls-pass-certificate-to-upstream")
	add(NginxPrefix, entry{protects: true, harmless: "false", remedy: "use the provider's firewall"}, "enable-modsecurity", "enable-owasp-core-rules")
	add(NginxPrefix, entry{protects: true, harmless: "false", remedy: "set auth-url on the Ingress"}, "enable-global-auth")
	// These sound like protection, but access is no wider without them.
	add(NginxPrefix, entry{remedy: seeManual},
		"auth-cache-key", "auth-cache-duration", "auth-keepalive", "auth-keepalive-requests", "auth-keepalive-timeout", "auth-keepalive-share-vars",
		"auth-always-set-cookie", "auth-tls-verify-depth", "auth-tls-error-page", "modsecurity-transaction-id", "limit-rate", "limit-rate-after",
		"proxy-ssl-verify-depth", "proxy-ssl-ciphers", "proxy-ssl-protocols")

	const adopted = "it is read only in a class that was adopted from STRRL's controller"
	add(STRRLPrefix, entry{kinds: []string{STRRLIngress}, remedy: adopted},
		"backend-protocol", "http-host-header", "origin-server-name", "connect-timeout", "http2-origin", "disable-dns-management")
	add(STRRLPrefix, entry{kinds: []string{STRRLIngress}, protects: true, harmless: "off", remedy: adopted}, "proxy-ssl-verify")
	add(STRRLPrefix, entry{kinds: []string{STRRLIngress}, protects: true, harmless: "true", remedy: adopted}, "no-tls-verify")
	add(STRRLPrefix, entry{remedy: "it tunes cloudflared's connections to a backend, which Warren's proxy now makes"},
		"tls-timeout", "tcp-keepalive", "keepalive-timeout", "keepalive-connections", "no-happy-eyeballs", "disable-chunked-encoding")
	return all
}()

const seeManual = "docs/ingress-annotations.md lists those that are served"

// controllerWords are found in the prefixes of Ingress controllers' annotations, such as traefik.ingress.kubernetes.io.
var controllerWords = []string{"ingress", "nginx", "haproxy", "traefik", "konghq", "projectcontour", "apisix", "zalando.org", "networking.gke.io"}

// protectionWords are found in the names of those controllers' annotations that restrict access.
var protectionWords = []string{
	"auth", "oidc", "jwt", "snippet", "whitelist", "allowlist", "allow-list", "denylist", "deny-list", "blacklist", "blocklist", "source-range", "cidrs",
	"modsec", "owasp", "waf", "app-protect", "middleware", "plugin", "skipper-filter", "policy", "policies", "security-groups",
	"rate-limit", "ratelimit", "limit-req", "client-cert", "mtls",
}
