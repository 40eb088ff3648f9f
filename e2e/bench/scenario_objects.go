package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	secretsstorev1 "sigs.k8s.io/secrets-store-csi-driver/apis/v1"
)

var objectsScenario = scenario{
	name: "objects",
	method: "a cluster that already holds the classes, each asking for a TLS Secret, is registered with a new replica. Time runs until a watch shows every placeholder. " +
		"Writes are counted in the audit log. The cluster has no driver, so they are a Deployment and an event that says so.",
	run: func(ctx context.Context, b *bench) error {
		few, err := measure(ctx, b, warren{}, serveObjects(b.sizes.fewObjects))
		if err != nil {
			return err
		}
		many, err := measure(ctx, b, warren{}, serveObjects(b.sizes.manyObjects))
		if err != nil {
			return err
		}
		b.report.add(
			growthRow("Time to serve %d and %d objects in a cluster", b.sizes.fewObjects, b.sizes.manyObjects, few.took, many.took, inSeconds),
			growthRow("Resident memory with %d and %d objects", b.sizes.fewObjects, b.sizes.manyObjects, few.idle.resident, many.idle.resident, mebibytes.String),
			row{
				work:    fmt.Sprintf("Writes for %d objects, and after a restart", b.sizes.manyObjects),
				warren:  fmt.Sprintf("%.2f each, %d", float64(many.writes.first)/float64(b.sizes.manyObjects), many.writes.afterRestart),
				target:  fmt.Sprintf("at most %d each, 0", writesPerClass),
				verdict: metIf(many.writes.first <= writesPerClass*b.sizes.manyObjects && many.writes.afterRestart == 0),
			},
		)
		return nil
	},
}

// cost is what it takes one replica to serve one cluster.
type cost struct {
	took   time.Duration
	idle   usage
	writes classWrites
}

func serveObjects(count int) func(context.Context, *fleet) (cost, error) {
	return func(ctx context.Context, f *fleet) (cost, error) {
		spokes, err := f.newSpokes(ctx, 1, f.bench.spokeServers...)
		if err != nil {
			return cost{}, err
		}
		result, err := f.costOfServing(ctx, spokes[0], count)
		if err == nil && count == f.bench.sizes.manyObjects {
			result.writes, err = f.countClassWrites(ctx, spokes[0], count)
		}
		return result, err
	}
}

// tlsClass asks for a Secret too, which Warren must then follow.
func (s *spoke) tlsClass(name string) *secretsstorev1.SecretProviderClass {
	class := s.class(name)
	class.Spec.SecretObjects = []*secretsstorev1.SecretObject{{
		SecretName: name, Type: "kubernetes.io/tls",
		Data: []*secretsstorev1.SecretObjectData{{ObjectName: name, Key: "tls.crt"}, {ObjectName: name, Key: "tls.key"}},
	}}
	return class
}

// costOfServing gives a spoke classes, and then hands it to a new replica.
func (f *fleet) costOfServing(ctx context.Context, s *spoke, classes int) (result cost, err error) {
	if err := inParallel(ctx, classes, func(ctx context.Context, i int) error { return s.server.Create(ctx, s.tlsClass(className(i))) }); err != nil {
		return result, err
	}
	view, err := s.server.Watch(ctx, inNamespace(s.namespace))
	if err != nil {
		return result, err
	}
	// Listing them at each poll would make the benchmark's own work grow with the square of their number.
	var served atomic.Int64
	seen := map[string]bool{}
	if err := onEachVersion(ctx, view, &appsv1.Deployment{}, func(deployment *appsv1.Deployment) {
		seen[deployment.Name] = true
		served.Store(int64(len(seen)))
	}); err != nil {
		return result, err
	}
	if err := f.establish(ctx, 1, 0); err != nil {
		return result, err
	}
	started := time.Now()
	if err := f.register(ctx, s); err != nil {
		return result, err
	}
	if err := await(ctx, func() error {
		if count := int(served.Load()); count != classes {
			return fmt.Errorf("%d of %d classes have a placeholder", count, classes)
		}
		return f.checkReady(ctx)
	}); err != nil {
		return result, err
	}
	result.took = time.Since(started)
	result.idle, err = f.idleUsage(ctx, "idle")
	return result, err
}
