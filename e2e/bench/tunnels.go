package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// serverPoll is the pause between looks at an API server, for a wait that is not timed.
const serverPoll = 500 * time.Millisecond

// tunnelSite is a spoke with a Tunnel of its own name, which is ready.
type tunnelSite struct {
	*spoke
	tunnel cloudflaresim.Tunnel
}

func siteName(i int) string { return fmt.Sprint("site-", i) }

// cloudflareAccount is the name of the ProviderAccount that grantCloudflare makes.
const cloudflareAccount = "cloudflare"

// grantCloudflare gives the hub the simulator's token.
func (f *fleet) grantCloudflare(ctx context.Context, grant warrenv1alpha1.Grant) error {
	name, account := metav1.ObjectMeta{Name: cloudflareAccount}, f.hub.Cloudflare.Account
	return errors.Join(
		f.hubClient().Create(ctx, &corev1.Secret{ObjectMeta: name, StringData: map[string]string{"CLOUDFLARE_API_TOKEN": account.Token}}),
		f.hubClient().Create(ctx, &warrenv1alpha1.ProviderAccount{ObjectMeta: name, Spec: warrenv1alpha1.ProviderAccountSpec{
			Provider: warrenv1alpha1.ProviderCloudflare, SecretRef: warrenv1alpha1.SecretReference{Name: name.Name},
			AccountID: account.ID, Grants: []warrenv1alpha1.Grant{grant},
		}}),
	)
}

// openTunnels gives every spoke a tunnel, on one token that the hub holds.
func (f *fleet) openTunnels(ctx context.Context) ([]tunnelSite, error) {
	if err := f.grantCloudflare(ctx, warrenv1alpha1.Grant{AllowSharing: true}); err != nil {
		return nil, err
	}
	if err := f.runConnectors(ctx); err != nil {
		return nil, err
	}
	sites := make([]tunnelSite, len(f.spokes))
	return sites, inParallel(ctx, len(sites), func(ctx context.Context, i int) (err error) {
		sites[i], err = f.spokes[i].openTunnel(ctx, f.hub.Cloudflare.Account, rig.Zone)
		return err
	})
}

// runConnectors stands in for the tunnels' pods in every spoke.
func (f *fleet) runConnectors(ctx context.Context) error {
	for _, spoke := range f.spokes {
		if err := f.hub.Connectors.RunIn(ctx, spoke.server); err != nil {
			return err
		}
	}
	return nil
}

// openTunnel needs a grant of the account to the spoke.
func (s *spoke) openTunnel(ctx context.Context, account *cloudflaresim.Account, zone string) (tunnelSite, error) {
	site := tunnelSite{spoke: s}
	tunnel := &cloudflarev1alpha2.Tunnel{ObjectMeta: site.meta(s.name), Spec: cloudflarev1alpha2.TunnelSpec{
		Cloudflare: cloudflarev1alpha2.CloudflareDetails{Domain: zone}, NewTunnel: &cloudflarev1alpha2.NewTunnel{Name: s.name},
	}}
	if err := s.server.Create(ctx, tunnel); err != nil {
		return site, err
	}
	err := awaitAtServer(ctx, func() error {
		if err := s.server.Get(ctx, client.ObjectKeyFromObject(tunnel), tunnel); err != nil || !isTrue(tunnel.Status.Conditions) {
			return errors.Join(err, fmt.Errorf("the tunnel of %s is not ready: %v", s.name, tunnel.Status.Conditions))
		}
		return nil
	})
	site.tunnel, _ = account.TunnelNamed(s.name)
	return site, err
}

func isTrue(conditions []metav1.Condition) bool {
	return meta.IsStatusConditionTrue(conditions, warrenv1alpha1.ConditionReady)
}

func awaitAtServer(ctx context.Context, check func() error) error {
	return await(ctx, func() error {
		if err := check(); err != nil {
			return errors.Join(err, observe(ctx, serverPoll))
		}
		return nil
	})
}

func (s tunnelSite) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.namespace, Name: name}
}

// binding publishes a Service under the binding's name.
func (s tunnelSite) binding(name, service string) *cloudflarev1alpha1.TunnelBinding {
	return &cloudflarev1alpha1.TunnelBinding{
		ObjectMeta: s.meta(name), TunnelRef: cloudflarev1alpha1.TunnelRef{Kind: "Tunnel", Name: s.name},
		Subjects: []cloudflarev1alpha1.Subject{{Name: service, Spec: cloudflarev1alpha1.SubjectSpec{FQDN: name + "." + rig.Zone}}},
	}
}

func (s tunnelSite) awaitBindings(ctx context.Context, count int) error {
	return awaitAtServer(ctx, func() error {
		var bindings cloudflarev1alpha1.TunnelBindingList
		if err := s.server.List(ctx, &bindings, client.InNamespace(s.namespace)); err != nil || len(bindings.Items) != count {
			return errors.Join(err, fmt.Errorf("%s has %d bindings, not %d", s.name, len(bindings.Items), count))
		}
		for _, b := range bindings.Items {
			if !isTrue(b.Status.Conditions) {
				return fmt.Errorf("binding %s of %s is not ready: %v", b.Name, s.name, b.Status.Conditions)
			}
		}
		return nil
	})
}

// recordsByTunnel counts the records that point at each tunnel's address.
func (f *fleet) recordsByTunnel() map[string]int {
	counts := map[string]int{}
	for _, record := range f.hub.Cloudflare.Zone.Records() {
		counts[record.Content]++
	}
	return counts
}

func (f *fleet) awaitRecords(ctx context.Context, site tunnelSite, count int) error {
	return await(ctx, func() error {
		if have := f.recordsByTunnel()[site.tunnel.Address()]; have != count {
			return fmt.Errorf("%d of %d hostnames point at %s", have, count, site.name)
		}
		return nil
	})
}

// callsUntilQuiet counts those that follow the first few, of which there must be some.
func (f *fleet) callsUntilQuiet(ctx context.Context, skip int) (count int, err error) {
	err = await(ctx, func() error {
		calls := f.hub.Cloudflare.Calls()[skip:]
		if count = len(calls); count == 0 || time.Since(calls[count-1].Time) < idleWindow {
			return fmt.Errorf("the hub has made %d calls to Cloudflare, and has not fallen quiet", count)
		}
		return nil
	})
	return count, err
}

// budgetRow is about all of a fleet's calls, those of its set-up included.
func (f *fleet) budgetRow(work string) row {
	calls, refused := f.hub.Cloudflare.Calls(), 0
	for _, call := range calls {
		if call.Status == http.StatusTooManyRequests {
			refused++
		}
	}
	return row{
		work: work, target: "no 429", verdict: metIf(refused == 0),
		warren: fmt.Sprintf("%d of %d in %.0f s", refused, len(calls), calls[len(calls)-1].Time.Sub(calls[0].Time).Seconds()),
	}
}
