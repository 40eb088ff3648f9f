package fleet

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
	"github.com/warren-operator/warren/pkg/internal/kubeversion"
	"github.com/warren-operator/warren/pkg/internal/memlimit"
	"github.com/warren-operator/warren/pkg/internal/version"
	"github.com/warren-operator/warren/pkg/internal/wake"
)

const (
	probeTimeout     = 5 * time.Second
	discoveryTimeout = 20 * time.Second
)

// connection holds the clients and caches for a cluster, for as long as its API server answers.
type connection struct {
	cluster.Cluster

	fleet      *Fleet
	namespaces []string
	relayed    bool
	// ctx ends when the connection closes, which frees its caches.
	ctx        context.Context
	close      context.CancelCauseFunc
	wakeWorker wake.Signal
	core       *coreclient.CoreV1Client

	// id is the UID of the cluster's kube-system namespace.
	id      types.UID
	version string

	cache *clustercache.Cache
	// totalMemory counts all that the cluster makes this replica hold, and cacheMemory the cached objects among that.
	totalMemory, cacheMemory *memlimit.Limit
	// crds has the metadata of the CRDs that features need. It is nil if they need none.
	crds *clustercache.Informer
	// essential are the informers without which no feature is safe to run: those of the CRDs and the hub ownership Leases.
	essential []*clustercache.Informer
	// releaseSyncSlot lets another cluster fill its caches. It may be called any number of times.
	releaseSyncSlot func()

	probeDuration atomic.Int64
	// requestFailed is set when an informer's request fails in a way that suggests an outage.
	requestFailed atomic.Bool
	// engagement is nil while nothing may be written.
	engagement atomic.Pointer[engagement]

	hubLeases *hubLeases
	// features has an entry for each of the Fleet's, in the same order.
	features []*clusterFeature
}

// connect opens a connection, and returns once its essential informers have synced.
func connect(ctx context.Context, f *Fleet, server *apiServer, firstAttempt bool, wakeWorker wake.Signal) (_ *connection, err error) {
	c := &connection{fleet: f, namespaces: server.config.Namespaces, relayed: server.config.Relayed != "", wakeWorker: wakeWorker}
	c.ctx, c.close = context.WithCancelCause(ctx)
	defer func() {
		if err != nil {
			// If the connection was closed earlier, as by a memory limit, that is the cause to report.
			c.close(err)
			err = context.Cause(c.ctx)
		}
	}()
	c.totalMemory = memlimit.New("what is held for it while it is listed again", maxTotalBytes, c.close)
	c.cacheMemory = c.totalMemory.Child("the objects cached for it", maxCacheBytes)
	for _, feature := range f.features {
		c.features = append(c.features, newClusterFeature(feature))
	}
	c.hubLeases = newHubLeases(c)

	restConfig, httpClient, err := c.newHTTPClient(server.restConfig, server.throttle)
	if err != nil {
		return nil, err
	}
	// A probe must not queue behind reconciles.
	unlimited := *restConfig
	unlimited.RateLimiter = nil
	if c.core, err = coreclient.NewForConfigAndClient(&unlimited, httpClient); err != nil {
		return nil, err
	}
	if err := c.identify(firstAttempt); err != nil {
		return nil, err
	}
	if c.Cluster, err = cluster.New(restConfig, c.clusterOptions(httpClient)); err != nil {
		return nil, err
	}
	go func() {
		_ = c.Start(c.ctx) // It waits for the connection to close, and then stops the event recorders.
		wakeWorker.Send()
	}()
	return c, c.syncEssentialInformers()
}

// identify reads the cluster's ID and version, and returns once the cluster has a sync slot.
//
// A first attempt takes the slot before it dials, so that a cold start makes no more requests than get answered. It gives the
// slot up if the answer is late, and a cluster that has failed before dials without one, so that dead clusters hold up no other.
func (c *connection) identify(firstAttempt bool) (err error) {
	var expiry clock.Timer
	if firstAttempt {
		if expiry, err = c.acquireSyncSlot(maxDialSlotTime); err != nil {
			return err
		}
	}
	if c.id, err = c.probe(); err != nil {
		return err
	}
	if c.version, err = c.serverVersion(); err != nil {
		return err
	}
	if stillHeld := expiry != nil && expiry.Stop(); stillHeld {
		expiry.Reset(maxSyncSlotTime)
		return nil
	}
	_, err = c.acquireSyncSlot(maxSyncSlotTime)
	return err
}

// acquireSyncSlot waits until few enough clusters are connecting or syncing their caches. The slot is held until the worker
// releases it, the connection closes or the returned timer fires.
func (c *connection) acquireSyncSlot(limit time.Duration) (expiry clock.Timer, _ error) {
	slots := c.fleet.syncSlots
	if err := slots.Acquire(c.ctx, 1); err != nil {
		return nil, err
	}
	held, release := context.WithCancel(c.ctx)
	context.AfterFunc(held, func() { slots.Release(1) })
	c.releaseSyncSlot = sync.OnceFunc(func() {
		release()
		c.fleet.memory.onClusterChange(c.fleet.provider.count())
	})
	return c.fleet.clock.AfterFunc(limit, release), nil
}

func (c *connection) syncEssentialInformers() error {
	c.hubLeases.watch()
	if names := c.fleet.crdNames; len(names) > 0 {
		c.crds = c.watchEssential(crdMetadata(), clustercache.Selection{Names: names}, c.wakeWorker.Send)
	}
	for _, informer := range c.essential {
		if err := informer.WaitForSync(c.ctx); err != nil {
			return err
		}
	}
	return nil
}

