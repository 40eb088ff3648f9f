package fleet

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/warren-operator/warren/pkg/internal/clustercache"
)

// featureRun is a feature's controllers while they run in a cluster.
type featureRun struct {
	controllers []activeController
	crdUIDs     []types.UID
	// ctx is the parent of the feature's reconciles. It ends with the engagement at the latest.
	ctx    context.Context
	cancel context.CancelFunc
}

type missingCRDsKey struct{}

// LacksCRD reports whether a reconcile's cluster lacks one of the optional CRDs that its Feature
// lists. That tells a kind which cannot exist from one which only cannot be watched. Controllers start anew when it changes.
func LacksCRD(ctx context.Context, name string) bool {
	missing, _ := ctx.Value(missingCRDsKey{}).([]string)
	return slices.Contains(missing, name)
}

// syncControllers starts or stops a feature's controllers, so that those of toRun run while the cluster is engaged.
func (w *clusterWorker) syncControllers(conn *connection, f *clusterFeature) {
	e, current := conn.engagementIfLeasesHeld(), f.run.Load()
	if e != nil && current != nil && current.ctx.Err() == nil && sameControllers(current.controllers, f.toRun) && slices.Equal(current.crdUIDs, f.crdUIDs) {
		return
	}
	f.endRun()
	if e == nil || len(f.toRun) == 0 || f.engaging.running || !w.isDue(f.engaging.notBefore) {
		return
	}
	run := &featureRun{controllers: f.toRun, crdUIDs: f.crdUIDs}
	run.ctx, run.cancel = context.WithCancel(context.WithValue(e.ctx, missingCRDsKey{}, f.missingCRDs))
	f.run.Store(run)
	w.start(&f.engaging, func() func() {
		err := run.engage(multicluster.ClusterName(w.name), conn)
		return func() {
			if f.engageErr = nil; err == nil || run.ctx.Err() != nil {
				f.engaging.reset()
				return
			}
			log.FromContext(run.ctx).Error(err, "Could not start a controller; will retry", "feature", f.Name)
			run.cancel()
			f.engageErr = err
			f.engaging.backOff(w.fleet.clock.Now(), maxFeatureDelay)
		}
	})
}

func (r *featureRun) engage(name multicluster.ClusterName, conn *connection) error {
	for _, c := range r.controllers {
		if err := c.engage(r.ctx, name, conn); err != nil {
			return err
		}
	}
	return nil
}

func (f *clusterFeature) endRun() {
	if run := f.run.Swap(nil); run != nil {
		run.cancel()
	}
}

// warmLazyWatches opens the lazy watches of the controllers that have something to reconcile, so that their first
// reconciles after a handover need not wait for that.
func (w *clusterWorker) warmLazyWatches(state clusterState, f *clusterFeature, controllers []activeController) {
	conn := state.conn
	ctx, _ := withMember(conn.ctx, state.member())
	w.start(&f.warming, func() func() {
		var woken []*clustercache.Informer
		for _, c := range controllers {
			if slices.ContainsFunc(c.watches, isLazy) && c.hasRequests(ctx, conn.cache) {
				woken = append(woken, c.wakeLazyWatches(conn.cache)...)
			}
		}
		for _, informer := range woken {
			_ = informer.WaitForSync(ctx) // The next step reports an informer that fails.
		}
		return func() { f.warmed = true }
	})
}

func isLazy(w *watch) bool { return w.Lazy }

// hasRequests reports whether any cached object of the spoke would make the controller reconcile.
func (c activeController) hasRequests(ctx context.Context, cache *clustercache.Cache) bool {
	return slices.ContainsFunc(c.watches, func(w *watch) bool {
		informer := cache.Informer(w.kind)
		return !w.OnHub && informer != nil && slices.ContainsFunc(informer.Objects(), func(obj client.Object) bool {
			return len(w.requests(ctx, cache.Current(), obj)) > 0
		})
	})
}

func (c activeController) wakeLazyWatches(cache *clustercache.Cache) (woken []*clustercache.Informer) {
	for _, w := range c.watches {
		if !w.Lazy || w.OnHub {
			continue
		}
		if informer := cache.Informer(w.kind); informer != nil {
			informer.Wake()
			woken = append(woken, informer)
		}
	}
	return woken
}
