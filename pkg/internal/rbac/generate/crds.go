package main

import (
	"path/filepath"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/rbac"
)

// chartCRD has no status, which GitOps tools would see as drift.
type chartCRD struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

// writeChartCRDs keeps the content hash that a hub would stamp, so that a hub
// of the same release finds a chart's CRDs current and leaves them alone.
func writeChartCRDs() error {
	const spokeDir = "charts/warren-spoke/files/crds/"
	for group, dir := range map[string]string{
		warrenv1alpha1.GroupVersion.Group:     "charts/warren/files/crds",
		cloudflarev1alpha2.GroupVersion.Group: spokeDir + string(rbac.Cloudflare),
		ngrokv1alpha1.GroupVersion.Group:      spokeDir + string(rbac.Ngrok),
		ingressv1alpha1.GroupVersion.Group:    spokeDir + string(rbac.Ngrok),
	} {
		all, err := crds.OfGroup(group)
		if err != nil {
			return err
		}
		for _, crd := range all {
			delete(crd.Annotations, "warren.dev/version") // The chart sets its own.
			if err := writeYAML(filepath.Join(dir, crd.Spec.Names.Plural+".yaml"), chartCRD{crd.TypeMeta, crd.ObjectMeta, crd.Spec}); err != nil {
				return err
			}
		}
	}
	return nil
}
