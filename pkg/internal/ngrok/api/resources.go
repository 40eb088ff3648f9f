package api

import (
	"context"
	"slices"

	sdk "github.com/ngrok/ngrok-api-go/v7"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Notes are the free text that every resource has.
type Notes struct {
	Description string `json:"description"`
	Metadata    string `json:"metadata"`
}

// Record is what all resources have in common.
type Record struct {
	Notes

	ID string `json:"id"`
}

// Identity returns the Record.
func (r Record) Identity() Record { return r }

// Address is a reserved TCP address.
type Address struct {
	Record

	// Addr is a host and a port.
	Addr string `json:"addr"`
	// Region is the point of presence that all of the address's connections pass through.
	Region v1alpha1.NgrokRegion `json:"region"`
}

// Addresses returns the account's addresses, oldest first.
func (c *Client) Addresses(ctx context.Context) ([]Address, error) {
	return c.api.addresses.list(ctx, c)
}

// Address finds an address by its host and port.
func (c *Client) Address(ctx context.Context, addr string) (Address, bool, error) {
	return c.api.addresses.find(ctx, c, func(a Address) bool { return a.Addr == addr })
}

// Reserve reserves a new address, which costs money. An empty region leaves the choice to ngrok.
func (c *Client) Reserve(ctx context.Context, region v1alpha1.NgrokRegion, notes Notes) (Address, error) {
	body := sdk.ReservedAddrCreate{Description: notes.Description, Metadata: notes.Metadata, Region: string(region)}
	return c.api.addresses.create(ctx, c, "reserve a TCP address", "reserve "+body.Region, body)
}

// Domain is a reserved hostname.
type Domain struct {
	Record

	Domain                   string                        `json:"domain"`
	CNAMETarget              string                        `json:"cname_target"`
	ACMEChallengeCNAMETarget string                        `json:"acme_challenge_cname_target"`
	ResolvesTo               []ResolvesTo                  `json:"resolves_to"`
	Certificate              *sdk.Ref                      `json:"certificate"`
	CertificatePolicy        *sdk.ReservedDomainCertPolicy `json:"certificate_management_policy"`
	CertificateStatus        *sdk.ReservedDomainCertStatus `json:"certificate_management_status"`
}

// ResolvesTo is an IP address or a point of presence. The API has it in the same form as a Domain.
type ResolvesTo = ingressv1alpha1.ResolvesTo

// DomainSettings are the fields of a domain that can change. If ResolvesTo is nil, it is left as it is.
type DomainSettings struct {
	Notes

	ResolvesTo []ResolvesTo `json:"resolves_to,omitzero"`
}

// Domains returns the account's domains, oldest first.
func (c *Client) Domains(ctx context.Context) ([]Domain, error) { return c.api.domains.list(ctx, c) }

// Domain finds a domain by its name.
func (c *Client) Domain(ctx context.Context, name string) (Domain, bool, error) {
	return c.api.domains.find(ctx, c, func(d Domain) bool { return d.Domain == name })
}

// ReserveDomain reserves a hostname.
func (c *Client) ReserveDomain(ctx context.Context, name string, settings DomainSettings) (Domain, error) {
	body := struct {
		DomainSettings

		Domain string `json:"domain"`
	}{settings, name}
	return c.api.domains.create(ctx, c, "reserve domain "+name, callName(name, body), body)
}

// Endpoint is a cloud endpoint.
type Endpoint struct {
	Record
	Listener

	TrafficPolicy string `json:"traffic_policy"`
	// Domain is the reservation that serves the endpoint's host, which may be a wildcard's.
	Domain sdk.Ref `json:"domain"`
}

// Listener has the fields of an endpoint that cannot change.
type Listener struct {
	URL      string   `json:"url"`
	Type     string   `json:"type"`
	Bindings []string `json:"bindings"`
	Pooled   bool     `json:"pooling_enabled"`
}

// EndpointSettings are the fields of an endpoint that can change.
type EndpointSettings struct {
	Notes

	TrafficPolicy string `json:"traffic_policy"`
}

const cloud = "cloud"

// Endpoints returns the account's cloud endpoints, oldest first. Agents' endpoints are left out, as a spoke could put any mark on them.
func (c *Client) Endpoints(ctx context.Context) ([]Endpoint, error) {
	all, err := c.api.endpoints.list(ctx, c)
	return slices.DeleteFunc(slices.Clone(all), func(e Endpoint) bool { return e.Type != cloud }), err
}

// OnlineEndpoints returns all that is online in the account: its cloud endpoints, and those of every agent.
func (c *Client) OnlineEndpoints(ctx context.Context) ([]Endpoint, error) {
	return c.api.online.list(ctx, c)
}

// IsCloud reports whether ngrok's edge serves the endpoint, rather than an agent.
func (e Endpoint) IsCloud() bool { return e.Type == cloud }

// CreateEndpoint puts a cloud endpoint online.
func (c *Client) CreateEndpoint(ctx context.Context, listener Listener, settings EndpointSettings) (Endpoint, error) {
	listener.Type = cloud
	body := struct {
		Listener
		EndpointSettings
	}{listener, settings}
	return c.api.endpoints.create(ctx, c, "create cloud endpoint "+listener.URL, callName(listener.URL, body), body)
}

// IPPolicy is a set of IPRules.
type IPPolicy struct{ Record }

// IPPolicies returns the account's IP policies, oldest first.
func (c *Client) IPPolicies(ctx context.Context) ([]IPPolicy, error) {
	return c.api.ipPolicies.list(ctx, c)
}

// CreateIPPolicy makes an empty policy.
func (c *Client) CreateIPPolicy(ctx context.Context, notes Notes) (IPPolicy, error) {
	return c.api.ipPolicies.create(ctx, c, "create an IP policy", callName("", notes), notes)
}

// IPRule allows or denies one range.
type IPRule struct {
	Record

	CIDR   string  `json:"cidr"`
	Action string  `json:"action"`
	Policy sdk.Ref `json:"ip_policy"`
}

// IPRules returns a policy's rules. All policies share one listing.
func (c *Client) IPRules(ctx context.Context, policyID string) ([]IPRule, error) {
	all, err := c.api.ipRules.list(ctx, c)
	return slices.DeleteFunc(slices.Clone(all), func(r IPRule) bool { return r.Policy.ID != policyID }), err
}

// CreateIPRule adds a rule to a policy.
func (c *Client) CreateIPRule(ctx context.Context, policyID string, rule IPRule) error {
	body := sdk.IPPolicyRuleCreate{IPPolicyID: policyID, CIDR: rule.CIDR, Action: &rule.Action, Description: rule.Description, Metadata: rule.Metadata}
	_, err := c.api.ipRules.create(ctx, c, "add the rule for "+rule.CIDR, callName(policyID, body), body)
	return err
}

// Credential is an authtoken.
type Credential struct {
	Record

	// ACL limits what the token may bind. With no rules it may bind anything.
	ACL []string `json:"acl"`
	// Token is only in the reply to Mint.
	Token string `json:"token"`
}

// Credentials returns the account's authtokens, oldest first.
func (c *Client) Credentials(ctx context.Context) ([]Credential, error) {
	return c.api.credentials.list(ctx, c)
}

// Mint makes an authtoken that may bind only what the rules allow.
func (c *Client) Mint(ctx context.Context, notes Notes, acl []string) (Credential, error) {
	if len(acl) == 0 {
		return Credential{}, errUnrestricted
	}
	body := sdk.CredentialCreate{Description: notes.Description, Metadata: notes.Metadata, ACL: acl}
	return c.api.credentials.create(ctx, c, "make an authtoken", callName("", body), body)
}

// SetACL replaces an authtoken's rules. With none it revokes the token, which would otherwise be unrestricted.
func (c *Client) SetACL(ctx context.Context, token Credential, acl []string) error {
	if len(acl) == 0 {
		return c.Delete(ctx, token)
	}
	_, err := c.api.credentials.update(ctx, c, "change an authtoken's ACL", token.ID, sdk.CredentialUpdate{ACL: acl})
	return err
}
