package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/backend"
)

const (
	fewRoutes, manyRoutes, mostRoutes = 10, 1000, 5000

	trafficRounds, trafficSpell = 5, 2 * time.Second
	newRouteSamples             = 50
	routeEdits, backendRolls    = 100, 5
	// podGrace is how long a pod serves on after its endpoint has gone, as with a preStop hook.
	podGrace = time.Second
)

var gatewayScenarios = []scenario{{
	name: "gateway-traffic",
	method: fmt.Sprintf("%d callers on loopback send GETs across %d routes on a connection each, or unary gRPC calls on one connection. "+
		"Warren's proxy, Traefik as the baseline and HAProxy as the ceiling take %d turns of %s each, after one that is not counted. "+
		"The callers and the backend share the cores with the proxy. Warren counts its metrics, and Traefik's are off.",
		gatewayCallers, fewRoutes, trafficRounds, trafficSpell),
	run: func(ctx context.Context, b *bench) error { return b.withGateway(ctx, b.measureGatewayTraffic) },
}, {
	name: "gateway-changes",
	method: fmt.Sprintf("%d routes are created one by one, each timed from before its creation is sent until a request, repeated every millisecond, gets 200. "+
		"Then, under HTTP and gRPC load, %d routes are added and as many moved to another Service, and the backend is replaced %d times, "+
		"each pod serving for %s after its endpoint goes.", newRouteSamples, routeEdits, backendRolls, podGrace),
	run: func(ctx context.Context, b *bench) error { return b.withGateway(ctx, b.measureGatewayChanges) },
}, {
	name: "gateway-scale",
	method: "half of the routes have a hostname each, and half a path each under one hostname. Requests go to all in turn, " +
		"and the CPU time is the whole proxy's. Memory is read right after that load. " +
		fmt.Sprintf("Then %d routes are added one by one, and all the hub's CPU time counts until %s after each is served.", measuredChanges, changeAftermath),
	run: func(ctx context.Context, b *bench) error { return b.withGateway(ctx, b.measureGatewayScale) },
}}

func (b *bench) measureGatewayChanges(ctx context.Context, g *gatewaySite) error {
	present := b.scaledRoutes(manyRoutes)
	if err := g.growTo(ctx, present); err != nil {
		return err
	}
	web := newHTTPCaller(g.address)
	var delays waits
	for range newRouteSamples {
		delay, err := g.timeNewRoute(ctx, web)
		if err != nil {
			return err
		}
		delays = append(delays, delay)
	}
	b.report.add(row{
		work:   fmt.Sprintf("From creating a route beside %d to its first 200: median, longest", present),
		warren: inMilliseconds(delays.percentile(50)) + ", " + inMilliseconds(delays.longest()),
		target: "median at most 30 ms", verdict: metIf(delays.percentile(50) <= 30*time.Millisecond),
	})

	rpc, err := newGRPCCaller(ctx, g.address)
	if err != nil {
		return err
	}
	mixed := func(ctx context.Context, n int) error {
		if n%4 == 0 {
			return rpc(ctx, n)
		}
		return web.call(ctx, n/4%min(present, routeEdits))
	}
	for _, change := range []struct {
		work string
		run  func(context.Context) error
	}{{"routes are added and edited", g.editRoutes}, {"backends roll", g.rollBackends}} {
		var load gatewayLoad
		if err := load.add(ctx, g.proxy, gatewayCallers/2, mixed, func() error { return change.run(ctx) }); err != nil {
			return err
		}
		b.reportFailures(change.work, &load)
	}
	return nil
}

func (b *bench) reportFailures(while string, load *gatewayLoad) {
	b.report.add(row{
		work:   "Failed requests while " + while,
		warren: fmt.Sprintf("%d of %d", load.failed, load.failed+len(load.answered)), target: "none", verdict: metIf(load.failed == 0),
	})
	if load.firstFailure != nil {
		b.report.note(fmt.Sprintf("The first request to fail while %s: %v.", while, load.firstFailure))
	}
}

func (g *gatewaySite) timeNewRoute(ctx context.Context, web httpCaller) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	route, began := g.routes, time.Now()
	g.routes++
	if err := g.server.Create(ctx, g.httpRoute(route, "blue")); err != nil {
		return 0, err
	}
	for web.call(ctx, route) != nil {
		if err := observe(ctx, time.Millisecond); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}

// editRoutes edits those that are under load. It waits for a new route after each, so that every edit is loaded by itself.
func (g *gatewaySite) editRoutes(ctx context.Context) error {
	web := newHTTPCaller(g.address)
	for i := range routeEdits {
		if err := g.server.Patch(ctx, g.httpRoute(i, "green"), client.MergeFrom(g.httpRoute(i, "blue"))); err != nil {
			return err
		}
		if _, err := g.timeNewRoute(ctx, web); err != nil {
			return err
		}
	}
	return nil
}

func (g *gatewaySite) rollBackends(ctx context.Context) error {
	// After the edits, blue has the gRPC calls and green the HTTP requests.
	current := map[string]*backend.Pod{"blue": g.pods[0], "green": g.pods[1]}
	for range backendRolls {
		for service, old := range current {
			next, err := g.addPod(ctx, service)
			if err != nil {
				return err
			}
			current[service] = next
			if err := errors.Join(g.server.Delete(ctx, old.Slice(g.namespace, discoveryv1.LabelServiceName, service)),
				observe(ctx, podGrace), old.Drain(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) measureGatewayScale(ctx context.Context, g *gatewaySite) error {
	var loads [2]gatewayLoad
	for i, routes := range []int{fewRoutes, b.scaledRoutes(mostRoutes)} {
		if err := g.growTo(ctx, routes); err != nil {
			return err
		}
		if err := loads[i].addSpell(ctx, g.proxy, newHTTPCaller(g.address).across(routes), 2*trafficSpell); err != nil {
			return err
		}
	}
	stat, err := g.proxy.Stat()
	if err != nil {
		return err
	}
	resident := mebibytes(stat.ResidentMemory()) / (1 << 20)
	b.report.add(row{
		work:   fmt.Sprintf("Proxy CPU a request at %d and at %d routes", fewRoutes, g.routes),
		warren: loads[0].showCPU() + ", " + loads[1].showCPU(),
		target: "within 20%", verdict: metIf(loads[1].cpuEach() <= loads[0].cpuEach()*6/5),
	}, row{
		work:   fmt.Sprintf("Resident memory of a proxy at %d routes", g.routes),
		warren: resident.String(), target: "at most 88 MiB", verdict: metIf(resident <= 88),
	})
	return b.measureRouteChangeCPU(ctx, g)
}

func (b *bench) measureRouteChangeCPU(ctx context.Context, g *gatewaySite) error {
	present, web := g.routes, newHTTPCaller(g.address)
	busy, _, err := g.hub.cpuDuring(ctx, func() error {
		for range measuredChanges {
			if _, err := g.timeNewRoute(ctx, web); err != nil {
				return err
			}
			if err := observe(ctx, changeAftermath); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.report.add(row{
		work: fmt.Sprintf("The hub's CPU for one change beside %d routes", present), warren: inMilliseconds(busy / measuredChanges),
		target: "at most 60 ms", verdict: metIf(busy/measuredChanges <= 60*time.Millisecond),
	})
	return nil
}
