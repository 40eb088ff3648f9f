package snapshot

import (
	"regexp"
	"strings"
)

// Pattern is an RE2 expression that must match the beginning of a path, in either case.
type Pattern string

// Compile returns the expression, anchored at the beginning.
func (p Pattern) Compile() (*regexp.Regexp, error) {
	if _, err := p.Cost(); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?i:` + string(p) + `)`)
}

// Cost is as Text.Cost.
func (p Pattern) Cost() (int, error) { return Text{Value: string(p), Regex: true}.Cost() }

// Literal returns text that begins every path that the pattern matches, and whether that is all of the
// pattern. It does not parse the expression, so that it also works on one that RE2 refuses.
func (p Pattern) Literal() (beginning string, whole bool) {
	const special = `\.+*?()|[]{}^$`
	if p.hasOuterAlternative() {
		return "", false
	}
	var literal []byte
	for i := 0; i < len(p); i++ {
		switch c := p[i]; {
		case c == '\\' && i+1 < len(p) && strings.IndexByte(special+"/-", p[i+1]) >= 0:
			i++
			literal = append(literal, p[i])
		case c == '*' || c == '?' || c == '{':
			return strings.ToValidUTF8(string(literal[:max(len(literal)-1, 0)]), ""), false
		case strings.IndexByte(special, c) >= 0:
			return string(literal), false
		default:
			literal = append(literal, c)
		}
	}
	return string(literal), true
}

func (p Pattern) hasOuterAlternative() bool {
	depth, inClass := 0, false
	for i := 0; i < len(p); i++ {
		switch c := p[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '|' && depth <= 0:
			return true
		}
	}
	return false
}
