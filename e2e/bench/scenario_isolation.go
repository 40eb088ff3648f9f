package main

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// Many slow probes keep changes coming through a stall, so that it weighs as much as it lasts.
	latencyProbes      = 25
	latencyProbePeriod = time.Second

	// floodTarget and deadTarget are how many times a healthy cluster's p99 may grow.
	floodTarget = 1.5
	deadTarget  = 2
)

var isolationScenario = scenario{
	name: "isolation",
	method: fmt.Sprintf("one replica serves a healthy cluster whose classes are changed %d times a second, first alone. A wait runs until a watch shows the change in its placeholder. "+
		"Then a cluster on the other API server has its %d classes changed %d times a second, on a fixed schedule: first unregistered, and again once it is registered and has its placeholders. "+
		"The two floods are compared only if both come within %.0f%% of that rate. Last, with no flood, other clusters there hang or refuse: "+
		"half from their registration, and half once Ready, both as sampling begins, which goes on at least until all are Unreachable.", latencyProbes, floodClasses, floodRate, 100*floodTolerance),
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, measureIsolation) },
}

func measureIsolation(ctx context.Context, f *fleet) error {
	if err := f.establish(ctx, 1, 1); err != nil {
		return err
	}
	healthy, err := placeClassProbes(ctx, latencyProbes, f.spokes[0])
	if err != nil {
		return err
	}
	// Waits vary most beside a flood, so the other conditions are sampled for half as long.
	window := latencyProbePeriod * time.Duration(f.bench.sizes.floodWaits) / latencyProbes
	alone, err := healthy.sampleFor(ctx, latencyProbePeriod, window/2)
	if err != nil {
		return err
	}
	unserved, served, err := f.sampleBesideFloods(ctx, healthy, window)
	if err != nil {
		return err
	}
	dead, err := f.sampleBesideDeadSpokes(ctx, healthy, window/2)
	if err != nil {
		return err
	}

	f.bench.report.add(
		floodRow(unserved, served),
		p99Row(fmt.Sprintf("alone, and beside %d dead spokes", f.bench.sizes.deadClusters), alone, dead, deadTarget),
		spreadRow("alone", alone),
		spreadRow("beside the dead spokes", dead),
		spreadRow(fmt.Sprintf("beside an unserved flood of %.1f a second", unserved.rate), unserved.sample),
		spreadRow(fmt.Sprintf("beside a served flood of %.1f a second", served.rate), served.sample),
	)
	return nil
}

// sampleBesideFloods floods one cluster before and after it is registered.
func (f *fleet) sampleBesideFloods(ctx context.Context, healthy probes, window time.Duration) (unserved, served flooded, err error) {
	spokes, err := f.newSpokes(ctx, 1, f.bench.spokeServers[1])
	if err != nil {
		return unserved, served, err
	}
	s := spokes[0]
	if err := s.createClasses(ctx, floodClasses); err != nil {
		return unserved, served, err
	}
	if unserved, err = healthy.sampleBesideFlood(ctx, s, window); err != nil {
		return unserved, served, err
	}
	if err := f.register(ctx, s); err != nil {
		return unserved, served, err
	}
	if err := s.awaitPlaceholders(ctx, floodClasses); err != nil {
		return unserved, served, err
	}
	if _, err := f.settle(ctx); err != nil {
		return unserved, served, err
	}
	served, err = healthy.sampleBesideFlood(ctx, s, window)
	return unserved, served, err
}

// awaitPlaceholders polls, because a watch would go on to add to the cost of the flood.
func (s *spoke) awaitPlaceholders(ctx context.Context, count int) error {
	return awaitAtServer(ctx, func() error {
		var placeholders appsv1.DeploymentList
		if err := s.server.List(ctx, &placeholders, client.InNamespace(s.namespace)); err != nil {
			return err
		}
		if len(placeholders.Items) != count {
			return fmt.Errorf("%s has %d placeholders, not %d", s.name, len(placeholders.Items), count)
		}
		return nil
	})
}

func (f *fleet) sampleBesideDeadSpokes(ctx context.Context, healthy probes, window time.Duration) (sample, error) {
	dead, err := f.newDeadSpokes(ctx)
	if err != nil {
		return sample{}, err
	}
	if err := f.register(ctx, dead.aliveAtFirst...); err != nil {
		return sample{}, err
	}
	if _, err := f.settle(ctx); err != nil {
		return sample{}, err
	}
	// Sampling lasts for the window, and beyond it until Warren has found all of them dead.
	return healthy.sampleDuring(ctx, latencyProbePeriod, func(ctx context.Context) error {
		if err := dead.die(ctx, f); err != nil {
			return err
		}
		if err := observe(ctx, window); err != nil {
			return err
		}
		return await(ctx, func() error { return f.checkUnreachable(ctx, f.bench.sizes.deadClusters) })
	})
}

func floodRow(unserved, served flooded) row {
	r := p99Row("beside a flood that is not served, and one that is", unserved.sample, served.sample, floodTarget)
	if !unserved.keptRate() || !served.keptRate() {
		r.verdict = inconclusive
	}
	return r
}

func p99Row(conditions string, control, tested sample, target float64) row {
	base, grown := control.waits.percentile(99), tested.waits.percentile(99)
	ratio := float64(grown) / float64(base)
	return row{
		work:    "A healthy cluster's p99 " + conditions,
		warren:  fmt.Sprintf("%s, %s: %.2f times", inMilliseconds(base), inMilliseconds(grown), ratio),
		target:  fmt.Sprintf("at most %v times", target),
		verdict: metIf(ratio <= target),
	}
}

func spreadRow(condition string, s sample) row {
	w := s.waits
	return row{
		work:   fmt.Sprintf("Median, p99 and longest of %d waits %s", len(w), condition),
		warren: fmt.Sprintf("%s, %s, %s, with %s", inMilliseconds(w.percentile(50)), inMilliseconds(w.percentile(99)), inMilliseconds(w.longest()), s.shareOfCores()),
	}
}
