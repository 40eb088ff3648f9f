package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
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

// everything returns each object in the namespace, of whatever kind the server has, as JSON.
func (p place) everything() string {
	p.t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", p.server.KubeconfigPath)
	require.NoError(p.t, err)
	groups, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerPreferredNamespacedResources()
	require.NoError(p.t, err)
	var lists []client.ObjectList
	for _, group := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, groups) {
		for _, resource := range group.APIResources {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(schema.FromAPIVersionAndKind(group.GroupVersion, resource.Kind+"List"))
			lists = append(lists, list)
		}
	}
	return p.dump(lists...)
}

func TestTheHubsTokensAreInNoSpokeObjectLogEventSpanOrMetric(t *testing.T) {
	t.Parallel()
	s := openStory(t, hubServer)
	s.Flags = append(s.Flags, noSync, "--log-level=debug")
	receiver := s.collectOverHTTP()
	s.Env = append(s.Env, "OTEL_TRACES_SAMPLER=always_on")
	s.startReplicas("a")
	s.addNgrokAccount()
	cloudflareKey, ngrokKey := secret(s.grantCloudflare("main", warrenv1alpha1.Grant{}).Name), secret("ngrok")
	s.hub.get(cloudflareKey)
	east := s.joinForNgrok("east", eastServer)
	east.awaitFeature("cloudflare", warrenv1alpha1.FeatureRunning)

	tunnel, shop := s.newTunnel("edge"), cloudEndpoint("shop", "https://shop.ngrok.app", answer)
	fromTheHub(&tunnel.Spec)
	east.create(tunnel, shop, ipPolicy("office"))
	east.publish("shop", tunnel)
	postgres := east.expose("postgres")
	east.awaitVerdict(shop, "")
	// A refusal is where a key gets quoted. The account's authtoken is also a likely mistake.
	s.hub.edit(ngrokKey, func() { ngrokKey.Data["NGROK_API_KEY"] = []byte(s.Ngrok.Account.Authtoken) })
	east.awaitReason(postgres, "CredentialRefused")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, fmt.Sprint(receiver.received()), "not a valid API key") })

	minted := *s.Ngrok.Account.Credentials()[0].Token
	s.keepSecret(minted) // Logs are searched when the story ends.
	spoke := east.everything()
	require.True(t, mentions(spoke, minted), "the search must reach Secrets")
	for _, token := range []string{string(cloudflareKey.Data["CLOUDFLARE_API_TOKEN"]), s.Ngrok.Account.APIKey, s.Ngrok.Account.Authtoken} {
		assert.False(t, mentions(spoke, token), "the spoke holds %s", token)
	}
	s.expectNoCredential(fmt.Sprint(receiver.received()), "a span")
	s.expectNoCredential(fmt.Sprint(s.metrics(t)), "a metric")
	s.expectNoCredential(s.hub.dump(&warrenv1alpha1.ProviderAccountList{}, &warrenv1alpha1.FleetClaimList{}, &corev1.EventList{}), "the hub")
}
