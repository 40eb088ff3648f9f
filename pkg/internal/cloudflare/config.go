package cloudflare

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/provider"
)

// Config is a tunnel's configuration. What Warren has no field for is written back as it was read.
type Config struct {
	// Ingress is matched in order, and ends with a rule that matches everything.
	Ingress []Rule
	Origin  Origin

	rest map[string]json.RawMessage
}

// Equal says whether two configurations route alike.
func (c Config) Equal(other Config) bool {
	return c.Origin.Equal(other.Origin) && slices.EqualFunc(c.Ingress, other.Ingress, Rule.Equal)
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Config) UnmarshalJSON(data []byte) error {
	var known struct {
		Ingress []Rule `json:"ingress"`
		Origin  Origin `json:"originRequest"`
	}
	err := errors.Join(json.Unmarshal(data, &known), json.Unmarshal(data, &c.rest))
	c.Ingress, c.Origin = known.Ingress, known.Origin
	delete(c.rest, "ingress")
	delete(c.rest, "originRequest")
	return err
}

// MarshalJSON implements json.Marshaler.
func (c Config) MarshalJSON() ([]byte, error) {
	document := map[string]any{"ingress": c.Ingress}
	if !c.Origin.IsZero() {
		document["originRequest"] = c.Origin
	}
	for key, value := range c.rest {
		document[key] = value
	}
	return json.Marshal(document)
}

// Rule sends matching requests to a service. One that was read is written back
// as it was, so make a new one rather than change it.
type Rule struct {
	Hostname string `json:"hostname,omitempty"`
	Path     string `json:"path,omitempty"`
	Service  string `json:"service"`
	Origin   Origin `json:"originRequest,omitzero"`

	asRead json.RawMessage
}

type plainRule Rule

// Equal says whether two rules route alike.
func (r Rule) Equal(other Rule) bool {
	return r.Hostname == other.Hostname && r.Path == other.Path && r.Service == other.Service && r.Origin.Equal(other.Origin)
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Rule) UnmarshalJSON(data []byte) error {
	r.asRead = slices.Clone(data)
	return json.Unmarshal(data, (*plainRule)(r))
}

// MarshalJSON implements json.Marshaler.
func (r Rule) MarshalJSON() ([]byte, error) {
	if r.asRead != nil {
		return r.asRead, nil
	}
	return json.Marshal(plainRule(r))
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
// A locally configured tunnel becomes a remote one by it.
func (c *Client) PutConfig(ctx context.Context, t Tunnel, config Config) error {
	document, err := json.Marshal(configDocument{config})
	if err != nil {
		return err
	}
	if t.Local {
		defer c.api.tunnels.Forget(c.key(t.AccountID))
	}
	return c.api.configs.Change(ctx, c.key(t.AccountID, t.ID), names.Digest(string(document)), func(Config) (Config, error) {
		_, err := c.sdk.Raw(ctx, http.MethodPut, t.path()+"/configurations", document, nil)
		return config, failure("write the rules of tunnel "+t.Name, err)
	})
}
