package cli

import (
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

func (w wiring) cloudflareFeatures() []fleet.Feature {
	router := tunnelroute.New(w.hub, cloudflare.New(w.cloudflareURL, w.env.Clock, w.providers))
	return []fleet.Feature{{Name: "cloudflare", Controllers: []fleet.Controller{
		tunnel.Controller(w.env, router, workload.Mirrored(tunnel.DefaultImage, w.imageRegistry)),
		binding.Controller(w.env, router),
		unserved.ClusterTunnels(w.env),
		unserved.AccessTunnels(w.env),
	}}}
}
