// Package gateway has the two features that run Warren's proxy: one implements Gateway API, and the other serves Ingresses for FleetGateways.
// It holds the descriptions and the wiring; the work is done in the packages below it.
package gateway

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	mcsv1alpha1 "sigs.k8s.io/mcs-api/pkg/apis/v1alpha1"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/gateway/check"
	gatewaycontroller "github.com/warren-operator/warren/pkg/internal/gateway/controller"
	"github.com/warren-operator/warren/pkg/internal/hub/finalizers"
)

// Feature describes the feature that implements Gateway API to the rest of Warren.
var Feature = feature.Description{
	Name:           "gateway",
	Scheme:         runtime.NewSchemeBuilder(gatewayv1.Install, gatewayv1beta1.Install, mcsv1alpha1.Install),
	StagedRollouts: true,
	NewBuilder:     func() feature.Builder { return &builder{} },
	Scopes:         kubeclient.Scopes{gatewayAPI.WithKind("GatewayClass"): meta.RESTScopeRoot},
	Permissions:    permissions,
	NewCommand:     newProxyCommand,
	Summarize:      check.Summarize,
	Finalizers: []finalizers.Kind{{
		GroupVersionKind: gatewayAPI.WithKind("Gateway"), Finalizer: gatewaycontroller.Finalizer, Detach: gatewaycontroller.MarkDetached,
		Children: append(slices.Clone(finalizers.Workload),
			cloudflarev1alpha1.GroupVersion.WithKind("TunnelBinding"), ngrokv1alpha1.GroupVersion.WithKind("AgentEndpoint"),
			corev1.SchemeGroupVersion.WithKind("ServiceAccount"), rbacv1.SchemeGroupVersion.WithKind("Role"), rbacv1.SchemeGroupVersion.WithKind("RoleBinding")),
	}},
}

var gatewayAPI = schema.GroupVersion(gatewayv1.GroupVersion)
