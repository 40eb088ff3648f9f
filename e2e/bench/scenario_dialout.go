package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	podsPerRelay = 2
	// dialOutPeriod gives 200 clusters the load that the other scenarios give 30.
	dialOutPeriod = 5 * time.Second

	extraPerDialOut      = mebibytes(0.5)
	relayMemoryTarget    = mebibytes(20)
	dialOutPauseTarget   = time.Second
	dialOutRestartTarget = 30 * time.Second
)

var dialOutScenario = scenario{
	name: "dialout",
	method: fmt.Sprintf("each cluster joins with a token, and has %d relay processes that reach %d replicas through a round-robin TCP balancer. "+
		"The replicas' memory is compared with that of a fleet that dials as many clusters. A relay's own memory is its RssAnon at the end, "+
		"which leaves out the program's file. Each cluster's placeholder is changed every %s. A restart is a SIGKILL of all replicas, and as many new ones; "+
		"it lasts until a change made within the next second is in effect in every cluster, and all are Ready.", podsPerRelay, usualReplicas, dialOutPeriod),
	run: measureDialOut,
}

func measureDialOut(ctx context.Context, b *bench) error {
	clusters := b.sizes.dialOutClusters
	dialled, err := measure(ctx, b, warren{}, func(ctx context.Context, f *fleet) (usage, error) {
		if err := f.establish(ctx, usualReplicas, clusters); err != nil {
			return usage{}, err
		}
		return f.idleUsage(ctx, "dialled")
	})
	if err != nil {
		return err
	}
	return b.withFleet(ctx, warren{}, func(ctx context.Context, f *fleet) (err error) {
		relays, err := f.establishDialOut(ctx, clusters)
		defer func() {
			for _, relay := range relays {
				err = errors.Join(err, relay.CheckRunning(), relay.Kill())
			}
		}()
		if err != nil {
			return err
		}
		relayed, err := f.idleUsage(ctx, "relayed")
		if err != nil {
			return err
		}
		extra := (relayed.resident - dialled.resident) / mebibytes(clusters)
		b.report.add(row{
			work:   fmt.Sprintf("Resident memory that dialling out adds to a cluster, at %d", clusters),
			warren: fmt.Sprintf("%s (live heap %s)", extra, (relayed.liveHeap-dialled.liveHeap)/mebibytes(clusters)),
			target: fmt.Sprintf("at most %v MiB", float64(extraPerDialOut)), verdict: metIf(extra <= extraPerDialOut),
		})
		if err := f.reportDialOutPauses(ctx); err != nil {
			return err
		}
		return b.reportRelayMemory(relays)
	})
}

// establishDialOut returns the relays that it has started, even if it fails.
func (f *fleet) establishDialOut(ctx context.Context, clusters int) ([]*rig.SpokeRelay, error) {
	f.hub.ListensForRelays = true
	balancer, err := f.hub.NewBalancer()
	if err != nil {
		return nil, err
	}
	if err := f.startReplicas(ctx, usualReplicas); err != nil {
		return nil, err
	}
	if f.spokes, err = f.newSpokes(ctx, clusters, f.bench.spokeServers...); err != nil {
		return nil, err
	}
	relays := make([]*rig.SpokeRelay, clusters*podsPerRelay)
	err = inParallel(ctx, clusters, func(ctx context.Context, i int) error {
		return f.join(ctx, f.spokes[i], balancer.Address, relays[i*podsPerRelay:][:podsPerRelay])
	})
	if err == nil {
		_, err = f.settle(ctx)
	}
	return slices.DeleteFunc(relays, func(relay *rig.SpokeRelay) bool { return relay == nil }), err
}

func (f *fleet) join(ctx context.Context, s *spoke, hubAddress string, pods []*rig.SpokeRelay) error {
	token, err := f.hub.Invite(ctx, s.name, hubAddress, "--namespaces="+s.namespace)
	if err != nil {
		return err
	}
	if err := s.server.StoreRelaySettings(ctx, s.namespace, token, operatorAccount); err != nil {
		return err
	}
	for i := range pods {
		if pods[i], err = s.server.StartSpokeRelay(s.account, s.namespace); err != nil {
			return err
		}
		if err := pods[i].AwaitReady(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) reportDialOutPauses(ctx context.Context) error {
	load := placeholderWorkload
	load.period = dialOutPeriod
	probes, err := load.place(ctx, f)
	if err != nil {
		return err
	}
	restart, err := f.timeRestart(ctx, probes)
	if err != nil {
		return err
	}
	stop, err := f.measurePause(ctx, load, disturbance{cause: terminateBusiest}, probes)
	if err != nil {
		return err
	}
	f.bench.report.add(row{
		work: fmt.Sprintf("Pause on SIGTERM with %d clusters that dial out", len(f.spokes)), warren: stop.String(),
		target: fmt.Sprintf("at most %v s", dialOutPauseTarget.Seconds()), verdict: metIf(stop.waits.longest() <= dialOutPauseTarget),
	}, row{
		work: fmt.Sprintf("Restart of every replica with %d clusters that dial out", len(f.spokes)), warren: inSeconds(restart),
		target: fmt.Sprintf("at most %v s", dialOutRestartTarget.Seconds()), verdict: metIf(restart <= dialOutRestartTarget),
	})
	return nil
}

// timeRestart needs the probes, because a MemberCluster goes on saying Ready while it changes hands.
func (f *fleet) timeRestart(ctx context.Context, ps probes) (took time.Duration, _ error) {
	began := time.Now()
	for _, name := range slices.Collect(maps.Keys(f.replicas)) {
		if err := f.kill(name); err != nil {
			return 0, err
		}
	}
	if _, err := ps.during(ctx, time.Second, func(ctx context.Context) error { return f.startReplicas(ctx, usualReplicas) }); err != nil {
		return 0, err
	}
	if err := await(ctx, func() error { return f.checkReady(ctx) }); err != nil {
		return 0, err
	}
	took = time.Since(began)
	_, err := f.settle(ctx)
	return took, err
}

func (b *bench) reportRelayMemory(relays []*rig.SpokeRelay) error {
	var largest mebibytes
	for _, relay := range relays {
		process, err := procfs.NewProc(relay.PID())
		if err != nil {
			return err
		}
		status, err := process.NewStatus()
		if err != nil {
			return err
		}
		largest = max(largest, mebibytes(status.RssAnon)/(1<<20))
	}
	b.report.add(row{
		work: fmt.Sprintf("Own memory of the largest of %d relays", len(relays)), warren: largest.String(),
		target: fmt.Sprintf("at most %v MiB", float64(relayMemoryTarget)), verdict: metIf(largest <= relayMemoryTarget),
	})
	return nil
}
