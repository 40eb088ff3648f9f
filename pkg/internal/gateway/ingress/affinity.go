package ingress

import (
	"cmp"
	"net/http"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var sameSite = map[string]http.SameSite{"None": http.SameSiteNoneMode, "Lax": http.SameSiteLaxMode, "Strict": http.SameSiteStrictMode}

func (r reader) readAffinity() {
	if r.oneOf("affinity", "cookie") == "" {
		return
	}
	if r.oneOf("affinity-mode", "balanced", "persistent") == "balanced" {
		r.differs("affinity-mode balanced moves no session to a new pod")
	}
	r.rule.Affinity = &snapshot.Affinity{
		Cookie:   cmp.Or(r.token("session-cookie-name"), "INGRESSCOOKIE"),
		Path:     r.valid("session-cookie-path", "must be a path", isPlainPath),
		Domain:   r.hostname("session-cookie-domain"),
		MaxAge:   cmp.Or(r.number("session-cookie-max-age", 0, 0, maxSeconds), r.number("session-cookie-expires", 0, 0, maxSeconds)),
		SameSite: sameSite[r.oneOf("session-cookie-samesite", "None", "Lax", "Strict")],
		Secure:   r.flag("session-cookie-secure", false),
	}
}
