package cli

import (
	"k8s.io/apimachinery/pkg/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
)

var gatewayKinds = runtime.NewSchemeBuilder(gatewayv1.Install)

func (w wiring) gatewayFeatures() []fleet.Feature {
	return nil
}
