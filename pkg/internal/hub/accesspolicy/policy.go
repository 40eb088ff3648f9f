package accesspolicy

import (
	"cmp"
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/hostname"
)

const defaultSession = 24 * time.Hour

// Policy is an AccessPolicy, which may be the cache's own and must not be changed.
type Policy struct{ *v1alpha1.AccessPolicy }

// Rules are a policy's settings in their clean form, each once. An entry with a mistake is left out, which admits fewer and never more.
type Rules struct {
	Emails, EmailDomains, Groups []string
	IPRanges                     []netip.Prefix
	// Everyone admits anybody who signs in.
	Everyone    bool
	ExemptPaths []ExemptPath
	Session     time.Duration
	// Err names the entries that were left out.
	Err error
}

// AdmitsPeople reports whether anybody can enter by signing in.
func (r Rules) AdmitsPeople() bool {
	return r.Everyone || len(r.Emails)+len(r.EmailDomains)+len(r.Groups) > 0
}

// Rules reads the policy's spec.
func (p *Policy) Rules() Rules {
	var errs []error
	spec := p.Spec
	parseEach(&errs, "hostnames", spec.Hostnames, hostname.Clean)
	parseEach(&errs, "unprotect", spec.Unprotect, hostname.Clean)
	r := Rules{
		Emails:       parseEach(&errs, "allow.emails", spec.Allow.Emails, parseEmail),
		EmailDomains: parseEach(&errs, "allow.emailDomains", spec.Allow.EmailDomains, parseEmailDomain),
		Groups:       parseEach(&errs, "allow.groups", spec.Allow.Groups, parseName),
		IPRanges:     parseEach(&errs, "allow.ipRanges", spec.Allow.IPRanges, parseRange),
		ExemptPaths:  parseEach(&errs, "exemptPaths", spec.ExemptPaths, ParseExemptPath),
		Everyone:     spec.Allow.Everyone, Session: defaultSession,
	}
	if spec.SessionDuration != nil {
		r.Session = spec.SessionDuration.Duration
	}
	if !r.Everyone && coversInternet(r.IPRanges) {
		r.IPRanges, errs = nil, append(errs, errors.New("spec.allow.ipRanges: they cover most of the internet; set spec.allow.everyone if that is meant"))
	}
	if len(errs) > 0 {
		r.Err = failure.Stalled("InvalidSpec", "these entries have no effect: %w", errors.Join(errs...))
	}
	return r
}

// parseEach returns the distinct entries of a field that can be parsed, and adds an error for each that cannot.
func parseEach[T comparable](errs *[]error, field string, entries []string, parse func(string) (T, error)) (parsed []T) {
	seen := make(map[T]bool, len(entries))
	for _, typed := range entries {
		if value, err := parse(trim(typed)); err != nil {
			*errs = append(*errs, fmt.Errorf("spec.%s: %w", field, err))
		} else if !seen[value] {
			parsed, seen[value] = append(parsed, value), true
		}
	}
	return parsed
}

// trim removes what an editor or a shell leaves around a value.
func trim(typed string) string { return strings.TrimSpace(strings.TrimPrefix(typed, "\uFEFF")) }

func parseName(typed string) (string, error) {
	if typed == "" {
		return "", errors.New("an entry is empty")
	}
	return typed, nil
}

func parseEmail(typed string) (string, error) {
	local, domain, _ := strings.Cut(strings.ToLower(typed), "@")
	domain, err := parseEmailDomain(domain)
	address := local + "@" + domain
	if parsed, parseErr := mail.ParseAddress(address); cmp.Or(err, parseErr) != nil || parsed.Address != address || strings.Contains(local, "*") || strings.Count(typed, "@") != 1 {
		return "", fmt.Errorf("%.80q is not an address like name@example.com; a whole domain goes in emailDomains", typed)
	}
	return address, nil
}

func parseEmailDomain(typed string) (string, error) {
	domain, err := hostname.Clean(strings.TrimPrefix(typed, "@"))
	if err != nil || hostname.IsWildcard(domain) || !strings.Contains(domain, ".") {
		return "", fmt.Errorf("%.80q is not a domain like example.com", typed)
	}
	return domain, nil
}

func parseRange(typed string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(typed); err == nil && address.Zone() == "" {
		return netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(typed)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%.80q is not an address, or a range like 203.0.113.0/24", typed)
	}
	return prefix.Masked(), nil
}

// coversInternet reports whether ranges add up to half of IPv4, or half of IPv6's 2000::/3. No organisation has that much.
func coversInternet(ranges []netip.Prefix) bool {
	return slices.ContainsFunc([]netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("2000::/3")}, func(internet netip.Prefix) bool {
		var share float64
		for _, r := range ranges {
			if r.Overlaps(internet) {
				share += 1 / float64(uint64(1)<<min(max(r.Bits()-internet.Bits(), 0), 63))
			}
		}
		return share >= 0.5
	})
}
