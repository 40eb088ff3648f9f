package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

// probe changes one class over and over, and times each result.
type probe struct {
	spoke    *spoke
	class    string
	revision int

	// templates are those that its Deployment has had. Only one change is
	// unanswered at a time, so a new template can only be the answer to it.
	templates map[string]bool
	answered  chan time.Time
}

type probes []*probe

// placeProbes gives each spoke some classes, and waits for their placeholders.
func placeProbes(ctx context.Context, perSpoke int, spokes ...*spoke) (probes, error) {
	var all probes
	byServer := map[*rig.Cluster]probes{}
	for _, s := range spokes {
		for i := range perSpoke {
			p := &probe{spoke: s, class: className(i), templates: map[string]bool{}, answered: make(chan time.Time, 1)}
			all, byServer[s.server] = append(all, p), append(byServer[s.server], p)
		}
	}
	for server, its := range byServer {
		if err := its.watch(ctx, server); err != nil {
			return nil, err
		}
	}
	return all, inParallel(ctx, len(all), func(ctx context.Context, i int) error {
		p := all[i]
		if err := p.spoke.server.Create(ctx, p.spoke.class(p.class)); err != nil {
			return err
		}
		_, err := p.awaitAnswer(ctx)
		return err
	})
}

func (ps probes) watch(ctx context.Context, server *rig.Cluster) error {
	byKey := map[client.ObjectKey]*probe{}
	for _, p := range ps {
		byKey[client.ObjectKey{Namespace: p.spoke.namespace, Name: p.class}] = p
	}
	view, err := server.Watch(ctx, cache.Options{})
	if err != nil {
		return err
	}
	return onEachVersion(ctx, view, &appsv1.Deployment{}, func(deployment *appsv1.Deployment) {
		if p := byKey[client.ObjectKeyFromObject(deployment)]; p != nil {
			p.see(deployment, time.Now())
		}
	})
}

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

func (p *probe) see(deployment *appsv1.Deployment, now time.Time) {
	if template := fmt.Sprint(deployment.Spec.Template.Annotations); !p.templates[template] {
		p.templates[template] = true
		p.answered <- now
	}
}

func (p *probe) awaitAnswer(ctx context.Context) (time.Time, error) {
	select {
	case at := <-p.answered:
		return at, nil
	case <-time.After(patience):
		return time.Time{}, fmt.Errorf("a change to %s in %s had no result in %s", p.class, p.spoke.name, patience)
	case <-ctx.Done():
		return time.Time{}, context.Cause(ctx)
	}
}

// during has each probe make a change every period, out of step with the others,
// for as long as event runs. It returns once every change has had its result.
func (ps probes) during(ctx context.Context, period time.Duration, event func(context.Context) error) (waits, error) {
	all := make([]waits, len(ps))
	over := make(chan struct{})
	group, probeCtx := errgroup.WithContext(ctx)
	for i, p := range ps {
		group.Go(func() (err error) {
			if err := observe(probeCtx, period*time.Duration(i)/time.Duration(len(ps))); err != nil {
				return err
			}
			all[i], err = p.repeat(probeCtx, period, over)
			return err
		})
	}
	group.Go(func() error {
		defer close(over)
		return event(ctx)
	})
	err := group.Wait()
	return slices.Concat(all...), err
}

func (p *probe) repeat(ctx context.Context, period time.Duration, over <-chan struct{}) (waits, error) {
	var all waits
	ticks := time.NewTicker(period)
	defer ticks.Stop()
	for {
		p.revision++
		sent := time.Now()
		if err := p.spoke.revise(ctx, p.class, p.revision); err != nil {
			return nil, err
		}
		answered, err := p.awaitAnswer(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, answered.Sub(sent))
		select {
		case <-over:
			return all, nil
		case <-ticks.C:
		}
	}
}
