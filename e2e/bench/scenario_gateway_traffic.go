package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"github.com/warren-operator/warren/e2e/internal/rig"
)

const (
	// The targets: Warren's requests a second over Traefik's, and its CPU time for an HTTP request over HAProxy's.
	httpOverTraefik, grpcOverTraefik = 1.4, 1.3
	cpuOverHAProxy                   = 2.5
)

// otherProxy serves the same routes as a gatewaySite, from a file.
type otherProxy struct {
	*rig.Replica

	name, version string
	address       netip.AddrPort
}

// findProxy looks a program up, and reads its version: the word after the label in what it prints for the argument.
func findProxy(ctx context.Context, name, argument, label string) (program, version string, err error) {
	if program, err = exec.LookPath(name); err != nil {
		return "", "", fmt.Errorf("%w; hack/install-tools.sh gets it (HAProxy into /usr/sbin), and -stock=false does without", err)
	}
	about, err := exec.CommandContext(ctx, program, argument).Output()
	if err != nil {
		return "", "", err
	}
	_, err = fmt.Sscan(strings.TrimPrefix(string(about), label), &version)
	return program, version, err
}

// contender is a proxy under one sort of load.
type contender struct {
	proxy *rig.Replica
	call  gatewayCall
	load  gatewayLoad
}

func (b *bench) measureGatewayTraffic(ctx context.Context, g *gatewaySite) (err error) {
	if err := g.growTo(ctx, fewRoutes); err != nil {
		return err
	}
	var web, rpc []*contender
	enter := func(proxy *rig.Replica, address netip.AddrPort) error {
		call, err := newGRPCCaller(ctx, address)
		web, rpc = append(web, &contender{proxy: proxy, call: newHTTPCaller(address).across(g.routes)}), append(rpc, &contender{proxy: proxy, call: call})
		return err
	}
	if err := enter(g.proxy, g.address); err != nil {
		return err
	}
	if b.withStock {
		dir, err := os.MkdirTemp("", "proxies-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		for _, start := range []func(context.Context, *gatewaySite, string) (*otherProxy, error){startTraefik, startHAProxy} {
			other, err := start(ctx, g, dir)
			if err != nil {
				return err
			}
			defer func() { _ = other.Kill() }()
			b.report.note(other.name + " is version " + other.version + ".")
			if err := enter(other.Replica, other.address); err != nil {
				return err
			}
		}
	}
	return errors.Join(b.race(ctx, "HTTP", httpOverTraefik, web), b.race(ctx, "gRPC", grpcOverTraefik, rpc))
}

// race takes Warren's proxy, alone or followed by Traefik and HAProxy.
func (b *bench) race(ctx context.Context, protocol string, overTraefik float64, contenders []*contender) error {
	for round := range 1 + trafficRounds {
		for _, c := range contenders {
			if err := c.load.addSpell(ctx, c.proxy, c.call, trafficSpell); err != nil {
				return err
			}
			if round == 0 {
				c.load = gatewayLoad{}
			}
		}
	}
	ours := &contenders[0].load
	compare := func(work string, show func(*gatewayLoad) string) row {
		r := row{work: protocol + " through a Gateway: " + work, warren: show(ours)}
		if b.withStock {
			r.stock = show(&contenders[1].load) + " (Traefik), " + show(&contenders[2].load) + " (HAProxy)"
		}
		return r
	}
	rate := compare("requests a second", func(l *gatewayLoad) string { return fmt.Sprintf("%.0f", l.perSecond()) })
	tail := compare("p99", func(l *gatewayLoad) string { return fmt.Sprintf("%.2f ms", l.answered.percentile(99).Seconds()*1000) })
	cpu := compare("proxy CPU a request", (*gatewayLoad).showCPU)
	if b.withStock {
		traefik, haproxy := &contenders[1].load, &contenders[2].load
		faster, costlier := ours.perSecond()/traefik.perSecond(), ours.cpuEach().Seconds()/haproxy.cpuEach().Seconds()
		rate.warren += fmt.Sprintf(", %.2f times Traefik's", faster)
		rate.target, rate.verdict = fmt.Sprint("at least ", overTraefik, " times"), metIf(faster >= overTraefik)
		tail.target, tail.verdict = "at most Traefik's", metIf(ours.answered.percentile(99) <= traefik.answered.percentile(99))
		cpu.warren += fmt.Sprintf(", %.2f times HAProxy's", costlier)
		if protocol == "HTTP" {
			cpu.target, cpu.verdict = fmt.Sprint("at most ", cpuOverHAProxy, " times"), metIf(costlier <= cpuOverHAProxy)
		}
	}
	b.report.add(rate, tail, cpu)
	return nil
}
