package router

import (
	"cmp"
	"errors"
	"iter"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// request has the parts of a request that matches read.
type request struct {
	*http.Request

	// host and path are in normal form.
	host, path string
	origin     origin
	// guarded is set if the request's host has a protected rule.
	guarded bool
}

// match is a compiled snapshot.Match, with the rule that it selects.
type match struct {
	rule *rule
	// prefix has no final slash, so it is empty for the root.
	prefix                   string
	path, service, procedure text
	method                   string
	headers, query           []field
	pattern                  *pattern
	direct                   bool
	// grpcOnly keeps a GRPCRoute from taking the pages of an HTTPRoute that has the same hostname.
	grpcOnly bool
	// pathInAnyCase is path's regular expression for the hosts that have a protected rule. It is compiled once for them all.
	pathInAnyCase *regexp.Regexp
}

type text struct {
	value string
	regex *regexp.Regexp
}

type field struct {
	name string
	text
}

func newMatch(spec *snapshot.Match, r *rule) (*match, error) {
	var errs []error
	compile := func(t snapshot.Text) text {
		regex, err := t.Compile()
		errs = append(errs, err)
		return text{value: t.Value, regex: regex}
	}
	m := &match{
		rule: r, direct: spec.Direct, method: spec.Method, prefix: strings.TrimRight(normalPath(spec.Prefix), "/"),
		path: compile(spec.Path), service: compile(spec.Service), procedure: compile(spec.Procedure),
	}
	if spec.Pattern != "" {
		var err error
		m.pattern, err = newPattern(spec.Pattern)
		errs = append(errs, err)
	}
	if m.isExact() {
		m.path.value = normalPath(m.path.value)
	}
	for _, header := range spec.Headers {
		m.headers = append(m.headers, field{http.CanonicalHeaderKey(header.Name), compile(header.Text)})
	}
	for _, parameter := range spec.Query {
		m.query = append(m.query, field{parameter.Name, compile(parameter.Text)})
	}
	return m, errors.Join(errs...)
}

func (m *match) isExact() bool { return m.path.value != "" && m.path.regex == nil }

func (t text) matches(value string) bool {
	if t.regex != nil {
		return t.regex.MatchString(value)
	}
	return t.value == "" || t.value == value
}

// matches checks everything but the prefix, which the lookup has already checked.
func (m *match) matches(r *request) bool {
	if (m.method != "" && m.method != r.Method) || !m.path.matches(r.path) {
		return false
	}
	if (m.direct && r.origin != direct) || (m.pattern != nil && !m.pattern.regex.MatchString(r.path)) {
		return false
	}
	if m.grpcOnly && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
		return false
	}
	if m.service.value != "" || m.procedure.value != "" {
		service, procedure, ok := strings.Cut(r.path[1:], "/")
		if !ok || !m.service.matches(service) || !m.procedure.matches(procedure) {
			return false
		}
	}
	for _, header := range m.headers {
		if value, ok := r.header(header.name); !ok || !header.matches(value) {
			return false
		}
	}
	for _, parameter := range m.query {
		if value, ok := r.parameter(parameter.name); !ok || !parameter.matches(value) {
			return false
		}
	}
	return true
}

func (r *request) header(name string) (string, bool) {
	if name == "Host" {
		return r.Host, true
	}
	values := r.Header[name]
	return strings.Join(values, ","), len(values) > 0
}

// parameter returns the first value of a query parameter. The query is forwarded as it came, so this reads
// it as most backends do: url.ParseQuery would skip a parameter with a semicolon or a stray percent sign.
func (r *request) parameter(name string) (string, bool) {
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if key, value, _ := strings.Cut(pair, "="); unescapeQuery(key) == name {
			return unescapeQuery(value), true
		}
	}
	return "", false
}

func unescapeQuery(text string) string {
	plain, err := url.QueryUnescape(text)
	if err != nil {
		plain, _ = url.QueryUnescape(normalEscapes(text))
	}
	return plain
}

// byPrecedence orders matches that are found under one path, as Gateway API does.
func byPrecedence(a, b *match) int {
	return cmp.Or(
		cmp.Compare(len(b.path.value), len(a.path.value)),
		cmp.Compare(len(b.service.value), len(a.service.value)),
		cmp.Compare(len(b.procedure.value), len(a.procedure.value)),
		cmp.Compare(min(len(b.method), 1), min(len(a.method), 1)),
		cmp.Compare(len(b.headers), len(a.headers)),
		cmp.Compare(len(b.query), len(a.query)),
		trueFirst(a.grpcOnly, b.grpcOnly),
	)
}

