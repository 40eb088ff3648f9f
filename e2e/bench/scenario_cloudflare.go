package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var cloudflareScenarios = []scenario{bindingsScenario, signInScenario, failoverScenario, hostnamesScenario, distantHubScenario, oneChangeScenario}

var bindingsScenario = scenario{
	name: "bindings",
	method: "one replica and a ready Tunnel; the Services exist, and their bindings are created one after another. Cloudflare is simulated, and answers at once. " +
		"Calls and writes are counted until every binding is Ready and the hub has fallen quiet. Writes are attempts in the audit log, events included.",
	run: func(ctx context.Context, b *bench) error {
		got, err := measure(ctx, b, warren{}, publishBindings)
		if err != nil {
			return err
		}
		b.report.add(
			timeRow(fmt.Sprintf("%d bindings, from the first create until all are in DNS", b.sizes.fewObjects), got.took, 4*time.Second),
			countRow("Cloudflare calls for them", got.calls, 25),
			row{work: "Connector rollouts for them", warren: fmt.Sprint(got.rollouts), target: "0", verdict: metIf(got.rollouts == 0)},
			countRow("Writes to the spoke for them", got.writes, 400),
			countRow("Cloudflare calls after a restart", got.callsAfterRestart, 8),
		)
		return nil
	},
}

func timeRow(work string, took, limit time.Duration) row {
	return row{work: work, warren: inSeconds(took), target: fmt.Sprintf("at most %.0f s", limit.Seconds()), verdict: metIf(took <= limit)}
}

func countRow(work string, count, limit int) row {
	return row{work: work, warren: fmt.Sprint(count), target: fmt.Sprint("at most ", limit), verdict: metIf(count <= limit)}
}

// publication is what a burst of bindings cost.
type publication struct {
	took                                       time.Duration
	calls, rollouts, writes, callsAfterRestart int
}

func publishBindings(ctx context.Context, f *fleet) (got publication, err error) {
	if err := f.establish(ctx, 1, 1); err != nil {
		return got, err
	}
	sites, err := f.openTunnels(ctx)
	if err != nil {
		return got, err
	}
	site, count := sites[0], f.bench.sizes.fewObjects
	if err := inParallel(ctx, count, func(ctx context.Context, i int) error {
		return site.server.Create(ctx, &corev1.Service{ObjectMeta: site.meta(siteName(i)), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	}); err != nil {
		return got, err
	}

	started, callsBefore := time.Now(), len(f.hub.Cloudflare.Calls())
	for i := range count {
		if err := site.server.Create(ctx, site.binding(siteName(i), siteName(i))); err != nil {
			return got, err
		}
	}
	if err := f.awaitRecords(ctx, site, count); err != nil {
		return got, err
	}
	got.took = time.Since(started)

	if err := site.awaitBindings(ctx, count); err != nil {
		return got, err
	}
	if got.calls, err = f.callsUntilQuiet(ctx, callsBefore); err != nil {
		return got, err
	}
	if got.writes, got.rollouts, err = site.changesSince(ctx, started); err != nil {
		return got, err
	}
	got.callsAfterRestart, err = f.callsOfRestart(ctx)
	return got, err
}

// changesSince counts every change to the connectors' Deployment as a rollout.
func (s tunnelSite) changesSince(ctx context.Context, since time.Time) (writes, rollouts int, err error) {
	connectors := &appsv1.Deployment{}
	if err := s.server.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: s.name}, connectors); err != nil {
		return 0, 0, err
	}
	events, err := s.server.Writes()
	events = slices.DeleteFunc(events, func(e auditv1.Event) bool {
		return e.User.Username != s.account.User || e.RequestReceivedTimestamp.Time.Before(since)
	})
	return len(events), int(connectors.Generation - 1), err
}

func (f *fleet) callsOfRestart(ctx context.Context) (int, error) {
	before := len(f.hub.Cloudflare.Calls())
	if err := terminateBusiest(ctx, f); err != nil {
		return 0, err
	}
	if err := f.establish(ctx, 1, 0); err != nil {
		return 0, err
	}
	return f.callsUntilQuiet(ctx, before)
}
