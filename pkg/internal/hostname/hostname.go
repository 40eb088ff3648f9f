// Package hostname reads hostnames as people type them, and compares wildcards.
package hostname

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const maxLength = 253

var (
	profile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.CheckHyphens(false), idna.StrictDomainName(false))
	ascii   = regexp.MustCompile(`^(\*\.)?([a-z0-9_]([-a-z0-9_]{0,61}[a-z0-9_])?\.)*[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

// Clean returns the one form of a name that DNS compares by. It may start with "*.".
func Clean(typed string) (string, error) {
	if len(typed) > 4*maxLength {
		return "", fmt.Errorf("a hostname has at most %d characters", maxLength)
	}
	name, err := profile.ToASCII(strings.TrimSpace(typed))
	if name = strings.TrimSuffix(name, "."); err != nil || !utf8.ValidString(typed) || len(name) > maxLength || !ascii.MatchString(name) {
		return "", fmt.Errorf("%q is not a hostname; write it like app.example.com or *.example.com", typed)
	}
	return name, nil
}

// IsWildcard says whether a clean name stands for all names below its parent, at any depth.
func IsWildcard(name string) bool { return strings.HasPrefix(name, "*.") }

// Covers says whether a clean pattern takes in all that a clean name stands for.
// A wildcard does not cover its own parent.
func Covers(pattern, name string) bool {
	return pattern == name || (IsWildcard(pattern) && strings.HasSuffix(name, pattern[1:]))
}

// Within says whether a clean name is a domain or lies below it.
func Within(name, domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) }

// OfService returns a Service's full name in a cluster's DNS. An empty domain is the usual one.
func OfService(name, namespace, clusterDomain string) string {
	return name + "." + namespace + ".svc." + cmp.Or(strings.TrimSuffix(clusterDomain, "."), "cluster.local")
}
