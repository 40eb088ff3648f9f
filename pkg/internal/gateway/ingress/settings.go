package ingress

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// maxSeconds is ten years. It bounds durations, so that none overflows.
const maxSeconds = 10 * 365 * 24 * 60 * 60

// settings are what an Ingress's annotations ask for.
type settings struct {
	// rule is what the rules of all paths have in common.
	rule     snapshot.Rule
	upstream upstream
	useRegex bool
	// badRewrite closes the paths, since without their rewrite they would expose other parts of the backend.
	badRewrite bool
	// toHTTPSWithTLS applies to the hosts that are listed under spec.tls.
	toHTTPSWithTLS snapshot.HTTPSRedirect
	appRoot        *snapshot.Redirect
	// canary is nil unless the Ingress is one.
	canary *canary

	failoverPriority string
	skipDNS          bool
	ngrok            NgrokSettings
	// wasUnserved is set if the controller that the class was adopted from did not serve the Ingress.
	wasUnserved bool
}

func (t *translation) readAnnotations(s *source, checker *annotations.Checker) {
	for _, finding := range checker.Check(s.Ingress.Annotations) {
		if finding.Severity == annotations.Unprotected && s.Refusal == nil {
			s.refuse("%s", finding.Message)
		} else {
			s.report(&s.Warnings, annotations.Findings{finding}.Reason(), "%s", finding.Message)
		}
	}
	s.upstream.tls.Unverified = true
	if t.dialectOf(s.Ingress) == Standard {
		s.toHTTPSWithTLS = snapshot.RedirectTunnelled
	}
	r := reader{source: s, secrets: t.Secrets}
	s.failoverPriority = r.valid(v1alpha1.FailoverPriorityAnnotation, "must be a whole number", func(value string) bool {
		_, err := strconv.ParseInt(value, 10, 32)
		return err == nil
	})
	if r.prefix = annotations.NginxPrefix; r.hasAny() {
		r.strict().readProtection()
		r.readRewrites()
		r.readRedirects()
		r.readSizeAndTimeouts()
		r.readUpstream()
		r.readCORS()
		r.readAffinity()
		r.readCanary()
	}
	t.readDialect(r)
	s.settingsBytes = s.sizePerRule()
}

func (r reader) hasAny() bool {
	for key := range r.Ingress.Annotations {
		if strings.HasPrefix(key, r.prefix) {
			return true
		}
	}
	return false
}

func (r reader) readRewrites() {
	r.useRegex = r.flag("use-regex", false)
	r.rule.Filters.Rewrite.Hostname = r.hostname("upstream-vhost")
	if prefix := r.valid("x-forwarded-prefix", "must be a path, with no variables", isPlainPath); prefix != "" {
		r.rule.Filters.Request.Set = []snapshot.Header{{Name: "X-Forwarded-Prefix", Value: prefix}}
	}
	value, _ := r.get("rewrite-target")
	switch target, ok := parseTemplate(value); {
	case !ok:
		r.badRewrite = true
		r.fail(ReasonInvalidPath, "the paths answer 503: annotation %srewrite-target must be a path or an HTTP URL, "+
			"with only the variables that docs/ingress-annotations.md lists", r.prefix)
	case isURL(target):
		r.useRegex, r.rule.Filters.Redirect = true, &snapshot.Redirect{Status: http.StatusFound, URL: target, KeepQuery: true}
	default:
		r.rule.RewriteTo = target
	}
}

func isPlainPath(value string) bool {
	return strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "//") &&
		!strings.ContainsFunc(value, func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`$;\`, c) })
}

func (r reader) readRedirects() {
	if r.flag("force-ssl-redirect", false) {
		r.rule.ToHTTPS = snapshot.RedirectAll
	}
	if !r.flag("ssl-redirect", true) {
		r.toHTTPSWithTLS = ""
	} else if r.flag("ssl-redirect", false) {
		r.toHTTPSWithTLS = snapshot.RedirectAll
	}
	r.rule.Filters.Redirect = cmp.Or(
		r.redirect("temporal-redirect", http.StatusFound), r.redirect("permanent-redirect", http.StatusMovedPermanently), r.rule.Filters.Redirect)
	if root := r.valid("app-root", "must be a path, with no variables", isPlainPath); root != "" && root != "/" {
		r.appRoot = &snapshot.Redirect{Status: http.StatusFound, URL: snapshot.Template(root), KeepQuery: true}
	}
}

func (r reader) redirect(name string, status int) *snapshot.Redirect {
	location := r.template(name)
	if location == "" {
		return nil
	}
	if !isURL(location) {
		r.invalid(name, "must be an HTTP URL")
		return nil
	}
	return &snapshot.Redirect{URL: location, Status: r.number(name+"-code", status, http.StatusMultipleChoices, http.StatusPermanentRedirect)}
}

var (
	sizeForm  = regexp.MustCompile(`^([0-9]{1,18})([kmg]?)$`)
	sizeShift = map[string]int{"k": 10, "m": 20, "g": 30}
)

func parseSize(text string) (bytes int64, ok bool) {
	parts := sizeForm.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, false
	}
	n, _ := strconv.ParseInt(parts[1], 10, 64)
	shift := sizeShift[parts[2]]
	return n << shift, n < 1<<(62-shift)
}

func (r reader) readSizeAndTimeouts() {
	r.rule.MaxBody, _ = parseSize(r.valid("proxy-body-size", "must be a size such as 8m, or 0 for any", func(value string) bool {
		_, ok := parseSize(value)
		return ok
	}))
	seconds := func(name string) time.Duration { return time.Duration(r.number(name, 0, 1, maxSeconds)) * time.Second }
	timeouts := snapshot.BackendTimeouts{Connect: seconds("proxy-connect-timeout"), Send: seconds("proxy-send-timeout"), Read: seconds("proxy-read-timeout")}
	if timeouts != (snapshot.BackendTimeouts{}) {
		r.rule.BackendTimeouts = &timeouts
	}
}
