package dataplane

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/conditions"
	"github.com/warren-operator/warren/pkg/internal/failure"
	"github.com/warren-operator/warren/pkg/internal/gateway/translate"
	"github.com/warren-operator/warren/pkg/internal/names"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Each hostname has a publication: a TunnelBinding or an AgentEndpoint, which its
// own controller serves as it would a user's, under the same claims and grants.

// The CRDs of publications. A proxy runs without them.
const (
	BindingCRD       = "tunnelbindings.networking.cfargotunnel.com"
	AgentEndpointCRD = "agentendpoints.ngrok.k8s.ngrok.com"
)

// IsPublication reports whether a child publishes a hostname.
func IsPublication(child client.Object) bool {
	_, isBinding := child.(*cloudflarev1alpha1.TunnelBinding)
	_, isEndpoint := child.(*ngrokv1alpha1.AgentEndpoint)
	return isBinding || isEndpoint
}

// HostnameOf returns the hostname of a publication, and "" for any other child.
func HostnameOf(publication client.Object) string {
	if endpoint, ok := publication.(*ngrokv1alpha1.AgentEndpoint); ok {
		return strings.TrimPrefix(endpoint.Spec.URL, "https://")
	}
	if binding, ok := publication.(*cloudflarev1alpha1.TunnelBinding); ok && len(binding.Subjects) > 0 {
		return binding.Subjects[0].Spec.FQDN
	}
	return ""
}

// ReadyOf returns a publication's Ready condition, or nil if it has yet to report or is being deleted.
func ReadyOf(publication client.Object) *metav1.Condition {
	var list []metav1.Condition
	switch typed := publication.(type) {
	case *cloudflarev1alpha1.TunnelBinding:
		list = typed.Status.Conditions
	case *ngrokv1alpha1.AgentEndpoint:
		list = typed.Status.Conditions
	}
	if publication.GetDeletionTimestamp() != nil {
		return nil
	}
	return conditions.CurrentReady(list, publication.GetGeneration())
}

// Binding returns the publication of a hostname through Cloudflare.
func (p *Proxy) Binding(host translate.Host, tunnel cloudflarev1alpha1.TunnelRef) *cloudflarev1alpha1.TunnelBinding {
	// The proxy's certificate is for the public hostname and not for the Service's, so it cannot be verified.
	return &cloudflarev1alpha1.TunnelBinding{ObjectMeta: p.publicationMeta(host), TunnelRef: tunnel, Subjects: []cloudflarev1alpha1.Subject{{
		Name: p.ProxyName(), Spec: cloudflarev1alpha1.SubjectSpec{FQDN: host.Name, Target: p.origin(host), NoTLSVerify: host.TLS},
	}}}
}

// Endpoint returns the publication of a hostname through ngrok. trafficPolicy may be empty.
func (p *Proxy) Endpoint(host translate.Host, trafficPolicy string) *ngrokv1alpha1.AgentEndpoint {
	endpoint := &ngrokv1alpha1.AgentEndpoint{ObjectMeta: p.publicationMeta(host), Spec: ngrokv1alpha1.AgentEndpointSpec{
		URL: "https://" + host.Name, Upstream: ngrokv1alpha1.Upstream{URL: p.origin(host)},
	}}
	if trafficPolicy != "" {
		endpoint.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{TargetRef: &ngrokv1alpha1.ObjectRef{Name: trafficPolicy}}
		for _, prefix := range annotations.NgrokPrefixes {
			delete(endpoint.Annotations, prefix+translate.TrafficPolicy) // An endpoint refuses the annotation.
		}
	}
	if host.GRPC {
		endpoint.Spec.Upstream.Protocol = "http2"
	}
	return endpoint
}

func (p *Proxy) publicationMeta(host translate.Host) metav1.ObjectMeta {
	object := p.Meta(p.ProxyName() + "-" + names.Digest(host.Name))
	if host.AccessPolicy != "" {
		object.Annotations[v1alpha1.AccessPolicyAnnotation] = host.AccessPolicy
	}
	return object
}

