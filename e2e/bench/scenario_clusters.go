package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	coldStartTarget = 50 * time.Second
	// coldStartSlack lets ten times the clusters take eleven times as long.
	coldStartSlack = 1.1

	residentPerCluster   = mebibytes(1.5)
	goroutinesPerCluster = 100
)

var clustersScenario = scenario{
	name: "clusters",
	method: fmt.Sprintf("the clusters are registered, then %d replicas start at once. Time runs until a watch shows every MemberCluster Ready. "+
		"A Lease is lost if a heartbeat that was ever seen is no longer held. Memory is the replicas' sum, %s after they settle; "+
		"per cluster, it is less that of replicas with no clusters. Live heap is as of the last garbage collection, and none is forced. "+
		"Goroutines are counted likewise, and so are open watches, in the metrics of the spokes' API servers.", usualReplicas, idleWindow),
	run: measureClusters,
}

type coldStart struct {
	clusters   int
	took       time.Duration
	leasesLost int
	owners     owners
	idle       usage
	// watches are all that are open on the spokes' API servers.
	watches int
}

func measureClusters(ctx context.Context, b *bench) error {
	none, err := measure(ctx, b, warren{}, func(ctx context.Context, f *fleet) (coldStart, error) { return f.startCold(ctx, 0) })
	if err != nil {
		return err
	}
	few, err := measure(ctx, b, warren{}, func(ctx context.Context, f *fleet) (coldStart, error) {
		return f.startCold(ctx, b.sizes.fewClusters)
	})
	if err != nil {
		return err
	}
	return b.withFleet(ctx, warren{}, func(ctx context.Context, f *fleet) error {
		many, err := f.startCold(ctx, b.sizes.manyClusters)
		if err != nil {
			return err
		}
		series, err := f.seriesRow(ctx)
		if err != nil {
			return err
		}
		allowed := coldStartSlack * float64(many.clusters) / float64(few.clusters)
		b.report.add(many.timeRow(), growthRowWithin(allowed, "Time to start %d and %d clusters", few.clusters, many.clusters, few.took, many.took, inSeconds))
		b.report.add(few.idleRows(none)...)
		b.report.add(many.idleRows(none)...)
		b.report.add(
			series,
			growthRow("Resident memory with %d and %d clusters", few.clusters, many.clusters, few.idle.resident, many.idle.resident, mebibytes.String),
			balanceRow(comparison[owners]{warren: many.owners}),
		)
		writes, err := f.countSteadyWrites(ctx)
		if err != nil {
			return err
		}
		moved, err := f.joinRow(ctx, many.owners)
		if err == nil {
			b.report.add(writes.row(), moved)
		}
		return err
	})
}

func (f *fleet) startCold(ctx context.Context, clusters int) (coldStart, error) {
	result := coldStart{clusters: clusters}
	if err := f.addSpokes(ctx, clusters); err != nil {
		return result, err
	}
	countLost, err := f.followHeartbeats(ctx)
	if err != nil {
		return result, err
	}
	started := time.Now()
	if err := f.startReplicas(ctx, usualReplicas); err != nil {
		return result, err
	}
	if err := await(ctx, func() error { return f.checkReady(ctx) }); err != nil {
		return result, err
	}
	result.took = time.Since(started)
	if result.owners, err = f.settle(ctx); err != nil {
		return result, err
	}
	if result.idle, err = f.idleUsage(ctx, "idle"); err != nil {
		return result, err
	}
	if result.watches, err = f.bench.countSpokeWatches(ctx); err != nil {
		return result, err
	}
	result.leasesLost, err = countLost()
	return result, err
}

// followHeartbeats returns a function that counts those that have been revoked or
// deleted. Neither can be undone, since a replica rejoins under a new identity.
func (f *fleet) followHeartbeats(ctx context.Context) (countLost func() (int, error), err error) {
	var mu sync.Mutex
	seen := sets.New[string]()
	err = onEachVersion(ctx, f.view, &coordinationv1.Lease{}, func(lease *coordinationv1.Lease) {
		mu.Lock()
		defer mu.Unlock()
		if isHeartbeat(lease) {
			seen.Insert(lease.Name)
		}
	})
	return func() (int, error) {
		mu.Lock()
		lost := seen.Clone()
		mu.Unlock()
		leases, err := f.leases(ctx)
		for _, lease := range leases {
			if holder(&lease) != "" {
				lost.Delete(lease.Name)
			}
		}
		return len(lost), err
	}, err
}

func (c coldStart) timeRow() row {
	return row{
		work:    fmt.Sprintf("Cold start until %d clusters are Ready", c.clusters),
		warren:  fmt.Sprintf("%s, %d Leases lost", inSeconds(c.took), c.leasesLost),
		target:  fmt.Sprintf("at most %v s, none lost", coldStartTarget.Seconds()),
		verdict: metIf(c.took <= coldStartTarget && c.leasesLost == 0),
	}
}

// idleRows show what one idle cluster adds to replicas that have none.
func (c coldStart) idleRows(none coldStart) []row {
	clusters := float64(c.clusters)
	resident := (c.idle.resident - none.idle.resident) / mebibytes(clusters)
	liveHeap := (c.idle.liveHeap - none.idle.liveHeap) / mebibytes(clusters)
	goroutines := float64(c.idle.goroutines-none.idle.goroutines) / clusters
	watches := float64(c.watches-none.watches) / clusters
	return []row{{
		work:    fmt.Sprintf("Resident memory per idle cluster, at %d", c.clusters),
		warren:  fmt.Sprintf("%s (live heap %s)", resident, liveHeap),
		target:  fmt.Sprintf("at most %v MiB", float64(residentPerCluster)),
		verdict: metIf(resident <= residentPerCluster),
	}, {
		work:    fmt.Sprintf("Goroutines per idle cluster, at %d", c.clusters),
		warren:  fmt.Sprintf("%.1f (%.1f open watches)", goroutines, watches),
		target:  fmt.Sprint("at most ", goroutinesPerCluster),
		verdict: metIf(goroutines <= goroutinesPerCluster),
	}}
}
