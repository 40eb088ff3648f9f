package router

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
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

// indexLoosely fills in v.loose, once all matches have been added.
func (v *virtualHost) indexLoosely() {
	all := slices.Clone(v.patterns)
	for _, index := range []map[string][]*match{v.exact, v.prefixes} {
		for _, path := range slices.Sorted(maps.Keys(index)) {
			all = append(all, index[path]...)
		}
	}
	// Of paths that differ only in spelling, the strictest is added first, and so wins.
	slices.SortStableFunc(all, func(a, b *match) int { return cmp.Compare(b.rule.strictness(), a.rule.strictness()) })
	v.loose = &virtualHost{}
	for _, m := range all {
		folded := *m
		if !m.isExact() {
			folded.prefix = m.looseKey()
			v.loose.add(&folded)
			continue
		}
		folded.path.value = m.looseKey() + "/"
		v.loose.add(&folded)
		if bare := folded; m.looseKey() != "" {
			bare.path.value = m.looseKey()
			v.loose.add(&bare)
		}
	}
}

// looseKey is a match's exact path or prefix without its spelling or its final slash.
func (m *match) looseKey() string {
	return strings.TrimRight(mergeSlashes(decodings(cmp.Or(m.path.value, m.prefix))[0]), "/")
}

// checkLookalikes returns an error if the request could be read as one for a protected rule. found is its real match, or nil.
func (v *virtualHost) checkLookalikes(r *request, found *match) *errorResponse {
	if found != nil && found.rule.Protection != nil && found.rule.Protection.Closed {
		return nil
	}
	reread := *r
	for _, reread.path = range readings(r.path) {
		switch other := v.loose.find(&reread); {
		case other == nil || other.rule.Protection == nil || (found != nil && found.standsFor(other)):
		case other.rule.Protection.Closed:
			return closed
		default:
			return ambiguous
		}
	}
	return nil
}

// standsFor reports whether a request may use this match although it looks like one for another: either
// both have one route's protection, or they are two spellings of a path that were given rules of their own.
func (m *match) standsFor(other *match) bool {
	if m.rule.route == other.rule.route && m.rule.strictness() == other.rule.strictness() {
		return true
	}
	return m.pattern == nil && other.pattern == nil && m.isExact() == other.isExact() && m.looseKey() == other.looseKey()
}

// readings returns the paths that backends may take an escaped path for, in lower case.
func readings(path string) []string {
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
