package fleetgateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/gateway/takeover"
	"github.com/warren-operator/warren/pkg/internal/hub/claim"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// handover moves the hostnames of adopted Ingresses from what the predecessor left to the FleetGateway's publications.
type handover struct {
	adoption

	published map[string]publication
	// tunnels are the addresses of the predecessor's tunnels.
	tunnels []string
	// isReady says that the predecessor has stopped, and that the proxy serves the latest snapshot.
	isReady bool
}

func (h host) key() takeover.Host { return takeover.Host{Namespace: h.namespace, Name: h.Name} }

// amend adds to a publication what the predecessor's annotations ask for, and what its takeover needs.
func (o handover) amend(object client.Object, h host) {
	if !o.hosts.Has(h.key()) {
		return
	}
	switch typed := object.(type) {
	case *cloudflarev1alpha1.TunnelBinding:
		o.amendBinding(typed, h)
	case *ngrokv1alpha1.AgentEndpoint:
		o.amendEndpoint(typed, h)
	}
}

func (o handover) amendBinding(binding *cloudflarev1alpha1.TunnelBinding, h host) {
	if binding.TunnelRef.DisableDNSUpdates = h.skipDNS; h.skipDNS || hasOwnRecord(o.published[h.Name], h.namespace) {
		return
	}
	// A hostname takes part in failover only once its record is Warren's.
	delete(binding.Annotations, v1alpha1.FailoverPriorityAnnotation)
	if binding.Annotations[v1alpha1.AdoptRecordAnnotation] = ""; o.isReady {
		binding.Annotations[v1alpha1.AdoptRecordAnnotation] = cmp.Or(strings.Join(o.tunnels, ","), "none")
	}
}

// pauseAdoption returns the annotations that keep a record from being switched to a proxy which has come to refuse its hostname.
func pauseAdoption(unserved publication) map[string]string {
	if hasOwnRecord(unserved, unserved.namespace) {
		return nil
	}
	return map[string]string{v1alpha1.AdoptRecordAnnotation: ""}
}

// hasOwnRecord reports whether a binding is past its takeover, so that its record is like any other.
func hasOwnRecord(existing publication, namespace string) bool {
	if existing.namespace != namespace {
		return false
	}
	_, isAdopting := existing.object.GetAnnotations()[v1alpha1.AdoptRecordAnnotation]
	return !isAdopting || (existing.hasReported && existing.err == nil)
}

func (o handover) amendEndpoint(endpoint *ngrokv1alpha1.AgentEndpoint, h host) {
	endpoint.Spec.Description = h.ngrok.Description
	if h.ngrok.Metadata != "" {
		quoted, _ := json.Marshal(h.ngrok.Metadata) //nolint:errchkjson // A string cannot fail.
		endpoint.Spec.Metadata = &apiextensionsv1.JSON{Raw: quoted}
	}
	if h.ngrok.Pooling {
		endpoint.Annotations[annotations.NgrokPrefixes[0]+"pooling-enabled"] = "true"
	}
	// The endpoint is in the proxy's namespace, from where it cannot name the policy.
	if policy := o.policies[client.ObjectKey{Namespace: h.namespace, Name: h.ngrok.TrafficPolicy}]; policy != nil {
		endpoint.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{Inline: policy.DeepCopy()}
	}
}

// mustWait reports whether a host stays with ngrok-operator's endpoints for now. A CloudEndpoint has to
// hold its URL first, because only then does deleting it take the operator's endpoint at ngrok offline.
func (r *reconciliation) mustWait(o handover, h host) bool {
	endpoints := o.endpoints[h.key()]
	if len(endpoints) == 0 || o.published[h.Name].object != nil {
		return false
	}
	return !o.isReady || slices.ContainsFunc(endpoints, func(endpoint client.Object) bool {
		if _, isCloud := endpoint.(*ngrokv1alpha1.CloudEndpoint); !isCloud {
			return false
		}
		scope, err := r.scope.For(endpoint)
		isUnclaimed := err != nil || len(r.Claims.HeldBy(claim.HolderOf(scope), v1alpha1.ClaimURL)) == 0
		if isUnclaimed {
			r.scope.RequeueAfter(takeoverPoll)
		}
		return isUnclaimed
	})
}

// deleteReplaced deletes ngrok-operator's endpoints of the hosts that have the FleetGateway's, which then get their URLs.
func (r *reconciliation) deleteReplaced(ctx context.Context, o handover, served []host) error {
	if !o.isReady || len(o.endpoints) == 0 {
		return nil
	}
	replaced := map[takeover.Host]bool{}
	for _, h := range served {
		replaced[h.key()] = o.published[h.Name].namespace == h.namespace
	}
	unused := o.endpoints.Replaced(func(host takeover.Host) bool { return replaced[host] })
	if len(unused) == 0 {
		return nil
	}
	if err := r.scope.ConfirmDeletion(ctx); err != nil {
		return err
	}
	return errors.Join(r.scope.Parallel(min(len(unused), publishBatch), func(scope *reconcile.Scope, i int) error {
		return client.IgnoreNotFound(scope.Client.Delete(ctx, unused[i].DeepCopyObject().(client.Object), client.Preconditions{UID: new(unused[i].GetUID())}))
	})...)
}
