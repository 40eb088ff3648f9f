package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// signInCreationTime is about how long kubectl takes to apply that many objects to a distant cluster.
const signInCreationTime = 2500 * time.Millisecond

var signInScenario = scenario{
	name: "sign-in",
	method: "one replica, a ready Tunnel and an AccessPolicy for a wildcard that nothing uses yet; bindings for names under it are created one after another, over 2.5 s. " +
		"Cloudflare is simulated, and answers at once. The time ends when every hostname admits a member of staff and refuses a stranger. " +
		"All calls to Cloudflare are counted, until every binding is Ready and the hub has fallen quiet.",
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, publishBehindSignIn) },
}

func publishBehindSignIn(ctx context.Context, f *fleet) error {
	if err := f.establish(ctx, 1, 1); err != nil {
		return err
	}
	if err := f.hubClient().Create(ctx, &warrenv1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Name: "staff"}, Spec: warrenv1alpha1.AccessPolicySpec{
		Hostnames: []string{"*." + rig.Zone}, Allow: warrenv1alpha1.AccessAllow{EmailDomains: []string{rig.Zone}},
	}}); err != nil {
		return err
	}
	sites, err := f.openTunnels(ctx)
	if err != nil {
		return err
	}
	site, count := sites[0], f.bench.sizes.fewObjects

	started, callsBefore := time.Now(), len(f.hub.Cloudflare.Calls())
	pace := time.NewTicker(signInCreationTime / time.Duration(count))
	defer pace.Stop()
	for i := range count {
		<-pace.C
		binding := site.binding(siteName(i), "web")
		binding.Subjects[0].Spec.Target = "http://web:80"
		if err := site.server.Create(ctx, binding); err != nil {
			return err
		}
	}
	if err := f.awaitRecords(ctx, site, count); err != nil {
		return err
	}
	for i := range count {
		host := siteName(i) + "." + rig.Zone
		if origin, err := f.hub.Cloudflare.Visit(host, "/", cloudflaresim.Visitor{Email: "staff@" + rig.Zone}); origin != "http://web:80" {
			return fmt.Errorf("%s has a record, and sends staff to %q: %w", host, origin, err)
		}
		if _, err := f.hub.Cloudflare.Visit(host, "/", cloudflaresim.Visitor{}); err == nil {
			return fmt.Errorf("%s admits a stranger", host)
		}
	}
	took := time.Since(started)

	if err := site.awaitBindings(ctx, count); err != nil {
		return err
	}
	calls, err := f.callsUntilQuiet(ctx, callsBefore)
	if err != nil {
		return err
	}
	f.bench.report.add(
		timeRow(fmt.Sprintf("%d hostnames under one AccessPolicy, from the first create until all are behind sign-in", count), took, 5*time.Second),
		countRow("Cloudflare calls for them", calls, 15),
	)
	return nil
}
