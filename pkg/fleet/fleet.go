package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/sets"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"

	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/clustercache"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/relist"
	"github.com/warren-operator/warren/pkg/internal/sharding/shard"
	"github.com/warren-operator/warren/pkg/internal/telemetry"
)

// These spread out a cold start. Hundreds of clusters that connected at once would starve each other until their probes
// failed, and then all begin again.
const (
	maxSyncingClusters = 16
	maxDialSlotTime    = time.Second
	maxSyncSlotTime    = 10 * time.Second
)

// Fleet is one replica of a hub.
type Fleet struct {
	options Options
	clock   clock.WithTickerAndDelayedExecution
	manager mcmanager.Manager
	// hub reads from no cache, and its writes pass the Gate.
	hub client.Client

	// started is set by Run, after which the fields up to hubEvents do not change.
	started        atomic.Bool
	features       []*feature
	hubControllers []*controller
	// crdNames are those of all features, and selectors those of all their watches.
	crdNames    sets.Set[string]
	selectors   map[clustercache.Kind]labels.Selector
	indexes     clustercache.Indexes
	crdMappings map[schema.GroupVersionKind]*meta.RESTMapping
	hubEvents   *hubEvents

	// builtInMappings has a *meta.RESTMapping for each schema.GroupVersionKind that the hub has been asked about.
	builtInMappings sync.Map

	sources   []cachedSource
	registry  *registry
	provider  *provider
	driver    *shard.Driver
	syncSlots *semaphore.Weighted
	warmUps   warmUpSchedule
	memory    memoryReturner
	held      heldRequests
}

// New prepares a replica. Add its features, then Run it.
func New(hub *rest.Config, options Options) (*Fleet, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	f := &Fleet{
		options: options, clock: clock.RealClock{}, crdNames: sets.New[string](), selectors: map[clustercache.Kind]labels.Selector{},
		crdMappings: map[schema.GroupVersionKind]*meta.RESTMapping{}, hubEvents: newHubEvents(),
		syncSlots: semaphore.NewWeighted(maxSyncingClusters),
	}
	f.memory.clock, f.warmUps.window = f.clock, options.LeaseDuration*4/5
	f.provider = &provider{fleet: f, workers: map[string]*clusterWorker{}}
	f.registry = &registry{
		clock: f.clock, onChange: f.provider.onRegistryChange, targetNamespaces: options.TargetNamespaces,
		entries: map[string]registryEntry{}, byClusterID: map[string]sets.Set[string]{}, filled: make(chan struct{}),
	}

	if err := f.newManager(hub); err != nil {
		return nil, fmt.Errorf("connecting to the hub: %w", err)
	}
	if err := f.addSources(); err != nil {
		return nil, err
	}
	// With a dialer of its own, the Lease client gets a TCP connection of its own, where no large response delays a
	// heartbeat.
	dedicated := rest.CopyConfig(hub)
	dedicated.QPS, dedicated.RateLimiter = -1, nil
	if dedicated.Dial == nil {
		dedicated.Dial = (&net.Dialer{Timeout: options.LeaseDuration}).DialContext
	}
	leases, err := coordinationclient.NewForConfig(dedicated)
	if err != nil {
		return nil, fmt.Errorf("connecting to the hub: %w", err)
	}
	f.driver = shard.NewDriver(shard.Config{
		Replica:     options.ReplicaName,
		Duration:    options.LeaseDuration,
		Annotations: options.HeartbeatAnnotations,
		NewIdentity: func() string { return strings.ToLower(options.ReplicaName) + "-" + rand.String(10) },
	}, leases.Leases(options.Namespace), f.clock, f.provider)

	return f, errors.Join(
		f.manager.AddReadyzCheck("fleet", func(*http.Request) error { return f.driver.Joined() }),
		f.manager.AddHealthzCheck("fleet", func(*http.Request) error { return f.driver.Running() }),
	)
}

func (f *Fleet) newManager(hub *rest.Config) error {
	options := f.options.Manager
	if options.Scheme == nil {
		options.Scheme = runtime.NewScheme()
	}
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(options.Scheme); err != nil {
		return err
	}
	options.LeaderElection = false
	options.Metrics = telemetry.WithExemplars(options.Metrics)
	options.Cache.DefaultNamespaces = map[string]cache.Config{f.options.Namespace: {}}
	options.Cache.NewInformer = newHubInformer
	if options.Cache.DefaultTransform == nil {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	byObject := map[client.Object]cache.ByObject{&corev1.Secret{}: {Field: fields.OneTermNotEqualSelector("type", "helm.sh/release.v1")}}
	for kind, config := range options.Cache.ByObject {
		if _, isSecret := kind.(*corev1.Secret); !isSecret {
			byObject[kind] = config
		}
	}
	options.Cache.ByObject = byObject

	hub = rest.CopyConfig(hub)
	if hub.QPS == 0 {
		hub.QPS = -1 // API Priority and Fairness does better than client-go's default of five requests a second.
	}
	hub.Wrap(traced)
	var err error
	if f.manager, err = mcmanager.New(hub, f.provider, options); err != nil {
		return err
	}
	local := f.manager.GetLocalManager()
	f.hub, err = client.New(hub, client.Options{
		Scheme:     options.Scheme,
		Mapper:     local.GetRESTMapper(),
		HTTPClient: &http.Client{Transport: Gate(local.GetHTTPClient().Transport)},
	})
	return err
}

// newHubInformer returns an informer that lists again after its watch is interrupted, in case etcd was restored.
func newHubInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	return toolscache.NewSharedIndexInformer(relist.AfterInterruption(source, clock.RealClock{}), kind, resync, indexers)
}

