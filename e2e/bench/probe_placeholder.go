package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

var placeholderWorkload = workload{
	name:   "placeholders",
	method: "a SecretProviderClass gets a new parameter, which is in effect when a watch shows it in the placeholder Deployment.",
	period: 750 * time.Millisecond,
	place:  func(ctx context.Context, f *fleet) (probes, error) { return placeClassProbes(ctx, 1, f.spokes...) },
}

// placeClassProbes gives each spoke some classes, and waits for their placeholders.
func placeClassProbes(ctx context.Context, perSpoke int, spokes ...*spoke) (probes, error) {
	var all probes
	byServer := map[*rig.Cluster]probes{}
	for _, s := range spokes {
		for i := range perSpoke {
			p := newProbe(s, className(i), func(ctx context.Context, revision int) error { return s.revise(ctx, className(i), revision) })
			all, byServer[s.server] = append(all, p), append(byServer[s.server], p)
		}
	}
	for server, its := range byServer {
		if err := its.watchPlaceholders(ctx, server); err != nil {
			return nil, err
		}
	}
	if err := inParallel(ctx, len(all), func(ctx context.Context, i int) error {
		return all[i].spoke.server.Create(ctx, all[i].spoke.class(all[i].object))
	}); err != nil {
		return nil, err
	}
	return all, all.awaitAnswers(ctx)
}

func (ps probes) watchPlaceholders(ctx context.Context, server *rig.Cluster) error {
	byKey := map[client.ObjectKey]*probe{}
	for _, p := range ps {
		byKey[client.ObjectKey{Namespace: p.spoke.namespace, Name: p.object}] = p
	}
	view, err := server.Watch(ctx, cache.Options{})
	if err != nil {
		return err
	}
	return onEachVersion(ctx, view, &appsv1.Deployment{}, func(deployment *appsv1.Deployment) {
		if p := byKey[client.ObjectKeyFromObject(deployment)]; p != nil {
			p.see(fmt.Sprint(deployment.Spec.Template.Annotations))
		}
	})
}
