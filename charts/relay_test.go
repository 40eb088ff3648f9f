//go:build e2e

package charts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const withRelay = "--set=relay.joinToken=warren-join-1.e30"

func TestTheHubListensForRelaysOnlyIfAsked(t *testing.T) {
	assert.NotContains(t, string(output(t, template(t, hub))), "relay")

	all := render(t, hub, "--set=relay.enabled=true,webhooks.enabled=false,metrics.enabled=false,networkPolicy.enabled=true", `--set-json=networkPolicy.egress=[{}]`)
	pod, service := theOne[appsv1.Deployment](t, all, "Deployment").Spec.Template, theOne[corev1.Service](t, all, "Service")
	assert.Subset(t, pod.Spec.Containers[0].Args, []string{"--relay-bind-address=:8444", "--relay-advertise-address=$(POD_IP)"})
	assert.Contains(t, pod.Spec.Containers[0].Ports, corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.StrVal, ContainerPort: 8444})
	assert.Subset(t, pod.Labels, service.Spec.Selector)

	policy, port := theOne[networkingv1.NetworkPolicy](t, all, "NetworkPolicy").Spec, []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromString("relay"))}}
	assert.Contains(t, policy.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: port})
	assert.Contains(t, policy.Egress, networkingv1.NetworkPolicyEgressRule{Ports: port, To: []networkingv1.NetworkPolicyPeer{{PodSelector: &policy.PodSelector}}})
}

func TestTheListenersServiceCanKeepCallersAddresses(t *testing.T) {
	const local = "--set=relay.enabled=true,webhooks.enabled=false,metrics.enabled=false,relay.service.externalTrafficPolicy=Local"
	assert.EqualValues(t, "Local", theOne[corev1.Service](t, render(t, hub, local), "Service").Spec.ExternalTrafficPolicy)
	inside := theOne[corev1.Service](t, render(t, hub, local, "--set=relay.service.type=ClusterIP"), "Service")
	assert.Empty(t, inside.Spec.ExternalTrafficPolicy, "the API server refuses it on this type")
}

func TestASpokeHasARelayOnlyWithAToken(t *testing.T) {
	assert.Empty(t, ofKind[appsv1.Deployment](t, render(t, spoke), "Deployment"))

	all := render(t, spoke, withRelay)
	relay := theOne[appsv1.Deployment](t, all, "Deployment").Spec
	assert.EqualValues(t, 2, *relay.Replicas)
	assert.Zero(t, relay.Strategy.RollingUpdate.MaxUnavailable.IntValue())
	assert.Equal(t, map[string][]string{"warren-system": {"get", "patch"}}, verbsOn(t, all, "Role", "deployments"))
	assert.Empty(t, verbsOn(t, render(t, spoke, withRelay, "--set=relay.followHub=false"), "Role", "deployments"))
	assert.Empty(t, theOne[corev1.Secret](t, render(t, spoke, "--set=relay.externalSecret=true"), "Secret").Data, "only the Secret for the key")
}
