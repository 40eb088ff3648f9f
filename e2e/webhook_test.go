package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// routeWebhooks does what the chart would, for a replica on this machine.
func (s *story) routeWebhooks(name string, port int32) {
	s.t.Helper()
	configuration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: named(name)}
	for _, kind := range []string{"membercluster", "provideraccount"} {
		configuration.Webhooks = append(configuration.Webhooks, admissionv1.ValidatingWebhook{
			Name: kind + ".warren.dev",
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{
				Namespace: s.hub.namespace, Name: name, Port: &port, Path: new("/validate-warren-dev-v1alpha1-" + kind),
			}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{"warren.dev"}, APIVersions: []string{"*"}, Resources: []string{kind + "s"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.hub.namespace}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		})
	}
	s.hub.create(configuration, &corev1.Service{
		ObjectMeta: named(name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
	})
}

func TestAWebhookOnlyProcessRefusesMistakesAndTakesNoLease(t *testing.T) {
	t.Parallel()
	newStory(t, "installs-crds")
	s := openStory(t, hubServer)
	address, err := fleet.ReservePort()
	require.NoError(t, err)
	name := unique("webhook")
	s.routeWebhooks(name, int32(address.Port()))
	s.Flags = []string{"--mode=webhooks", "--webhook-name=" + name, fmt.Sprint("--webhook-bind-address=", address)}
	s.startReplicas("a")

	member, account := memberCluster("east"), ngrokAccount()
	member.Spec.DisabledFeatures, account.Spec.Grants[0].Namespaces = []string{"ngrock"}, []string{"*"}
	for cause, mistaken := range map[string]client.Object{`supported values: "cloudflare", "ngrok"`: member, "spec.grants[0].namespaces[0]": account} {
		mistaken.SetNamespace(s.hub.namespace)
		eventually(t, func(c *assert.CollectT) {
			assert.ErrorContains(c, hubServer.Create(t.Context(), mistaken.DeepCopyObject().(client.Object), client.DryRunAll), cause)
		})
	}
	s.hub.create(memberCluster("west"), ngrokAccount())

	// A connection that stayed open would be cut in mid-request when this process stops.
	caller := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}} //nolint:gosec // Only the reply's headers matter.
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprint("https://", address, "/validate-warren-dev-v1alpha1-membercluster"), nil)
	require.NoError(t, err)
	reply, err := caller.Do(req)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	assert.True(t, reply.Close, "the webhook hangs up after each reply")

	var leases coordinationv1.LeaseList
	require.NoError(t, hubServer.List(t.Context(), &leases, client.InNamespace(s.hub.namespace)))
	assert.Empty(t, leases.Items)
}
