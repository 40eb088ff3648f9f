package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	// Many slow probes keep changes coming through a stall, so that it weighs as much as it lasts.
	latencyProbes      = 50
	latencyProbePeriod = time.Second

	floodRate    = 200
	floodClasses = 100
)

var isolationScenario = scenario{
	name: "isolation",
	method: fmt.Sprintf("one replica serves a cluster that is changed %d times a second, first alone. Then, on the other API server, "+
		"one cluster is changed up to %d times a second and the others hang or refuse: half from their registration, and half once Ready, as sampling begins. "+
		"The flood's API server takes from the same cores; the same flood in an unregistered cluster shows how much.", latencyProbes, floodRate),
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, measureIsolation) },
}

func measureIsolation(ctx context.Context, f *fleet) error {
	if err := f.establish(ctx, 1, 1); err != nil {
		return err
	}
	probes, err := placeProbes(ctx, latencyProbes, f.spokes[0])
	if err != nil {
		return err
	}
	window := latencyProbePeriod * time.Duration(f.bench.sizes.samples) / latencyProbes
	alone, err := probes.during(ctx, latencyProbePeriod, func(ctx context.Context) error { return observe(ctx, window) })
	if err != nil {
		return err
	}

	bad, err := f.newBadNeighbours(ctx)
	if err != nil {
		return err
	}
	var controlRate, besideRate float64
	control, err := probes.during(ctx, latencyProbePeriod, func(ctx context.Context) (err error) {
		controlRate, err = bad.flooding.flood(ctx, window)
		return err
	})
	if err != nil {
		return err
	}
	if err := f.register(ctx, append(bad.aliveAtFirst, bad.flooding)...); err != nil {
		return err
	}
	if _, err := f.settle(ctx); err != nil {
		return err
	}
	beside, err := probes.during(ctx, latencyProbePeriod, func(ctx context.Context) (err error) {
		if err := bad.die(ctx, f); err != nil {
			return err
		}
		besideRate, err = bad.flooding.flood(ctx, window)
		return err
	})
	if err != nil {
		return err
	}
	if err := await(ctx, func() error { return f.checkUnreachable(ctx, f.bench.sizes.deadClusters) }); err != nil {
		return err
	}

	dead, err := probes.during(ctx, latencyProbePeriod, func(ctx context.Context) error { return observe(ctx, window) })
	if err != nil {
		return err
	}

	ratio := float64(beside.percentile(99)) / float64(alone.percentile(99))
	f.bench.report.add(row{
		work:    fmt.Sprintf("A healthy cluster's p99 alone, and beside %d dead spokes and one that floods", f.bench.sizes.deadClusters),
		warren:  fmt.Sprintf("%s, %s: %.1f times", inMilliseconds(alone.percentile(99)), inMilliseconds(beside.percentile(99)), ratio),
		target:  "at most doubled",
		verdict: metIf(ratio <= 2),
	})
	f.bench.report.add(
		spreadRow("alone", alone),
		spreadRow("beside the dead spokes only", dead),
		spreadRow(fmt.Sprintf("beside an unregistered flood of %.0f a second", controlRate), control),
		spreadRow(fmt.Sprintf("beside dead spokes and a flood of %.0f a second", besideRate), beside),
	)
	return nil
}

func spreadRow(condition string, w waits) row {
	return row{
		work:   fmt.Sprintf("Median, p99 and longest of %d waits %s", len(w), condition),
		warren: fmt.Sprintf("%s, %s, %s", inMilliseconds(w.percentile(50)), inMilliseconds(w.percentile(99)), inMilliseconds(w.longest())),
	}
}

type badNeighbours struct {
	flooding                 *spoke
	neverAlive, aliveAtFirst []*spoke
	// deaths end those that are aliveAtFirst.
	deaths []func()
}

// newBadNeighbours registers none of them.
func (f *fleet) newBadNeighbours(ctx context.Context) (bad badNeighbours, err error) {
	spokes, err := f.newSpokes(ctx, 1+f.bench.sizes.deadClusters, f.bench.spokeServers[1])
	if err != nil {
		return bad, err
	}
	bad.flooding = spokes[0]
	for i, s := range spokes[1:] {
		reroute := s.routeToHang
		if i%2 == 1 {
			reroute = s.routeToRefuse
		}
		die, err := reroute()
		if err != nil {
			return bad, err
		}
		if i < f.bench.sizes.deadClusters/2 {
			die()
			bad.neverAlive = append(bad.neverAlive, s)
		} else {
			bad.aliveAtFirst, bad.deaths = append(bad.aliveAtFirst, s), append(bad.deaths, die)
		}
	}
	return bad, bad.flooding.createClasses(ctx, floodClasses)
}

func (bad badNeighbours) die(ctx context.Context, f *fleet) error {
	for _, die := range bad.deaths {
		die()
	}
	return f.register(ctx, bad.neverAlive...)
}

func (s *spoke) routeToHang() (die func(), err error) {
	proxy, err := s.server.NewProxy("")
	if err != nil {
		return nil, err
	}
	s.account = s.account.At(proxy.URL)
	return proxy.Hang, nil
}

func (s *spoke) routeToRefuse() (die func(), err error) {
	relay, err := s.server.NewRelay()
	if err != nil {
		return nil, err
	}
	s.account = s.account.At(relay.URL)
	return relay.Close, nil
}

// flood waits for no results. It returns how many changes a second the API server took.
func (s *spoke) flood(ctx context.Context, window time.Duration) (float64, error) {
	end, limit := time.Now().Add(window), rate.NewLimiter(floodRate, 1)
	var made atomic.Int64
	err := inParallel(ctx, int(floodRate*window.Seconds()), func(ctx context.Context, i int) error {
		if time.Now().After(end) {
			return nil
		}
		if err := limit.Wait(ctx); err != nil {
			return err
		}
		made.Add(1)
		return s.revise(ctx, className(i%floodClasses), i)
	})
	return float64(made.Load()) / window.Seconds(), err
}

// checkUnreachable shows that Warren did try the dead spokes.
func (f *fleet) checkUnreachable(ctx context.Context, want int) error {
	members, err := f.members(ctx)
	unreachable := 0
	for _, member := range members {
		ready := meta.FindStatusCondition(member.Status.Conditions, warrenv1alpha1.ConditionReady)
		if ready != nil && ready.Reason == warrenv1alpha1.ReasonUnreachable {
			unreachable++
		}
	}
	if err == nil && unreachable != want {
		return fmt.Errorf("%d clusters are Unreachable, not %d", unreachable, want)
	}
	return err
}
