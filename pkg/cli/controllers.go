package cli

import (
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/clock"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/account"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/binding"
	"github.com/warren-operator/warren/pkg/internal/controller/placeholder"
	"github.com/warren-operator/warren/pkg/internal/controller/provideraccount"
	"github.com/warren-operator/warren/pkg/internal/controller/serviceendpoint"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnel"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/controller/unserved"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/stamp"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

var servedKinds = runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme,
	cloudflarev1alpha1.AddToScheme, cloudflarev1alpha2.AddToScheme, ngrokv1alpha1.AddToScheme, secretsstorev1.Install)

var featureNames = []string{"cloudflare", "ngrok", "placeholder"}

// addControllers is where the product is put together.
func (c *hubConfig) addControllers(replica *fleet.Fleet, hub stamp.Identity) error {
	env := reconcile.Env{Clusters: replica.Manager(), Clock: clock.RealClock{}, SyncPeriod: c.syncPeriod}
	accounts := account.Accounts{Hub: replica.Manager().GetLocalManager().GetClient(), Namespace: c.namespace}
	router := tunnelroute.New(hub, cloudflare.New(c.cloudflareURL, env.Clock, c.providers))

	for _, feature := range []fleet.Feature{
		{Name: "cloudflare", Controllers: []fleet.Controller{
			tunnel.Controller(env, router, workload.Mirrored(tunnel.DefaultImage, c.imageRegistry)),
			binding.Controller(env, router),
			unserved.ClusterTunnels(env),
			unserved.AccessTunnels(env),
		}},
		{Name: "ngrok", Controllers: []fleet.Controller{
			serviceendpoint.Controller(env, hub, accounts, ngrok.New(c.ngrokURL, env.Clock, c.providers)),
		}},
		{Name: "placeholder", Requires: []string{placeholder.CRD}, Controllers: []fleet.Controller{
			placeholder.Controller(env, workload.Mirrored(placeholder.DefaultImage, c.imageRegistry)),
		}},
	} {
		var err error
		if feature.CRDs, err = crds.OfFeature(feature.Name); err != nil {
			return err
		}
		if err := replica.AddFeature(feature); err != nil {
			return err
		}
	}
	return replica.AddHubController(provideraccount.Controller(env, accounts))
}
