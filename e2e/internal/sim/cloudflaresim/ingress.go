package cloudflaresim

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Rule is one ingress rule. The first that matches a request wins.
type Rule struct {
	// Hostname is exact, or "*.suffix" for any depth below suffix. Empty or "*" matches all.
	Hostname string `json:"hostname,omitempty"`
	// Path is a regular expression, which is not anchored.
	Path          string        `json:"path,omitempty"`
	Service       string        `json:"service"`
	OriginRequest OriginRequest `json:"originRequest,omitzero"`
}

var (
	builtInServices = []string{"hello_world", "bastion", "socks-proxy"}
	// cloudflared would take any scheme and dial it as TCP, so that udp:// never
	// works. Refusing the rest makes such a mistake show.
	serviceSchemes = []string{"http", "https", "ws", "wss", "tcp", "ssh", "rdp", "smb"}
)

func (r Rule) matchesAnyHost() bool {
	return r.Hostname == "" || r.Hostname == "*"
}

// matches needs a rule that has been validated.
func (r Rule) matches(host, path string) bool {
	hostMatches := r.matchesAnyHost() || r.Hostname == host ||
		strings.HasPrefix(r.Hostname, "*.") && strings.HasSuffix(host, r.Hostname[1:])
	return hostMatches && regexp.MustCompile(r.Path).MatchString(path)
}

// validateIngress applies cloudflared's checks, where one bad rule spoils the lot.
func validateIngress(rules []Rule) error {
	if len(rules) == 0 {
		return errors.New("there are no ingress rules")
	}
	for i, rule := range rules {
		if err := rule.validate(i == len(rules)-1); err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return nil
}

func (r Rule) validate(last bool) error {
	catchAll := r.matchesAnyHost() && r.Path == ""
	switch {
	case last && !catchAll:
		return errors.New("the last rule must match every request")
	case !last && catchAll:
		return errors.New("only the last rule may match every request")
	case strings.Contains(r.Hostname, ":"):
		return fmt.Errorf("hostname %q has a port", r.Hostname)
	case strings.LastIndex(r.Hostname, "*") > 0:
		return fmt.Errorf("hostname %q has a wildcard after its first character", r.Hostname)
	}
	if _, err := regexp.Compile(r.Path); err != nil {
		return fmt.Errorf("path: %w", err)
	}
	return validateService(r.Service)
}

func validateService(service string) error {
	scheme, rest, _ := strings.Cut(service, ":")
	switch {
	case slices.Contains(builtInServices, service):
		return nil
	case (scheme == "unix" || scheme == "unix+tls") && rest != "":
		return nil
	case scheme == "http_status":
		if status, err := strconv.Atoi(rest); err != nil || status < 100 || status > 999 {
			return fmt.Errorf("service %q needs a status from 100 to 999", service)
		}
		return nil
	}

	origin, err := url.Parse(service)
	switch {
	case err != nil:
		return fmt.Errorf("service: %w", err)
	case !slices.Contains(serviceSchemes, origin.Scheme) || origin.Hostname() == "":
		return fmt.Errorf("service %q needs a supported scheme and a host", service)
	case origin.Path != "":
		return fmt.Errorf("service %q has a path", service)
	}
	return nil
}
