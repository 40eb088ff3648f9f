// Package cloudflare is the part of Cloudflare's API that Warren uses.
package cloudflare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	sdk "github.com/cloudflare/cloudflare-go"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	// DefaultURL is where Cloudflare's API is.
	DefaultURL = "https://api.cloudflare.com/client/v4"

	providerName = "cloudflare"

	codeMalformedCredential = 6003
)

// API is a replica's access to Cloudflare, for all credentials.
type API struct {
	url   string
	http  *http.Client
	clock clock.PassiveClock

	zones    *provider.Inventories[[]Zone]
	tunnels  *provider.Inventories[[]Tunnel]
	unlisted *provider.Inventories[Tunnel]
	tokens   *provider.Inventories[Token]
	configs  *provider.Inventories[Config]
	records  *provider.Inventories[[]Record]
}

// New returns an API at the given base URL.
func New(url string, clock clock.PassiveClock, settings provider.Settings) *API {
	return &API{
		url:      strings.TrimRight(url, "/"),
		http:     provider.NewHTTPClient(providerName, clock, settings),
		clock:    clock,
		zones:    provider.NewInventories[[]Zone](clock),
		tunnels:  provider.NewInventories[[]Tunnel](clock),
		unlisted: provider.NewInventories[Tunnel](clock),
		tokens:   provider.NewInventories[Token](clock),
		configs:  provider.NewInventories[Config](clock),
		records:  provider.NewInventories[[]Record](clock),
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
	sdk        *sdk.API
	credential string
	since      time.Time
}

// Client returns a Client whose reads are no older than since.
func (a *API) Client(credential Credential, since time.Time) (*Client, error) {
	options := []sdk.Option{
		sdk.BaseURL(a.url), sdk.HTTPClient(a.http), sdk.UserAgent(version.UserAgent()),
		// The SDK would repeat a POST whose reply was lost, and paces each client alone.
		sdk.UsingRetryPolicy(0, 0, 0), sdk.UsingRateLimit(math.MaxFloat64),
	}
	c := &Client{api: a, credential: names.Digest(credential.Token, credential.Key, credential.Email), since: since}
	var err error
	if credential.Token != "" {
		c.sdk, err = sdk.NewWithAPIToken(credential.Token, options...)
	} else {
		c.sdk, err = sdk.New(credential.Key, credential.Email, options...)
	}
	return c, err
}

// Fresh returns a Client that lists anew what was listed before now.
func (c *Client) Fresh() *Client { return c.Since(c.api.clock.Now()) }

// Since returns a Client whose reads are also no older than a time.
func (c *Client) Since(since time.Time) *Client {
	fresher := *c
	if since.After(c.since) {
		fresher.since = since
	}
	return &fresher
}

func (c *Client) key(scope ...string) provider.Key {
	return provider.Key{Credential: c.credential, Scope: strings.Join(scope, "/")}
}

// raw makes a call for which the SDK has no method, or a faulty one.
func raw[Result any](ctx context.Context, c *Client, method, path string, body any) (result Result, err error) {
	reply, err := c.sdk.Raw(ctx, method, path, body, nil)
	if err != nil {
		return result, err
	}
	return result, json.Unmarshal(reply.Result, &result)
}

// list reads all pages. The SDK would ask for several at once, and lacks some fields.
func list[Item any](ctx context.Context, c *Client, path string, query url.Values, perPage int) (all []Item, err error) {
	query.Set("per_page", strconv.Itoa(perPage))
	for page := 1; ; page++ {
		query.Set("page", strconv.Itoa(page))
		reply, err := c.sdk.Raw(ctx, http.MethodGet, path+"?"+query.Encode(), nil, nil)
		if err != nil {
			return nil, err
		}
		var items []Item
		if err := json.Unmarshal(reply.Result, &items); err != nil {
			return nil, err
		}
		all = append(all, items...)
		// Not every listing counts its pages, and one may be smaller than was asked for.
		info := cmp.Or(reply.ResultInfo, &sdk.ResultInfo{})
		if len(items) < cmp.Or(info.PerPage, perPage) || (info.Total > 0 && len(all) >= info.Total) {
			return all, nil
		}
	}
}

func failure(doing string, err error) error {
	if refused, ok := errors.AsType[*sdk.Error](err); ok {
		refusal := &provider.RefusalError{Provider: providerName, Status: refused.StatusCode, Message: strings.Join(refused.ErrorMessages, "; ")}
		for _, code := range refused.ErrorCodes {
			refusal.Codes = append(refusal.Codes, strconv.Itoa(code))
		}
		if refused.InternalErrorCodeIs(codeMalformedCredential) {
			refusal.Status = http.StatusUnauthorized
		}
		err = refusal
	}
	return provider.Failure(doing, err)
}