// watchEssential starts an informer apart from the cache, so that its selection hides nothing from controllers.
func (c *connection) watchEssential(kind client.Object, selection clustercache.Selection, onChange func()) *clustercache.Informer {
	selection.Kind, _ = clustercache.KindOf(kind, c.GetScheme()) // The Fleet has added these kinds to the scheme.
	informer := c.cache.NewInformer(selection)
	informer.AddHandler(changeHandler(func(client.Object, client.Object, bool) { onChange() }))
	c.essential = append(c.essential, informer)
	return informer
}

// brokenBy returns why the connection can no longer be used, or nil.
func (c *connection) brokenBy() error {
	for _, informer := range c.essential {
		if err := informer.Status().Err; err != nil {
			c.close(err)
		}
	}
	return context.Cause(c.ctx)
}

func (c *connection) newHTTPClient(config *rest.Config, throttle *throttle) (*rest.Config, *http.Client, error) {
	server, err := url.Parse(config.Host)
	if err != nil {
		return nil, nil, err
	}
	config = rest.CopyConfig(config)
	config.Dial = dialUntil(c.ctx, config.Dial)
	config.QPS = -1 // Unless the config has a RateLimiter, Options.Concurrency alone bounds the load.
	config.UserAgent = version.UserAgent()
	config.WarningHandler = rest.NoWarnings{}
	responseMemory := c.totalMemory.Child("the replies being read from it", maxResponseBytes)
	config.Wrap(func(base http.RoundTripper) http.RoundTripper {
		return traced(c.gateWrites(limitResponses(throttle.observe(base), responseMemory), server.Path))
	})
	transport, err := rest.TransportFor(config)
	return config, &http.Client{
		Transport: transport,
		// A spoke must not be able to point the hub at another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, err
}

func (c *connection) clusterOptions(httpClient *http.Client) cluster.Option {
	return func(o *cluster.Options) {
		o.Scheme, o.HTTPClient = c.fleet.manager.GetLocalManager().GetScheme(), httpClient
		o.MapperProvider = func(config *rest.Config, _ *http.Client) (meta.RESTMapper, error) {
			// Discovery takes no context, so it needs a deadline of its own.
			withTimeout := *httpClient
			withTimeout.Timeout = discoveryTimeout
			full, err := apiutil.NewDynamicRESTMapper(config, &withTimeout)
			return &lazyMapper{RESTMapper: full, conn: c, discovered: map[schema.GroupVersionKind]*meta.RESTMapping{}}, err
		}
		o.NewCache = c.newCache
	}
}

func (c *connection) newCache(config *rest.Config, stock cache.Options) (cache.Cache, error) {
	live, err := client.NewWithWatch(config, client.Options{HTTPClient: stock.HTTPClient, Scheme: stock.Scheme, Mapper: stock.Mapper})
	if err != nil {
		return nil, err
	}
	f := c.fleet
	c.cache = clustercache.New(c.ctx, clustercache.Options{
		Client: live, Clock: f.clock, Namespaces: c.namespaces, Selectors: f.selectors, Indexes: &f.indexes,
		Transform: f.options.Transform, ReaderFailOnMissingInformer: f.options.ReaderFailOnMissingInformer,
		CacheMemory: c.cacheMemory, TotalMemory: c.totalMemory, OnChange: c.onCacheChange, OnLargeListing: f.memory.onLargeListing,
	})
	return c.cache, nil
}

func (c *connection) onCacheChange(err error) {
	if err != nil {
		log.FromContext(c.ctx).V(1).Info("A watch failed", "error", err.Error())
		if !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) && !apierrors.IsTooManyRequests(err) {
			c.requestFailed.Store(true)
		}
	}
	c.wakeWorker.Send()
}

// probe reads the cluster's ID, which shows that the server answers, takes the credential and is the same cluster.
func (c *connection) probe() (types.UID, error) {
	began := c.fleet.clock.Now()
	defer func() { c.probeDuration.Store(int64(c.fleet.clock.Since(began))) }()
	ctx, cancel := context.WithTimeout(c.ctx, probeTimeout)
	defer cancel()
	var err error
	namespace, returned := &corev1.Namespace{}, make(chan struct{})
	go func() {
		defer close(returned)
		err = c.core.RESTClient().Get().Resource("namespaces").Name(metav1.NamespaceSystem).MaxRetries(0).Do(ctx).Into(namespace)
	}()
	select {
	case <-returned:
		return namespace.UID, err
	case <-c.fleet.clock.After(2 * probeTimeout):
		return "", stuckPluginError{returned}
	}
}

// stuckPluginError is the error of a request that outlasts its deadline, which client-go does not apply to an exec plugin.
type stuckPluginError struct{ returned <-chan struct{} }

func (stuckPluginError) Error() string {
	return "the kubeconfig's exec plugin does not return; fix what it waits for, or restart the replica"
}

// serverVersion fails if the cluster's Kubernetes is too old.
func (c *connection) serverVersion() (string, error) {
	ctx, cancel := context.WithTimeout(c.ctx, probeTimeout)
	defer cancel()
	info, err := kubeversion.Read(ctx, c.core.RESTClient().Get().MaxRetries(0))
	if err != nil {
		return "", err
	}
	return info.GitVersion, kubeversion.Check(info)
}
