package tunnelroute

import (
	"context"

	"github.com/warren-operator/warren/pkg/internal/cloudflare"
)

// Remote is the RuleStore at Cloudflare.
type Remote struct {
	API    *cloudflare.Client
	Tunnel cloudflare.Tunnel
	// Earlier has the rules of a locally configured tunnel that is moving here.
	Earlier RuleStore
}

// Read implements RuleStore.
func (r Remote) Read(ctx context.Context) (_ cloudflare.Config, stored bool, _ error) {
	config, err := r.API.Config(ctx, r.Tunnel)
	if err == nil && len(config.Ingress) == 0 && r.Earlier != nil {
		config, _, err = r.Earlier.Read(ctx)
		return config, false, err
	}
	return config, true, err
}

// Write implements RuleStore.
func (r Remote) Write(ctx context.Context, config cloudflare.Config) error {
	return r.API.PutConfig(ctx, r.Tunnel, config)
}

// Restarts implements RuleStore.
func (Remote) Restarts() bool { return false }
