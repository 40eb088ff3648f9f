package main

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

var ngrokWorkload = workload{
	name: "ngrok Services",
	method: "a Service gets a new source range, which is in effect when a watch shows it admitted on the AgentEndpoint, where an agent would read it. " +
		"No agent runs, and the change itself needs no call to ngrok. Each cluster has an ngrok account of its own in a ProviderAccount.",
	period: 2 * time.Second,
	place:  placeNgrokProbes,
	calls:  func(f *fleet) []sim.Call { return f.hub.Ngrok.Calls() },
}

// placeNgrokProbes gives each spoke a Service, and waits until its endpoint is admitted.
func placeNgrokProbes(ctx context.Context, f *fleet) (probes, error) {
	var all probes
	byNamespace := map[string]*probe{}
	for _, s := range f.spokes {
		p := newProbe(s, s.ngrokService(0).Name, s.changeSourceRange)
		all, byNamespace[s.namespace] = append(all, p), p
	}
	if err := onEachVersionInSpokes(ctx, f.bench, &ngrokv1alpha1.AgentEndpoint{}, func(endpoint *ngrokv1alpha1.AgentEndpoint) {
		if p := byNamespace[endpoint.Namespace]; p != nil && endpoint.Status.Admitted != nil {
			p.see(endpoint.Status.Admitted.TrafficPolicy)
		}
	}); err != nil {
		return nil, err
	}
	if err := inParallel(ctx, len(f.spokes), func(ctx context.Context, i int) error {
		s, key := f.spokes[i], f.hub.Ngrok.AddAccount().APIKey
		if err := f.grantOwnAccount(ctx, s, warrenv1alpha1.ProviderNgrok, s.name, map[string]string{"NGROK_API_KEY": key}); err != nil {
			return err
		}
		return s.server.Create(ctx, s.ngrokService(0))
	}); err != nil {
		return nil, err
	}
	return all, all.awaitAnswers(ctx)
}

// changeSourceRange makes a change that the traffic policy of the Service's endpoint must follow.
func (s *spoke) changeSourceRange(ctx context.Context, revision int) error {
	patch := fmt.Appendf(nil, `{"spec":{"loadBalancerSourceRanges":["10.%d.%d.0/24"]}}`, revision/256, revision%256)
	return s.server.Patch(ctx, s.ngrokService(0), client.RawPatch(types.MergePatchType, patch))
}
