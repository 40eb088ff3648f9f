package snapshot

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/names"
)

// SignIn keeps a rule for the visitors whom the provider's edge has checked: those who come through the tunnel, for certain hostnames.
type SignIn struct {
	// Hostnames says for each hostname or wildcard whether the edge checks its visitors.
	Hostnames map[string]bool `json:"hostnames,omitempty"`
}

// IsInForce goes by the most specific entry that matches a host, as a tunnel does. It is false if none matches.
func (s *SignIn) IsInForce(host string) bool {
	inForce, found := s.Hostnames[host]
	for _, parent, more := strings.Cut(host, "."); more && !found; _, parent, more = strings.Cut(parent, ".") {
		inForce, found = s.Hostnames["*."+parent]
	}
	return inForce
}

// SignInDigest identifies where the snapshot relies on the edge to check visitors. It is empty if it does so nowhere.
func (s *Snapshot) SignInDigest() string {
	var (
		parts       []string
		hasWildcard bool
	)
	for _, route := range s.Routes {
		// All rules of a route have the same SignIn.
		if len(route.Rules) == 0 || route.Rules[0].Protection == nil || route.Rules[0].Protection.SignIn == nil {
			continue
		}
		hostnames := route.Rules[0].Protection.SignIn.Hostnames
		for _, host := range slices.Sorted(maps.Keys(hostnames)) {
			parts, hasWildcard = append(parts, route.Name, host, strconv.FormatBool(hostnames[host])), hasWildcard || strings.HasPrefix(host, "*")
		}
	}
	if len(parts) == 0 {
		return ""
	}
	if hasWildcard {
		// A proxy that does not know a hostname gives its requests to the wildcard.
		for _, l := range s.Listeners {
			for _, attached := range l.Attachments {
				parts = append(parts, attached.Hostnames...)
			}
		}
	}
	return names.Digest(parts...)
}
