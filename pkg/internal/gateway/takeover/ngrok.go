package takeover

import (
	"context"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/reconcile"
)

// Host is a hostname in the namespace that asks for it.
type Host struct{ Namespace, Name string }

// Endpoints are the AgentEndpoints and CloudEndpoints that ngrok-operator made of Ingresses, by their hosts.
// The ngrok feature serves them like any others, until the FleetGateway's own endpoints replace them.
type Endpoints map[Host][]client.Object

// ListEndpoints returns none of a kind that the cluster lacks.
func ListEndpoints(ctx context.Context, spoke client.Reader) (Endpoints, error) {
	found := Endpoints{}
	for _, list := range []client.ObjectList{&ngrokv1alpha1.AgentEndpointList{}, &ngrokv1alpha1.CloudEndpointList{}} {
		all, err := reconcile.ListCached(ctx, spoke, list)
		if err != nil && !isMissing(err) {
			return nil, err
		}
		for _, endpoint := range all {
			if name := IngressHostOf(endpoint); name != "" {
				host := Host{endpoint.GetNamespace(), name}
				found[host] = append(found[host], endpoint)
			}
		}
	}
	return found, nil
}

// IngressHostOf returns the host of an endpoint that ngrok-operator made of an Ingress, and "" for
// any other object. The operator labels what it makes, and only its endpoints of Services have an owner.
func IngressHostOf(endpoint client.Object) string {
	hasLabel := slices.ContainsFunc(annotations.NgrokPrefixes, func(prefix string) bool { return endpoint.GetLabels()[prefix+"controller-name"] != "" })
	var url string
	switch typed := endpoint.(type) {
	case *ngrokv1alpha1.AgentEndpoint:
		url = typed.Spec.URL
	case *ngrokv1alpha1.CloudEndpoint:
		url = typed.Spec.URL
	}
	host, isHTTPS := strings.CutPrefix(url, "https://")
	if !hasLabel || !isHTTPS || len(endpoint.GetOwnerReferences()) > 0 {
		return ""
	}
	return strings.TrimSuffix(host, ":443")
}

// Replaced returns the endpoints that have no use left. Internal ones are shared by a namespace's hosts, and so go after the last of those.
func (e Endpoints) Replaced(isReplaced func(Host) bool) (unused []client.Object) {
	hasPublic := map[string]bool{}
	for host := range e {
		hasPublic[host.Namespace] = hasPublic[host.Namespace] || !host.isInternal()
	}
	for host, endpoints := range e {
		if isReplaced(host) || (host.isInternal() && !hasPublic[host.Namespace]) {
			unused = append(unused, endpoints...)
		}
	}
	return slices.DeleteFunc(unused, func(endpoint client.Object) bool { return endpoint.GetDeletionTimestamp() != nil })
}

func (h Host) isInternal() bool {
	name, _, _ := strings.Cut(h.Name, ":")
	return strings.HasSuffix(name, ".internal")
}

// ReadPolicy returns a traffic policy, or nil if there is none. As under ngrok-operator,
// a name means the TrafficPolicy if there is one, and otherwise the NgrokTrafficPolicy.
func ReadPolicy(ctx context.Context, spoke client.Reader, key client.ObjectKey) (*apiextensionsv1.JSON, error) {
	current, older := &ngrokv1.TrafficPolicy{}, &ngrokv1alpha1.NgrokTrafficPolicy{}
	if err := spoke.Get(ctx, key, current); !isMissing(err) {
		return current.Spec.Policy, err
	}
	if err := spoke.Get(ctx, key, older); !isMissing(err) {
		return older.Spec.Policy, err
	}
	return nil, nil
}

func isMissing(err error) bool { return apierrors.IsNotFound(err) || reconcile.IsUnwatched(err) }
