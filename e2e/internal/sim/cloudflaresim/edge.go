package cloudflaresim

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const tunnelDomain = ".cfargotunnel.com"

// Why a request reaches no origin.
var (
	ErrNoRecord    = errors.New("no DNS record answers for the host")
	ErrNoTunnel    = errors.New("the host's record is not a proxied CNAME to a live tunnel of the same account")
	ErrLocalConfig = errors.New("the tunnel's rules are in its connectors' files")
)

// Origin returns the service that a request would reach, by way of DNS and then
// the tunnel's rules. It assumes that the tunnel has a connector, and ignores Access; see Visit.
func (s *Server) Origin(host, path string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	rule, err := s.ruleFor(hostName(host), path)
	return rule.Service, err
}

func (s *Server) ruleFor(host, path string) (Rule, error) {
	t, err := s.tunnelServing(host)
	if err == nil && t.source == LocalConfig {
		err = ErrLocalConfig
	}
	if err != nil {
		return Rule{}, fmt.Errorf("%s: %w", host, err)
	}
	return t.ruleFor(host, path), nil
}

func (t *tunnel) ruleFor(host, path string) Rule {
	if t.config == nil {
		return Rule{Service: "http_status:503"}
	}
	// The last rule is a catch-all, so one always matches.
	i := slices.IndexFunc(t.config.Ingress, func(rule Rule) bool { return rule.matches(host, path) })
	return t.config.Ingress[i]
}

// hostName returns the DNS name in a request's Host header.
func hostName(host string) string {
	if withoutPort, _, err := net.SplitHostPort(host); err == nil {
		host = withoutPort
	}
	return canonicalName(host)
}

func (s *Server) tunnelServing(host string) (*tunnel, error) {
	zone := s.zoneCovering(host)
	if zone == nil {
		return nil, ErrNoRecord
	}
	records := zone.resolve(host)
	i := slices.IndexFunc(records, Record.leadsToHost)
	if i < 0 {
		return nil, ErrNoRecord
	}
	id, isTunnel := strings.CutSuffix(records[i].Content, tunnelDomain)
	t, err := zone.account.liveTunnel(id)
	if !isTunnel || !records[i].Proxied || err != nil {
		return nil, ErrNoTunnel
	}
	return t, nil
}

// zoneCovering returns the most specific zone for host, or nil.
func (s *Server) zoneCovering(host string) *Zone {
	var best *Zone
	for _, account := range s.accounts {
		for _, zone := range account.zones {
			if zone.covers(host) && (best == nil || len(zone.Name) > len(best.Name)) {
				best = zone
			}
		}
	}
	return best
}

// resolve returns the records that answer for host. A wildcard covers any
// depth, but a record of any type ends it at and below that record's name.
func (z *Zone) resolve(host string) []Record {
	if exact := z.recordsNamed(host); len(exact) > 0 {
		return exact
	}
	for name := host; name != z.Name && len(z.recordsNamed(name)) == 0; {
		_, name, _ = strings.Cut(name, ".")
		if wildcard := z.recordsNamed("*." + name); len(wildcard) > 0 {
			return wildcard
		}
	}
	return nil
}
