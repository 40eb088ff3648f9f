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
	method: fmt.Sprintf("two replicas join one. With placeholders, each cluster is given a class whose Deployment is refused just before that, so retries are pending. "+
		"Two replicas worked a cluster if, in %s of its audit log, one wrote again after another had. Then a fourth replica joins. Owners are read from the Leases.", retryWindow),
	run: func(ctx context.Context, b *bench) error {
		if err := compare(ctx, b, scaleOut, b.reportScaleOut); err != nil {
			return err
		}
		return b.measureProviderPauses(ctx, scalingOut)
	},
}

var scalingOut = disturbance{
	name: fmt.Sprintf("scaling from 1 to %d replicas", usualReplicas), replicas: 1, target: handoverTarget,
	cause: func(ctx context.Context, f *fleet) error { return f.startReplicas(ctx, usualReplicas-1) },
}

type scaledOut struct {
	pause  pause
	owners owners
	// shared counts the clusters that two replicas worked.
	shared int
	// fourthJoined is measured for Warren only.
	fourthJoined row
}

func scaleOut(ctx context.Context, f *fleet) (result scaledOut, err error) {
	var refusedAt time.Time
	withRetries := scalingOut
	withRetries.cause = func(ctx context.Context, f *fleet) error {
		if err := inParallel(ctx, len(f.spokes), func(ctx context.Context, i int) error {
			return f.spokes[i].server.Create(ctx, f.spokes[i].class("refused"))
		}); err != nil {
			return err
		}
		refusedAt = time.Now()
		return scalingOut.cause(ctx, f)
	}
	if result.pause, err = pauseOf(placeholderWorkload, withRetries)(ctx, f); err != nil {
		return result, err
	}
	if err := observe(ctx, retryWindow-time.Since(refusedAt)); err != nil {
		return result, err
	}
	if result.owners, err = f.convergedOwners(ctx); err != nil {
		return result, err
	}
	if result.shared, err = f.countShared(); err != nil {
		return result, err
	}
	if f.system == (warren{}) {
		result.fourthJoined, err = f.joinRow(ctx, result.owners)
	}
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

func (b *bench) reportScaleOut(c comparison[scaledOut]) {
	pauses, placements := comparison[pause]{warren: c.warren.pause}, comparison[owners]{warren: c.warren.owners}
	if c.stock != nil {
		pauses.stock, placements.stock = &c.stock.pause, &c.stock.owners
	}
	b.report.add(
		c.row(fmt.Sprintf("Clusters worked by two replicas after scaling from 1 to %d", usualReplicas),
			func(r scaledOut) string { return fmt.Sprintf("%d of %d", r.shared, len(r.owners)) }, "0", c.warren.shared == 0),
		balanceRow(placements),
		c.warren.fourthJoined,
	)
	b.reportPause(placeholderWorkload, scalingOut, pauses)
}
