package cli

import (
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/cloudflare"
	"github.com/warren-operator/warren/pkg/internal/controller/binding"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnel"
	"github.com/warren-operator/warren/pkg/internal/controller/tunnelroute"
	"github.com/warren-operator/warren/pkg/internal/controller/unserved"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

var cloudflareKinds = runtime.NewSchemeBuilder(cloudflarev1alpha1.AddToScheme, cloudflarev1alpha2.AddToScheme)

type cloudflareConfig struct {
	clusterNamespace   string
	overwriteUnmanaged bool
	failbackDelay      time.Duration
	image              string
}

func (c *cloudflareConfig) bind(flags *pflag.FlagSet) {
	bind(flags, &c.clusterNamespace, "cluster-resource-namespace", "cloudflare-operator-system", parseLabel, "the `namespace` of ClusterTunnels' Secrets and connectors in each spoke")
	flags.BoolVar(&c.overwriteUnmanaged, "overwrite-unmanaged-dns", false, "let a binding replace a DNS record that no operator has marked as its own")
	bind(flags, &c.failbackDelay, "failback-delay", "1m", parseDelay, "the `duration` for which a cluster must stay healthy to get a shared hostname back")
	flags.StringVar(&c.image, "cloudflared-image", "", "the default `image` of connectors (default: "+tunnel.DefaultImage+")")
}

func (w wiring) cloudflareFeatures() []fleet.Feature {
	router := tunnelroute.New(w.hub, cloudflare.New(w.cloudflareURL, w.env.Clock, w.providers))
	return []fleet.Feature{{Name: "cloudflare", Controllers: []fleet.Controller{
		tunnel.Controller(w.env, router, workload.Mirrored(tunnel.DefaultImage, w.imageRegistry)),
		binding.Controller(w.env, router),
		unserved.ClusterTunnels(w.env),
		unserved.AccessTunnels(w.env),
	}}}
}
