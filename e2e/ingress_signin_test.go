package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestAnIngressOptsInToAnAccessPolicyAtCloudflare(t *testing.T) {
	t.Parallel()
	s := cloudflareStory(t)
	s.grantCloudflare("main", warrenv1alpha1.Grant{})
	s.allowAccess("main")
	east := s.join("east", eastServer)
	east.runBackend("grafana")
	grafana := annotate(publicIngress("grafana", hostnameOf("grafana"), "grafana"), signInAnnotation, "staff")
	metrics := publicIngress("metrics", hostnameOf("grafana"), "grafana")
	metrics.Spec.Rules[0].HTTP.Paths[0].Path = "/metrics"
	stop := s.expectNeverOpen("grafana")
	east.create(grafana, metrics, publicIngress("shop", hostnameOf("shop"), "grafana"))
	s.hub.create(fleetGateway("main"))
	proxy := east.runIngressProxy()

	t.Log("While the policy is missing, its hostname is closed and others are served.")
	s.awaitVisit("shop", stranger, proxy.origin())
	proxy.awaitAnswer(hostnameOf("grafana"), "503")

	s.hub.create(staffPolicy("staff"))
	assert.Equal(t, "AccessPolicy staff protects "+hostnameOf("grafana"), east.awaitEventReason("AccessPolicyInForce"))
	s.awaitVisit("grafana", staffMember, proxy.origin())
	s.awaitVisit("grafana/metrics", stranger, "")

	t.Log("The proxy's own address is no way around the sign-in.")
	proxy.awaitAnswer(hostnameOf("grafana"), "403")
	proxy.awaitAnswer(hostnameOf("shop"), "grafana")

	stop()
	east.edit(grafana, func() { annotate(grafana, signInAnnotation, warrenv1alpha1.NoAccessPolicy) })
	s.awaitVisit("grafana", stranger, proxy.origin())
	proxy.awaitAnswer(hostnameOf("grafana"), "grafana")
}
