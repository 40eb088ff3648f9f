package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
)

const (
	// starvation is how long a cluster may go without a new record while it lacks some.
	starvation = time.Minute
	zonePoll   = 200 * time.Millisecond
)

var hostnamesScenario = scenario{
	name: "hostnames",
	method: "every cluster has a ready Tunnel on the hub's one token, and then all create their bindings at once, one for each hostname, in a simulated zone on the Pro plan. " +
		"A cluster's wait runs from the start, or from its last new record, until its next.",
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, publishAcrossFleet) },
}

func publishAcrossFleet(ctx context.Context, f *fleet) error {
	clusters, each := f.bench.sizes.clusters, f.bench.sizes.fewObjects
	f.hub.Cloudflare.Zone.SetPlan(cloudflaresim.Pro)
	if err := f.establish(ctx, usualReplicas, clusters); err != nil {
		return err
	}
	sites, err := f.openTunnels(ctx)
	if err != nil {
		return err
	}

	started := time.Now()
	users, usersCtx := errgroup.WithContext(ctx)
	users.Go(func() error {
		return inParallel(usersCtx, clusters*each, func(ctx context.Context, i int) error {
			site := sites[i%clusters]
			binding := site.binding(siteName(i), "web")
			binding.Subjects[0].Spec.Target = "http://web:80"
			return site.server.Create(ctx, binding)
		})
	})
	var longest time.Duration
	users.Go(func() (err error) {
		longest, err = f.longestWaitForRecords(usersCtx, sites, each)
		return err
	})
	if err := users.Wait(); err != nil {
		return err
	}
	took := time.Since(started)

	for _, site := range sites {
		if err := site.awaitBindings(ctx, each); err != nil {
			return err
		}
	}
	f.bench.report.add(
		row{work: fmt.Sprintf("%d hostnames over %d clusters on one token, until all are in DNS", clusters*each, clusters), warren: inSeconds(took)},
		f.budgetRow("Calls for them that Cloudflare throttled"),
		timeRow("Longest wait of a cluster for its next record", longest, starvation),
	)
	return nil
}

// longestWaitForRecords returns once every site has all of its own.
func (f *fleet) longestWaitForRecords(ctx context.Context, sites []tunnelSite, each int) (longest time.Duration, err error) {
	had, since := make([]int, len(sites)), make([]time.Time, len(sites))
	for i := range since {
		since[i] = time.Now()
	}
	err = await(ctx, func() (lack error) {
		if err := observe(ctx, zonePoll); err != nil {
			return err
		}
		counts := f.recordsByTunnel()
		for i, site := range sites {
			if has := counts[site.tunnel.Address()]; has > had[i] {
				longest, had[i], since[i] = max(longest, time.Since(since[i])), has, time.Now()
			}
			if had[i] < each {
				lack = fmt.Errorf("%s has %d of its %d records", site.name, had[i], each)
			}
		}
		return lack
	})
	return longest, err
}
