// Package ngrok is the part of ngrok's API that Warren uses.
package ngrok

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	sdk "github.com/ngrok/ngrok-api-go/v7"
	"github.com/ngrok/ngrok-api-go/v7/reserved_addrs"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/version"
)

const (
	// DefaultURL is where ngrok's API is.
	DefaultURL = "https://api.ngrok.com"

	providerName = "ngrok"
)

// API is a replica's access to ngrok, for all accounts.
type API struct {
	url       string
	http      *http.Client
	addresses *provider.Inventories[[]Address]
}

// New returns an API at the given base URL.
func New(url string, clock clock.PassiveClock, settings provider.Settings) *API {
	return &API{url: url, http: provider.NewHTTPClient(providerName, clock, settings), addresses: provider.NewInventories[[]Address](clock)}
}

// Client calls ngrok with one API key, for one reconcile.
type Client struct {
	api   *API
	sdk   *reserved_addrs.Client
	key   provider.Key
	since time.Time
}

// Client returns a Client whose reads are no older than since.
func (a *API) Client(apiKey string, since time.Time) *Client {
	config := sdk.NewClientConfig(apiKey, sdk.WithBaseURL(a.url), sdk.WithHTTPClient(a.http), sdk.WithUserAgent(version.UserAgent()))
	return &Client{api: a, sdk: reserved_addrs.NewClient(config), key: provider.Key{Credential: names.Digest(apiKey)}, since: since}
}

// Address is a reserved TCP address.
type Address struct {
	ID string
	// Addr is a host and a port.
	Addr     string
	Metadata string
}

func addressOf(a *sdk.ReservedAddr) Address {
	return Address{ID: a.ID, Addr: a.Addr, Metadata: a.Metadata}
}

// Addresses returns the account's addresses, oldest first.
func (c *Client) Addresses(ctx context.Context) ([]Address, error) {
	return c.api.addresses.Read(ctx, c.key, c.since, func() ([]Address, error) {
		var addresses []Address
		pages := c.sdk.List(nil)
		for pages.Next(ctx) {
			addresses = append(addresses, addressOf(pages.Item()))
		}
		slices.Reverse(addresses)
		return addresses, failure("list TCP addresses", pages.Err())
	})
}

// Reserve reserves a new address, which costs money.
func (c *Client) Reserve(ctx context.Context, description, metadata string) (reserved Address, err error) {
	err = c.api.addresses.Change(ctx, c.key, "reserve", func(addresses []Address) ([]Address, error) {
		created, err := c.sdk.Create(ctx, &sdk.ReservedAddrCreate{Description: description, Metadata: metadata})
		if err != nil {
			return nil, failure("reserve a TCP address", err)
		}
		reserved = addressOf(created)
		return append(slices.Clip(addresses), reserved), nil
	})
	return reserved, err
}

// SetMetadata replaces an address's metadata.
func (c *Client) SetMetadata(ctx context.Context, address Address, metadata string) error {
	return c.api.addresses.Change(ctx, c.key, "update "+address.ID, func(addresses []Address) ([]Address, error) {
		_, err := c.sdk.Update(ctx, &sdk.ReservedAddrUpdate{ID: address.ID, Metadata: &metadata})
		addresses = slices.Clone(addresses)
		if i := slices.IndexFunc(addresses, func(a Address) bool { return a.ID == address.ID }); i >= 0 {
			addresses[i].Metadata = metadata
		}
		return addresses, failure("update TCP address "+address.Addr, err)
	})
}

// Release gives an address up. It can never be had again.
func (c *Client) Release(ctx context.Context, address Address) error {
	return c.api.addresses.Change(ctx, c.key, "release "+address.ID, func(addresses []Address) ([]Address, error) {
		err := c.sdk.Delete(ctx, address.ID)
		if sdk.IsNotFound(err) {
			err = nil
		}
		kept := slices.DeleteFunc(slices.Clone(addresses), func(a Address) bool { return a.ID == address.ID })
		return kept, failure("release TCP address "+address.Addr, err)
	})
}

func failure(doing string, err error) error {
	refused, ok := errors.AsType[*sdk.Error](err)
	if !ok {
		return provider.Failure(doing, err)
	}
	refusal := &provider.RefusalError{Provider: providerName, Status: int(refused.StatusCode), Codes: []string{refused.ErrorCode}, Message: refused.Msg}
	switch refused.ErrorCode {
	case "":
		// The SDK's own complaint about a reply, which it quotes whole.
		return provider.Failure(doing, errors.New("the reply was cut short or not ngrok's"))
	case "ERR_NGROK_200", "ERR_NGROK_202", "ERR_NGROK_203", "ERR_NGROK_206":
		// These messages may quote the key, and would show it to the spoke.
		refusal.Status, refusal.Message = http.StatusUnauthorized, "not a valid API key"
	}
	return provider.Failure(doing, refusal)
}
