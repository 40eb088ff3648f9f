package e2e

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	cloudflarev1alpha2 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha2"
	ngrokv1alpha1 "github.com/warren-operator/warren/pkg/apis/ngrok/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

// dump returns every object of the kinds in the namespace, as JSON.
func (p place) dump(lists ...client.ObjectList) string {
	p.t.Helper()
	for _, list := range lists {
		require.NoError(p.t, p.server.List(p.t.Context(), list, client.InNamespace(p.namespace)))
	}
	text, err := json.Marshal(lists)
	require.NoError(p.t, err)
	return string(text)
}

func TestCredentialsStayOutOfStatusesEventsAndSpokes(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	east := s.join("east", eastServer)
	east.deployOneOfEach()

	const revoked = "a-token-that-was-revoked"
	s.keepSecret(revoked)
	// Failures are where credentials get quoted: by a provider, an HTTP client or a parser.
	for name, token := range map[string]string{"rejected": revoked, "malformed": revoked + "\x00"} {
		tunnel := s.newTunnel(name)
		tunnel.Spec.Cloudflare.Secret = name + "-token"
		east.create(secretWith(tunnel.Spec.Cloudflare.Secret, "CLOUDFLARE_API_TOKEN", token), tunnel)
		east.awaitFailure(tunnel)
	}
	garbled := s.newSpoke("garbled", westServer)
	garbled.register([]byte("users: " + garbled.account.Token))
	garbled.awaitDisconnected(warrenv1alpha1.ReasonInvalidKubeconfig)

	s.expectNoCredential(s.hub.dump(
		&warrenv1alpha1.MemberClusterList{}, &warrenv1alpha1.ProviderAccountList{}, &corev1.EventList{},
	), "the hub")
	s.expectNoCredential(east.dump(
		&cloudflarev1alpha2.TunnelList{}, &cloudflarev1alpha1.TunnelBindingList{}, &ngrokv1alpha1.AgentEndpointList{},
		&corev1.ServiceList{}, &appsv1.DeploymentList{}, &corev1.ConfigMapList{}, &corev1.EventList{},
	), "the spoke")
	spokeSecrets := east.dump(&corev1.SecretList{})
	assert.True(t, mentions(spokeSecrets, s.tunnelAtCloudflare("east").Token))
	assert.False(t, mentions(spokeSecrets, s.Ngrok.Account.APIKey), "the hub's ngrok key reached a spoke")
}
