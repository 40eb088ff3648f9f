package cli

import (
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"

	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/controller/serviceendpoint"
	"github.com/warren-operator/warren/pkg/internal/ngrok"
)

var ngrokKinds = runtime.NewSchemeBuilder(ngrokv1alpha1.AddToScheme, ingressv1alpha1.AddToScheme)

type ngrokConfig struct{}

func (c *ngrokConfig) bind(*pflag.FlagSet) {}

func (w wiring) ngrokFeatures() []fleet.Feature {
	return []fleet.Feature{{Name: "ngrok", Controllers: []fleet.Controller{
		serviceendpoint.Controller(w.env, w.hub, w.accounts, ngrok.New(w.ngrokURL, w.env.Clock, w.providers)),
	}}}
}
