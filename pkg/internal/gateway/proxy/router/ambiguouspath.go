package router

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// Backends read paths more loosely than routes do: many take //admin, /ADMIN, /admin;x or /x%2F..%2Fadmin for /admin.
// If /admin is protected and / is not, such a request would get around the protection. So a host that has
// a protected rule also looks each path up as those backends would read it, and refuses it if that leads to such a rule.

var (
	ambiguous = &errorResponse{http.StatusBadRequest, codes.InvalidArgument, "the path is ambiguous"}

	pathParameters  = regexp.MustCompile(`;[^/]*`)
	repeatedSlashes = regexp.MustCompile(`//+`)
)

// indexNormalized fills in v.normalized, once all matches have been added.
func (v *virtualHost) indexNormalized() {
	all := slices.Clone(v.patterns)
	for _, index := range []map[string][]*match{v.exact, v.prefixes} {
		for _, path := range slices.Sorted(maps.Keys(index)) {
			all = append(all, index[path]...)
		}
	}
	// Of paths that differ only in spelling, the strictest is added first, and so wins.
	slices.SortStableFunc(all, func(a, b *match) int { return cmp.Compare(b.rule.strictness(), a.rule.strictness()) })
	v.normalized = &virtualHost{}
	for _, m := range all {
		folded := *m
		if !m.isExact() {
			folded.prefix = m.normalizedPath()
			v.normalized.add(&folded)
			continue
		}
		folded.path.value = m.normalizedPath() + "/"
		v.normalized.add(&folded)
		if bare := folded; m.normalizedPath() != "" {
			bare.path.value = m.normalizedPath()
			v.normalized.add(&bare)
		}
	}
	for _, m := range v.regexes {
		if m.pathInAnyCase == nil {
			m.pathInAnyCase, _ = regexp.Compile("(?i)" + m.path.regex.String()) // It could only be too large.
		}
		folded := *m
		folded.path.regex = cmp.Or(m.pathInAnyCase, m.path.regex)
		v.normalized.add(&folded)
	}
}

// normalizedPath is a match's exact path or prefix: decoded, in lower case, and without repeated or final slashes.
func (m *match) normalizedPath() string {
	return strings.TrimRight(mergeSlashes(decodings(cmp.Or(m.path.value, m.prefix))[0]), "/")
}

// checkAmbiguousPath returns an error if the request could be read as one for a protected rule. found is its real match, or nil.
func (v *virtualHost) checkAmbiguousPath(r *request, found *match) *errorResponse {
	r.guarded = true
	if found != nil && found.rule.Protection != nil && found.rule.Protection.Closed {
		return nil
	}
	reinterpreted := *r
	for _, reinterpreted.path = range interpretations(r.path) {
		switch other := v.normalized.find(&reinterpreted); {
		case other == nil || other.rule.Protection == nil || (found != nil && found.isEquivalentTo(other)):
		case other.rule.Protection.Closed:
			return closed
		default:
			return ambiguous
		}
	}
	return nil
}

// isEquivalentTo reports whether a request may use this match although it looks like one for another: either
// both have the same protection of one route, or they are two spellings of a path that were given rules of their own.
func (m *match) isEquivalentTo(other *match) bool {
	// Only auth filters can differ between the protected rules of a route.
	if m.rule == other.rule || (m.rule.route == other.rule.route && m.rule.strictness() == other.rule.strictness() &&
		reflect.DeepEqual(m.rule.Protection.AuthFilters, other.rule.Protection.AuthFilters)) {
		return true
	}
	return m.pattern == nil && other.pattern == nil && m.isExact() == other.isExact() && m.normalizedPath() == other.normalizedPath()
}

// leavesPrefix reports whether a server could read a prefix and a path together as a path outside the prefix.
func leavesPrefix(prefix, path string) bool {
	prefixes := interpretations(prefix + "/")
	return slices.ContainsFunc(interpretations(prefix+path), func(whole string) bool {
		return !slices.ContainsFunc(prefixes, func(start string) bool { return strings.HasPrefix(whole, start) })
	})
}

// interpretations returns the paths that backends may take an escaped path for, in lower case.
func interpretations(path string) []string {
	if !strings.ContainsAny(path, "%;") && !strings.Contains(path, "//") {
		return []string{strings.ToLower(path)}
	}
	var all []string
	for _, decoded := range decodings(path) {
		merged := mergeSlashes(decoded)
		all = append(all, merged, withoutDotSegments(merged), mergeSlashes(withoutDotSegments(decoded)))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// decodings undoes a path's escapes once and twice, and drops its parameters before, afterwards or not at all.
func decodings(path string) []string {
	once := decode(path)
	return []string{withoutParameters(once), decode(withoutParameters(path)), once, withoutParameters(decode(normalEscapes(once)))}
}

func decode(path string) string {
	if plain, err := url.PathUnescape(path); err == nil {
		path = plain
	}
	return strings.ToLower(strings.ReplaceAll(path, `\`, "/"))
}

func withoutParameters(path string) string {
	if !strings.Contains(path, ";") {
		return path
	}
	return pathParameters.ReplaceAllString(path, "")
}

func mergeSlashes(path string) string {
	if !strings.Contains(path, "//") {
		return path
	}
	return repeatedSlashes.ReplaceAllString(path, "/")
}
