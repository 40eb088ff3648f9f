package fleetgateway

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokingressv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/ingress/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/dataplane"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// publishBatch is how many publications one reconcile writes, so that the next snapshot never waits long.
const publishBatch = 128

// publication is an existing TunnelBinding or AgentEndpoint.
type publication struct {
	object client.Object
	// namespace is the one on whose behalf it was made.
	namespace string
	// isServed says that the tunnel has its rule, or that the agent may bind it. That lasts through a grace period.
	isServed bool
	// hasReported is false until its controller has seen it as it is now. err is then why it is not ready.
	hasReported bool
	err         error
	// address is the name that the hostname's DNS record leads to, if that is known.
	address string
}

func hasPublicationIn(children []client.Object, namespace string) bool {
	return slices.ContainsFunc(children, func(child client.Object) bool {
		return dataplane.IsPublication(child) && child.GetNamespace() == namespace
	})
}

// readPublications returns them by hostname.
func (r *reconciliation) readPublications(ctx context.Context) map[string]publication {
	all, tunnelAddress := map[string]publication{}, ""
	if tunnel := r.tunnel(); tunnel != nil && tunnel.Status.TunnelID != "" {
		tunnelAddress = tunnel.Status.TunnelID + ".cfargotunnel.com"
	}
	for _, child := range r.proxy.Children() {
		if !dataplane.IsPublication(child) || child.GetDeletionTimestamp() != nil {
			continue
		}
		name := dataplane.HostnameOf(child)
		found := publication{object: child, namespace: child.GetAnnotations()[v1alpha1.OnBehalfOfAnnotation], hasReported: dataplane.ReadyOf(child) != nil}
		switch typed := child.(type) {
		case *cloudflarev1alpha1.TunnelBinding:
			found.isServed, found.address = len(typed.Status.Services) > 0, tunnelAddress
			found.err = reconcile.ErrorFromConditions(name, typed.Generation, typed.Status.Conditions)
		case *ngrokv1alpha1.AgentEndpoint:
			found.isServed, found.address = typed.Status.Admitted != nil, r.addressAtNgrok(ctx, typed)
			found.err = reconcile.ErrorFromConditions(name, typed.Generation, typed.Status.Conditions)
		}
		all[name] = found
	}
	return all
}

// addressAtNgrok returns the target for a custom domain's CNAME, and otherwise the hostname itself.
func (r *reconciliation) addressAtNgrok(ctx context.Context, endpoint *ngrokv1alpha1.AgentEndpoint) string {
	domain, ref := &ngrokingressv1alpha1.Domain{}, endpoint.Status.DomainRef
	if ref == nil || r.scope.Client.Get(ctx, client.ObjectKey{Namespace: endpoint.Namespace, Name: ref.Name}, domain, client.UnsafeDisableDeepCopy) != nil {
		return ""
	}
	return cmp.Or(domain.Status.CNAMETarget, strings.TrimPrefix(dataplane.HostnameOf(endpoint), "*."))
}

// parameters say how hostnames are published, as those of a Gateway would.
func (r *reconciliation) parameters() translate.Parameters {
	accessLog := r.gateway != nil && r.gateway.Spec.AccessLog
	if r.installed.Provider == v1alpha1.ProviderNgrok {
		return translate.Parameters{AccessLog: accessLog, Ngrok: true}
	}
	return translate.Parameters{AccessLog: accessLog, Cloudflare: &cloudflarev1alpha1.TunnelRef{Kind: "Tunnel", Name: r.tunnelName()}}
}

// tunnelName differs from the proxy's, because a Tunnel's Deployment and Secret have its name.
func (r *reconciliation) tunnelName() string {
	return names.Fit("warren-tunnel-"+r.name, validation.LabelValueMaxLength)
}

// tunnel returns the Tunnel as the cache has it, or nil.
func (r *reconciliation) tunnel() *cloudflarev1alpha2.Tunnel {
	return dataplane.Child[*cloudflarev1alpha2.Tunnel](r.proxy, r.tunnelName())
}

