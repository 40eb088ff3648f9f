package router

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

var defaultPorts = map[string]int32{"http": 80, "https": 443}

func (x *exchange) filterRequest(out *http.Request) {
	x.setForwardedPath(out.URL)
	for _, f := range x.filters {
		editHeader(out.Header, &f.Request)
		// Go keeps the Host header apart from the rest.
		out.Host = cmp.Or(f.Rewrite.Hostname, out.Header.Get("Host"), out.Host)
		delete(out.Header, "Host")
		if f.Rewrite.Path != nil || f.Rewrite.Prefix != nil {
			setPath(out.URL, rewritePath(x.path, x.match.prefix, &f.Rewrite))
		}
	}
}

func (x *exchange) filterResponse(header http.Header) {
	for _, f := range x.filters {
		if f.CORS != nil {
			x.applyCORS(header, f.CORS)
		}
		editHeader(header, &f.Response)
	}
	for _, cookie := range x.cookies {
		header.Add("Set-Cookie", cookie)
	}
}

func editHeader(header http.Header, edits *snapshot.HeaderEdits) {
	for _, name := range edits.Remove {
		header.Del(name)
	}
	for _, h := range edits.Set {
		header.Set(h.Name, h.Value)
	}
	for _, h := range edits.Add {
		header.Add(h.Name, h.Value)
	}
}

func (x *exchange) answerRedirect() bool {
	for _, f := range x.filters {
		if f.Redirect != nil {
			x.redirectTo(x.location(f.Redirect), f.Redirect.Status)
			return true
		}
	}
	return false
}

func (x *exchange) location(redirect *snapshot.Redirect) string {
	switch {
	case redirect.URL != "" && redirect.KeepQuery:
		return withQuery(x.expand(redirect.URL), x.URL.RawQuery)
	case redirect.URL != "":
		return x.expand(redirect.URL)
	}
	scheme, reported := x.scheme()
	port := x.port
	if reported {
		port = defaultPorts[scheme] // Through a tunnel, the client never sees the listener's port.
	}
	scheme, port = cmp.Or(redirect.Scheme, scheme), cmp.Or(redirect.Port, defaultPorts[redirect.Scheme], port)
	location := url.URL{
		Scheme: scheme, RawQuery: x.URL.RawQuery,
		Host: net.JoinHostPort(cmp.Or(redirect.Hostname, x.host), strconv.Itoa(int(port))),
	}
	if port == defaultPorts[scheme] {
		location.Host = location.Host[:strings.LastIndexByte(location.Host, ':')]
	}
	setPath(&location, rewritePath(x.path, x.match.prefix, &redirect.Rewrite))
	return location.String()
}

func (x *exchange) isPreflight() bool {
	return x.Method == http.MethodOptions && x.Header.Get("Origin") != "" && x.Header.Get("Access-Control-Request-Method") != ""
}

func (x *exchange) answerPreflight() bool {
	if !x.isPreflight() || !slices.ContainsFunc(x.filters, func(f *filters) bool { return f.CORS != nil }) {
		return false
	}
	x.writeHeader(http.StatusNoContent)
	return true
}

// applyCORS replaces the backend's CORS headers with the policy's. For a wildcard it echoes
// what the request asked for, since browsers refuse "*" with credentials.
func (x *exchange) applyCORS(header http.Header, policy *snapshot.CORS) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Access-Control-") })
	header.Add("Vary", "Origin")
	origin := x.Header.Get("Origin")
	if origin == "" || !slices.ContainsFunc(policy.Origins, func(allowed string) bool { return originMatches(allowed, origin, policy.Narrow) }) {
		return
	}
	if policy.Narrow && slices.Contains(policy.Origins, "*") {
		origin = "*"
	}
	list := func(name string, allowed, asked []string) {
		if slices.Contains(allowed, "*") {
			allowed = asked
		}
		if len(allowed) > 0 {
			header.Set(name, strings.Join(allowed, ", "))
		}
	}
	everyHeader := []string{"*"}
	if policy.Credentials {
		everyHeader = slices.Sorted(maps.Keys(header))
	}
	list("Access-Control-Expose-Headers", policy.Expose, everyHeader)
	header.Set("Access-Control-Allow-Origin", origin)
	if policy.Credentials {
		header.Set("Access-Control-Allow-Credentials", "true")
	}
	if x.isPreflight() {
		header.Add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
		list("Access-Control-Allow-Methods", policy.Methods, x.Header["Access-Control-Request-Method"])
		list("Access-Control-Allow-Headers", policy.Headers, x.Header["Access-Control-Request-Headers"])
		header.Set("Access-Control-Max-Age", strconv.Itoa(int(policy.MaxAge)))
	}
}

func originMatches(allowed, origin string, oneLabel bool) bool {
	if allowed == "*" {
		return true
	}
	want, got := parseOrigin(allowed), parseOrigin(origin)
	if want.scheme != got.scheme || want.port != got.port {
		return false
	}
	if suffix, ok := strings.CutPrefix(want.host, "*"); ok {
		labels, found := strings.CutSuffix(got.host, suffix)
		return found && labels != "" && (!oneLabel || !strings.Contains(labels, "."))
	}
	return want.host == got.host
}

type webOrigin struct{ scheme, host, port string }

func parseOrigin(text string) webOrigin {
	scheme, authority, _ := strings.Cut(strings.ToLower(text), "://")
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		host, port = authority, strconv.Itoa(int(defaultPorts[scheme]))
	}
	return webOrigin{scheme, host, port}
}
