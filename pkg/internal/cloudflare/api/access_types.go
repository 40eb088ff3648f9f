package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// Application is an Access application.
type Application struct {
	ID, AUD, Name string
	// URIs are the hostnames, with or without a path, that it stands in front of. It has none unless it is self-hosted.
	URIs []string
	// PolicyIDs are in their order of precedence.
	PolicyIDs []string
	Session   time.Duration
	// IdentityProviders are the IDs of the allowed login methods. Empty means all.
	IdentityProviders []string

	asRead asRead
}

func (a Application) id() string { return a.ID }

type destination struct {
	Type string `json:"type"`
	URI  string `json:"uri"`
}

// applicationFields are those that Warren writes, apart from the policies, which a reply has in another form.
type applicationFields struct {
	Type              string        `json:"type"`
	Name              string        `json:"name"`
	Domain            string        `json:"domain"`
	Destinations      []destination `json:"destinations"`
	Session           string        `json:"session_duration"`
	IdentityProviders []string      `json:"allowed_idps"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (a *Application) UnmarshalJSON(data []byte) error {
	type attached struct {
		ID         string `json:"id"`
		Precedence int    `json:"precedence"`
	}
	var read struct {
		applicationFields

		ID                string     `json:"id"`
		AUD               string     `json:"aud"`
		SelfHostedDomains []string   `json:"self_hosted_domains"`
		Policies          []attached `json:"policies"`
	}
	err := errors.Join(json.Unmarshal(data, &read), json.Unmarshal(data, &a.asRead))
	a.ID, a.AUD, a.Name, a.IdentityProviders = read.ID, read.AUD, read.Name, read.IdentityProviders
	a.Session, _ = time.ParseDuration(read.Session) // One that cannot be read differs from any that is wanted.
	slices.SortStableFunc(read.Policies, func(a, b attached) int { return cmp.Compare(a.Precedence, b.Precedence) })
	for _, policy := range read.Policies {
		a.PolicyIDs = append(a.PolicyIDs, policy.ID)
	}
	if !slices.Contains([]string{"self_hosted", "ssh", "vnc", "rdp"}, read.Type) {
		return err
	}
	uris := append(read.SelfHostedDomains, read.Domain) //nolint:gocritic // The slice is this function's own.
	for _, to := range read.Destinations {
		uris = append(uris, to.URI)
	}
	for _, uri := range uris {
		if host, _, _ := strings.Cut(uri, "/"); host != "" {
			a.URIs = append(a.URIs, cleanName(host)+uri[len(host):])
		}
	}
	slices.Sort(a.URIs)
	a.URIs = slices.Compact(a.URIs)
	return err
}

// MarshalJSON implements json.Marshaler. The application needs a URI.
func (a Application) MarshalJSON() ([]byte, error) {
	own := applicationFields{Type: "self_hosted", Name: a.Name, Domain: a.URIs[0], Session: a.Session.String(), IdentityProviders: append([]string{}, a.IdentityProviders...)}
	for _, uri := range a.URIs {
		own.Destinations = append(own.Destinations, destination{Type: "public", URI: uri})
	}
	return a.asRead.with(struct {
		applicationFields

		Policies []string `json:"policies"`
	}{own, append([]string{}, a.PolicyIDs...)}, "self_hosted_domains")
}

// Decision is what an AccessPolicy does with those whom it includes.
type Decision string

// The decisions that Warren uses.
const (
	// Allow admits people who have signed in.
	Allow Decision = "allow"
	// NonIdentity admits without a sign-in, and gives the request a token all the same.
	NonIdentity Decision = "non_identity"
	// Bypass turns Access off, so that the request has no token.
	Bypass Decision = "bypass"
)

// AccessPolicy is a reusable policy. What someone has added to its require and exclude lists is kept, as that only admits fewer.
type AccessPolicy struct {
	ID, Name string
	Decision Decision
	Include  []Selector

	asRead asRead
}

func (p AccessPolicy) id() string { return p.ID }

type policyFields struct {
	Name     string     `json:"name"`
	Decision Decision   `json:"decision"`
	Include  []Selector `json:"include"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *AccessPolicy) UnmarshalJSON(data []byte) error {
	var read struct {
		policyFields

		ID string `json:"id"`
	}
	err := errors.Join(json.Unmarshal(data, &read), json.Unmarshal(data, &p.asRead))
	p.ID, p.Name, p.Decision, p.Include = read.ID, read.Name, read.Decision, read.Include
	return err
}

// MarshalJSON implements json.Marshaler.
func (p AccessPolicy) MarshalJSON() ([]byte, error) {
	return p.asRead.with(policyFields{p.Name, p.Decision, p.Include})
}

// SelectorKind is the one key of a rule in a policy.
type SelectorKind string

// The kinds that Warren writes.
const (
	SelectEmail        SelectorKind = "email"
	SelectEmailDomain  SelectorKind = "email_domain"
	SelectGroup        SelectorKind = "group"
	SelectIP           SelectorKind = "ip"
	SelectServiceToken SelectorKind = "service_token"
	SelectEveryone     SelectorKind = "everyone"
)

// selectorFields has the key of each kind's value.
var selectorFields = map[SelectorKind]string{SelectEmail: "email", SelectEmailDomain: "domain", SelectGroup: "id", SelectIP: "ip", SelectServiceToken: "token_id"}

// Selector is a rule of a policy. Its Value is empty for everyone, and for a kind that Warren does not write.
type Selector struct {
	Kind  SelectorKind
	Value string
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Selector) UnmarshalJSON(data []byte) error {
	var rule map[SelectorKind]map[string]json.RawMessage
	_ = json.Unmarshal(data, &rule) // Someone else's rule of another shape must not spoil the listing.
	for kind, fields := range rule {
		s.Kind = kind
		_ = json.Unmarshal(fields[selectorFields[kind]], &s.Value)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (s Selector) MarshalJSON() ([]byte, error) {
	fields := map[string]string{}
	if key, hasValue := selectorFields[s.Kind]; hasValue {
		fields[key] = s.Value
	}
	return json.Marshal(map[SelectorKind]map[string]string{s.Kind: fields})
}
