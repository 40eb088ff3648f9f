package router

import (
	"regexp"
	"slices"
	"sort"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// pattern is a compiled snapshot.Pattern.
type pattern struct {
	regex *regexp.Regexp
	// length is that of the pattern's text, and literalLength that of its literal beginning.
	length, literalLength int
	allLiteral            bool
}

func newPattern(spec snapshot.Pattern) (*pattern, error) {
	regex, err := spec.Compile()
	literal, whole := spec.Literal()
	return &pattern{regex: regex, length: len(spec), literalLength: len(literal), allLiteral: whole}, err
}

func insertByLength(patterns []*match, m *match) []*match {
	i := sort.Search(len(patterns), func(i int) bool { return patterns[i].pattern.length < m.pattern.length })
	return slices.Insert(patterns, i, m)
}

// findPattern chooses among the patterns and the longest prefix that matched, which may be nil.
// The longest text wins, unless a shorter one overrides it.
func (v *virtualHost) findPattern(r *request, prefix *match) (best *match) {
	consider := func(m *match) {
		if m != nil && (best == nil || m.overrides(best)) && m.matches(r) {
			best = m
		}
	}
	for _, m := range v.patterns {
		if prefix != nil && len(prefix.prefix) >= m.pattern.length {
			consider(prefix)
			prefix = nil
		}
		consider(m)
	}
	consider(prefix)
	return best
}

// overrides reports whether a protected match is more specific than one with a longer text.
// Otherwise the pattern /(.*) would take the requests of a protected /api.
func (m *match) overrides(longer *match) bool {
	if m.literalLength() == longer.literalLength() {
		return (m.pattern == nil || m.pattern.allLiteral) && m.rule.strictness() > longer.rule.strictness()
	}
	return m.rule.Protection != nil && m.literalLength() > longer.literalLength()
}

func (m *match) literalLength() int {
	if m.pattern != nil {
		return m.pattern.literalLength
	}
	return len(m.prefix)
}

// strictness is lowest for an open rule, and highest for a closed one.
func (r *rule) strictness() int {
	switch {
	case r.Protection == nil:
		return 0
	case !r.Protection.Closed:
		return 1
	}
	return 2
}
