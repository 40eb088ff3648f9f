package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/htpasswd"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

const (
	maxUsers = 1000
	maxLimit = 1_000_000
)

// readProtection must be called on a strict reader.
func (r reader) readProtection() {
	p := snapshot.Protection{
		Allow: r.allowedRanges(), Deny: r.ranges("denylist-source-range"), Limits: r.limits(), Basic: r.basicAuth(), External: r.externalAuth(),
	}
	if len(p.Allow)+len(p.Deny) > 0 || p.Limits != nil || p.Basic != nil || p.External != nil {
		r.rule.Protection = &p
	}
	if r.oneOf("satisfy", "all", "any") != "any" {
		return
	}
	authenticates := p.Basic != nil || p.External != nil
	p.SatisfyAny = authenticates && len(p.Allow) > 0
	if p.Basic != nil && p.External != nil {
		r.differs("even with satisfy: any, a visitor who must authenticate has to pass both auth-type and auth-url")
	}
	if authenticates && len(p.Deny) > 0 {
		r.differs("even with satisfy: any, a visitor in denylist-source-range cannot get in by authenticating")
	}
}

// allowedRanges refuses an empty list, which is more likely a mistake in a template than meant to allow everybody.
func (r reader) allowedRanges() (allowed []netip.Prefix) {
	for _, name := range []string{"allowlist-source-range", "whitelist-source-range"} {
		switch ranges := r.ranges(name); {
		case !r.has(name):
		case len(ranges) == 0:
			r.invalid(name, "must list addresses or CIDR ranges")
		case allowed != nil && !slices.Equal(allowed, ranges):
			r.invalid(name, "differs from allowlist-source-range; remove one")
		default:
			allowed = ranges
		}
	}
	return allowed
}

func (r reader) limits() *snapshot.Limits {
	limits := snapshot.Limits{
		PerSecond: r.number("limit-rps", 0, 0, maxLimit), PerMinute: r.number("limit-rpm", 0, 0, maxLimit),
		Concurrent: r.number("limit-connections", 0, 0, maxLimit), BurstFactor: r.number("limit-burst-multiplier", 5, 1, 1000),
		Exempt: slices.Concat(r.ranges("limit-allowlist"), r.ranges("limit-whitelist")),
	}
	if limits.PerSecond+limits.PerMinute+limits.Concurrent == 0 {
		return nil
	}
	return &limits
}

// needs reports whether an annotation is present. If not, any of its companions shows that protection was meant, and is invalid.
func (r reader) needs(name string, companions ...string) bool {
	if r.has(name) {
		return true
	}
	if i := slices.IndexFunc(companions, r.has); i >= 0 {
		r.invalid(companions[i], "needs "+name)
	}
	return false
}

func (r reader) basicAuth() *snapshot.BasicAuth {
	if !r.needs("auth-type", "auth-secret", "auth-secret-type") || r.oneOf("auth-type", "basic") == "" || !r.needs("auth-secret", "auth-type") {
		return nil
	}
	secret := r.secret("auth-secret")
	if secret == nil {
		return nil
	}
	file := string(secret.Data["auth"])
	if r.oneOf("auth-secret-type", "auth-file", "auth-map") == "auth-map" {
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(secret.Data)) {
			lines = append(lines, name+":"+strings.TrimSpace(string(secret.Data[name])))
		}
		file = strings.Join(lines, "\n")
	}
	users, err := parseUsers(file)
	if err != nil {
		r.invalid("auth-secret", "names a Secret that cannot be used: "+err.Error())
		return nil
	}
	return &snapshot.BasicAuth{Realm: r.headerValue("auth-realm"), Users: users}
}

// parseUsers reads an htpasswd file. Its errors quote nothing from the file.
func parseUsers(file string) ([]snapshot.User, error) {
	var users []snapshot.User
	for i, line := range strings.Split(file, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, rest, _ := strings.Cut(line, ":")
		hash, _, _ := strings.Cut(rest, ":") // A comment may follow.
		if err := htpasswd.Check(hash); err != nil {
			return nil, fmt.Errorf("in entry %d, %w", i+1, err)
		}
		if users = append(users, snapshot.User{Name: name, Hash: hash}); len(users) > maxUsers {
			return nil, fmt.Errorf("it has over %d users", maxUsers)
		}
	}
	if len(users) == 0 {
		return nil, errors.New("it has no users; an htpasswd file belongs in the key auth")
	}
	return users, nil
}

var (
	hostFromRequest = regexp.MustCompile(`^[^/]*//[^/?]*\$\{` + snapshot.VarHost + `\}`)
	parameterForm   = regexp.MustCompile(`^[\w.-]+$`)
)

func (r reader) externalAuth() *snapshot.ExternalAuth {
	if !r.needs("auth-url", "auth-signin", "auth-response-headers", "auth-method") {
		return nil
	}
	auth := &snapshot.ExternalAuth{
		URL: r.template("auth-url"), SignIn: r.template("auth-signin"), ReturnTo: r.template("auth-request-redirect"),
		Method:          r.oneOf("auth-method", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"),
		ResponseHeaders: r.list("auth-response-headers", "must list the names of headers", httpguts.ValidHeaderFieldName),
	}
	visitorChoosesHost := slices.ContainsFunc(hostNames(r.Ingress), func(name string) bool { return name == "" || name[0] == '*' })
	switch {
	case !isURL(auth.URL):
		r.invalid("auth-url", "must be an HTTP URL")
	case visitorChoosesHost && hostFromRequest.MatchString(string(auth.URL)):
		r.invalid("auth-url", "cannot take its host from the request if a rule has a wildcard or no host, since a visitor would choose the server")
	}
	parameter := cmp.Or(r.valid("auth-signin-redirect-param", "must be the name of a parameter", parameterForm.MatchString), "rd")
	auth.SignIn = withReturnAddress(auth.SignIn, parameter)
	return auth
}

// withReturnAddress adds the request's URL to that of a sign-in page, unless that has the parameter already.
func withReturnAddress(signIn snapshot.Template, parameter string) snapshot.Template {
	_, query, hasQuery := strings.Cut(string(signIn), "?")
	if signIn == "" || strings.Contains("&"+query, "&"+parameter+"=") {
		return signIn
	}
	separator := "?"
	if hasQuery {
		separator = "&"
	}
	return signIn + snapshot.Template(separator+parameter+"=${"+snapshot.VarEscapedURL+"}")
}