func (f *Fleet) kindOf(obj client.Object) (clustercache.Kind, error) {
	return clustercache.KindOf(obj, f.manager.GetLocalManager().GetScheme())
}

// Manager returns the multicluster manager, for multicluster-runtime's builder. Starting it is the same as calling Run.
func (f *Fleet) Manager() mcmanager.Manager { return manager{f.manager, f} }

// HubClient returns a client of the hub that reads from no cache, and whose writes pass the Gate.
func (f *Fleet) HubClient() client.Client { return f.hub }

// Replicas returns how many replicas are alive, this one included.
func (f *Fleet) Replicas() int { return max(1, f.driver.Replicas()) }

// Alive reports whether this replica's heartbeat is being renewed. If not, the others may take it for dead.
func (f *Fleet) Alive() bool { return f.driver.Replicas() > 0 }

// Owning returns a context that passes the Gate for a cluster, if this replica
// owns it. The cluster itself may be out of reach.
func (f *Fleet) Owning(cluster string) (context.Context, bool) {
	if term := f.provider.worker(cluster).activeTerm(); term != nil {
		return term.Context(), true
	}
	return nil, false
}

// LabelsOf returns a MemberCluster's labels as Member.Labels has them: with any change that its Secret calls for and
// that has yet to be stored. A hub controller that selects clusters by label must use these, for a cluster that it is Owning.
func (f *Fleet) LabelsOf(cluster *v1alpha1.MemberCluster) labels.Set {
	return labelsOf(cluster, f.registry.get(cluster.Name).secret)
}

// Run serves this replica's share of the clusters until ctx ends, then hands
// them over and returns.
func (f *Fleet) Run(ctx context.Context) error {
	f.started.Store(true)
	ctx = log.IntoContext(ctx, f.manager.GetLogger())
	if err := f.installHubCRDs(ctx); err != nil {
		return err
	}
	if err := f.checkHubAccess(ctx); err != nil {
		return fmt.Errorf("on the hub: %w", err)
	}
	// The manager outlives ctx, because controllers serve on during the handover.
	managerCtx, stopManager := context.WithCancel(context.WithoutCancel(ctx))
	defer stopManager()
	group, managerCtx := errgroup.WithContext(managerCtx)
	group.Go(func() error { return f.manager.Start(managerCtx) })
	group.Go(func() error {
		defer stopManager()
		err := f.serve(managerCtx, ctx)
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
	return group.Wait()
}

// serve runs the shard driver and the workers under ctx. When callerCtx ends, it hands the clusters over and returns.
func (f *Fleet) serve(ctx, callerCtx context.Context) error {
	startCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(callerCtx, cancel)()

	hubCache := f.manager.GetLocalManager().GetCache()
	if !hubCache.WaitForCacheSync(startCtx) {
		return startCtx.Err()
	}
	if err := f.registry.watch(startCtx, hubCache, f.sources); err != nil {
		return err
	}
	close(f.registry.filled)
	if err := f.hubEvents.listen(startCtx, hubCache); err != nil {
		return err
	}
	for _, c := range f.hubControllers {
		for _, w := range c.watches {
			f.hubEvents.addHandler(ctx, mcmanager.LocalCluster, w.kind, c.handler(ctx, mcmanager.LocalCluster, w, hubCache))
		}
	}
	f.provider.ctx = ctx
	f.registerMetrics(ctx)
	f.driver.Run(ctx, callerCtx.Done())
	return nil
}

// installHubCRDs installs or updates the CRDs of the hub's own kinds. It fails if one is missing and may not be installed.
func (f *Fleet) installHubCRDs(ctx context.Context) error {
	local := f.manager.GetLocalManager()
	for _, crd := range crds.RequiredOnHub() {
		installed := crdMetadata()
		err := local.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(crd), installed)
		missing := apierrors.IsNotFound(err)
		switch {
		case f.options.InstallCRD(crd, !missing) && (missing || crds.Compare(installed, crd) != crds.Newer):
			if err := crds.Install(ctx, local.GetClient(), local.GetAPIReader(), crd); err != nil {
				return fmt.Errorf("on the hub: %w", err)
			}
		case missing:
			return fmt.Errorf("the hub lacks CRD %s, and installing it is turned off; apply Warren's CRDs to the hub", crd.Name)
		case err == nil && crds.Mismatch(installed, crd) != "":
			log.FromContext(ctx).Info("A CRD does not match this release", "detail", crds.Mismatch(installed, crd))
		}
	}
	return nil
}
