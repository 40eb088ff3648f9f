package trafficpolicy

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/hostname"
)

const addHeaders = "add-headers"

// KeepingHost returns a policy under which requests reach the upstream with the Host that they came for.
// host is the endpoint's, and may be a wildcard. An error says that the policy sets another, and is the user's to fix.
func (p Policy) KeepingHost(host string) (Policy, error) {
	for _, act := range p.requestActions(addHeaders) {
		for _, config := range objects(act, "config") {
			if slices.ContainsFunc(objects(config, "headers"), mayNameHost) {
				return nil, errors.New("it may not set the Host header, or compute a header's name")
			}
		}
	}
	// A rewrite applies to the whole URL, and its pattern does not show whether it reaches the host.
	if len(p.requestActions("url-rewrite")) == 0 {
		return p, nil
	}
	if hostname.IsWildcard(host) {
		host = "${conn.server_name}"
	}
	kept := maps.Clone(p)
	kept[onHTTPRequest] = slices.Concat(p[onHTTPRequest], ownRule("host", addHeaders, object{"headers": object{"host": host}}))
	return kept, nil
}

// requestActions returns the actions of a type that run on requests. As in References, case is ignored.
func (p Policy) requestActions(kind string) (found []object) {
	for _, rule := range p[onHTTPRequest] {
		for _, act := range objects(rule, "actions") {
			if isOfType(act, kind) {
				found = append(found, act)
			}
		}
	}
	return found
}

func mayNameHost(headers object) bool {
	for name := range headers {
		if name = strings.ToLower(strings.TrimSpace(name)); name == "host" || name == ":authority" || strings.Contains(name, "${") {
			return true
		}
	}
	return false
}
