package fleet

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
)

// requests names the objects to reconcile for one that the watch shows.
func (w *watch) requests(ctx context.Context, cache client.Reader, changed client.Object) []types.NamespacedName {
	if w.Map == nil {
		return []types.NamespacedName{client.ObjectKeyFromObject(changed)}
	}
	return w.Map(ctx, cache, changed)
}

// handler turns a watch's events into the controller's requests for one cluster.
func (c *controller) handler(ctx context.Context, name multicluster.ClusterName, w *watch, cache client.Reader) changeHandler {
	enqueue := func(changed client.Object, add func(mcreconcile.Request)) {
		for _, key := range w.requests(ctx, cache, changed) {
			add(requestFor(name, key))
		}
	}
	return func(before, after client.Object, initial bool) {
		add := c.queue.AddChange
		if initial {
			add = c.queue.AddBacklog
		}
		isUpdate := before != nil && after != nil
		if isUpdate && w.Changed != nil && !w.Changed(before, after) && !wasRolledBack(before, after) {
			return
		}
		if before != nil && (after == nil || w.Map != nil) {
			enqueue(before, add)
		}
		if after != nil {
			enqueue(after, add)
		}
	}
}

func requestFor(cluster multicluster.ClusterName, key types.NamespacedName) mcreconcile.Request {
	return mcreconcile.Request{ClusterName: cluster, Request: reconcile.Request{NamespacedName: key}}
}

// wasRolledBack reports whether a restore of etcd has put an earlier state of the object back. Such an update matters even
// if only the status differs, since the status is then not what the controller last wrote.
func wasRolledBack(before, after client.Object) bool {
	order, err := resourceversion.CompareResourceVersion(after.GetResourceVersion(), before.GetResourceVersion())
	return err == nil && order < 0
}

// changeHandler is an informer's event handler as one function. before is nil for an addition, and after for a deletion.
type changeHandler func(before, after client.Object, initial bool)

func (h changeHandler) OnAdd(item any, initial bool) { h(nil, item.(client.Object), initial) }

func (h changeHandler) OnUpdate(before, after any) {
	h(before.(client.Object), after.(client.Object), false)
}

func (h changeHandler) OnDelete(item any) {
	if tombstone, ok := item.(toolscache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	before, _ := item.(client.Object)
	h(before, nil, false)
}
