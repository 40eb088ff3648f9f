package main

import (
	"context"
	"fmt"
	"time"
)

// retryWindow takes in the retry that controller-runtime makes 41 s after a first failure.
const retryWindow = 45 * time.Second

var scaleOutScenario = scenario{
	name: "scale-out",
	method: fmt.Sprintf("two replicas join one. Each cluster also has a class whose Deployment is refused, so retries are pending. "+
		"Two replicas worked a cluster if, in %s of its audit log, one wrote again after another had. Owners are read from the Leases.", retryWindow),
	run: func(ctx context.Context, b *bench) error {
		if err := compare(ctx, b, scaleOut, func(c comparison[scaledOut]) { b.report.add(scaleOutRows(c)...) }); err != nil {
			return err
		}
		return b.withFleet(ctx, warren{}, addFourthReplica)
	},
}

type scaledOut struct {
	waits  waits
	owners owners
	// shared counts the clusters that two replicas worked.
	shared int
}

func scaleOut(ctx context.Context, f *fleet) (result scaledOut, err error) {
	if err := f.establish(ctx, 1, f.bench.sizes.clusters); err != nil {
		return result, err
	}
	var refusedAt time.Time
	if result.waits, err = f.waitsThrough(ctx, func(ctx context.Context) error {
		if err := inParallel(ctx, len(f.spokes), func(ctx context.Context, i int) error {
			return f.spokes[i].server.Create(ctx, f.spokes[i].class("refused"))
		}); err != nil {
			return err
		}
		refusedAt = time.Now()
		return f.startReplicas(ctx, usualReplicas-1)
	}); err != nil {
		return result, err
	}
	if err := observe(ctx, retryWindow-time.Since(refusedAt)); err != nil {
		return result, err
	}
	if result.owners, err = f.convergedOwners(ctx); err != nil {
		return result, err
	}
	result.shared, err = f.countShared()
	return result, err
}

func (f *fleet) countShared() (shared int, err error) {
	byUser := map[string][]write{}
	for _, server := range f.bench.spokeServers {
		events, err := server.Writes()
		if err != nil {
			return 0, err
		}
		for _, event := range events {
			user := event.User.Username
			byUser[user] = append(byUser[user], write{replica: f.system.writer(event.UserAgent), at: event.RequestReceivedTimestamp.Time})
		}
	}
	for _, s := range f.spokes {
		writes := byUser[s.account.User]
		if len(writes) == 0 {
			return 0, fmt.Errorf("the audit log has no write to cluster %s", s.name)
		}
		if interleaved(writes) {
			shared++
		}
	}
	return shared, nil
}

func scaleOutRows(c comparison[scaledOut]) []row {
	clusters := len(c.warren.owners)
	placements := comparison[owners]{warren: c.warren.owners}
	if c.stock != nil {
		placements.stock = &c.stock.owners
	}
	return []row{
		c.row(fmt.Sprintf("Pause on scaling from 1 to %d replicas (%d clusters)", usualReplicas, clusters),
			func(r scaledOut) string { return showPause(r.waits) }, "at most 1 s", c.warren.waits.longest() <= time.Second),
		c.row(fmt.Sprintf("Clusters worked by two replicas after scaling from 1 to %d", usualReplicas),
			func(r scaledOut) string { return fmt.Sprintf("%d of %d", r.shared, clusters) }, "0", c.warren.shared == 0),
		balanceRow(placements),
	}
}

func addFourthReplica(ctx context.Context, f *fleet) error {
	if err := f.establish(ctx, usualReplicas, f.bench.sizes.clusters); err != nil {
		return err
	}
	before, err := f.convergedOwners(ctx)
	if err != nil {
		return err
	}
	moved, err := f.joinRow(ctx, before)
	if err == nil {
		f.bench.report.add(moved)
	}
	return err
}
