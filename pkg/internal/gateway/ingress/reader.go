package ingress

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// reader reads the annotations under one prefix. Each method returns the zero value for one that is absent or invalid.
type reader struct {
	*source

	secrets map[types.NamespacedName]*corev1.Secret
	prefix  string
	// protects makes an invalid value refuse the Ingress. Otherwise it gives a warning.
	protects bool
}

func (r reader) strict() reader {
	r.protects = true
	return r
}

func (r reader) invalid(name, why string) {
	if r.protects {
		r.refuse("annotation %s%s %s", r.prefix, name, why)
	} else {
		r.report(&r.Warnings, annotations.ReasonIgnored, "annotation %s%s has no effect: it %s", r.prefix, name, why)
	}
}

func (r reader) get(name string) (value string, ok bool) {
	value, ok = r.Ingress.Annotations[r.prefix+name]
	return strings.TrimSpace(value), ok
}

func (r reader) has(name string) bool {
	_, ok := r.get(name)
	return ok
}

// valid returns a value if it passes a test.
func (r reader) valid(name, why string, test func(string) bool) string {
	value, ok := r.get(name)
	if ok && !test(value) {
		r.invalid(name, why)
		return ""
	}
	return value
}

// oneOf returns the choice that the value equals, in any case.
func (r reader) oneOf(name string, choices ...string) string {
	value, ok := r.get(name)
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, value) }); i >= 0 {
		return choices[i]
	}
	if ok {
		r.invalid(name, "must be one of "+strings.Join(choices, ", "))
	}
	return ""
}

func (r reader) flag(name string, fallback bool) bool {
	value, ok := r.get(name)
	if !ok {
		return fallback
	}
	set, err := strconv.ParseBool(value)
	if err != nil {
		r.invalid(name, "must be true or false")
		return fallback
	}
	return set
}

func (r reader) number(name string, fallback, least, most int) int {
	value, ok := r.get(name)
	if !ok {
		return fallback
	}
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		r.invalid(name, fmt.Sprintf("must be a whole number from %d to %d", least, most))
		return fallback
	}
	return n
}

// token reads the name of a header or a cookie.
func (r reader) token(name string) string {
	return r.valid(name, "must be a name with no spaces or separators", httpguts.ValidHeaderFieldName)
}

func (r reader) headerValue(name string) string {
	return r.valid(name, "must be one line of text", httpguts.ValidHeaderFieldValue)
}

var hostForm = regexp.MustCompile(`^[\w.-]+(:[0-9]{1,5})?$`)

func (r reader) hostname(name string) string {
	return r.valid(name, "must be a hostname, with no variables", hostForm.MatchString)
}

// list returns the items between commas. If one is invalid, it returns none.
func (r reader) list(name, why string, test func(string) bool) []string {
	value, _ := r.get(name)
	items := strings.FieldsFunc(value, func(c rune) bool { return strings.ContainsRune(", \t\r\n", c) })
	if slices.ContainsFunc(items, func(item string) bool { return !test(item) }) {
		r.invalid(name, why)
		return nil
	}
	return items
}

func (r reader) ranges(name string) []netip.Prefix {
	const why = "must list addresses or CIDR ranges"
	var ranges []netip.Prefix
	items := r.list(name, why, func(item string) bool {
		parsed, err := netip.ParsePrefix(item)
		if address, addressErr := netip.ParseAddr(item); addressErr == nil {
			parsed, err = address.Prefix(address.BitLen())
		}
		// The proxy compares IPv4 addresses in their own form, so a range in the mapped form would match nobody.
		ranges = append(ranges, parsed.Masked())
		return err == nil && !parsed.Addr().Is4In6()
	})
	if len(items) == 0 {
		return nil
	}
	return ranges
}

func (r reader) secret(name string) *corev1.Secret {
	value, ok := r.get(name)
	if !ok {
		return nil
	}
	secretName, ok := localName(r.Ingress.Namespace, value)
	secret := r.secrets[types.NamespacedName{Namespace: r.Ingress.Namespace, Name: secretName}]
	if !ok || secret == nil {
		r.invalid(name, "must name a Secret that exists in the Ingress's own namespace")
		return nil
	}
	return secret
}

// variables maps nginx's variables to the proxy's.
var variables = map[string]string{
	"scheme": snapshot.VarScheme, "pass_access_scheme": snapshot.VarScheme, "request_method": snapshot.VarMethod,
	"host": snapshot.VarHost, "http_host": snapshot.VarHost, "best_http_host": snapshot.VarHost, "server_name": snapshot.VarHost,
	"request_uri": snapshot.VarURI, "escaped_request_uri": snapshot.VarEscapedURI, "uri": snapshot.VarPath,
}

// template reads a path or a URL with variables.
func (r reader) template(name string) snapshot.Template {
	value, _ := r.get(name)
	template, ok := parseTemplate(value)
	if !ok {
		r.invalid(name, "must be a path or an HTTP URL, with only the variables that docs/ingress-annotations.md lists")
		return ""
	}
	return template
}

// parseTemplate also makes sure that a visitor's path cannot become part of a URL's host.
func parseTemplate(text string) (_ snapshot.Template, ok bool) {
	ok = !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' })
	template := snapshot.Template(snapshot.Template(text).Expand(func(name string) string {
		if len(name) == 1 && '1' <= name[0] && name[0] <= '9' {
			return "${" + name + "}"
		}
		ok = ok && variables[name] != ""
		return "${" + variables[name] + "}"
	}))
	const visitorsText = "visitors-text"
	sample, err := url.Parse(template.Expand(func(name string) string {
		switch name {
		case snapshot.VarScheme:
			return "https"
		case snapshot.VarHost:
			return "example.com"
		case snapshot.VarURI, snapshot.VarPath:
			return "/"
		}
		return visitorsText
	}))
	if err != nil || !ok || strings.Contains(sample.Host, visitorsText) || sample.User != nil {
		return "", false
	}
	return template, sample.Scheme == "" || (sample.Host != "" && (sample.Scheme == "http" || sample.Scheme == "https"))
}

func isURL(template snapshot.Template) bool {
	scheme, _, found := strings.Cut(string(template), "://")
	return found && !strings.ContainsAny(scheme, "/?")
}
