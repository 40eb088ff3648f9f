package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const (
	// measuredChanges take a tunnel with 990 bindings to its limit of 1,000 rules.
	measuredChanges = 10
	// changeAftermath is left after each change, for the reconciles that follow from it.
	changeAftermath = time.Second
	// setUpAftermath is left after the other bindings are Ready, because each is reconciled once more 15 s after it was created.
	setUpAftermath  = 16 * time.Second
	mostCPUOfChange = 100 * time.Millisecond
	mostCPUGrowth   = 2
)

var oneChangeScenario = scenario{
	name: "one-change",
	method: fmt.Sprintf("one replica and one Tunnel on the hub's token, whose bindings each have a hostname and a Service. A change is one more binding, for a Service that exists. "+
		"The figure is the mean of %d, of all the CPU time that the replica uses from the create until %s after the binding is Ready.", measuredChanges, changeAftermath),
	run: func(ctx context.Context, b *bench) error { return b.withFleet(ctx, warren{}, changeBesideBindings) },
}

func changeBesideBindings(ctx context.Context, f *fleet) error {
	few := f.bench.sizes.fewObjects
	many := max(f.bench.sizes.manyObjects-measuredChanges, few+measuredChanges)
	f.hub.Cloudflare.Zone.SetPlan(cloudflaresim.Pro)
	site, err := f.openOneTunnel(ctx)
	if err != nil {
		return err
	}
	if err := f.grantHostnames(ctx, many+measuredChanges); err != nil {
		return err
	}
	besideFew, err := f.costOfChange(ctx, site, 0, few)
	if err != nil {
		return err
	}
	besideMany, err := f.costOfChange(ctx, site, few+measuredChanges, many)
	if err != nil {
		return err
	}
	growth := float64(besideMany.cpu) / float64(besideFew.cpu)
	f.bench.report.add(
		row{work: fmt.Sprintf("The hub's CPU for one change beside %d bindings", few), warren: besideFew.String()},
		row{
			work: fmt.Sprintf("The hub's CPU for one change beside %d bindings", many), warren: besideMany.String(),
			target: fmt.Sprintf("at most %d ms", mostCPUOfChange.Milliseconds()), verdict: metIf(besideMany.cpu <= mostCPUOfChange),
		},
		row{
			work: fmt.Sprintf("The CPU beside %d over that beside %d", many, few), warren: fmt.Sprintf("%.1f", growth),
			target: fmt.Sprint("at most ", mostCPUGrowth), verdict: metIf(growth <= mostCPUGrowth),
		},
	)
	return nil
}

// grantHostnames sets the limit of the grant that openTunnels made.
func (f *fleet) grantHostnames(ctx context.Context, limit int) error {
	account := &warrenv1alpha1.ProviderAccount{}
	account.Name = "cloudflare"
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/spec/grants/0/limits","value":{"hostnames":%d}}]`, limit)
	return f.hubClient().Patch(ctx, account, client.RawPatch(types.JSONPatchType, patch))
}

// changeCost is the mean cost of a change. idle is the part of cpu that the replica would have used in that time anyway.
type changeCost struct{ cpu, idle time.Duration }

func (c changeCost) String() string {
	return fmt.Sprintf("%s, of which idling %s", inMilliseconds(c.cpu), inMilliseconds(c.idle))
}

// costOfChange takes a site from the bindings that it has to those that the changes are to be made beside, and makes the changes.
func (f *fleet) costOfChange(ctx context.Context, site tunnelSite, has, beside int) (changeCost, error) {
	if err := site.createServices(ctx, has, beside+measuredChanges); err != nil {
		return changeCost{}, err
	}
	if err := site.createBindings(ctx, has, beside); err != nil {
		return changeCost{}, err
	}
	if err := f.awaitRecords(ctx, site, beside); err != nil {
		return changeCost{}, err
	}
	if err := site.awaitBindings(ctx, beside); err != nil {
		return changeCost{}, err
	}
	if err := observe(ctx, setUpAftermath); err != nil {
		return changeCost{}, err
	}
	idle, idleFor, err := f.cpuDuring(ctx, func() error { return observe(ctx, idleWindow) })
	if err != nil {
		return changeCost{}, err
	}
	busy, busyFor, err := f.cpuDuring(ctx, func() error {
		for i := range measuredChanges {
			if err := site.publishOne(ctx, siteName(beside+i)); err != nil {
				return err
			}
		}
		return nil
	})
	idleShare := float64(idle) / float64(idleFor)
	return changeCost{cpu: busy / measuredChanges, idle: time.Duration(idleShare*float64(busyFor)) / measuredChanges}, err
}

// publishOne creates a binding, and returns when it is Ready and its aftermath has passed.
func (s tunnelSite) publishOne(ctx context.Context, name string) error {
	binding := s.binding(name, name)
	if err := s.server.Create(ctx, binding); err != nil {
		return err
	}
	if err := awaitAtServer(ctx, func() error {
		if err := s.server.Get(ctx, client.ObjectKeyFromObject(binding), binding); err != nil || !isTrue(binding.Status.Conditions) {
			return errors.Join(err, fmt.Errorf("binding %s is not ready: %v", name, binding.Status.Conditions))
		}
		return nil
	}); err != nil {
		return err
	}
	return observe(ctx, changeAftermath)
}

// cpuDuring returns the CPU time that the replicas use while work runs, and how long it runs.
func (f *fleet) cpuDuring(ctx context.Context, work func() error) (cpu, took time.Duration, err error) {
	before, err := f.cpuSoFar(ctx)
	if err != nil {
		return 0, 0, err
	}
	started := time.Now()
	if err := work(); err != nil {
		return 0, 0, err
	}
	took = time.Since(started)
	after, err := f.cpuSoFar(ctx)
	return after - before, took, err
}

func (f *fleet) cpuSoFar(ctx context.Context) (total time.Duration, err error) {
	metrics, err := f.scrape(ctx)
	if err != nil {
		return 0, err
	}
	for _, replica := range metrics.Select("process_cpu_seconds_total", nil) {
		total += time.Duration(float64(replica.Value) * float64(time.Second))
	}
	if total == 0 {
		return 0, errors.New("the replicas report no CPU time")
	}
	return total, nil
}
