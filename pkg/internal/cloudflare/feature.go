// Package cloudflare is the feature that publishes Services through Cloudflare Tunnels.
// It holds the description and the wiring; the work is done in the packages below it.
package cloudflare

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	cloudflareapi "github.com/warren-operator/warren/pkg/internal/cloudflare/api"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/check"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/prune"
	"github.com/warren-operator/warren/pkg/internal/cloudflare/routing"
	"github.com/warren-operator/warren/pkg/internal/feature"
	"github.com/warren-operator/warren/pkg/internal/hub/finalizers"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Feature describes the feature to the rest of Warren.
var Feature = feature.Description{
	Name:           "cloudflare",
	Scheme:         runtime.NewSchemeBuilder(cloudflarev1alpha1.AddToScheme, cloudflarev1alpha2.AddToScheme),
	API:            &feature.API{Info: cloudflareapi.Info, Title: "Cloudflare", DefaultURL: cloudflareapi.DefaultURL},
	StagedRollouts: true,
	NewBuilder:     func() feature.Builder { return &builder{} },
	CRDGroups:      []string{group},
	Permissions:    permissions,
	Summarize:      check.Summarize,
	NewAdmin:       newAdmin,
	Finalizers: []finalizers.Kind{
		{GroupVersionKind: cloudflarev1alpha1.GroupVersion.WithKind("TunnelBinding"), Finalizer: routing.Finalizer, Children: finalizers.Exports},
		{GroupVersionKind: cloudflarev1alpha1.GroupVersion.WithKind("AccessTunnel"), Finalizer: reconcile.DetachFinalizer, Children: finalizers.Workload},
		{GroupVersionKind: cloudflarev1alpha2.GroupVersion.WithKind("Tunnel"), Finalizer: routing.Finalizer, Children: connectorKinds},
		{GroupVersionKind: cloudflarev1alpha2.GroupVersion.WithKind("ClusterTunnel"), Finalizer: routing.Finalizer, Children: connectorKinds, ClusterScoped: true},
		finalizers.CredentialCopies,
	},
}

var connectorKinds = append(slices.Clone(finalizers.Workload), policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"))

func newAdmin(settings feature.AdminSettings) feature.Admin {
	api := cloudflareapi.New(settings.APIURL, clock.RealClock{}, settings.API)
	checker := check.Checker{API: api, Since: settings.Since, ClusterNamespace: settings.ClusterResourceNamespace}
	return feature.Admin{
		Check:       checker.Check,
		CheckSignIn: checker.CheckSignIn,
		Verifier:    api,
		Leftovers:   prune.Provider(api, settings.Since, settings.ClusterResourceNamespace, settings.Prunes),
	}
}
