package cli

import (
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/controller/placeholder"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

var placeholderKinds = runtime.NewSchemeBuilder(secretsstorev1.Install)

type placeholderConfig struct{}

func (c *placeholderConfig) bind(*pflag.FlagSet) {}

func (w wiring) placeholderFeatures() []fleet.Feature {
	return []fleet.Feature{{Name: "placeholder", Requires: []string{placeholder.CRD}, Controllers: []fleet.Controller{
		placeholder.Controller(w.env, workload.Mirrored(placeholder.DefaultImage, w.imageRegistry)),
	}}}
}
