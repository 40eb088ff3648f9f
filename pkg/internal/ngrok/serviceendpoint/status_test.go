package serviceendpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestARouteStaysPublishedUntilItGoesOrIsDenied(t *testing.T) {
	const url, host = "tcp://1.tcp.ngrok.io:20000", "1.tcp.ngrok.io"
	agent := func(state endpointState, denied bool) []child {
		c := servedAt(t, url, state)
		c.kind, c.denied = agentKind, denied
		return []child{c}
	}
	at := func(port int32) []corev1.LoadBalancerIngress {
		return []corev1.LoadBalancerIngress{{Hostname: host, Ports: []corev1.PortStatus{{Port: port, Protocol: corev1.ProtocolTCP}}}}
	}
	published, r := at(20000), route{*mustParse(t, url), 1}

	for name, tc := range map[string]struct {
		before, after []corev1.LoadBalancerIngress
		children      []child
	}{
		"never online":                {children: agent(accepted, false)},
		"online":                      {children: agent(online, false), after: published},
		"the agent restarts":          {before: published, children: agent(accepted, false), after: published},
		"the cluster leaves its pool": {before: published, children: agent(refused, false), after: published},
		"its endpoint is replaced":    {before: published, after: published},
		"its grant is withdrawn":      {before: published, children: agent(refused, true)},
		"it replaces another address": {before: at(20001), children: agent(accepted, false)},
	} {
		service := &corev1.Service{Status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: tc.before}}}
		assert.Equal(t, tc.after, ingressOf(service, []route{r}, tc.children, map[endpointURL]string{r.url: host}), name)
	}
}
