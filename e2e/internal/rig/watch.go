package rig

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// Watch returns a cache that follows the cluster until ctx ends, for those who
// must see every change or would load the server by polling it.
func (c *Cluster) Watch(ctx context.Context, options cache.Options) (cache.Cache, error) {
	options.Scheme = scheme
	view, err := cache.New(c.admin, options)
	if err != nil {
		return nil, err
	}
	go func() { _ = view.Start(ctx) }() // It fails only if it is started twice.
	view.WaitForCacheSync(ctx)
	return view, ctx.Err()
}
