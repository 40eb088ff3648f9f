package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

const waitingForAgent = "WaitingForAgent"

// awaitEndpoints waits until the Service controls that many AgentEndpoints.
func (p place) awaitEndpoints(svc *corev1.Service, count int) (endpoints []ngrokv1alpha1.AgentEndpoint) {
	p.t.Helper()
	eventually(p.t, func(c *assert.CollectT) {
		var all ngrokv1alpha1.AgentEndpointList
		require.NoError(c, p.server.List(p.t.Context(), &all, client.InNamespace(p.namespace)))
		endpoints = slices.DeleteFunc(all.Items, func(e ngrokv1alpha1.AgentEndpoint) bool { return !metav1.IsControlledBy(&e, svc) })
		assert.Len(c, endpoints, count)
	})
	return endpoints
}

// playAgent reports what an agent would once it serves the endpoint.
func (p place) playAgent(endpoint *ngrokv1alpha1.AgentEndpoint) {
	p.t.Helper()
	p.get(endpoint)
	endpoint.Status.ObservedGeneration = endpoint.Generation
	endpoint.Status.AssignedURL = endpoint.Spec.URL
	meta.SetStatusCondition(&endpoint.Status.Conditions, metav1.Condition{
		Type: warrenv1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: "EndpointActive", ObservedGeneration: endpoint.Generation,
	})
	require.NoError(p.t, p.server.Status().Update(p.t.Context(), endpoint))
}

func TestServiceEndpointsAreCreatedRepairedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	for _, sp := range s.joinTwoSpokes() {
		postgres := sp.expose("postgres")
		url := postgres.Annotations[computedURLAnnotation]
		assert.Equal(t, []string{url}, s.reservedURLs())
		endpoint := &sp.awaitEndpoints(postgres, 1)[0]
		assert.Equal(t, url, endpoint.Spec.URL)
		assert.Equal(t, fmt.Sprintf("tcp://postgres.%s.svc.cluster.local:5432", sp.namespace), endpoint.Spec.Upstream.URL)

		wanted := endpoint.Spec.DeepCopy()
		sp.edit(endpoint, func() { endpoint.Spec.Upstream.URL = "tcp://elsewhere:1" })
		sp.await(endpoint, func(c *assert.CollectT) { assert.Equal(c, *wanted, endpoint.Spec) })
		sp.expectRestored(endpoint)
		sp.edit(postgres, func() { delete(postgres.Annotations, computedURLAnnotation) })
		sp.await(postgres, func(c *assert.CollectT) { assert.Equal(c, url, postgres.Annotations[computedURLAnnotation]) })

		require.NoError(t, s.Ngrok.Account.Release(s.Ngrok.Account.Addresses()[0].ID))
		sp.await(postgres, func(c *assert.CollectT) { assert.NotEqual(c, url, postgres.Annotations[computedURLAnnotation]) })
		assert.Equal(t, []string{postgres.Annotations[computedURLAnnotation]}, s.reservedURLs())
		assert.Equal(t, postgres.Annotations[computedURLAnnotation], sp.awaitEndpoints(postgres, 1)[0].Spec.URL)

		sp.remove(postgres)
		assert.Empty(t, s.reservedURLs())
		sp.awaitEndpoints(postgres, 0)
	}
}

func TestAServiceShowsItsAddressOnlyOnceAnAgentServesIt(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	postgres := east.expose("postgres")
	assert.Empty(t, postgres.Status.LoadBalancer.Ingress)

	east.playAgent(&east.awaitEndpoints(postgres, 1)[0])

	east.awaitReady(postgres)
	require.Len(t, postgres.Status.LoadBalancer.Ingress, 1)
	ingress := postgres.Status.LoadBalancer.Ingress[0]
	require.Len(t, ingress.Ports, 1)
	assert.Equal(t, s.Ngrok.Account.Addresses()[0].Addr, fmt.Sprintf("%s:%d", ingress.Hostname, ingress.Ports[0].Port))
}

func TestEachPortOfAServiceHasItsOwnAddress(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	mail := ngrokService("mail", 25, 993)

	east.create(mail)
	endpoints := east.awaitEndpoints(mail, 2)
	assert.ElementsMatch(t, s.reservedURLs(), []string{endpoints[0].Spec.URL, endpoints[1].Spec.URL})

	east.edit(mail, func() { mail.Spec.Ports = mail.Spec.Ports[1:] })
	remaining := east.awaitEndpoints(mail, 1)[0]
	assert.Regexp(t, ":993$", remaining.Spec.Upstream.URL)
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{remaining.Spec.URL}, s.reservedURLs()) })
}

func TestOtherServicesAreLeftAlone(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	internal, otherClass := service("internal", 80), ngrokService("other-class", 80)
	otherClass.Spec.LoadBalancerClass = new("example.com/metal")

	east.create(internal, otherClass)

	east.expose("postgres")
	east.awaitSyncRounds("serviceendpoint")
	east.expectUntouched(internal)
	east.expectUntouched(otherClass)
	assert.Len(t, s.reservedURLs(), 1)
}

func TestAServiceGetsNothingUntilAGrantCoversIt(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	account := ngrokAccount()
	s.hub.edit(account, func() {
		account.Spec.Grants = []warrenv1alpha1.Grant{
			{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "production"}}},
			{Namespaces: []string{"another"}},
		}
	})
	s.hub.awaitReady(account)
	postgres := ngrokService("postgres", 5432)

	east.create(postgres)

	east.awaitComplaint(postgres, "grant")
	assert.Empty(t, s.providerWrites())

	member := memberCluster("east")
	s.hub.edit(member, func() { metav1.SetMetaDataLabel(&member.ObjectMeta, "tier", "production") })
	east.awaitReason(postgres, waitingForAgent)
	assert.Len(t, s.reservedURLs(), 1)
}

func TestALostReplyToReservingAnAddressDoublesNothing(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	s.Ngrok.Inject(sim.Fault{Method: http.MethodPost, Path: "/reserved_addrs", DropReply: true})

	postgres := east.expose("postgres")

	assert.Equal(t, []string{postgres.Annotations[computedURLAnnotation]}, s.reservedURLs())
	assert.Len(t, s.providerWrites(), 1)
}
