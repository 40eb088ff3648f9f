package controller

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
)

// gatherTunnel reads the Gateway's publications, and finds the connectors and agents that serve them.
func (r *reconciliation) gatherTunnel(ctx context.Context, in *translate.Input) (err error) {
	for _, child := range r.proxy.Children() {
		if !dataplane.IsPublication(child) {
			continue
		}
		host := dataplane.HostnameOf(child)
		in.Existing = append(in.Existing, translate.Publication{Hostname: host, TrafficPolicy: policyInForce(child)})
		if ready := dataplane.ReadyOf(child); ready != nil {
			in.Publications[host] = *ready
		}
	}
	in.SignIn = r.proxy.SignIn()
	in.Tunnel, err = r.proxy.FindPeers(ctx)
	return err
}

// policyInForce returns the name of a publication's traffic policy, or "" if it has none or still serves without it.
func policyInForce(publication client.Object) string {
	endpoint, ok := publication.(*ngrokv1alpha1.AgentEndpoint)
	if !ok {
		return ""
	}
	policy, admitted := endpoint.Spec.TrafficPolicy, endpoint.Status.Admitted
	servesWithout := endpoint.Status.ObservedGeneration != endpoint.Generation && admitted != nil && admitted.TrafficPolicy == ""
	if policy == nil || policy.TargetRef == nil || servesWithout {
		return ""
	}
	return policy.TargetRef.Name
}

// publish applies a publication for each hostname. proxyErr is the error from applying the proxy.
func (r *reconciliation) publish(ctx context.Context, result *translate.Result, in *translate.Input, proxyErr error) dataplane.Failures {
	// A Service of the proxy's name may then be someone else's and lead anywhere, so nothing new is published.
	noService := proxyErr != nil && r.service() == nil
	var publications []client.Object
	healthErrs := dataplane.Failures{}
	for _, host := range result.Hosts {
		if noService && !slices.ContainsFunc(in.Existing, func(have translate.Publication) bool { return have.Hostname == host.Name }) {
			continue
		}
		publication := r.publicationFor(host, result)
		healthErrs.Add(host.Name, r.proxy.MarkHealth(ctx, r.scope, publication, result.Backends[host.Name]))
		publications = append(publications, publication)
	}
	failed, _ := r.proxy.Publish(ctx, r.proxy.HoldSignIn(result.Snapshot, publications), len(publications))
	for host, err := range healthErrs {
		failed[host] = cmp.Or(failed[host], err)
	}
	return failed
}

// publicationFor returns the object that publishes a hostname through the provider that the Gateway's parameters choose.
func (r *reconciliation) publicationFor(host translate.Host, result *translate.Result) client.Object {
	if tunnel := result.Parameters.Cloudflare; tunnel != nil {
		return r.proxy.Binding(host, *tunnel)
	}
	return r.proxy.Endpoint(host, result.TrafficPolicy)
}

// amendPublications is for a Gateway that is not accepted, whose publications keep their specs.
// They still follow their backends' health. They also get each annotation whose protection is not in
// force, so that their own controllers take them offline but keep their hostnames.
func (r *reconciliation) amendPublications(ctx context.Context, result *translate.Result) dataplane.Failures {
	failed := dataplane.Failures{}
	for _, have := range r.proxy.Children() {
		if host := dataplane.HostnameOf(have); dataplane.IsPublication(have) && have.GetDeletionTimestamp() == nil {
			failed.Add(host, r.proxy.Amend(ctx, have, result.Unenforced, result.Backends[host]))
		}
	}
	return failed
}
