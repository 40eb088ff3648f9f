package gateway

import (
	"github.com/spf13/pflag"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/feature"
	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
)

// builder is empty, because the feature has no flags of its own.
type builder struct{}

func (*builder) BindFlags(*pflag.FlagSet) {}

func (*builder) Build(hub feature.Hub) feature.Controllers {
	return feature.Controllers{Spoke: fleet.Feature{Requires: gatewaycontroller.CRDs(), Controllers: []fleet.Controller{
		gatewaycontroller.ClassController(hub.Env),
		gatewaycontroller.Controller(hub.Env, proxySettings(hub)),
	}}}
}

func proxySettings(hub feature.Hub) dataplane.Settings {
	return dataplane.Settings{Pods: hub.OwnImageDefaults(v1alpha1.WorkloadProxy), Rollouts: hub.Rollouts, ClusterResourceNamespace: hub.ClusterResourceNamespace}
}
