package inspect

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/provider"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/remote"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

// Providers tries credentials with the reads that the controllers begin with.
// Each answer is kept, so Tunnels that share a credential spend its budget once.
type Providers struct {
	router *tunnelroute.Router
	ngrok  *ngrok.API
	since  time.Time
}

// NewProviders takes the base URLs of the APIs.
func NewProviders(cloudflareURL, ngrokURL string) Providers {
	return Providers{
		router: tunnelroute.New(stamp.Identity{}, cloudflare.New(cloudflareURL, clock.RealClock{}, provider.Settings{})),
		ngrok:  ngrok.New(ngrokURL, clock.RealClock{}, provider.Settings{}),
		since:  time.Now(),
	}
}

func (p Providers) checkAccount(ctx context.Context, hub remote.Hub, held *v1alpha1.ProviderAccount, found *findings) {
	if err := p.tryAccount(ctx, hub, held); err != nil {
		found.add(checkCredential, Failed, "ProviderAccount %s: %v", held.Name, err)
	} else {
		found.add(checkCredential, Passed, "ProviderAccount %s is accepted by %s", held.Name, held.Spec.Provider)
	}
}

func (p Providers) tryAccount(ctx context.Context, hub remote.Hub, held *v1alpha1.ProviderAccount) error {
	credential, _, err := account.Accounts{Hub: hub, Namespace: hub.Namespace}.Credential(ctx, held)
	if err != nil {
		return err
	}
	if ready := readyOf(held.Status.Conditions); ready.Status == metav1.ConditionFalse {
		return errors.New(ready.Message)
	}
	if held.Spec.Provider != v1alpha1.ProviderNgrok {
		return errors.New("only ngrok's credentials are used from the hub; name a Secret in each Tunnel")
	}
	_, err = p.ngrok.Client(credential, p.since).Addresses(ctx)
	return err
}

func (p Providers) checkTunnels(ctx context.Context, spoke *remote.Cluster, member *v1alpha1.MemberCluster, found *findings) {
	objects, err := spoke.Objects(ctx, member)
	if err != nil {
		found.add(checkCredential, Failed, "cannot list Tunnels: %v", err)
	}
	for _, object := range objects {
		tunnel, ok := object.Object.(*v1alpha2.Tunnel)
		if !ok {
			continue
		}
		if err := p.tryTunnel(ctx, spoke, tunnel); err != nil {
			found.add(checkCredential, Failed, "%s: %v", remote.Describe(object.Kind, tunnel), err)
		} else {
			found.add(checkCredential, Passed, "%s can read its zone and tunnels", remote.Describe(object.Kind, tunnel))
		}
	}
}

func (p Providers) tryTunnel(ctx context.Context, spoke *remote.Cluster, tunnel *v1alpha2.Tunnel) error {
	api, err := p.router.Client(ctx, &reconcile.Scope{Live: spoke, FreshSince: p.since}, tunnel)
	if err != nil {
		return err
	}
	zone, err := tunnelroute.Zone(ctx, api, tunnel.Spec.Cloudflare)
	if err != nil {
		return err
	}
	_, err = api.Tunnels(ctx, zone.AccountID)
	return err
}
