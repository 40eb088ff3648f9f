package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/names"
)

// MaxConfigBytes is the most that Cloudflare takes of a Config in JSON.
const MaxConfigBytes = 1_000_000

// Config is a tunnel's configuration. What Warren has no field for is written back as it was read.
type Config struct {
	// Ingress is matched in order, and ends with a rule that matches everything.
	Ingress []Rule
	Origin  Origin
	// Version counts the writes at Cloudflare. It is zero before the first, and in a file.
	Version int64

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

// Rule sends matching requests to a service. A Rule that was read is written back
// byte for byte, so to change a rule make a new Rule.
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

// Size returns how many bytes the rule adds to a Config in JSON.
func (r Rule) Size() int {
	encoded, _ := json.Marshal(r) //nolint:errchkjson // It holds only what was JSON before.
	return len(encoded) + len(",")
}

// Digest changes whenever the rule does.
func (r Rule) Digest() string {
	r.asRead, r.Origin = nil, r.Origin.canonical()
	encoded, _ := json.Marshal(plainRule(r)) //nolint:errchkjson // As above.
	return names.Digest(string(encoded))
}

type configDocument struct {
	// Config is null for a tunnel that has never been configured.
	Config  Config `json:"config"`
	Version int64  `json:"version,omitempty"`
}

// configVersion is all that is read of the reply to a write, which repeats every rule.
type configVersion struct {
	Version int64 `json:"version"`
}

// Config returns a tunnel's configuration, which is empty before the first PutConfig.
// A failed read is never taken for an empty one, since the next write would erase other people's rules.
func (c *Client) Config(ctx context.Context, t Tunnel) (Config, error) {
	config, err := c.api.configs.Read(ctx, c.key(t.AccountID, t.ID), c.since, func() (Config, error) {
		document, err := call[*configDocument](ctx, c, http.MethodGet, t.path()+"/configurations", nil)
		if err != nil || document == nil {
			return Config{}, providerapi.Failure("read the rules of tunnel "+t.Name, cmp.Or(err, errNoResult))
		}
		document.Config.Version = document.Version
		return document.Config, nil
	})
	if providerapi.HasCode(err, codeTunnelDeleted) {
		c.api.tunnels.Forget(c.key(t.AccountID))
	}
	return config, err
}

// PutConfig replaces a tunnel's configuration, and returns its new version. Cloudflare takes no precondition for it.
// A locally configured tunnel becomes a remote one by it.
func (c *Client) PutConfig(ctx context.Context, t Tunnel, config Config) (version int64, err error) {
	document, err := json.Marshal(configDocument{Config: config})
	if err != nil {
		return 0, err
	}
	if t.Local {
		defer c.api.tunnels.Forget(c.key(t.AccountID))
	}
	err = c.api.configs.Change(ctx, c.key(t.AccountID, t.ID), names.Digest(string(document)), func(Config) (Config, error) {
		stored, err := call[configVersion](ctx, c, http.MethodPut, t.path()+"/configurations", json.RawMessage(document))
		config.Version = stored.Version
		return config, providerapi.Failure("write the rules of tunnel "+t.Name, err)
	})
	return config.Version, err
}

// ParseFile reads the rules of a connector's config.yaml. A file that cloudflared could not read has none.
func ParseFile(text string) Config {
	var read Config
	if document, err := yaml.YAMLToJSON([]byte(text)); err != nil || json.Unmarshal(document, &read) != nil {
		return Config{}
	}
	// The rules are encoded anew, as they may go to Cloudflare, which spells durations another way.
	read.rest, read.Origin.asRead = nil, nil
	for i := range read.Ingress {
		read.Ingress[i].asRead, read.Ingress[i].Origin.asRead = nil, nil
	}
	return read
}

// File returns a connector's config.yaml.
func (c Config) File(tunnelID, credentialsFile, metricsAddress string) (string, error) {
	encoded, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	var document map[string]any
	if err := json.Unmarshal(encoded, &document); err != nil {
		return "", err
	}
	rules, _ := document["ingress"].([]any)
	for _, level := range slices.Concat(rules, []any{document}) {
		fields, _ := level.(map[string]any)
		origin, _ := fields["originRequest"].(map[string]any)
		// A file gives durations with their unit.
		for _, key := range []string{"connectTimeout", "tlsTimeout", "tcpKeepAlive", "keepAliveTimeout"} {
			if seconds, ok := origin[key].(float64); ok {
				origin[key] = fmt.Sprintf("%.0fs", seconds)
			}
		}
	}
	if len(rules) == 0 {
		delete(document, "ingress")
	}
	document["tunnel"], document["credentials-file"] = tunnelID, credentialsFile
	document["metrics"], document["no-autoupdate"] = metricsAddress, true
	text, err := yaml.Marshal(document)
	return string(text), err
}
