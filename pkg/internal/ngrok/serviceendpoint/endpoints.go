package serviceendpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	"github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
	"github.com/warren-operator/warren/pkg/internal/annotations"
	"github.com/warren-operator/warren/pkg/internal/hostname"
	"github.com/warren-operator/warren/pkg/internal/names"
	ngrokaccount "github.com/warren-operator/warren/pkg/internal/ngrok/account"
	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
	"github.com/warren-operator/warren/pkg/internal/ngrok/trafficpolicy"
)

const (
	// policyAnnotation names the NgrokTrafficPolicy that an endpoint's inline policy was made from.
	policyAnnotation = "warren.dev/traffic-policy"
	// portAnnotation has the name of the port that an endpoint leads to, as the port's number may change.
	portAnnotation = "warren.dev/port-name"
)

// endpointName is derived from the URL, so that a port that changes keeps its endpoint.
func endpointName(service *corev1.Service, url endpointURL, inner bool) string {
	if inner {
		return fmt.Sprintf("%s-internal-%s", service.Name, names.Digest(url.String())[:8])
	}
	return service.Name + "-" + names.Digest(url.String(), url.Binding)[:8]
}

// innerURL is where a port's CloudEndpoint forwards to. It has the same form as under ngrok-operator.
func innerURL(service *corev1.Service, port int32) endpointURL {
	host := fmt.Sprintf("%s.%s.%s.internal", service.UID, service.Name, service.Namespace)
	return endpointURL{URL: contract.URL{Scheme: "tcp", Host: host, Port: uint16(port)}, Binding: ngrokaccount.Internal} //nolint:gosec // Kubernetes has checked the port.
}

// isInnerHost reports whether a host is that of innerURL, for this Service or an earlier one of the same name.
func isInnerHost(service *corev1.Service, host string) bool {
	uid, rest, _ := strings.Cut(host, ".")
	return len(uid) == len(service.UID) && rest == service.Name+"."+service.Namespace+".internal"
}

// endpointLayout decides which endpoints a Service has.
type endpointLayout struct {
	service       *corev1.Service
	settings      settings
	policy        trafficpolicy.Policy
	clusterDomain string
	// account is the ProviderAccount that the endpoints are to use, if that is known.
	account string
	// addressIDs has ngrok's ID of each port's address, where that is known.
	addressIDs map[int32]string
	children   []child
}

// endpointsFor returns the endpoints that some routes need, and the children to delete. An AgentEndpoint
// and a CloudEndpoint cannot have the same URL, so a change of strategy takes several reconciles.
func (l endpointLayout) endpointsFor(routes []route) (desired []client.Object, stale []child) {
	stale = l.children
	add := func(existing child, endpoint client.Object) {
		if existing.exists() {
			endpoint.SetName(existing.GetName())
			// A reconcile that has no plan knows neither the account nor the address's ID, and must not remove them.
			for _, key := range []string{v1alpha1.ProviderAccountAnnotation, ngrokaccount.AddressIDsAnnotation} {
				if value := cmp.Or(endpoint.GetAnnotations()[key], existing.GetAnnotations()[key]); value != "" {
					endpoint.GetAnnotations()[key] = value
				}
			}
			stale = without(stale, func(c child) bool { return c.Object == existing.Object })
		}
		desired = append(desired, endpoint)
	}
	for i, r := range routes {
		innerRoute := route{innerURL(l.service, r.port), r.port}
		agent, cloud, inner := findChild(l.children, agentKind, r.url), findChild(l.children, cloudKind, r.url), findChild(l.children, agentKind, innerRoute.url)
		isPortsFirst := !slices.ContainsFunc(routes[:i], func(earlier route) bool { return earlier.port == r.port })
		// The inner endpoint stays until its successor is accepted, which keeps the agent running.
		if isPortsFirst && (l.settings.verbose || inner.exists() && !agent.accepted) {
			add(inner, l.agentEndpoint(innerRoute, true))
		}
		// An AgentEndpoint that is online gives way to a CloudEndpoint only once the inner endpoint is online.
		switch useCloud := l.settings.verbose && (inner.online || !agent.online); {
		case useCloud && (cloud.exists() || !agent.exists()):
			add(cloud, l.cloudEndpoint(r))
		case !useCloud && (agent.exists() || !cloud.exists()):
			add(agent, l.agentEndpoint(r, false))
		}
	}
	return desired, stale
}

func (l endpointLayout) objectMeta(r route, inner bool) metav1.ObjectMeta {
	annotated := ngrokaccount.InheritedAnnotations(l.service)
	if l.account != "" {
		annotated[v1alpha1.ProviderAccountAnnotation] = l.account
	}
	if id := l.addressIDs[r.port]; id != "" {
		annotated[ngrokaccount.AddressIDsAnnotation] = id
	}
	if !inner {
		annotated[policyAnnotation] = l.settings.policy
		if name, asks := l.service.Annotations[v1alpha1.AccessPolicyAnnotation]; asks {
			annotated[v1alpha1.AccessPolicyAnnotation] = name
		}
		for _, port := range tcpPorts(l.service) {
			if port.Port == r.port {
				annotated[portAnnotation] = port.Name
			}
		}
	}
	return metav1.ObjectMeta{Name: endpointName(l.service, r.url, inner), Labels: labels.Set{ngrokaccount.ServiceLabel: l.service.Name}, Annotations: annotated}
}

// bindings is empty if the Service does not name the URL's binding and ngrok can infer it.
func (l endpointLayout) bindings(url endpointURL) []string {
	if url.Binding != l.settings.binding && url.Binding != ngrokaccount.Kubernetes {
		return nil
	}
	return []string{url.Binding}
}

func (l endpointLayout) agentEndpoint(r route, inner bool) *ngrokv1alpha1.AgentEndpoint {
	host := hostname.OfService(l.service.Name, l.service.Namespace, l.clusterDomain)
	e := &ngrokv1alpha1.AgentEndpoint{ObjectMeta: l.objectMeta(r, inner), Spec: ngrokv1alpha1.AgentEndpointSpec{
		URL:      r.url.String(),
		Upstream: ngrokv1alpha1.Upstream{URL: fmt.Sprint("tcp://", host, ":", r.port)},
	}}
	if inner {
		return e
	}
	e.Annotations[annotations.NgrokPrefixes[0]+"pooling-enabled"] = strconv.FormatBool(l.settings.pooled)
	e.Spec.Bindings = l.bindings(r.url)
	if policy := l.policy.WithSourceRanges(l.settings.sourceRanges); len(policy) > 0 {
		e.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{Inline: &apiextensionsv1.JSON{Raw: []byte(policy.String())}}
	}
	return e
}

func (l endpointLayout) cloudEndpoint(r route) *ngrokv1alpha1.CloudEndpoint {
	policy := l.policy.WithSourceRanges(l.settings.sourceRanges).WithForwardTo(innerURL(l.service, r.port).String())
	return &ngrokv1alpha1.CloudEndpoint{ObjectMeta: l.objectMeta(r, false), Spec: ngrokv1alpha1.CloudEndpointSpec{
		URL: r.url.String(), Bindings: l.bindings(r.url), PoolingEnabled: &l.settings.pooled,
		TrafficPolicy: &ngrokv1alpha1.CloudTrafficPolicy{Inline: &apiextensionsv1.JSON{Raw: []byte(policy.String())}},
	}}
}