func (p *Proxy) origin(host translate.Host) string {
	scheme := "http://"
	if host.TLS {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(p.ServerName(), strconv.Itoa(int(host.Port)))
}

// Publish applies up to limit of the publications that are not known to be up to date, and keeps the rest. more
// says that it has left some for another reconcile. It is false if all failed, so that failures back off.
func (p *Proxy) Publish(ctx context.Context, publications []client.Object, limit int) (failed Failures, more bool) {
	p.Keep(publications...)
	outdated := p.outdated(publications)
	if more = len(outdated) > limit; more {
		// In a fixed order, publications that keep failing would keep the others from their turn.
		rand.Shuffle(len(outdated), func(i, j int) { outdated[i], outdated[j] = outdated[j], outdated[i] })
		outdated = outdated[:limit]
	}
	failed = Failures{}
	var crdMissing error
	for i, err := range p.scope.Parallel(len(outdated), func(scope *reconcile.Scope, i int) error { return p.applyInOrder(ctx, scope, outdated[i:i+1]) }) {
		if reconcile.IsUnwatched(err) {
			crdMissing = cmp.Or(crdMissing, ExplainCRDMissing(err))
			err = crdMissing
		}
		failed.Add(HostnameOf(outdated[i]), err)
	}
	return failed, more && len(failed) < limit
}

// ExplainCRDMissing gives the remedy for an error that says a provider's kind is not served. It returns any other error as it is.
func ExplainCRDMissing(err error) error {
	if !reconcile.IsUnwatched(err) {
		return err
	}
	return failure.Stalled("CRDMissing", "the tunnel's feature is not running in this cluster; see the MemberCluster: %w", err)
}

// Amend keeps a publication's spec as it is. It adds some annotations, and has the publication follow its backends' health.
func (p *Proxy) Amend(ctx context.Context, have client.Object, added map[string]string, backends translate.Backends) error {
	want := have.DeepCopyObject().(client.Object)
	want.SetFinalizers(nil) // The finalizers are for the publication's own controller to manage.
	maps.Copy(want.GetAnnotations(), added)
	err := p.MarkHealth(ctx, p.scope, want, backends)
	if !maps.Equal(want.GetAnnotations(), have.GetAnnotations()) {
		err = cmp.Or(p.applyChild(ctx, p.scope, want), err)
	}
	return err
}

// MarkHealth sets or removes NoReadyBackendAnnotation on a publication. If the endpoints cannot be read,
// the annotation stays as it is stored, so that the hub's own failure moves no hostname.
func (p *Proxy) MarkHealth(ctx context.Context, scope *reconcile.Scope, publication client.Object, backends translate.Backends) error {
	const key = v1alpha1.NoReadyBackendAnnotation
	delete(publication.GetAnnotations(), key)
	// An endpoint in no pool cannot fail over, so the hub need not watch its backends.
	_, isBinding := publication.(*cloudflarev1alpha1.TunnelBinding)
	if pooling, _ := annotations.Ngrok(publication.GetAnnotations(), "pooling-enabled"); !isBinding && pooling == "" {
		return nil
	}
	ready, err := hasReadyBackend(ctx, scope, backends)
	if err != nil {
		stored := p.byKey[keyOf(publication)]
		ready = stored == nil || stored.GetAnnotations()[key] == ""
	}
	if !ready {
		publication.GetAnnotations()[key] = "true"
	}
	return err
}

// hasReadyBackend stops at the first ready backend, so that only the backends which decide the answer are watched.
func hasReadyBackend(ctx context.Context, scope *reconcile.Scope, backends translate.Backends) (bool, error) {
	if backends.AlwaysHealthy {
		return true, nil
	}
	for _, service := range backends.Services {
		if ready, err := scope.HasReadyEndpoint(ctx, service); ready || err != nil {
			return ready, err
		}
	}
	return false, nil
}
