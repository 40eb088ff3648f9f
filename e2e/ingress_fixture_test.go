package e2e

import (
	"fmt"
	"net/http"
	"net/netip"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// The stories' FleetGateway, and so their IngressClass, and the name of its proxy in each cluster.
const (
	publicClass = "public"
	publicProxy = "warren-ingress-public"
)

func fleetGateway(account string) *warrenv1alpha1.FleetGateway {
	return &warrenv1alpha1.FleetGateway{ObjectMeta: named(publicClass), Spec: warrenv1alpha1.FleetGatewaySpec{
		ClusterSelector: &metav1.LabelSelector{}, ProviderAccount: account,
	}}
}

// publicIngress sends a host to port 80 of a Service.
func publicIngress(name, host, service string) *networkingv1.Ingress {
	path := networkingv1.HTTPIngressPath{Path: "/", PathType: new(networkingv1.PathTypePrefix), Backend: networkingv1.IngressBackend{
		Service: &networkingv1.IngressServiceBackend{Name: service, Port: networkingv1.ServiceBackendPort{Number: 80}},
	}}
	rule := networkingv1.IngressRule{Host: host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	return &networkingv1.Ingress{ObjectMeta: named(name), Spec: networkingv1.IngressSpec{IngressClassName: new(publicClass), Rules: []networkingv1.IngressRule{rule}}}
}

// ingressProxy is a running pod of the FleetGateway's proxy, and where it serves its port 80.
type ingressProxy struct {
	place

	address netip.AddrPort
	pod     *rig.Replica
}

func (p place) runIngressProxy() ingressProxy {
	p.t.Helper()
	plain, err := fleet.ReservePort()
	require.NoError(p.t, err)
	secure, err := fleet.ReservePort()
	require.NoError(p.t, err)
	p.awaitPresent(deployment(publicProxy))
	p.setBackendReady(service(publicProxy), true)
	pod, err := p.server.StartGatewayPod(p.t.Context(), client.ObjectKey{Namespace: p.namespace, Name: publicProxy}, unique("pod"),
		fmt.Sprintf("--bind-ports=80=%d,443=%d", plain.Port(), secure.Port()))
	require.NoError(p.t, err)
	p.t.Cleanup(func() {
		assert.NoError(p.t, pod.Kill())
		if p.t.Failed() {
			p.t.Logf("Log of the proxy in %s:\n%s", p.namespace, pod.LogTail())
		}
	})
	return ingressProxy{p, plain, pod}
}

// awaitAnswer takes the name of the pod that is to answer for a host, or else the status code.
func (p ingressProxy) awaitAnswer(host, want string) {
	p.t.Helper()
	eventually(p.t, func(c *assert.CollectT) {
		answer, _ := askHTTP(p.t.Context(), http.DefaultClient, "http://"+p.address.String(), host)
		assert.Equal(c, want, answer, host)
	})
}

// origin is where a tunnel sends requests for this proxy.
func (p ingressProxy) origin() string {
	return fmt.Sprintf("http://%s.%s.svc.cluster.local:80", publicProxy, p.namespace)
}

func (p place) awaitAddress(ingress *networkingv1.Ingress) string {
	p.t.Helper()
	p.await(ingress, func(c *assert.CollectT) { assert.Len(c, ingress.Status.LoadBalancer.Ingress, 1) })
	return ingress.Status.LoadBalancer.Ingress[0].Hostname
}

// awaitClusters takes how many clusters are to be ready, and the reason of each problem.
func (s *story) awaitClusters(gateway *warrenv1alpha1.FleetGateway, ready int32, reasons ...string) {
	s.t.Helper()
	s.hub.await(gateway, func(c *assert.CollectT) {
		var got []string
		for _, problem := range gateway.Status.Problems {
			got = append(got, problem.Reason)
		}
		assert.Equal(c, ready, gateway.Status.ReadyClusters, "%+v", gateway.Status)
		assert.Equal(c, reasons, got, "%+v", gateway.Status)
	})
}
