package ingress

import (
	"regexp"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// defaultCORSMaxAge is twenty days, as in ingress-nginx.
const defaultCORSMaxAge = 20 * 24 * 60 * 60

var originForm = regexp.MustCompile(`^(\*|null|[A-Za-z][\w+.-]*://(\*\.)?[\w.-]+(:[0-9]{1,5})?)$`)

func (r reader) readCORS() {
	if !r.flag("enable-cors", false) {
		return
	}
	names := func(name string, fallback ...string) []string {
		if found := r.list(name, "must list names", httpguts.ValidHeaderFieldName); len(found) > 0 {
			return found
		}
		return fallback
	}
	policy := &snapshot.CORS{
		Origins: []string{"*"}, Narrow: true,
		Methods: names("cors-allow-methods", "GET", "PUT", "POST", "DELETE", "PATCH", "OPTIONS"),
		Headers: names("cors-allow-headers",
			"DNT", "Keep-Alive", "User-Agent", "X-Requested-With", "If-Modified-Since", "Cache-Control", "Content-Type", "Range", "Authorization"),
		Expose:      names("cors-expose-headers"),
		Credentials: r.flag("cors-allow-credentials", true),
		MaxAge:      int32(r.number("cors-max-age", defaultCORSMaxAge, 0, maxSeconds)), //nolint:gosec // maxSeconds fits.
	}
	// An invalid list allows no origin, rather than the default of all.
	if r.has("cors-allow-origin") {
		policy.Origins = r.strict().list("cors-allow-origin", "must list origins such as https://example.com, with no path", originForm.MatchString)
	}
	r.rule.Filters.CORS = policy
}
