// Package feature defines how a feature describes itself. Each feature's folder has one Description,
// in feature.go, and the package features lists them. The hub, the commands and the generator of the
// charts' RBAC read the descriptions, and know nothing else of a feature.
package feature

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/fleet"
	"github.com/warren-operator/warren/pkg/internal/admin/kubeclient"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/hub/accesspolicy"
	"github.com/warren-operator/warren/pkg/internal/hub/account"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/hub/finalizers"
	"github.com/warren-operator/warren/pkg/internal/hub/provider"
	"github.com/warren-operator/warren/pkg/internal/hub/providerapi"
	"github.com/warren-operator/warren/pkg/internal/hub/rollout"
	"github.com/warren-operator/warren/pkg/internal/hublease"
	"github.com/warren-operator/warren/pkg/internal/rbac"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
	"github.com/warren-operator/warren/pkg/internal/workload"
)

// Description is all that the rest of Warren knows of a feature. Only Name and NewBuilder are required.
type Description struct {
	// Name is how a MemberCluster, a chart and a flag refer to the feature, and a ProviderAccount to its provider.
	Name string
	// Scheme registers the Go types of the kinds that the feature reads, and Scopes adds what neither they nor Finalizers say.
	Scheme runtime.SchemeBuilder
	Scopes kubeclient.Scopes
	// CRDGroups are the API groups whose CRDs Warren installs in a spoke for the feature.
	CRDGroups []string
	// OptionalCRDs names those among them that the feature runs without. Its controllers say the same in their Requires.
	OptionalCRDs []string
	// Permissions are what the hub needs in a spoke, apart from installing those CRDs.
	Permissions []rbac.Grant
	// Finalizers are removed, in this order, when the feature can never run in a cluster again.
	Finalizers []finalizers.Kind
	// API is nil for a feature that calls no provider.
	API *API

	// NewBuilder returns the feature's part in `warren hub`.
	NewBuilder func() Builder
	// StagedRollouts says that the feature's pods get a new default image a few clusters at a time.
	StagedRollouts bool
	// NewCommand returns the subcommand that the feature's pods run.
	NewCommand func() *cobra.Command

	// Summarize is the feature's part in `warren status`. StatusTable is where the rows of its summaries are shown.
	Summarize   func(ctx context.Context, target Target, into *Summary) error
	StatusTable *Table
	// IsUnused, if set, reports whether nothing on the hub asks for the feature in a cluster. `warren check` then only warns of permissions that it lacks.
	IsUnused func(ctx context.Context, hub kubeclient.Hub, member *v1alpha1.MemberCluster) bool
	// NewAdmin returns the feature's part in `warren check` and `warren prune`.
	NewAdmin func(AdminSettings) Admin
}

// API describes a provider's HTTP API. The flag --NAME-api-url overrides its URL.
type API struct {
	providerapi.Info

	// Title is the provider's name as it is written in a sentence.
	Title      string
	DefaultURL string
}

// CRDs returns the CRDs that Warren installs in a spoke for the feature.
func (d Description) CRDs() []*crds.CRD { return crds.InGroups(d.CRDGroups...) }

// RequiredCRDs returns those of CRDs that the feature cannot run without.
func (d Description) RequiredCRDs() []*crds.CRD {
	return slices.DeleteFunc(d.CRDs(), func(crd *crds.CRD) bool { return slices.Contains(d.OptionalCRDs, crd.Name) })
}

// List is several features, in the order in which they are shown.
type List []Description

// Names returns the name of each feature.
func (l List) Names() (names []string) {
	for _, f := range l {
		names = append(names, f.Name)
	}
	return names
}

// Providers returns the facts about each feature's provider.
func (l List) Providers() (providers []providerapi.Info) {
	for _, f := range l {
		if f.API != nil {
			providers = append(providers, f.API.Info)
		}
	}
	return providers
}

// EnabledIn returns the features that a MemberCluster does not disable.
func (l List) EnabledIn(member *v1alpha1.MemberCluster) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Description) bool { return slices.Contains(member.Spec.DisabledFeatures, f.Name) })
}

// Kinds returns a mapper and a scheme for the kinds of Kubernetes, of the hub and of the features.
func (l List) Kinds() (meta.RESTMapper, *runtime.Scheme) {
	types, scopes := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme), kubeclient.Scopes{}
	for _, f := range l {
		types.Register(f.Scheme...)
		maps.Copy(scopes, f.Scopes)
		for _, kind := range f.Finalizers {
			if kind.ClusterScoped {
				scopes[kind.GroupVersionKind] = meta.RESTScopeRoot
			}
		}
	}
	scheme := runtime.NewScheme()
	utilruntime.Must(types.AddToScheme(scheme))
	return kubeclient.NewMapper(scheme, scopes), scheme
}

// SpokeTable returns all that the hub may need in a spoke for the features.
func (l List) SpokeTable() []rbac.Grant {
	table := rbac.CommonSpokeGrants()
	for _, f := range l {
		for _, grant := range append(rbac.ToInstall(crds.Names(f.CRDs())...), f.Permissions...) {
			grant.Feature = f.Name
			table = append(table, grant)
		}
	}
	return table
}

// Needs returns what the hub must be allowed in a cluster, apart from installing CRDs.
func (l List) Needs(member *v1alpha1.MemberCluster) rbac.Spoke {
	return rbac.Spoke{Table: l.EnabledIn(member).SpokeTable(), Namespaces: member.Spec.Namespaces}
}

// Builder holds a feature's own settings, and builds its controllers from them.
type Builder interface {
	// BindFlags adds the feature's flags to `warren hub`.
	BindFlags(flags *pflag.FlagSet)
	// Build is called once in each replica, after the flags are parsed.
	Build(hub Hub) Controllers
}

// Settings are the flags of `warren hub` that several features read.
type Settings struct {
	// Image is Warren's own image, which agents and proxies run.
	Image       string
	PullSecrets []string
	// Pods applies to every pod that Warren runs in spokes.
	Pods workload.FleetSettings
	// ClusterResourceNamespace holds, in each spoke, the Secrets and children of cluster-scoped objects.
	ClusterResourceNamespace string
	// GrantGracePeriod is how long a name is still served after losing its grant.
	GrantGracePeriod time.Duration
	// API configures the client of a provider's API.
	API providerapi.Settings
}

// OwnImageDefaults returns the fleet's settings for a workload that runs Warren's own image.
func (s Settings) OwnImageDefaults(name v1alpha1.Workload) workload.Defaults {
	return workload.Defaults{FleetSettings: s.Pods, Workload: name, Image: s.Image, PullSecrets: s.PullSecrets}
}

// Hub is what a replica gives a feature to build its controllers from.
type Hub struct {
	Settings

	// APIURL is the base URL of the feature's provider, if it has one.
	APIURL   string
	Env      reconcile.Env
	Identity hublease.Identity
	Replica  *fleet.Fleet
	Accounts account.Accounts
	Policies accesspolicy.Policies
	Claims   *claim.Claims
	Rollouts rollout.Rollouts
}

// Controllers is what a feature runs in a replica.
type Controllers struct {
	// Spoke runs in each cluster that the replica owns. Its Name, CRDs and
	// RemoveFinalizers are filled in from the feature's description.
	Spoke fleet.Feature
	// Hub runs in every replica, on the hub's own objects.
	Hub []fleet.Controller
	// Provider is nil for a feature that calls no provider.
	Provider provider.Provider
}
