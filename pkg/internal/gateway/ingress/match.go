package ingress

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

func typeOf(spec networkingv1.HTTPIngressPath) networkingv1.PathType {
	return ptr.Deref(spec.PathType, networkingv1.PathTypeImplementationSpecific)
}

// looksLikeRegex does not count a final asterisk, which charts write for the load balancers of AWS and Google.
func looksLikeRegex(path string) bool {
	return strings.ContainsAny(strings.TrimSuffix(path, "*"), `*+?()[]{}|^$\`) || strings.HasSuffix(path, ".*")
}

// matchesOf reads a path. If the path is invalid, the matches still cover all that it could have meant.
func (t *translation) matchesOf(s *source, spec networkingv1.HTTPIngressPath) (_ pathKey, _ []snapshot.Match, invalid error) {
	text, kind := cmp.Or(spec.Path, "/"), typeOf(spec)
	isSpecific := kind == networkingv1.PathTypeImplementationSpecific
	switch {
	case !strings.HasPrefix(text, "/"):
		return pathKey{text: text}, []snapshot.Match{{Prefix: "/"}}, errors.New("does not begin with a slash")
	case kind == networkingv1.PathTypeExact:
		return pathKey{exact: true, text: text}, []snapshot.Match{{Path: snapshot.Text{Value: escapePath(text)}}}, nil
	case text != "/" && text != "/*" && t.isRegex(s, text):
		return s.patternOf(text)
	case strings.HasSuffix(text, "*") && !strings.HasSuffix(text, "/*"):
		return s.patternOf(regexp.QuoteMeta(escapePath(strings.TrimSuffix(text, "*"))))
	}
	prefix := cmp.Or(strings.TrimRight(strings.TrimSuffix(text, "*"), "/"), "/")
	matches := []snapshot.Match{{Prefix: escapePath(prefix)}}
	// ingress-nginx reads such a path as the beginning of a string, so the protection of /admin also covers /admin.php.
	if isSpecific && s.strictness() > 0 && prefix == text && prefix != "/" {
		_, wider, err := s.patternOf(regexp.QuoteMeta(escapePath(prefix)))
		matches, invalid = append(matches, wider...), err
	}
	return pathKey{text: prefix}, matches, invalid
}

// isRegex reports whether a path that is not Exact is a regular expression. Besides those whose annotations
// say so, that is any which looks like one and was served as one, or would otherwise lose its protection.
func (t *translation) isRegex(s *source, text string) bool {
	rewrites := s.rule.RewriteTo != "" && string(s.rule.RewriteTo) != text
	return s.useRegex || rewrites || s.badRewrite || (looksLikeRegex(text) && (t.dialectOf(s.Ingress) == STRRL || s.strictness() > 0))
}

func (s *source) patternOf(text string) (pathKey, []snapshot.Match, error) {
	pattern := snapshot.Pattern(text)
	err := s.chargeRegex(pattern.Cost())
	if err != nil {
		literal, _ := pattern.Literal()
		pattern = snapshot.Pattern(regexp.QuoteMeta(escapePath(cmp.Or(literal, "/"))))
	}
	return pathKey{text: text}, []snapshot.Match{{Pattern: pattern}}, err
}

// escapePath escapes the bytes that a request cannot have in its path. Escapes that are there already stay.
func escapePath(path string) string {
	var escaped strings.Builder
	for _, c := range []byte(path) {
		if c <= ' ' || c > '~' || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0 {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}
