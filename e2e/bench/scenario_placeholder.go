package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	appsv1 "k8s.io/api/apps/v1"
)

const (
	placeholderLatency = 200 * time.Millisecond
	writesPerClass     = 3
)

var placeholderScenarios = []scenario{{
	name: "placeholder",
	method: "classes that each ask for a TLS Secret are created one at a time. Time runs from sending the class until a watch shows its Deployment. " +
		"The cluster has no driver, so each is also told of that.",
	run: func(ctx context.Context, b *bench) error {
		all, err := measure(ctx, b, warren{}, createOneAtATime)
		if err != nil {
			return err
		}
		b.report.add(row{
			work:    fmt.Sprintf("From a SecretProviderClass to its Deployment (%d, one at a time)", len(all)),
			warren:  fmt.Sprintf("p50 %s, p99 %s", inMilliseconds(all.percentile(50)), inMilliseconds(all.percentile(99))),
			target:  "p99 at most " + inMilliseconds(placeholderLatency),
			verdict: metIf(all.percentile(99) <= placeholderLatency),
		})
		return nil
	},
}}

func createOneAtATime(ctx context.Context, f *fleet) (waits, error) {
	if err := f.establish(ctx, 1, 1); err != nil {
		return nil, err
	}
	s := f.spokes[0]
	view, err := s.server.Watch(ctx, inNamespace(s.namespace))
	if err != nil {
		return nil, err
	}
	p := newProbe(s, "", nil)
	if err := onEachVersion(ctx, view, &appsv1.Deployment{}, func(deployment *appsv1.Deployment) {
		p.see(deployment.Name)
	}); err != nil {
		return nil, err
	}
	var all waits
	for i := range f.bench.sizes.manyObjects {
		p.object = className(i)
		sent := time.Now()
		if err := s.server.Create(ctx, s.tlsClass(p.object)); err != nil {
			return nil, err
		}
		answered, err := p.awaitAnswer(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, answered.Sub(sent))
	}
	return all, nil
}

// classWrites are a replica's attempts to change a spoke, refused ones included.
type classWrites struct {
	first, afterRestart int
}

// countClassWrites replaces the fleet's one replica, and counts once each has been over every class.
func (f *fleet) countClassWrites(ctx context.Context, s *spoke, classes int) (counted classWrites, err error) {
	if counted.first, err = f.writesOnceReconciled(ctx, s, classes); err != nil {
		return counted, err
	}
	for name := range f.replicas {
		if err := f.terminate(ctx, name); err != nil {
			return counted, err
		}
	}
	if err := f.establish(ctx, 1, 0); err != nil {
		return counted, err
	}
	all, err := f.writesOnceReconciled(ctx, s, classes)
	counted.afterRestart = all - counted.first
	return counted, err
}

func (f *fleet) writesOnceReconciled(ctx context.Context, s *spoke, classes int) (int, error) {
	for _, replica := range f.replicas {
		if err := await(ctx, func() error {
			metrics, err := f.hub.SecureMetrics(ctx, replica)
			if judged := metrics.Select("warren_placeholder_objects", model.LabelSet{}).Total(); err == nil && judged != classes {
				return fmt.Errorf("%d of %d classes have been judged", judged, classes)
			}
			return err
		}); err != nil {
			return 0, err
		}
	}
	if err := observe(ctx, idleWindow); err != nil {
		return 0, err
	}
	writes, err := s.server.Writes()
	count := 0
	for _, write := range writes {
		// The hub ownership Lease and the CRDs are for the cluster, not for a class.
		if write.User.Username == s.account.User && !slices.Contains([]string{"leases", "customresourcedefinitions"}, write.ObjectRef.Resource) {
			count++
		}
	}
	return count, err
}
