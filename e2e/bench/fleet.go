package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	usualReplicas = 3
	// stillness is how long no cluster must move for a fleet to count as settled.
	stillness = 3 * time.Second
)

// fleet is a new installation of a system, for one experiment.
type fleet struct {
	bench  *bench
	system system
	hub    *rig.Hub
	// view follows the hub's namespace.
	view cache.Cache

	// replicas are those that should be running, by name.
	replicas map[string]*rig.Replica
	// spokes are those that are registered.
	spokes []*spoke
	// spokesMade counts all there ever were.
	spokesMade int

	profilers errgroup.Group
}

// withFleet gives an experiment a fleet with no replicas and no spokes, and a
// context that ends with it.
func (b *bench) withFleet(ctx context.Context, s system, experiment func(context.Context, *fleet) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b.fleets++
	namespace := fmt.Sprintf("%s-%s-%d", b.scenario, s.name(), b.fleets)
	if err := b.hubServer.CreateNamespace(ctx, namespace); err != nil {
		return err
	}
	f := &fleet{bench: b, system: s, replicas: map[string]*rig.Replica{}}
	if f.hub, err = b.hubServer.NewHub(ctx, namespace); err != nil {
		return err
	}
	f.hub.Flags = []string{rig.SecureMetricsFlag}
	if f.profiled() {
		f.hub.Flags = append(f.hub.Flags, "--profiling")
	}
	if f.view, err = b.hubServer.Watch(ctx, inNamespace(namespace)); err != nil {
		return err
	}

	if err := errors.Join(experiment(ctx, f), f.checkRunning(), f.close(ctx)); err != nil {
		return fmt.Errorf("%s: %w", s.name(), err)
	}
	return nil
}

func inNamespace(namespace string) cache.Options {
	return cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}
}

func (f *fleet) close(ctx context.Context) error {
	failures := []error{f.saveHeapProfiles(ctx, "end")}
	for _, replica := range f.hub.Replicas() {
		failures = append(failures, replica.Kill(), f.saveLog(replica))
	}
	return errors.Join(append(failures, f.profilers.Wait())...)
}

// establish starts replicas, registers new spokes and waits until all is settled.
func (f *fleet) establish(ctx context.Context, replicas, spokes int) error {
	if err := f.startReplicas(ctx, replicas); err != nil {
		return err
	}
	if err := f.addSpokes(ctx, spokes); err != nil {
		return err
	}
	_, err := f.settle(ctx)
	return err
}

// startReplicas starts them side by side, named as a Deployment's pods would be.
func (f *fleet) startReplicas(ctx context.Context, count int) error {
	var mu sync.Mutex
	return inParallel(ctx, count, func(startCtx context.Context, _ int) error {
		name := f.system.name() + "-" + rand.String(5)
		replica, err := f.hub.StartReplica(startCtx, name, f.system.replicaOptions())
		if err != nil {
			return err
		}
		if f.profiled() {
			f.profilers.Go(func() error { return f.saveCPUProfiles(ctx, replica) })
		}
		mu.Lock()
		defer mu.Unlock()
		f.replicas[name] = replica
		return nil
	})
}

func (f *fleet) terminate(ctx context.Context, name string) error {
	defer delete(f.replicas, name)
	return f.replicas[name].Terminate(ctx)
}

func (f *fleet) kill(name string) error {
	defer delete(f.replicas, name)
	return f.replicas[name].Kill()
}

func (f *fleet) checkRunning() error {
	for _, replica := range f.replicas {
		if !replica.Running() {
			return fmt.Errorf("%s ended by itself:\n%s", replica.Name, replica.LogTail())
		}
	}
	return nil
}

// settle waits until running replicas own every cluster and have stopped moving them.
func (f *fleet) settle(ctx context.Context) (settled owners, err error) {
	var since time.Time
	err = await(ctx, func() error {
		now, err := f.convergedOwners(ctx)
		if err != nil || since.IsZero() || !maps.Equal(now, settled) {
			settled, since = now, time.Now()
		}
		if err == nil && time.Since(since) < stillness {
			return errors.New("clusters keep moving")
		}
		return err
	})
	return settled, err
}

func (f *fleet) convergedOwners(ctx context.Context) (owners, error) {
	leases, err := f.leases(ctx)
	if err != nil {
		return nil, err
	}
	all, now := f.system.owners(leases), owners{}
	for _, s := range f.spokes {
		if now[s.name] = all[s.name]; f.replicas[now[s.name].replica] == nil {
			return nil, fmt.Errorf("no running replica owns cluster %s", s.name)
		}
	}
	return now, f.system.checkConverged(ctx, f, now)
}

// leases belong to the cache and must not be changed.
func (f *fleet) leases(ctx context.Context) ([]coordinationv1.Lease, error) {
	var leases coordinationv1.LeaseList
	err := f.view.List(ctx, &leases, client.UnsafeDisableDeepCopy)
	return leases.Items, err
}
