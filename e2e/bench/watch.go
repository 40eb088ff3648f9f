package main

import (
	"context"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// onEachVersion shows see every version of every object of a kind, one at a time.
func onEachVersion[Kind client.Object](ctx context.Context, view cache.Cache, kind Kind, see func(Kind)) error {
	informer, err := view.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { see(object.(Kind)) },
		UpdateFunc: func(_, object any) { see(object.(Kind)) },
	})
	return err
}

// onEachVersionInSpokes is onEachVersion over all the spokes' API servers, which may call see side by side.
func onEachVersionInSpokes[Kind client.Object](ctx context.Context, b *bench, kind Kind, see func(Kind)) error {
	for _, server := range b.spokeServers {
		view, err := server.Watch(ctx, cache.Options{})
		if err != nil {
			return err
		}
		if err := onEachVersion(ctx, view, kind, see); err != nil {
			return err
		}
	}
	return nil
}
