package main

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
)

const (
	// handoverTarget is the longest pause allowed when no replica has crashed.
	handoverTarget = 400 * time.Millisecond
	// loadWindow is how long a workload is measured before it is disturbed.
	loadWindow = 3 * time.Second

	pauseMethod = "A pause is the longest wait, in any cluster, from sending a change until it is in effect; the usual wait is not taken off. " +
		"Each kind of object is measured in a fleet of its own. The clusters are changed evenly out of step, each with one change unanswered at most. " +
		"So that no handover falls between two changes, a cluster is also changed as soon as a watch shows its Lease leave a holder, and all are right after a SIGKILL. " +
		"From that moment a pause is measured in full, in every cluster that moves, though these changes add to the handover's work and so to the figure. " +
		"Any part of a pause before that moment is found only by the regular changes: " +
		"what they miss is on average the period over n+1 if n clusters pause alike, and at worst one period if a single cluster does."
)

// disturbance is something that happens to a settled fleet and makes clusters move.
type disturbance struct {
	name string
	// replicas is how many run before it.
	replicas int
	target   time.Duration
	cause    func(context.Context, *fleet) error
	// abrupt says that service stops with the cause, long before any Lease shows that.
	abrupt bool
}

// pause is what one workload went through in one disturbance.
type pause struct {
	before sample
	waits  waits
	// moves counts the times that a cluster's Lease left a holder.
	moves int
	// calls to the provider are counted over the fleet's life, and refused are those that got a 429.
	calls, refused int
}

// measurePauses reports a disturbance's pause for every workload.
func (b *bench) measurePauses(ctx context.Context, d disturbance) error {
	if err := compare(ctx, b, pauseOf(placeholderWorkload, d), func(c comparison[pause]) { b.reportPause(placeholderWorkload, d, c) }); err != nil {
		return err
	}
	return b.measureProviderPauses(ctx, d)
}

func (b *bench) measureProviderPauses(ctx context.Context, d disturbance) error {
	for _, w := range providerWorkloads {
		ours, err := measure(ctx, b, warren{}, pauseOf(w, d))
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		b.reportPause(w, d, comparison[pause]{warren: ours})
	}
	return nil
}

// pauseOf returns an experiment that sets a fleet up, and probes every cluster from before a disturbance until all has settled again.
func pauseOf(w workload, d disturbance) func(context.Context, *fleet) (pause, error) {
	return func(ctx context.Context, f *fleet) (pause, error) {
		probes, err := f.establishWorkload(ctx, w, d.replicas)
		if err != nil {
			return pause{}, err
		}
		return f.measurePause(ctx, w, d, probes)
	}
}

func (f *fleet) measurePause(ctx context.Context, w workload, d disturbance, probes probes) (result pause, err error) {
	if result.before, err = probes.sampleFor(ctx, w.period, loadWindow); err != nil {
		return result, err
	}
	moves, err := f.hurryOnMoves(ctx, probes)
	if err != nil {
		return result, err
	}
	result.waits, err = probes.during(ctx, w.period, func(ctx context.Context) error {
		// The probes start one after another, over one period.
		if err := observe(ctx, w.period); err != nil {
			return err
		}
		return f.disturb(ctx, d, probes)
	})
	result.moves = int(moves.Load())
	result.calls, result.refused = f.countCalls(w)
	return result, err
}

func (f *fleet) establishWorkload(ctx context.Context, w workload, replicas int) (probes, error) {
	if err := f.startReplicas(ctx, replicas); err != nil {
		return nil, err
	}
	if err := f.addSpokes(ctx, f.bench.sizes.clusters); err != nil {
		return nil, err
	}
	probes, err := w.place(ctx, f)
	if err != nil {
		return nil, err
	}
	_, err = f.settle(ctx)
	return probes, err
}

// disturb returns once the fleet has settled again.
func (f *fleet) disturb(ctx context.Context, d disturbance, ps probes) error {
	if err := d.cause(ctx, f); err != nil {
		return err
	}
	if d.abrupt {
		for _, p := range ps {
			p.hurry()
		}
	}
	_, err := f.settle(ctx)
	return err
}

// hurryOnMoves has a cluster changed whenever its Lease leaves a holder, and counts how often that is.
func (f *fleet) hurryOnMoves(ctx context.Context, ps probes) (*atomic.Int64, error) {
	byCluster := map[string]*probe{}
	for _, p := range ps {
		byCluster[p.spoke.name] = p
	}
	moves, holders := &atomic.Int64{}, map[string]string{}
	return moves, onEachVersion(ctx, f.view, &coordinationv1.Lease{}, func(lease *coordinationv1.Lease) {
		former := holders[lease.Name]
		holders[lease.Name] = holder(lease)
		if former == "" || former == holder(lease) {
			return
		}
		for cluster := range f.system.owners([]coordinationv1.Lease{*lease}) {
			if p := byCluster[cluster]; p != nil {
				moves.Add(1)
				p.hurry()
			}
		}
	})
}

func (f *fleet) countCalls(w workload) (calls, refused int) {
	if w.calls == nil {
		return 0, 0
	}
	for _, call := range w.calls(f) {
		calls++
		if call.Status == http.StatusTooManyRequests {
			refused++
		}
	}
	return calls, refused
}

func (b *bench) reportPause(w workload, d disturbance, c comparison[pause]) {
	ours := c.warren
	work := fmt.Sprintf("Pause for %s on %s (%d clusters)", w.name, d.name, b.sizes.clusters)
	b.report.add(c.row(work, pause.String, fmt.Sprintf("at most %v s", d.target.Seconds()), ours.waits.longest() <= d.target))

	load := fmt.Sprintf("%s, Warren's load of %s: in the %s before, %.0f changes a second took %s, and the median wait was %s. Then clusters moved %d times.",
		b.scenario, w.name, loadWindow, ours.before.changesPerSecond(), ours.before.shareOfCores(), inMilliseconds(ours.before.waits.percentile(50)), ours.moves)
	if w.calls != nil {
		load += fmt.Sprintf(" With set-up, an account had %.0f calls on average, and %d in all got a 429.", float64(ours.calls)/float64(b.sizes.clusters), ours.refused)
	}
	b.report.note(load)
}

func (p pause) String() string {
	return fmt.Sprintf("%s in %d changes", inSeconds(p.waits.longest()), len(p.waits))
}
