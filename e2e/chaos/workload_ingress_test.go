package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestEveryWronglyServedIngressIsFound(t *testing.T) {
	const class, host = "public", "shop.example.net"
	for name, tc := range map[string]struct {
		spoil func(*gatewayState)
		want  []problem
	}{
		"current":            {func(*gatewayState) {}, nil},
		"no proxy":           {func(g *gatewayState) { g.deployments = nil }, []problem{missing}},
		"two proxies":        {func(g *gatewayState) { g.deployments = append(g.deployments, g.deployments[0]) }, []problem{duplicated}},
		"no address":         {func(g *gatewayState) { g.ingresses[0].Status = networkingv1.IngressStatus{} }, []problem{missing}},
		"an earlier backend": {func(g *gatewayState) { g.routes[0] = proxyFact(class, host, "old") }, []problem{leaked, missing}},
		"an earlier class":   {func(g *gatewayState) { g.ingresses[0].Spec.IngressClassName = new(foreignClass) }, []problem{leaked, leaked, leaked}},
	} {
		t.Run(name, func(t *testing.T) {
			s, child := &spoke{}, metav1.ObjectMeta{Annotations: map[string]string{warrenv1alpha1.FleetGatewayAnnotation: class}}
			ingress, b, tunnel := s.newIngress("shop", class, host, "web"), s.newBinding("shop", "", host), tunnelObject{ObjectMeta: child}
			b.ObjectMeta, tunnel.Status.TunnelID = child, "1"
			ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{Hostname: "1.cfargotunnel.com"}}
			state := gatewayState{
				classes: []string{class}, ingresses: []networkingv1.Ingress{*ingress}, tunnels: []tunnelObject{tunnel}, bindings: []binding{*b},
				deployments: []appsv1.Deployment{{ObjectMeta: child}}, routes: []string{proxyFact(class, host, "web")},
			}
			tc.spoil(&state)

			assert.Equal(t, tc.want, problemsOf(state.compare()))
		})
	}
}
