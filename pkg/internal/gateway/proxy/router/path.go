package router

import (
	"encoding/hex"
	"net/url"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/gateway/proxy/snapshot"
)

// sentPath returns the path with the client's own escapes. URL.EscapedPath would drop them all,
// and so decode %2F, if the client left a single byte unescaped that needed an escape.
func sentPath(u *url.URL) string {
	const digits = "0123456789ABCDEF"
	if u.RawPath == "" {
		return u.EscapedPath()
	}
	var path strings.Builder
	path.Grow(len(u.RawPath))
	for _, c := range []byte(u.RawPath) {
		if isUnreserved(c) || strings.IndexByte("/%!$&'()*+,;=:@[]", c) >= 0 {
			path.WriteByte(c)
		} else {
			path.Write([]byte{'%', digits[c>>4], digits[c&0xf]})
		}
	}
	return path.String()
}

// normalPath puts an escaped path into the normal form of RFC 3986. That form is
// what is matched, so that /open/%2e%2e/closed cannot pass for /open.
// An escaped slash stays escaped, and separates nothing.
func normalPath(path string) string {
	if strings.Contains(path, "%") {
		path = normalEscapes(path)
	}
	if strings.Contains(path, "/.") {
		path = withoutDotSegments(path)
	}
	if path == "" {
		return "/"
	}
	return path
}

// setForwardedPath gives a copy of the request's URL the path for the backend. That is the client's own spelling, which it may
// have signed. It is the normal form wherever a backend could take that spelling for a path that the route does not cover.
func (x *exchange) setForwardedPath(out *url.URL) {
	sent := x.URL.RawPath
	switch {
	case x.guarded || hasDotSegment(x.URL.Path) || strings.ContainsFunc(sent, isRiskyInPath):
		setPath(out, x.path)
	case sent == "" || sent == out.EscapedPath():
	case strings.HasPrefix(sent, "//"):
		setPath(out, sentPath(x.URL)) // Go would take an opaque path with two slashes for a host.
	default:
		out.Opaque = sent // Go would escape characters such as | anew.
	}
}

func hasDotSegment(path string) bool {
	if !strings.Contains(path, "/.") {
		return false
	}
	return slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool { return segment == "." || segment == ".." })
}

// isRiskyInPath is true of what some backends read as a slash, as the end of the path, or as space to be trimmed.
func isRiskyInPath(c rune) bool { return c == '\\' || c == '#' || c <= ' ' || c > '~' }

func normalEscapes(path string) string {
	parts := strings.Split(path, "%")
	for i := 1; i < len(parts); i++ {
		digits := parts[i][:min(2, len(parts[i]))]
		switch code, _ := hex.DecodeString(digits); {
		case len(code) == 0:
			parts[i] = "%25" + parts[i]
		case isUnreserved(code[0]):
			parts[i] = string(code) + parts[i][2:]
		default:
			parts[i] = "%" + strings.ToUpper(digits) + parts[i][2:]
		}
	}
	return strings.Join(parts, "")
}

func isUnreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("-._~", c) >= 0
}

func withoutDotSegments(path string) string {
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}

// rewritePath applies a rewrite to a path. matched is the prefix that matched, with no final slash.
func rewritePath(path, matched string, rewrite *snapshot.Rewrite) string {
	switch {
	case rewrite.Path != nil:
		path = escaped(*rewrite.Path)
	case rewrite.Prefix != nil:
		path = escaped(strings.TrimRight(*rewrite.Prefix, "/")) + strings.TrimPrefix(path, matched)
	default:
		return path
	}
	return "/" + strings.TrimPrefix(path, "/")
}

// escaped returns the escaped form of a path that a user wrote, with or without escapes.
func escaped(path string) string {
	var u url.URL
	setPath(&u, path)
	return u.EscapedPath()
}

func setPath(u *url.URL, escapedPath string) {
	u.Opaque, u.Path, u.RawPath = "", escapedPath, escapedPath
	if plain, err := url.PathUnescape(escapedPath); err == nil {
		u.Path = plain
	}
}
