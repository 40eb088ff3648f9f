package gateway

import (
	"github.com/spf13/pflag"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway/check"
	"github.com/warren-operator/warren/pkg/internal/gateway/fleetgateway"
)

// IngressFeature describes the feature that serves FleetGateways. It has the same proxy as Feature,
// but starts and stops by itself, because it needs no CRD and has permissions of its own.
var IngressFeature = feature.Description{
	Name:           fleetgateway.FeatureName,
	StagedRollouts: true,
	NewBuilder:     func() feature.Builder { return &ingressBuilder{} },
	Scopes:         kubeclient.Scopes{networkingv1.SchemeGroupVersion.WithKind("IngressClass"): meta.RESTScopeRoot},
	Permissions:    ingressPermissions,
	Summarize:      check.SummarizeIngresses,
	IsUnused:       check.HasNoFleetGateway,
	NewAdmin: func(settings feature.AdminSettings) feature.Admin {
		return feature.Admin{Check: check.Preview{Classes: settings.IngressClasses}.Check}
	},
}

// ingressBuilder is empty, because the feature has no flags of its own.
type ingressBuilder struct{}

func (*ingressBuilder) BindFlags(*pflag.FlagSet) {}

func (*ingressBuilder) Build(hub feature.Hub) feature.Controllers {
	if !hub.Accounts.ReadsFleetGateways {
		return feature.Controllers{}
	}
	c := fleetgateway.Config{Env: hub.Env, Accounts: hub.Accounts, Claims: hub.Claims, Hub: hub.Replica.HubClient(), Proxies: proxySettings(hub)}
	return feature.Controllers{
		Spoke: fleet.Feature{Requires: fleetgateway.CRDs(), Controllers: []fleet.Controller{c.Controller()}},
		Hub:   []fleet.Controller{c.StatusController()},
	}
}
