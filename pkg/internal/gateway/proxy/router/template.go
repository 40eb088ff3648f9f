package router

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// queryEscaper keeps a piece of a path from adding parameters to a query.
var queryEscaper = strings.NewReplacer("&", "%26", "=", "%3D", "+", "%2B", ";", "%3B")

func (x *exchange) uri() string { return withQuery(x.path, x.URL.RawQuery) }

func (x *exchange) url() string {
	scheme, _ := x.scheme()
	return scheme + "://" + x.hostInURL() + x.uri()
}

func (x *exchange) hostInURL() string {
	if strings.Contains(x.host, ":") {
		return "[" + x.host + "]"
	}
	return x.host
}

// withQuery adds parameters to a path or a URL, which may have some already.
func withQuery(location, query string) string {
	switch {
	case query == "":
		return location
	case strings.Contains(location, "?"):
		return location + "&" + query
	}
	return location + "?" + query
}

func (x *exchange) expand(template snapshot.Template) string {
	path, query, hasQuery := strings.Cut(string(template), "?")
	expanded := snapshot.Template(path).Expand(x.variable)
	if !hasQuery {
		return expanded
	}
	return expanded + "?" + snapshot.Template(query).Expand(func(name string) string { return queryEscaper.Replace(x.variable(name)) })
}

func (x *exchange) variable(name string) string {
	switch name {
	case snapshot.VarScheme:
		scheme, _ := x.scheme()
		return scheme
	case snapshot.VarHost:
		return x.hostInURL()
	case snapshot.VarURI:
		return x.uri()
	case snapshot.VarEscapedURI:
		return url.QueryEscape(x.uri())
	case snapshot.VarEscapedURL:
		return url.QueryEscape(x.url())
	case snapshot.VarPath:
		return x.path
	case snapshot.VarMethod:
		return x.Method
	}
	if x.match.pattern != nil && len(name) == 1 {
		if groups, i := x.match.pattern.regex.FindStringSubmatch(x.path), int(name[0]-'0'); i < len(groups) {
			return groups[i]
		}
	}
	return ""
}

// prepareRewrite expands the rule's template. It fails if the result could climb out of the
// template's directory, as /static../admin would with the pattern /static(.*) and the template /files/$1.
func (x *exchange) prepareRewrite(template snapshot.Template) *errorResponse {
	x.rewritten = "/" + strings.TrimPrefix(x.expand(template), "/")
	path, _, _ := strings.Cut(x.rewritten, "?")
	if _, err := url.PathUnescape(path); err != nil {
		return malformed // A group has cut an escape in two.
	}
	for _, reading := range decodings(path) {
		if slices.Contains(strings.Split(reading, "/"), "..") {
			return ambiguous
		}
	}
	return nil
}

func (x *exchange) applyRewrite(out *url.URL) {
	path, query, _ := strings.Cut(withQuery(x.rewritten, out.RawQuery), "?")
	setPath(out, path)
	out.RawQuery = query
}

func (x *exchange) redirectTo(location string, status int) {
	x.writer.Header().Set("Location", location)
	x.writeHeader(status)
}

// redirectToHTTPS redirects a visitor who used plain HTTP. A tunnel's last hop is always plain, so it goes by X-Forwarded-Proto.
// It accepts https there from any peer: a forged value only skips the redirect, and a connector that is not yet known would otherwise loop.
func (x *exchange) redirectToHTTPS(when snapshot.HTTPSRedirect) bool {
	scheme, reported := x.scheme()
	applies := when == snapshot.RedirectAll || reported
	// Certificate authorities fetch their challenges before the host has a certificate.
	if !applies || scheme == "https" || x.claimsHTTPS || strings.HasPrefix(x.path, "/.well-known/acme-challenge/") {
		return false
	}
	x.redirectTo("https://"+x.hostInURL()+x.uri(), http.StatusPermanentRedirect)
	return true
}