// applyTunnel returns why the tunnel cannot serve. ngrok needs none: its feature runs an agent while there are endpoints.
func (r *reconciliation) applyTunnel(ctx context.Context, granted grants) error {
	if r.parameters().Cloudflare == nil {
		return granted.none
	}
	have, want := r.tunnel(), &cloudflarev1alpha2.Tunnel{ObjectMeta: r.proxy.Meta(r.tunnelName())}
	r.proxy.Keep(want)
	want.Spec.NewTunnel = &cloudflarev1alpha2.NewTunnel{Name: r.name + "-" + r.scope.Member.Name}
	if have != nil {
		want.Spec.Cloudflare.Domain = have.Spec.Cloudflare.Domain
	}
	if granted.none == nil {
		want.Spec.Cloudflare.Domain = chooseZone(r.account.Status.Zones, want.Spec.Cloudflare.Domain, granted)
	}
	if want.Spec.Cloudflare.Domain == "" {
		return cmp.Or(granted.none, failure.Waiting("ZoneNotFound", "ProviderAccount %s sees no zone yet; see its status", r.installed.ProviderAccount))
	}
	if at := r.installed.WithdrawAt; at != nil {
		// This tells the spoke's administrator, and its removal has the Tunnel reconciled when the cluster is selected again.
		want.Annotations[v1alpha1.WithdrawAtAnnotation] = at.UTC().Format(time.RFC3339)
	}
	if err := cmp.Or(dataplane.ExplainCRDMissing(r.proxy.Apply(ctx, want)), granted.none); err != nil {
		return err
	}
	have = cmp.Or(have, want)
	return reconcile.ErrorFromConditions("Tunnel "+have.Name, have.Generation, have.Status.Conditions)
}

// chooseZone picks the zone that a Tunnel must name. It only says in which account the tunnel is, and hostnames may be in any zone there.
func chooseZone(zones []string, current string, granted grants) string {
	if len(zones) == 0 || slices.Contains(zones, current) {
		return current
	}
	return zones[max(0, slices.IndexFunc(zones, func(zone string) bool { return granted.AllowsSomeNameIn("", zone) }))]
}

// publish applies a publication for each hostname. Unless mayAdd is set, it applies only those that exist.
func (r *reconciliation) publish(ctx context.Context, p *plan, moving handover, mayAdd bool) dataplane.Failures {
	hosts := slices.DeleteFunc(slices.Clone(p.hosts), func(h host) bool {
		return (!mayAdd && moving.published[h.Name].object == nil) || r.mustWait(moving, h)
	})
	objects := make([]client.Object, len(hosts))
	healthErrs := r.scope.Parallel(len(hosts), func(scope *reconcile.Scope, i int) error {
		objects[i] = r.publicationOf(hosts[i])
		moving.amend(objects[i], hosts[i])
		// A hostname that no other cluster shares cannot move, so the hub need not watch its backends.
		if hosts[i].priority == "" {
			return nil
		}
		return r.proxy.MarkHealth(ctx, scope, objects[i], hosts[i].backends)
	})
	failed, more := r.proxy.Publish(ctx, r.proxy.HoldSignIn(p.snapshot, objects), publishBatch)
	if more {
		r.requeue(ctx)
	}
	for i, err := range healthErrs {
		failed.Add(hosts[i].Name, cmp.Or(failed[hosts[i].Name], err))
	}
	for _, kept := range p.unserved {
		// With no backends, it gives way to another cluster that shares its hostname.
		r.proxy.Keep(kept.object)
		failed.Add(dataplane.HostnameOf(kept.object), r.proxy.Amend(ctx, kept.object, pauseAdoption(kept), translate.Backends{}))
	}
	return failed
}

func (r *reconciliation) publicationOf(h host) (object client.Object) {
	sharingKey, sharing := v1alpha1.FailoverPriorityAnnotation, h.priority
	if tunnel := r.parameters().Cloudflare; tunnel != nil {
		object = r.proxy.Binding(h.Host, *tunnel)
	} else {
		object, sharingKey, sharing = r.proxy.Endpoint(h.Host, ""), annotations.NgrokPrefixes[0]+"pooling-enabled", "true"
	}
	if object.GetAnnotations()[v1alpha1.OnBehalfOfAnnotation] = h.namespace; h.priority != "" {
		object.GetAnnotations()[sharingKey] = sharing
	}
	return object
}
