package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	crcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
	"github.com/warren-operator/warren/pkg/internal/crds"
	"github.com/warren-operator/warren/pkg/internal/sharding/fairqueue"
)

const (
	// busyClusters is how many clusters can use their whole Concurrency at once.
	// It takes that many hung clusters to hold up another.
	busyClusters     = 32
	reconcileTimeout = 2 * time.Minute
)

var errAlreadyRunning = errors.New("controllers must be added before the fleet runs")

// feature is a Feature that was added to the Fleet. Each runnable that is added to the manager becomes one too.
type feature struct {
	Feature

	// index is its place among the Fleet's features, and among each connection's.
	index       int
	controllers []*controller
	// crdNames are those of Requires and CRDs together.
	crdNames []string
}

// controller is a Controller with its queue, or else a runnable that was added to the manager.
type controller struct {
	Controller

	watches []*watch
	queue   *fairqueue.Queue
	// runnable is nil for a Controller.
	runnable *runnable
}

type watch struct {
	Watch

	kind clustercache.Kind
}

// AddFeature runs a feature's controllers in the clusters that this replica
// owns. Call it before Run.
func (f *Fleet) AddFeature(spec Feature) error {
	added := &feature{Feature: spec, crdNames: slices.Concat(spec.Requires, crds.Names(spec.CRDs))}
	for _, c := range spec.Controllers {
		built, err := f.newController(c, added)
		if err != nil {
			return fmt.Errorf("controller %s: %w", c.Name, err)
		}
		added.controllers = append(added.controllers, built)
	}
	f.addFeature(added)
	return nil
}

func (f *Fleet) addFeature(added *feature) {
	// A MemberCluster's status has one entry for each name.
	if added.Name != "" && slices.ContainsFunc(f.features, func(other *feature) bool { return other.Name == added.Name }) {
		added.Name = fmt.Sprint(added.Name, "-", len(f.features))
	}
	added.index = len(f.features)
	f.features = append(f.features, added)
	f.crdNames.Insert(added.crdNames...)
	for _, crd := range added.CRDs {
		f.addCRDMappings(crd)
	}
}

// AddHubController runs a controller on objects in the hub's namespace, in
// every replica at once and with no gate. Call it before Run.
func (f *Fleet) AddHubController(c Controller) error {
	built, err := f.newController(c, nil)
	if err != nil {
		return fmt.Errorf("controller %s: %w", c.Name, err)
	}
	f.hubControllers = append(f.hubControllers, built)
	return nil
}

// newController adds a controller to the manager. owner is its feature, and is nil for a controller of the hub.
//
// It is not made by multicluster-runtime's builder, whose sources park a goroutine for each watch in each cluster.
func (f *Fleet) newController(spec Controller, owner *feature) (*controller, error) {
	if f.started.Load() {
		return nil, errAlreadyRunning
	}
	c := &controller{Controller: spec, queue: fairqueue.New(f.options.Concurrency)}
	for _, w := range spec.Watches {
		w.OnHub = w.OnHub || owner == nil
		added, err := f.addWatch(w)
		if err != nil {
			return nil, err
		}
		c.watches = append(c.watches, added)
	}
	logger := f.manager.GetLogger().WithValues("controller", spec.Name)
	options := crcontroller.TypedOptions[mcreconcile.Request]{
		Reconciler: mcreconcile.Func(func(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
			return c.Reconciler.Reconcile(c.queue.IntoContext(ctx, req), req)
		}),
		MaxConcurrentReconciles: busyClusters * f.options.Concurrency,
		SkipNameValidation:      f.options.Manager.Controller.SkipNameValidation,
		NewQueue: func(_ string, limiter workqueue.TypedRateLimiter[mcreconcile.Request]) workqueue.TypedRateLimitingInterface[mcreconcile.Request] {
			return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[mcreconcile.Request]{
				DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[mcreconcile.Request]{Queue: c.queue}),
			})
		},
		LogConstructor: func(req *mcreconcile.Request) logr.Logger {
			if req == nil {
				return logger.V(1)
			}
			return logger.WithValues("cluster", req.ClusterName.String(), "namespace", req.Namespace, "name", req.Name)
		},
	}
	if owner != nil {
		options.Reconciler = ownerOnly{provider: f.provider, feature: owner, controller: c, next: options.Reconciler, timeout: reconcileTimeout}
	}
	built, err := crcontroller.NewTypedUnmanaged(spec.Name, options)
	if err != nil {
		return nil, err
	}
	return c, f.manager.GetLocalManager().Add(built)
}

// addWatch gives the caches what a watch asks of them.
func (f *Fleet) addWatch(spec Watch) (w *watch, err error) {
	w = &watch{Watch: spec}
	if w.kind, err = f.kindOf(spec.Object); err != nil {
		return nil, err
	}
	if w.OnHub {
		f.hubEvents.declare(w)
		return w, nil
	}
	if w.Selector != nil {
		f.selectors[w.kind] = w.Selector
	}
	for field, extract := range w.Indexes {
		err = errors.Join(err, f.indexes.Add(w.kind, field, extract))
	}
	return w, err
}

// activeController is a controller with those of its watches that apply in one cluster.
type activeController struct {
	*controller

	watches []*watch
}

// engage starts a controller in a cluster, where it runs until ctx ends. It may block.
func (c activeController) engage(ctx context.Context, name multicluster.ClusterName, conn *connection) error {
	if c.runnable != nil {
		return c.runnable.engage(ctx, name, conn)
	}
	if c.Stopped != nil {
		context.AfterFunc(ctx, func() { c.Stopped(name) })
	}
	if err := c.addHandlers(ctx, name, conn); err != nil || c.Initial == nil {
		return err
	}
	keys, err := c.Initial(c.queue.WithEnqueueFunc(ctx, name))
	for _, key := range keys {
		c.queue.AddBacklog(requestFor(name, key))
	}
	return err
}

func (c activeController) addHandlers(ctx context.Context, name multicluster.ClusterName, conn *connection) error {
	var removals []func()
	defer func() {
		context.AfterFunc(ctx, func() {
			for _, remove := range removals {
				remove()
			}
		})
	}()
	for _, w := range c.watches {
		handler := c.handler(ctx, name, w, conn.cache.Current())
		if w.OnHub {
			conn.fleet.hubEvents.addHandler(ctx, name, w.kind, handler)
			continue
		}
		informer, err := conn.cache.GetInformer(clustercache.WithoutWaiting(ctx), w.Object)
		if err != nil {
			return err
		}
		registration, err := informer.AddEventHandler(handler)
		if err != nil {
			return err
		}
		removals = append(removals, func() { _ = informer.RemoveEventHandler(registration) }) // It is the informer's own.
	}
	return nil
}
