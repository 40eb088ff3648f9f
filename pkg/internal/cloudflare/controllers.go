package cloudflare

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/access"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/accesstunnel"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/binding"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/failover"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/servicetoken"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/takeover"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/tunnel"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/flagvalue"
)

// builder holds the feature's flags.
type builder struct {
	overwriteUnmanaged bool
	failbackDelay      time.Duration
	image              string
}

func (b *builder) BindFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&b.overwriteUnmanaged, "overwrite-unmanaged-dns", false, "let a binding replace a DNS record that no operator has marked as its own")
	flagvalue.Bind(flags, &b.failbackDelay, "failback-delay", "1m", flagvalue.Duration, "the `duration` for which a cluster must stay healthy to get a shared hostname back")
	flags.StringVar(&b.image, "cloudflared-image", "", "the default `image` of connectors (default: "+tunnel.DefaultImage+")")
}

func (b *builder) Build(hub feature.Hub) feature.Controllers {
	// A replica has one client for the provider, which holds the replica's share of the budgets.
	api := cloudflareapi.New(hub.APIURL, hub.Env.Clock, hub.API)
	router := &routing.Router{
		Settings: routing.Settings{Hub: hub.Identity, OverwriteUnmanaged: b.overwriteUnmanaged, Grace: hub.GrantGracePeriod, FailbackDelay: b.failbackDelay},
		Claims:   hub.Claims, Accounts: hub.Accounts, Policies: hub.Policies, Clock: hub.Env.Clock,
	}
	c := tunnel.Config{
		Env: hub.Env, API: api, Router: router,
		Accounts: hub.Accounts, Claims: hub.Claims, Rollouts: hub.Rollouts, ClusterNamespace: hub.ClusterResourceNamespace,
		Connectors: tunnel.Workload(hub.Pods, cmp.Or(strings.TrimSpace(b.image), tunnel.DefaultImage)),
	}
	controllers := feature.Controllers{
		Spoke: fleet.Feature{
			Controllers: []fleet.Controller{
				c.Tunnels(), c.ClusterTunnels(), binding.Controller(c.Env, &router.Status, c.ClusterNamespace), accesstunnel.Controller(c.Env, c.Rollouts, c.Connectors),
			},
			Adoptable: func(ctx context.Context, spoke client.Reader) error {
				return takeover.CheckOperatorStopped(ctx, spoke, c.Env.Clock.Now())
			},
		},
		Hub: append([]fleet.Controller{
			failover.Reconciler{Env: hub.Env, API: api, Router: router, Accounts: hub.Accounts, Claims: hub.Claims, Owning: hub.Replica.Owning}.Controller(),
		}, access.Config{Env: hub.Env, API: api, Hub: hub.Identity, Policies: hub.Policies, Accounts: hub.Accounts, Claims: hub.Claims}.Controllers()...),
		Provider: hubProvider{api, router, hub.Env.SyncPeriod},
	}
	tokens := servicetoken.Config{Env: hub.Env, API: api, HubID: hub.Identity.ID, Accounts: hub.Accounts, Policies: hub.Policies, Hub: hub.Replica.HubClient()}
	controllers.Spoke.Controllers = append(controllers.Spoke.Controllers, tokens.Deliverers()...)
	controllers.Hub = append(controllers.Hub, tokens.Issuers()...)
	return controllers
}
