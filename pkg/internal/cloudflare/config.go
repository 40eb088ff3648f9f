package cloudflare

import (
	"context"
	"net/http"
	"slices"

	"github.com/warren-operator/warren/pkg/internal/provider"
)

// Config is a tunnel's remote configuration.
type Config struct {
	// Ingress is matched in order, and ends with a rule that matches everything.
	Ingress       []Rule        `json:"ingress"`
	OriginRequest OriginRequest `json:"originRequest,omitzero"`
}

// Equal says whether two configurations route alike.
func (c Config) Equal(other Config) bool {
	return c.OriginRequest == other.OriginRequest && slices.Equal(c.Ingress, other.Ingress)
}

// Rule sends matching requests to a service.
type Rule struct {
	Hostname      string        `json:"hostname,omitempty"`
	Path          string        `json:"path,omitempty"`
	Service       string        `json:"service"`
	OriginRequest OriginRequest `json:"originRequest,omitzero"`
}

// OriginRequest says how a connector dials a service. A key on a rule beats the
// tunnel's even if it is false, so false is left out.
type OriginRequest struct {
	CAPool      string `json:"caPool,omitempty"`
	NoTLSVerify bool   `json:"noTLSVerify,omitempty"`
	HTTP2Origin bool   `json:"http2Origin,omitempty"`
	ProxyType   string `json:"proxyType,omitempty"`
}

type configDocument struct {
	Config Config `json:"config"`
}

// Config returns a tunnel's configuration, which is empty before the first PutConfig.
func (c *Client) Config(ctx context.Context, t Tunnel) (Config, error) {
	return c.api.configs.Read(ctx, c.key(t.AccountID, t.ID), c.since, func() (Config, error) {
		document, err := raw[configDocument](ctx, c, http.MethodGet, t.path()+"/configurations", nil)
		if err = failure("read the rules of tunnel "+t.Name, err); provider.HasStatus(err, http.StatusNotFound) {
			return Config{}, nil
		}
		return document.Config, err
	})
}

// PutConfig replaces a tunnel's configuration. Cloudflare takes no precondition for it.
func (c *Client) PutConfig(ctx context.Context, t Tunnel, config Config) error {
	return c.api.configs.Change(ctx, c.key(t.AccountID, t.ID), "put", func(Config) (Config, error) {
		_, err := c.sdk.Raw(ctx, http.MethodPut, t.path()+"/configurations", configDocument{config}, nil)
		return config, failure("write the rules of tunnel "+t.Name, err)
	})
}
