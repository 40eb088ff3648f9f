package fleet

import (
	"context"
	"reflect"
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mccontroller "sigs.k8s.io/multicluster-runtime/pkg/controller"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
)

// manager is multicluster-runtime's, except that the Fleet decides when a runnable is engaged with a cluster.
type manager struct {
	mcmanager.Manager

	fleet *Fleet
}

// Start runs the Fleet.
func (m manager) Start(ctx context.Context) error { return m.fleet.Run(ctx) }

// Add makes a feature of a runnable, such as a controller from multicluster-runtime's builder. The feature has the controller's
// name, under which a MemberCluster reports on it and can disable it.
func (m manager) Add(added mcmanager.Runnable) error {
	if m.fleet.started.Load() {
		return errAlreadyRunning
	}
	c := &controller{runnable: &runnable{aware: added}}
	f := &feature{controllers: []*controller{c}}
	if name, reconciler, isController := controllerFields(added); isController {
		f.Name, c.runnable.isController = name, true
		if reconciler != nil {
			*reconciler = ownerOnly{provider: m.fleet.provider, feature: f, controller: c, next: *reconciler}
			c.runnable.started = make(chan struct{})
			if err := added.(mccontroller.Controller).Watch(source.TypedFunc[mcreconcile.Request](c.runnable.noteQueue)); err != nil {
				return err
			}
		}
	}
	m.fleet.addFeature(f)
	return m.GetLocalManager().Add(added)
}

// controllerFields returns the name of a controller that multicluster-runtime has made, and the field that holds its reconciler.
// reconciler is nil if the controller has a request type of its own.
//
// The builder gives a manager no way to wrap a reconciler, so this reads the exported fields of the controller-runtime
// controller inside. The tests of this package fail if a new version of either library has others.
func controllerFields(r mcmanager.Runnable) (name string, reconciler *reconcile.TypedReconciler[mcreconcile.Request], ok bool) {
	field := func(v reflect.Value, name string) reflect.Value {
		for v.Kind() == reflect.Interface || v.Kind() == reflect.Pointer {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		return v.FieldByName(name)
	}
	inner := field(reflect.ValueOf(r), "TypedController")
	nameField, do := field(inner, "Name"), field(inner, "Do")
	if nameField.Kind() != reflect.String || !do.CanSet() {
		return "", nil, false
	}
	reconciler, _ = do.Addr().Interface().(*reconcile.TypedReconciler[mcreconcile.Request])
	return nameField.String(), reconciler, true
}

// runnable is something that was added to the manager.
type runnable struct {
	aware        multicluster.Aware
	isController bool
	// engaging orders the calls of a controller's Engage. One that came late, for a connection that has closed, would end the
	// controller's engagement with the next connection.
	engaging sync.Mutex
	// queue is a controller's own. It is set before the first reconcile.
	queue workqueue.TypedInterface[mcreconcile.Request]
	// started is closed when the controller starts its sources. It is nil if the controller has a request type of its own.
	started chan struct{}
}

// noteQueue is a source that never has a request.
func (r *runnable) noteQueue(_ context.Context, queue workqueue.TypedRateLimitingInterface[mcreconcile.Request]) error {
	r.queue = queue
	close(r.started)
	return nil
}

func (r *runnable) engage(ctx context.Context, name multicluster.ClusterName, conn *connection) error {
	if r.isController {
		r.engaging.Lock()
		defer r.engaging.Unlock()
		ctx = clustercache.WithoutWaiting(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	defer conn.fleet.held.release(r, name.String())
	return r.aware.Engage(ctx, name, conn.Cluster)
}

// discoverWatches finds out which kinds a controller watches in a cluster, so that their caches can be warm before this replica
// owns it. It engages the controller with a context that has already ended: each source asks for its informer, and stops.
func (r *runnable) discoverWatches(name multicluster.ClusterName, conn *connection) (watches []*watch) {
	// A controller that has not started only keeps its sources for later, and would seem to watch nothing.
	if r.started != nil {
		select {
		case <-r.started:
		case <-conn.ctx.Done():
		}
	}
	r.engaging.Lock()
	defer r.engaging.Unlock()
	if conn.ctx.Err() != nil {
		return nil
	}
	ended, end := context.WithCancel(clustercache.WithoutWaiting(conn.ctx))
	end()
	recorder := &kindRecorder{Cache: conn.cache}
	// If a source fails, the real engagement reports that.
	_ = r.aware.Engage(ended, name, recordingCluster{conn.Cluster, recorder})
	for _, obj := range recorder.recorded() {
		if kind, err := conn.fleet.kindOf(obj); err == nil {
			watches = append(watches, &watch{Watch{Object: obj}, kind})
		}
	}
	return watches
}

type recordingCluster struct {
	cluster.Cluster

	recorder *kindRecorder
}

func (c recordingCluster) GetCache() cache.Cache { return c.recorder }

// kindRecorder is a cache that notes the informers that it is asked for, and starts none.
type kindRecorder struct {
	cache.Cache

	mu    sync.Mutex
	kinds []client.Object
}

func (r *kindRecorder) GetInformer(_ context.Context, obj client.Object, _ ...cache.InformerGetOption) (cache.Informer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kinds = append(r.kinds, obj)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{}, obj, 0, nil), nil
}

func (r *kindRecorder) recorded() []client.Object {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.kinds)
}