// virtualHost has the matches of one hostname, indexed so that a lookup costs the same
// however many paths there are.
type virtualHost struct {
	exact, prefixes map[string][]*match
	regexes         []*match
	longestPrefix   int
	// patterns are longest first.
	patterns  []*match
	exclusive bool
	// normalized has the same matches, with paths decoded and in lower case. It is nil unless one of them is protected.
	normalized *virtualHost
}

// add indexes a match. Of matches with equal precedence, the first one added wins.
func (v *virtualHost) add(m *match) {
	if v.exact == nil {
		v.exact, v.prefixes = map[string][]*match{}, map[string][]*match{}
	}
	switch {
	case m.pattern != nil:
		v.patterns = insertByLength(v.patterns, m)
	case m.isExact():
		v.exact[m.path.value] = insertByPrecedence(v.exact[m.path.value], m)
	case m.path.regex != nil:
		v.regexes = insertByPrecedence(v.regexes, m)
	default:
		v.prefixes[m.prefix] = insertByPrecedence(v.prefixes[m.prefix], m)
		v.longestPrefix = max(v.longestPrefix, len(m.prefix))
	}
}

// insertByPrecedence puts a match after those of equal precedence.
func insertByPrecedence(matches []*match, m *match) []*match {
	i := sort.Search(len(matches), func(i int) bool { return byPrecedence(m, matches[i]) < 0 })
	return slices.Insert(matches, i, m)
}

// find tries exact paths, then expressions, then patterns and prefixes from the longest.
func (v *virtualHost) find(r *request) *match {
	if m := firstMatching(v.exact[r.path], r); m != nil {
		return m
	}
	if m := firstMatching(v.regexes, r); m != nil {
		return m
	}
	if len(v.patterns) > 0 {
		return v.findPattern(r, v.findPrefix(r))
	}
	return v.findPrefix(r)
}

func (v *virtualHost) findPrefix(r *request) *match {
	for end := min(len(r.path), v.longestPrefix); end >= 0; end-- {
		if end < len(r.path) && r.path[end] != '/' {
			continue
		}
		if m := firstMatching(v.prefixes[r.path[:end]], r); m != nil {
			return m
		}
	}
	return nil
}

func firstMatching(matches []*match, r *request) *match {
	for _, m := range matches {
		if m.matches(r) {
			return m
		}
	}
	return nil
}

// byHost holds values under hostnames, wildcards and the empty name, which matches all.
type byHost[T any] struct {
	// exact has the empty name too.
	exact map[string]*T
	// wildcards and oneLabel are keyed by what follows the asterisk, which in oneLabel stands for a single label.
	wildcards, oneLabel map[string]*T
}

func (h *byHost[T]) getOrCreate(hostname string) *T { return h.getOrCreateWith(hostname, false) }

func (h *byHost[T]) getOrCreateWith(hostname string, oneLabel bool) *T {
	if h.exact == nil {
		h.exact, h.wildcards, h.oneLabel = map[string]*T{}, map[string]*T{}, map[string]*T{}
	}
	values := h.exact
	if suffix, ok := strings.CutPrefix(hostname, "*"); ok {
		values, hostname = h.wildcards, suffix
		if oneLabel {
			values = h.oneLabel
		}
	}
	if values[hostname] == nil {
		values[hostname] = new(T)
	}
	return values[hostname]
}

// matching yields the values for a request's host, most specific first.
func (h *byHost[T]) matching(host string) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if value := h.exact[host]; value != nil && !yield(value) {
			return
		}
		if value := h.byOneLabel(host); value != nil && !yield(value) {
			return
		}
		for i := 1; len(h.wildcards) > 0 && i < len(host); i++ {
			if host[i] != '.' {
				continue
			}
			if value := h.wildcards[host[i:]]; value != nil && !yield(value) {
				return
			}
		}
		if fallback := h.exact[""]; fallback != nil {
			yield(fallback)
		}
	}
}

func (h *byHost[T]) byOneLabel(host string) *T {
	if dot := strings.IndexByte(host, '.'); dot > 0 {
		return h.oneLabel[host[dot:]]
	}
	return nil
}

func (h *byHost[T]) best(host string) *T {
	for value := range h.matching(host) {
		return value
	}
	return nil
}

// hostOf returns an authority's host in the form that routes use: in lower case, with no port and no final dot.
func hostOf(authority string) string {
	if strings.Contains(authority, ":") {
		if host, _, err := net.SplitHostPort(authority); err == nil {
			authority = host
		}
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(authority, "[]"), "."))
}
