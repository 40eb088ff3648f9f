package main

import (
	"context"
	"fmt"
	"time"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	hubRoundTrip     = 300 * time.Millisecond
	distantHostnames = 40
	mostRoundTrips   = 10
)

var distantHubScenario = scenario{
	name: "distant-hub",
	method: fmt.Sprintf("one replica, whose every request to the hub's API server a proxy holds for %s, and a ready Tunnel on the hub's token. "+
		"Its bindings are created at once, one for each hostname. Round trips are the time from the first create until all are in DNS, divided by that delay.", hubRoundTrip),
	run: func(ctx context.Context, b *bench) error {
		proxy, err := b.hubServer.NewProxy("")
		if err != nil {
			return err
		}
		took, err := measure(ctx, b, proxiedWarren{hubProxy: proxy}, func(ctx context.Context, f *fleet) (time.Duration, error) {
			return publishThrough(ctx, f, proxy)
		})
		if err != nil {
			return err
		}
		roundTrips := float64(took) / float64(hubRoundTrip)
		b.report.add(row{
			work:   fmt.Sprintf("%d hostnames on a hub's credential, with the hub's API server %d ms away", distantHostnames, hubRoundTrip.Milliseconds()),
			warren: fmt.Sprintf("%.1f round trips", roundTrips), target: fmt.Sprint("at most ", mostRoundTrips), verdict: metIf(roundTrips <= mostRoundTrips),
		})
		return nil
	},
}

// proxiedWarren is Warren with a proxy between its replicas and the hub's API server.
type proxiedWarren struct {
	warren

	hubProxy *rig.Proxy
}

func (w proxiedWarren) replicaOptions() rig.ReplicaOptions {
	return rig.ReplicaOptions{HubProxy: w.hubProxy}
}

// publishThrough returns how long the hostnames take to reach DNS once the proxy is slow.
func publishThrough(ctx context.Context, f *fleet, hubProxy *rig.Proxy) (time.Duration, error) {
	site, err := f.openOneTunnel(ctx)
	if err != nil {
		return 0, err
	}
	if err := site.createServices(ctx, 0, distantHostnames); err != nil {
		return 0, err
	}
	lift := hubProxy.Impair(rig.Impairment{Delay: hubRoundTrip, SpareReplies: true})
	defer lift()

	started := time.Now()
	if err := site.createBindings(ctx, 0, distantHostnames); err != nil {
		return 0, err
	}
	if err := f.awaitRecords(ctx, site, distantHostnames); err != nil {
		return 0, err
	}
	took := time.Since(started)
	return took, site.awaitBindings(ctx, distantHostnames)
}
