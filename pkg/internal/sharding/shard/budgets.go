package shard

import (
	"time"

	"github.com/warren-operator/warren/pkg/internal/sharding/usage"
)

// UseBudget announces on this replica's heartbeat that it draws on a shared budget. See [usage.Tracker.Use].
func (d *Driver) UseBudget(budget string, busyFor time.Duration) (users int, notice time.Duration) {
	return d.budgets.Use(d.clock.Now(), budget, busyFor)
}

// exchangeBudgets tells the Tracker what the heartbeats announce, and adds this replica's announcement to a renewal. The
// Machine knows nothing of budgets.
func (d *Driver) exchangeBudgets(now time.Time, decision Decision) {
	view := usage.View{Self: decision.Identity, FreshUntil: decision.FreshUntil, Annotations: map[string]map[string]string{}}
	longest := d.config
	for identity, lease := range decision.Heartbeats {
		view.Annotations[identity] = lease.Annotations
		longest.Duration = max(longest.Duration, durationOf(lease))
	}
	view.MaxLag = longest.freshFor()
	d.budgets.Observe(now, view)

	for _, w := range decision.Writes {
		if !w.Delete && w.Lease.Labels[KindLabel] == kindHeartbeat && holderOf(w.Lease) == decision.Identity {
			d.budgets.Announce(now, w.Lease.Annotations)
		}
	}
}
