package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	ingressBurst, ingressEdits = 200, 50
	editedPath                 = "/edited"

	// The visitors pause between requests, or they would take the cores from what is being timed.
	ingressVisitors, visitorPause = 2, 10 * time.Millisecond
)

var ingressScenario = scenario{
	name: "ingress",
	method: fmt.Sprintf("one cluster has a FleetGateway on Cloudflare and its real proxy, and each Ingress has a hostname. A burst is created one by one, "+
		"and timed from the first create; its calls are counted until every Ingress has its address and the hub has fallen quiet. "+
		"One more Ingress, for a path, is then moved between two Services %d times, each timed from before the edit is sent until a request, "+
		"repeated every millisecond, reaches the other Service. During both, %d visitors ask the proxy for the existing hostnames, with %s between requests.",
		ingressEdits, ingressVisitors, visitorPause),
	run: func(ctx context.Context, b *bench) error { return b.withSite(ctx, b.measureIngresses) },
}

func (b *bench) measureIngresses(ctx context.Context, f *fleet, g *gatewaySite) error {
	site, err := openIngressSite(ctx, f, g)
	if err != nil {
		return err
	}
	var load gatewayLoad
	for _, step := range []struct {
		beside  int
		measure func(context.Context, *ingressSite) error
	}{
		{fewRoutes, b.measureIngressBurst},
		// A tunnel holds 1,000 hostnames, so this burst fills it.
		{b.scaledRoutes(manyRoutes - ingressBurst), b.measureIngressBurst},
		{b.scaledRoutes(manyRoutes), b.measureIngressEdits},
	} {
		if err := site.add(ctx, step.beside-site.ingresses); err != nil {
			return err
		}
		if _, err := site.settle(ctx, 0); err != nil {
			return err
		}
		visit := func(ctx context.Context, n int) error {
			_, err := site.ask(ctx, hostOfIngress(n%step.beside), "/")
			return errors.Join(err, observe(ctx, visitorPause))
		}
		if err := load.add(ctx, site.proxy, ingressVisitors, visit, func() error { return step.measure(ctx, site) }); err != nil {
			return err
		}
	}
	b.reportFailures("Ingresses are added and edited", &load)
	return nil
}

func (b *bench) measureIngressBurst(ctx context.Context, site *ingressSite) error {
	count, beside := b.scaledRoutes(ingressBurst), site.ingresses
	began, callsBefore := time.Now(), len(site.fleet.hub.Cloudflare.Calls())
	if err := site.add(ctx, count); err != nil {
		return err
	}
	took := time.Since(began)
	calls, err := site.settle(ctx, callsBefore)
	if err != nil {
		return err
	}
	b.report.add(
		timeRow(fmt.Sprintf("%d new Ingresses beside %d, from the first create until all are in DNS", count, beside), took, 5*time.Second),
		countRow("Cloudflare calls for them", calls, 10),
	)
	return nil
}

func (b *bench) measureIngressEdits(ctx context.Context, site *ingressSite) error {
	if err := site.server.Create(ctx, site.editedIngress(0)); err != nil {
		return err
	}
	var delays waits
	for i := range ingressEdits {
		delay, err := site.timeEdit(ctx, i+1)
		if err != nil {
			return err
		}
		delays = append(delays, delay)
	}
	b.report.add(row{
		work:   fmt.Sprintf("From editing an Ingress beside %d to its new backend's first answer: median, longest", site.ingresses),
		warren: inMilliseconds(delays.percentile(50)) + ", " + inMilliseconds(delays.longest()),
		target: "median at most 100 ms", verdict: metIf(delays.percentile(50) <= 100*time.Millisecond),
	})
	return nil
}

// editedIngress has a path under the first hostname. It leads to blue in its even revisions, and to green in the odd ones.
func (s *ingressSite) editedIngress(revision int) *networkingv1.Ingress {
	ingress := s.ingress(0, []string{"blue", "green"}[revision%2])
	ingress.Name, ingress.Spec.Rules[0].HTTP.Paths[0].Path = "edited", editedPath
	return ingress
}

// timeEdit fails if any of its requests does.
func (s *ingressSite) timeEdit(ctx context.Context, revision int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	if err := s.server.Patch(ctx, s.editedIngress(revision), client.MergeFrom(s.editedIngress(revision-1))); err != nil {
		return 0, err
	}
	for {
		if pod, err := s.ask(ctx, hostOfIngress(0), editedPath); err != nil || pod == s.pods[revision%2].Name {
			return time.Since(began), err
		}
		if err := observe(ctx, time.Millisecond); err != nil {
			return 0, err
		}
	}
}
