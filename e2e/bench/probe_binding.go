package main

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

var bindingWorkload = workload{
	name: "Cloudflare bindings",
	method: "a TunnelBinding gets a new target, which is in effect when the simulator has stored it in the tunnel's configuration. " +
		"That includes the time for which Warren gathers changes. Each cluster has one Tunnel, and a Cloudflare account and token of its own in a ProviderAccount.",
	period: 2 * time.Second,
	place:  placeBindingProbes,
	calls:  func(f *fleet) []sim.Call { return f.hub.Cloudflare.Calls() },
}

// probedTunnel is a tunnel with one binding, in a Cloudflare account of its own.
type probedTunnel struct {
	tunnelSite
	cloudflare *cloudflaresim.Account
	binding    *cloudflarev1alpha1.TunnelBinding
	probe      *probe
}

// placeBindingProbes gives each spoke a tunnel and a binding, and waits until they are Ready.
func placeBindingProbes(ctx context.Context, f *fleet) (probes, error) {
	if err := f.runConnectors(ctx); err != nil {
		return nil, err
	}
	tunnels := make([]*probedTunnel, len(f.spokes))
	if err := inParallel(ctx, len(tunnels), func(ctx context.Context, i int) (err error) {
		tunnels[i], err = f.openProbedTunnel(ctx, f.spokes[i])
		return err
	}); err != nil {
		return nil, err
	}

	var all probes
	byID := map[string]*probedTunnel{}
	for _, t := range tunnels {
		all, byID[t.tunnel.ID] = append(all, t.probe), t
	}
	f.hub.Cloudflare.BeforeReply(func(call sim.Call) {
		// A configuration is written with a PUT to .../cfd_tunnel/ID/configurations.
		if t := byID[path.Base(path.Dir(call.Path))]; t != nil && call.Method == http.MethodPut {
			t.showTarget()
		}
	})
	if err := inParallel(ctx, len(tunnels), func(ctx context.Context, i int) error {
		return tunnels[i].server.Create(ctx, tunnels[i].binding)
	}); err != nil {
		return nil, err
	}
	for _, t := range tunnels {
		if err := t.awaitBindings(ctx, 1); err != nil {
			return nil, err
		}
	}
	return all, all.awaitAnswers(ctx)
}

// openProbedTunnel does not create the binding yet.
func (f *fleet) openProbedTunnel(ctx context.Context, s *spoke) (*probedTunnel, error) {
	account, zone := f.hub.Cloudflare.AddAccount(s.name), s.name+".test"
	account.AddZone(zone)
	if err := f.grantOwnAccount(ctx, s, warrenv1alpha1.ProviderCloudflare, account.ID, map[string]string{"CLOUDFLARE_API_TOKEN": account.Token}); err != nil {
		return nil, err
	}
	site, err := s.openTunnel(ctx, account, zone)
	if err != nil {
		return nil, err
	}
	t := &probedTunnel{tunnelSite: site, cloudflare: account, binding: site.binding("web", "web")}
	t.binding.Subjects[0].Spec = cloudflarev1alpha1.SubjectSpec{FQDN: "web." + zone, Target: bindingTarget(0)}
	t.probe = newProbe(s, t.binding.Name, t.retarget)
	return t, nil
}

func bindingTarget(revision int) string { return fmt.Sprint("http://web:", 8000+revision) }

func (t *probedTunnel) retarget(ctx context.Context, revision int) error {
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/subjects/0/spec/target","value":%q}]`, bindingTarget(revision))
	return t.server.Patch(ctx, t.binding.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
}

// showTarget tells the probe where Cloudflare now sends the binding's hostname.
func (t *probedTunnel) showTarget() {
	tunnel, _ := t.cloudflare.TunnelNamed(t.tunnel.Name)
	for _, rule := range tunnel.Ingress {
		if isCatchAll := rule.Hostname == ""; !isCatchAll {
			t.probe.see(rule.Service)
		}
	}
}
