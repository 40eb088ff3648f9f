// Package vault is the feature that keeps certificates from a vault synced into Secrets. Users know
// it as "placeholder". It holds the description and the wiring; the work is done in the packages below it.
package vault

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"

	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/finalizers"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/vault/check"
	"github.com/warren-operator/warren/pkg/internal/vault/keyvault"
)

// Feature describes the feature to the rest of Warren.
var Feature = feature.Description{
	Name:   "placeholder",
	Scheme: runtime.NewSchemeBuilder(secretsstorev1.Install, gatewayv1.Install, keyvault.AddToScheme),

	NewBuilder:  func() feature.Builder { return &builder{} },
	Permissions: permissions,
	Summarize:   check.Summarize,
	StatusTable: &check.Table,
	NewAdmin:    func(feature.AdminSettings) feature.Admin { return feature.Admin{Check: check.Driver} },
	// No children are listed, because the feature stops only when the classes are gone, and their children with them.
	Finalizers: []finalizers.Kind{
		{GroupVersionKind: schema.GroupVersion(secretsstorev1.GroupVersion).WithKind("SecretProviderClass"), Finalizer: reconcile.DetachFinalizer},
		{GroupVersionKind: networkingv1.SchemeGroupVersion.WithKind("Ingress"), Finalizer: reconcile.DetachFinalizer},
		{GroupVersionKind: schema.GroupVersion(gatewayv1.GroupVersion).WithKind("Gateway"), Finalizer: reconcile.DetachFinalizer},
		{GroupVersionKind: keyvault.NginxKind, Finalizer: reconcile.DetachFinalizer, ClusterScoped: true},
	},
}
