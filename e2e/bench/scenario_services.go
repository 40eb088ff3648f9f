package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A large Service has 250 kB of annotations, just under what Kubernetes allows.
const largeAnnotations, largeAnnotationBytes = 5, 50_000

var servicesScenario = scenario{
	name: "services",
	method: fmt.Sprintf("three new replicas each serve one cluster with one placeholder. The first cluster has no Services, and the others have theirs before they are registered. "+
		"The Services are headless, with three labels, a selector and two ports, and nothing refers to them. A large one also has %d annotations of %d random characters. "+
		"Memory is read %s after the cluster is Ready, and the first replica's is taken off. Live heap is as of the last garbage collection, and none is forced.",
		largeAnnotations, largeAnnotationBytes, idleWindow),
	run: measureServices,
}

func measureServices(ctx context.Context, b *bench) error {
	without, err := measure(ctx, b, warren{}, serveBesideServices(0, 0))
	if err != nil {
		return err
	}
	for _, c := range []struct {
		kind               string
		count, annotations int
		target             mebibytes
	}{
		{kind: "unrelated Services", count: b.sizes.services, target: 40},
		{kind: "Services with 250 kB of annotations each", count: b.sizes.largeServices, annotations: largeAnnotations, target: 10},
	} {
		with, err := measure(ctx, b, warren{}, serveBesideServices(c.count, c.annotations))
		if err != nil {
			return err
		}
		added := with.idle.resident - without.idle.resident
		b.report.add(row{
			work:    fmt.Sprintf("Resident memory added by %d %s", c.count, c.kind),
			warren:  fmt.Sprintf("%s (live heap %s)", added, with.idle.liveHeap-without.idle.liveHeap),
			target:  fmt.Sprintf("at most %v MiB", float64(c.target)),
			verdict: metIf(added <= c.target),
		})
	}
	return nil
}

func serveBesideServices(count, annotations int) func(context.Context, *fleet) (cost, error) {
	return func(ctx context.Context, f *fleet) (cost, error) {
		spokes, err := f.newSpokes(ctx, 1, f.bench.spokeServers...)
		if err != nil {
			return cost{}, err
		}
		s := spokes[0]
		if err := inParallel(ctx, count, func(ctx context.Context, i int) error {
			return s.server.Create(ctx, s.unrelatedService(i, annotations))
		}); err != nil {
			return cost{}, err
		}
		return f.costOfServing(ctx, s, 1)
	}
}

// unrelatedService is headless, which saves the API server from allocating an address.
func (s *spoke) unrelatedService(i, annotations int) *corev1.Service {
	name := fmt.Sprint("unrelated-", i)
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: name, Labels: map[string]string{
			"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop", "app.kubernetes.io/managed-by": "Helm",
		}},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  map[string]string{"app.kubernetes.io/name": name},
			Ports: []corev1.ServicePort{
				{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)},
				{Name: "metrics", Port: 9090, TargetPort: intstr.FromString("metrics")},
			},
		},
	}
	for n := range annotations {
		content := make([]byte, hex.DecodedLen(largeAnnotationBytes))
		rand.Read(content)
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, fmt.Sprint("example.com/document-", n), hex.EncodeToString(content))
	}
	return service
}
