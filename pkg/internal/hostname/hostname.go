// Package hostname normalizes hostnames as people type them, and compares wildcards, for the features and for grants. An
// error means that the user's input is invalid, and is worded for that user.
package hostname

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxLength, maxLabel = 253, 63

var profile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.CheckHyphens(false), idna.StrictDomainName(false))

// Clean returns a name in lower-case ASCII with no final dot, as the other functions expect. It may start with "*.".
func Clean(typed string) (string, error) {
	// Most names are typed clean, and a tunnel cleans all of its own in each reconcile.
	if len(typed) <= maxLength && hasValidLabels(typed) && !strings.Contains(typed, "xn--") {
		return typed, nil
	}
	return normalize(typed)
}

func normalize(typed string) (string, error) {
	if len(typed) > 4*maxLength {
		return "", fmt.Errorf("a hostname has at most %d characters", maxLength)
	}
	name, err := profile.ToASCII(strings.TrimSpace(typed))
	if name = strings.TrimSuffix(name, "."); err != nil || !utf8.ValidString(typed) || len(name) > maxLength || !hasValidLabels(name) {
		return "", fmt.Errorf("%q is not a hostname; write it like app.example.com or *.example.com", typed)
	}
	return name, nil
}

// hasValidLabels reports whether a name in lower-case ASCII is a hostname. Any label but the last may have underscores.
// A regular expression would take most of the time that a tunnel needs to read its bindings.
func hasValidLabels(name string) bool {
	isInvalid := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' }
	for label := range strings.SplitSeq(strings.TrimPrefix(name, "*."), ".") {
		if label == "" || len(label) > maxLabel || label[0] == '-' || label[len(label)-1] == '-' || strings.ContainsFunc(label, isInvalid) {
			return false
		}
	}
	return !strings.Contains(name[strings.LastIndex(name, ".")+1:], "_")
}

// IsWildcard reports whether a name stands for all names below its parent domain, at any depth.
func IsWildcard(name string) bool { return strings.HasPrefix(name, "*.") }

// Covers reports whether a pattern matches every host that a name matches. *.example.com does not cover example.com.
func Covers(pattern, name string) bool {
	return pattern == name || (IsWildcard(pattern) && strings.HasSuffix(name, pattern[1:]))
}

// Within reports whether a name equals a domain or is one of its subdomains.
func Within(name, domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) }

// OfService returns a Service's full name in a cluster's DNS. An empty clusterDomain means cluster.local.
func OfService(name, namespace, clusterDomain string) string {
	return name + "." + namespace + ".svc." + cmp.Or(strings.TrimSuffix(clusterDomain, "."), "cluster.local")
}

// IsLoopbackURL reports whether a URL leads to whichever machine dials it.
func IsLoopbackURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || address.IsLoopback() || address.IsUnspecified()
}
