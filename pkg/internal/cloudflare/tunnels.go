package cloudflare

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"

	sdk "github.com/cloudflare/cloudflare-go"

	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const (
	codeTunnelNameTaken = "1013"
	codeTunnelConnected = "1022"
)

// Tunnel is a tunnel that has not been deleted.
type Tunnel struct {
	AccountID, ID, Name string
}

// Address is what a CNAME points at to reach the tunnel.
func (t Tunnel) Address() string { return t.ID + ".cfargotunnel.com" }

func (t Tunnel) path() string {
	return "/accounts/" + url.PathEscape(t.AccountID) + "/cfd_tunnel/" + url.PathEscape(t.ID)
}

// Tunnels returns an account's tunnels.
func (c *Client) Tunnels(ctx context.Context, accountID string) ([]Tunnel, error) {
	return c.api.tunnels.Read(ctx, c.key(accountID), c.since, func() ([]Tunnel, error) {
		listed, _, err := c.sdk.ListTunnels(ctx, resource(accountID), sdk.TunnelListParams{IsDeleted: new(false)})
		var tunnels []Tunnel
		for _, t := range listed {
			tunnels = append(tunnels, Tunnel{AccountID: accountID, ID: t.ID, Name: t.Name})
		}
		return tunnels, failure("list tunnels", err)
	})
}

// Tunnel returns an empty Tunnel if there is none with the ID. A listing can skip
// an entry when pages shift, so one that it lacks is asked for by itself.
func (c *Client) Tunnel(ctx context.Context, accountID, id string) (Tunnel, error) {
	all, err := c.Tunnels(ctx, accountID)
	if err != nil || id == "" {
		return Tunnel{}, err
	}
	if i := slices.IndexFunc(all, func(t Tunnel) bool { return t.ID == id }); i >= 0 {
		return all[i], nil
	}
	return c.api.unlisted.Read(ctx, c.key(accountID, id), c.since, func() (Tunnel, error) {
		t, err := c.sdk.GetTunnel(ctx, resource(accountID), url.PathEscape(id))
		if err = failure("look up tunnel "+id, err); t.DeletedAt != nil || provider.HasStatus(err, http.StatusNotFound) {
			return Tunnel{}, nil
		}
		return Tunnel{AccountID: accountID, ID: t.ID, Name: t.Name}, err
	})
}

// CreateTunnel creates a remotely configured tunnel.
func (c *Client) CreateTunnel(ctx context.Context, accountID, name, secret string) (created Tunnel, err error) {
	err = c.api.tunnels.Change(ctx, c.key(accountID), "create "+name, func(tunnels []Tunnel) ([]Tunnel, error) {
		t, err := c.sdk.CreateTunnel(ctx, resource(accountID), sdk.TunnelCreateParams{Name: name, Secret: secret, ConfigSrc: "cloudflare"})
		created = Tunnel{AccountID: accountID, ID: t.ID, Name: name}
		return append(slices.Clip(tunnels), created), failure("create tunnel "+name, err)
	})
	if provider.HasCode(err, codeTunnelNameTaken) {
		// The next listing shows whose it is.
		return created, reconcile.Waiting("NameTaken", "%w", err)
	}
	return created, err
}

// RenameTunnel gives a tunnel another name.
func (c *Client) RenameTunnel(ctx context.Context, t Tunnel, name string) error {
	return c.api.tunnels.Change(ctx, c.key(t.AccountID), "rename "+t.ID, func(tunnels []Tunnel) ([]Tunnel, error) {
		// The SDK's UpdateTunnel leaves the ID out of its URL.
		_, err := c.sdk.Raw(ctx, http.MethodPatch, t.path(), sdk.TunnelUpdateParams{Name: name}, nil)
		return append(without(tunnels, t), Tunnel{AccountID: t.AccountID, ID: t.ID, Name: name}), failure("rename tunnel "+t.Name, err)
	})
}

// DeleteTunnel drops a tunnel's connections and deletes it.
func (c *Client) DeleteTunnel(ctx context.Context, t Tunnel) error {
	err := c.api.tunnels.Change(ctx, c.key(t.AccountID), "delete "+t.ID, func(tunnels []Tunnel) ([]Tunnel, error) {
		_, err := c.sdk.Raw(ctx, http.MethodDelete, t.path()+"/connections", nil, nil)
		if err == nil {
			err = c.sdk.DeleteTunnel(ctx, resource(t.AccountID), t.ID)
		}
		return without(tunnels, t), failure("delete tunnel "+t.Name, err)
	})
	if provider.HasCode(err, codeTunnelConnected) {
		return reconcile.Waiting("TunnelConnected", "tunnel %s is deleted once its last connector has stopped", t.Name)
	}
	return err
}

// Token is what a connector needs to run a tunnel. It is a secret.
type Token string

// TokenClaims is what a Token holds.
type TokenClaims struct {
	AccountID string `json:"a"`
	TunnelID  string `json:"t"`
	Secret    string `json:"s"`
}

// Claims returns nothing for a malformed Token.
func (t Token) Claims() (claims TokenClaims) {
	decoded, err := base64.StdEncoding.DecodeString(string(t))
	if err != nil || json.Unmarshal(decoded, &claims) != nil {
		return TokenClaims{}
	}
	return claims
}

// Token returns a tunnel's token.
func (c *Client) Token(ctx context.Context, t Tunnel) (Token, error) {
	return c.api.tokens.Read(ctx, c.key(t.AccountID, t.ID), c.since, func() (Token, error) {
		token, err := c.sdk.GetTunnelToken(ctx, resource(t.AccountID), t.ID)
		return Token(token), failure("read the token of tunnel "+t.Name, err)
	})
}

// resource escapes an ID, which the SDK puts into paths as it is.
func resource(id string) *sdk.ResourceContainer { return sdk.ResourceIdentifier(url.PathEscape(id)) }

func without(tunnels []Tunnel, gone Tunnel) []Tunnel {
	return slices.DeleteFunc(slices.Clone(tunnels), func(t Tunnel) bool { return t.ID == gone.ID })
}
