package cli

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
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
)

var spokeKinds = runtime.NewSchemeBuilder(
	cloudflarev1alpha1.AddToScheme, cloudflarev1alpha2.AddToScheme, ngrokv1alpha1.AddToScheme, secretsstorev1.Install)

// addControllers is where the product is put together.
func addControllers(replica *fleet.Fleet, config *hubConfig, namespace, hubID string) error {
	cloudflareCRDs, err := crds.OfGroup(cloudflarev1alpha2.GroupVersion.Group)
	if err != nil {
		return err
	}
	ngrokCRDs, err := crds.OfGroup(ngrokv1alpha1.GroupVersion.Group)
	if err != nil {
		return err
	}
	env := reconcile.Env{Clusters: replica.Manager(), Clock: clock.RealClock{}, SyncPeriod: config.syncPeriod}
	accounts := account.Accounts{Hub: replica.Manager().GetLocalManager().GetClient(), Namespace: namespace}
	router := tunnelroute.New(hubID, cloudflare.New(config.cloudflareURL, env.Clock))

	return errors.Join(
		replica.AddHubController(provideraccount.Controller(env, accounts)),
		replica.AddFeature(fleet.Feature{Name: "cloudflare", CRDs: cloudflareCRDs, Controllers: []fleet.Controller{
			tunnel.Controller(env, router, tunnel.DefaultImage),
			binding.Controller(env, router),
			unserved.ClusterTunnels(env),
			unserved.AccessTunnels(env),
		}}),
		replica.AddFeature(fleet.Feature{Name: "ngrok", CRDs: ngrokCRDs, Controllers: []fleet.Controller{
			serviceendpoint.Controller(env, hubID, accounts, ngrok.New(config.ngrokURL, env.Clock)),
		}}),
		replica.AddFeature(fleet.Feature{Name: "placeholder", Requires: []string{placeholder.CRD}, Controllers: []fleet.Controller{
			placeholder.Controller(env, placeholder.DefaultImage),
		}}),
	)
}
