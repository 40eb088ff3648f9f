// Package api is the part of Cloudflare's API that Warren uses.
//
// The Cloudflare controllers and commands share one API, and make a Client for each reconcile. Reads come from a
// shared listing while that is new enough. Errors are classified as in package failure, so a reconcile returns them as they are.
//
// The package makes its own calls, because Cloudflare's SDK drops the causes in an
// error_chain and takes a reply of 200 with "success": false for a result.
package api

import (
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
)

const (
	// DefaultURL is where Cloudflare's API is.
	DefaultURL = "https://api.cloudflare.com/client/v4"
	// TokenKey is the key under which a Secret has an API token, unless an object names another.
	TokenKey = "CLOUDFLARE_API_TOKEN"

	providerName = string(v1alpha1.ProviderCloudflare)
)

// Info describes Cloudflare to the hub.
var Info = providerapi.Info{
	Name: v1alpha1.ProviderCloudflare, CredentialKeys: []string{TokenKey, "CLOUDFLARE_API_KEY"},
	Quota: providerapi.Quota{Calls: 1200, Window: 5 * time.Minute}, Collections: []string{"accounts", "zones", "cfd_tunnel", "apps", "policies", "service_tokens"},
}

// API is a replica's access to Cloudflare, for all credentials.
type API struct {
	url   string
	http  *http.Client
	clock clock.PassiveClock
	// rejected has the recent rejection of each credential, by the credential's digest.
	rejected *cache.Expiring

	zones         *providerapi.Inventories[[]Zone]
	tunnels       *providerapi.Inventories[[]Tunnel]
	unlisted      *providerapi.Inventories[Tunnel]
	tokens        *providerapi.Inventories[Token]
	configs       *providerapi.Inventories[Config]
	connectors    *providerapi.Inventories[[]Connector]
	records       *providerapi.Inventories[[]Record]
	dnsAccess     *providerapi.Inventories[struct{}]
	serviceTokens *providerapi.Inventories[[]ServiceToken]
	access        accessInventories
}

// New returns an API at the given base URL.
func New(url string, clock clock.PassiveClock, settings providerapi.Settings) *API {
	return &API{
		url:           strings.TrimRight(url, "/"),
		http:          providerapi.NewClient(Info, clock, settings),
		clock:         clock,
		rejected:      cache.NewExpiring(),
		zones:         providerapi.NewInventories[[]Zone](clock),
		tunnels:       providerapi.NewInventories[[]Tunnel](clock),
		unlisted:      providerapi.NewInventories[Tunnel](clock),
		tokens:        providerapi.NewInventories[Token](clock),
		configs:       providerapi.NewInventories[Config](clock),
		connectors:    providerapi.NewInventories[[]Connector](clock),
		records:       providerapi.NewInventories[[]Record](clock),
		dnsAccess:     providerapi.NewInventories[struct{}](clock),
		serviceTokens: providerapi.NewInventories[[]ServiceToken](clock),
		access:        newAccessInventories(clock),
	}
}

// Credential is an API token, or else a global key with its email address.
type Credential struct {
	Token      string
	Key, Email string
}

// Client calls Cloudflare with one credential, for one reconcile.
type Client struct {
	api        *API
	credential Credential
	// digest stands for the credential in what the API remembers.
	digest string
	since  time.Time
}

// Client returns a Client whose reads are no older than since.
func (a *API) Client(credential Credential, since time.Time) *Client {
	return &Client{api: a, credential: credential, digest: names.Digest(credential.Token, credential.Key, credential.Email), since: since}
}

// HubClient is Client for the token in a ProviderAccount's Secret.
func (a *API) HubClient(secret *corev1.Secret, since time.Time) *Client {
	return a.Client(Credential{Token: providerapi.Credential(secret.Data[TokenKey])}, since)
}

// Fresh returns a Client that lists anew what was listed before now.
func (c *Client) Fresh() *Client { return c.Since(c.api.clock.Now()) }

// Since returns a Client whose reads are also no older than a time.
func (c Client) Since(since time.Time) *Client {
	if since.After(c.since) {
		c.since = since
	}
	return &c
}

func (c *Client) key(scope ...string) providerapi.Key {
	return providerapi.Key{Credential: c.digest, Scope: strings.Join(scope, "/")}
}
