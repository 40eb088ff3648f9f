package fleet

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/warren-operator/warren/pkg/internal/memlimit"
)

// These limit the memory that one cluster can make a replica use. Exceeding one closes the connection, which frees it all.
const (
	// maxResponseBytes is shared by all responses that are being read, since a spoke could send many endless ones at once.
	maxResponseBytes = 64 * memlimit.MiB
	// maxEventBytes is several times the largest object that etcd stores by default.
	maxEventBytes = 8 * memlimit.MiB
	maxCacheBytes = 128 * memlimit.MiB
	// maxTotalBytes covers responses, the cache, and the old objects that informers keep during a relist. Resident memory
	// grows by about 1.7 times what is counted, so this keeps the growth under 400 MiB.
	maxTotalBytes = 224 * memlimit.MiB
)

type cacheLimitKey struct{}

// CountAsCached counts an object that a reconciler keeps in a cache of its own towards the
// limit on what is cached for the reconcile's cluster. Call release once, when it is dropped.
func CountAsCached(ctx context.Context, obj runtime.Object) (release func()) {
	cached, inCluster := ctx.Value(cacheLimitKey{}).(*memlimit.Limit)
	if !inCluster {
		return func() {}
	}
	size := memlimit.SizeOf(obj)
	_ = cached.Add(size) // Past the limit the connection closes, which cancels the reconcile.
	return func() { cached.Release(size) }
}
