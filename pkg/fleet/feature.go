package fleet

import (
	"context"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// Feature is a set of controllers that start and stop together in a cluster.
type Feature struct {
	// Name is how a MemberCluster refers to the feature.
	Name string
	// CRDs are installed in each cluster for it. Where one of them exists with
	// another app.kubernetes.io/part-of label, the feature stays off.
	//
	// One that a Controller or a Watch Requires is optional, so that a later release can add a kind. It is used even if
	// another operator installed it, and the feature runs without it while it is missing or its kind is forbidden.
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Requires names further CRDs that it needs, which someone else installs.
	Requires    []string
	Controllers []Controller
	// Adoptable lets a MemberCluster list the feature in spec.adopt, to have its CRDs replace another operator's. The
	// replacement waits for as long as Adoptable returns an error. MemberFrom works on its context in the
	// registration that would replace the CRDs.
	Adoptable func(ctx context.Context, spoke client.Reader) error
	// RemoveFinalizers, if set, is called while the feature cannot run for lack of a CRD that the
	// Fleet will not install, since no controller is then left to remove them. Its context is like
	// a reconcile's. It is called again after any error, which the feature's status shows.
	RemoveFinalizers func(ctx context.Context, spoke cluster.Cluster) error
}

// Controller is a reconciler and the watches that trigger it.
type Controller struct {
	Name       string
	Reconciler mcreconcile.Reconciler
	Watches    []Watch
	// Initial, if set, names further objects to reconcile when the controller starts in a cluster, such as ones that have
	// gone and left something to clean up. It may block, and is called again after an error.
	Initial func(ctx context.Context) ([]types.NamespacedName, error)
	// WholeCluster keeps the controller off in clusters that are served only in some namespaces, as suits a cluster-scoped
	// kind.
	WholeCluster bool
	// Home lets a WholeCluster controller run in such a cluster after all, if Home is one of the namespaces served and the
	// watched kinds may be listed.
	Home string
	// Requires names those of its Feature's CRDs that no other controller needs.
	// Where one is missing, the Feature runs without this controller.
	Requires []string
	// Stopped, if set, is called when the controller stops in a cluster.
	Stopped func(multicluster.ClusterName)
}

// Watch turns changes to one kind into requests.
type Watch struct {
	Object client.Object
	// OnHub watches the kind in the hub's namespace, on behalf of each cluster.
	OnHub bool
	// Selector, if set, limits what is cached of a built-in kind. All watches of that kind must agree on it.
	Selector labels.Selector
	// Lazy is for a kind of child. In a cluster that has no such object, the watch then opens only with the controller's
	// first reconcile, or the first read of the kind. An object that someone else makes before then is seen within ten minutes.
	Lazy bool
	// Requires names the kind's CRD, if the controller can do without it. The Feature must list it too. WholeCluster leaves
	// the watch out in clusters that are served only in some namespaces.
	Requires     string
	WholeCluster bool
	// Optional lets the controller run without the watch while its kind is forbidden, or is not served in this version, so
	// that a later release can add a watch. The feature's status then says so, and the kind cannot be read from the cache.
	Optional bool
	// WithFeature names another feature whose permissions cover the kind. The watch is left out in clusters that disable that feature.
	WithFeature string
	// Indexes are fields by which the cached kind can be listed. A name is unique within its kind.
	Indexes map[string]client.IndexerFunc
	// Changed, if set, says whether an update matters.
	Changed func(before, after client.Object) bool
	// Map names the objects to reconcile. It may read the cluster's cache and
	// must not block. If nil, the changed object itself is reconciled.
	Map func(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName
}

// Member describes the cluster that a reconcile is for. When any of it changes,
// all of the cluster's objects are reconciled again. Controllers start anew only if ID or Primary has changed.
type Member struct {
	Name string
	// ID is the UID of the cluster's kube-system namespace.
	ID types.UID
	// Labels and Spec are its MemberCluster's, but with the namespaces that are in fact served.
	Labels labels.Set
	Spec   v1alpha1.MemberClusterSpec
	// Primary is set on the one registration of an API server that may write
	// cluster-scoped objects.
	Primary bool
	// Since is when this replica last started the cluster's controllers. What it learned from other systems before then may
	// have been changed by another owner.
	Since time.Time
}

type memberKey struct{}

// MemberFrom returns the Member of a reconcile's context. A hub controller has none.
func MemberFrom(ctx context.Context) (Member, bool) {
	if member, ok := ctx.Value(memberKey{}).(*atomic.Pointer[Member]); ok {
		return *member.Load(), true
	}
	return Member{}, false
}
