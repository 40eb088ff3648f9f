package cli

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/controller/provideraccount"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/stamp"
)

var servedKinds = slices.Concat(runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme),
	cloudflareKinds, ngrokKinds, placeholderKinds, gatewayKinds)

var featureNames = []string{"cloudflare", "ngrok", "placeholder", "gateway"}

// wiring is what all features are built from.
type wiring struct {
	*hubConfig

	env      reconcile.Env
	hub      stamp.Identity
	accounts account.Accounts
}

// addControllers is where the product is put together.
func (c *hubConfig) addControllers(replica *fleet.Fleet, hub stamp.Identity) error {
	w := wiring{
		hubConfig: c, hub: hub,
		env:      reconcile.Env{Clusters: replica.Manager(), Clock: clock.RealClock{}, SyncPeriod: c.syncPeriod},
		accounts: account.Accounts{Hub: replica.Manager().GetLocalManager().GetClient(), Namespace: c.namespace},
	}
	for _, feature := range slices.Concat(w.cloudflareFeatures(), w.ngrokFeatures(), w.placeholderFeatures(), w.gatewayFeatures()) {
		var err error
		if feature.CRDs, err = crds.OfFeature(feature.Name); err != nil {
			return err
		}
		if err := replica.AddFeature(feature); err != nil {
			return err
		}
	}
	return replica.AddHubController(provideraccount.Controller(w.env, w.accounts))
}
