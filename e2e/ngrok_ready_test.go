package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
)

func TestAnAgentEndpointIsReadyOnlyAtAPortThatItsServiceAnswersOn(t *testing.T) {
	t.Parallel()
	_, east := newNgrokStory(t)
	web, host := agentEndpoint("web", "https://web.ngrok.app"), "web."+east.namespace+".svc.cluster.local"
	web.Spec.Upstream.URL = host + ":80"
	east.create(web)
	east.runAgent()
	east.awaitVerdict(web, "ServiceNotFound")

	wrong := service("web", 81)
	east.create(wrong)
	assert.Contains(t, east.awaitVerdict(web, "PortNotFound"), "no TCP port 80")
	east.traffic().awaitOnline(web.Spec.URL, 1)

	east.remove(wrong)
	east.create(&corev1.Service{ObjectMeta: named("web"), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("http")}},
	}}, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: "web", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
	})
	east.await(web, func(c *assert.CollectT) {
		require.NotNil(c, web.Status.Admitted)
		assert.Equal(c, "http://"+host+":8080", web.Status.Admitted.Upstream.URL)
	})
	east.awaitVerdict(web, "")
}

func TestAnEndpointDoesNotServeOnWithAPolicyThatAMissingOneReplaces(t *testing.T) {
	t.Parallel()
	_, east := newNgrokStory(t)
	ref := func(name string) *ngrokv1alpha1.ObjectRef { return &ngrokv1alpha1.ObjectRef{Name: name} }
	agent, cloud := agentEndpoint("web", "https://web.ngrok.app"), cloudEndpoint("hello", "https://hello.ngrok.app", "")
	agent.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{TargetRef: ref("open")}
	cloud.Spec.TrafficPolicy = &ngrokv1alpha1.CloudTrafficPolicy{TargetRef: ref("open")}
	open := trafficPolicy("open", answer)
	east.create(open, agent, cloud)
	east.runAgent()
	east.awaitVerdict(agent, "")
	east.awaitVerdict(cloud, "")

	// The last version of the policy that they name stays in force.
	east.remove(open)
	east.awaitVerdict(agent, "TrafficPolicyError")
	east.awaitVerdict(cloud, "TrafficPolicyError")
	east.traffic().awaitOnline(agent.Spec.URL, 1)
	east.traffic().awaitOnline(cloud.Spec.URL, 1)

	east.edit(agent, func() { agent.Spec.TrafficPolicy.TargetRef = ref("login") })
	east.edit(cloud, func() { cloud.Spec.TrafficPolicy.TargetRef = ref("login") })
	east.traffic().awaitOnline(agent.Spec.URL, 0)
	east.traffic().awaitOnline(cloud.Spec.URL, 0)
}

func TestAnEndpointGoesOfflineWhenNgrokRefusesAPolicyThatAddsALogin(t *testing.T) {
	t.Parallel()
	_, east := newNgrokStory(t)
	web := agentEndpoint("web", "https://web.ngrok.app")
	web.Spec.TrafficPolicy = &ngrokv1alpha1.TrafficPolicy{Inline: rawJSON(`{"on_http_request": [{"actions": [{"type": "log"}]}]}`)}
	east.create(web)
	east.runAgent()
	east.awaitVerdict(web, "")

	east.edit(web, func() {
		web.Spec.TrafficPolicy.Inline = rawJSON(`{"on_http_request": [{"actions": [{"type": "oauth", "config": {"provider": "google"}}, {"type": "logg"}]}]}`)
	})

	assert.Contains(t, east.awaitVerdict(web, "TrafficPolicyError"), "logg")
	east.traffic().awaitOnline(web.Spec.URL, 0)
}

func TestARefusedURLNamesTheCloudEndpointThatHoldsIt(t *testing.T) {
	t.Parallel()
	s, east := newNgrokStory(t)
	const url = "https://shop.internal"
	byHand, err := s.Ngrok.Account.CreateCloudEndpoint(url, answer, false)
	require.NoError(t, err)
	agent, cloud := agentEndpoint("shop", url), cloudEndpoint("shop", url, answer)

	east.create(agent)
	east.runAgent()
	message := east.awaitVerdict(agent, "URLInUse")
	east.remove(agent)
	east.create(cloud)

	for _, message := range []string{message, east.awaitVerdict(cloud, "URLInUse")} {
		assert.Contains(t, message, "held by a cloud endpoint that Warren did not make")
		assert.Contains(t, message, "ERR_NGROK_")
		assert.NotContains(t, message, byHand.ID)
	}
	assert.Zero(t, s.ngrokCalls(http.MethodDelete, "/endpoints"))
}

// failToPull plays the ReplicaSet controller and the kubelet for a Deployment whose image does not exist.
func (p place) failToPull(name string) {
	p.t.Helper()
	workload := deployment(name)
	p.awaitPresent(workload)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: workload.Spec.Template.Labels}, Spec: workload.Spec.Template.Spec}
	p.create(pod)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, Image: pod.Spec.Containers[0].Image,
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}},
	}}
	require.NoError(p.t, p.server.Status().Update(p.t.Context(), pod))
}

func TestAnAgentOrAProxyThatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	s, server := newStoryWith(t, noSync), sharedGatewayServer(t)
	east := s.newSpoke("east", server)
	s.terminal(server).add(east)
	postgres, g := ngrokService("postgres", 5432), planGatewayFixture(east.place)
	east.create(postgres)
	g.put(g.place, "Gateway", "edge", "{gatewayClassName: warren, listeners: ["+webListener+"]}")

	east.failToPull(east.awaitAgentName())
	east.failToPull(edgeProxy)

	assert.Contains(t, east.awaitReason(postgres, "PodNotRunning"), "cannot get image")
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, g.awaitGateway("Programmed", "Pending"), "cannot get image")
	})
}
