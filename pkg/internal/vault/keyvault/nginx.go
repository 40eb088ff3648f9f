package keyvault

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

const nginxCRD = "nginxingresscontrollers.approuting.kubernetes.azure.com"

// NginxKind is the add-on's kind for an ingress controller, which may name a default certificate.
var NginxKind = schema.GroupVersionKind{Group: "approuting.kubernetes.azure.com", Version: "v1alpha1", Kind: "NginxIngressController"}

var nginxOwner = ownerKind[*nginx]{
	empty:         &nginx{},
	kind:          NginxKind.GroupKind(),
	crd:           nginxCRD,
	clusterScoped: true,
	wanted:        func(n *nginx) bool { return isSet(n.Spec.DefaultSSLCertificate.KeyVaultURI) },
	requests: func(_ context.Context, _ *reconcile.Scope, n *nginx, settings Settings, _ []*class) ([]request, error) {
		return []request{{
			namespace: settings.Namespace, name: "keyvault-nginx-" + n.Name, addOnServes: true,
			field: "spec.defaultSSLCertificate.keyVaultURI", uri: n.Spec.DefaultSSLCertificate.KeyVaultURI,
		}}, nil
	},
}

type nginx = NginxIngressController

// NginxIngressController has the fields that Warren reads of the add-on's kind. Warren writes only its finalizers.
type NginxIngressController struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		IngressClassName      string `json:"ingressClassName"`
		DefaultSSLCertificate struct {
			KeyVaultURI string `json:"keyVaultURI"`
		} `json:"defaultSSLCertificate"`
	} `json:"spec"`
}

// DeepCopyObject implements runtime.Object.
func (n *NginxIngressController) DeepCopyObject() runtime.Object {
	return &nginx{TypeMeta: n.TypeMeta, ObjectMeta: *n.DeepCopy(), Spec: n.Spec}
}

type nginxList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []nginx `json:"items"`
}

func (l *nginxList) DeepCopyObject() runtime.Object {
	copied := &nginxList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].DeepCopyObject().(*nginx))
	}
	return copied
}

// AddToScheme adds NginxIngressController.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypeWithName(NginxKind, &nginx{})
	scheme.AddKnownTypeWithName(NginxKind.GroupVersion().WithKind(NginxKind.Kind+"List"), &nginxList{})
	metav1.AddToGroupVersion(scheme, NginxKind.GroupVersion())
	return nil
}
