package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-operator/warren/e2e/internal/sim"
	"github.com/warren-operator/warren/e2e/internal/sim/cloudflaresim"
	cloudflarev1alpha1 "github.com/warren-operator/warren/pkg/apis/cloudflare/v1alpha1"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestAPolicyIssuesAServiceTokenAndRotatesItWithAnOverlap(t *testing.T) {
	t.Parallel()
	const tokens = cloudflaresim.BasePath + "/accounts/*/access/service_tokens"
	s := cloudflareStory(t)
	east, west := s.join("east", eastServer), s.join("west", westServer)
	account := &warrenv1alpha1.ProviderAccount{ObjectMeta: named("cloudflare"), Spec: warrenv1alpha1.ProviderAccountSpec{
		Provider: warrenv1alpha1.ProviderCloudflare, SecretRef: warrenv1alpha1.SecretReference{Name: "token"}, Grants: []warrenv1alpha1.Grant{{}},
	}}
	s.hub.create(secretWith("token", "CLOUDFLARE_API_TOKEN", s.Cloudflare.Account.Token), account)
	member := memberCluster("east")
	s.hub.edit(member, func() { member.Labels = map[string]string{"runs": "ci"} })
	policy := &warrenv1alpha1.AccessPolicy{ObjectMeta: named("machines")}
	policy.Spec.Allow.ServiceTokens = []warrenv1alpha1.ServiceToken{{Name: "ci", Secret: &warrenv1alpha1.ServiceTokenSecret{
		ClusterSelector: metav1.LabelSelector{MatchLabels: member.Labels}, Namespace: east.namespace, Name: "ci",
	}}}
	editToken := func(change func(*warrenv1alpha1.ServiceToken)) {
		s.hub.edit(policy, func() { change(&policy.Spec.Allow.ServiceTokens[0]) })
	}
	// awaitDelivered waits for a secret that works, and is not the given one.
	awaitDelivered := func(former cloudflaresim.Visitor) (machine cloudflaresim.Visitor) {
		t.Helper()
		delivered := secret("ci")
		east.await(delivered, func(c *assert.CollectT) {
			machine.ClientID, machine.ClientSecret = string(delivered.Data["CLOUDFLARE_ACCESS_SERVICE_TOKEN_ID"]), string(delivered.Data["CLOUDFLARE_ACCESS_SERVICE_TOKEN_TOKEN"])
			assert.NotEqual(c, former, machine)
			assert.True(c, s.Cloudflare.Account.AcceptsServiceToken(machine))
		})
		s.keepSecret(machine.ClientSecret)
		return machine
	}

	t.Log("The reply that has the only copy of the secret is lost, and the Secret's name is taken.")
	s.Cloudflare.Inject(sim.Fault{Method: http.MethodPost, Path: tokens, DropReply: true})
	east.create(secretWith("ci", "mine", "untouched"))
	s.hub.create(policy)
	assert.Contains(t, s.hub.awaitVerdict(policy, "NameTaken"), "cluster east")
	east.remove(secret("ci"))
	first := awaitDelivered(cloudflaresim.Visitor{})
	s.hub.awaitVerdict(policy, "")
	require.Len(t, s.Cloudflare.Account.ServiceTokens(), 1)
	assert.Equal(t, s.Cloudflare.Account.ServiceTokens()[0].ID, policy.Status.ServiceTokens[0].ID)
	west.expectAbsent(secret("ci"))

	t.Log("An AccessTunnel reads the Secret as it is.")
	db := &cloudflarev1alpha1.AccessTunnel{
		ObjectMeta: named("db"), Target: cloudflarev1alpha1.AccessTarget{FQDN: hostnameOf("db")}, ServiceToken: &cloudflarev1alpha1.AccessServiceToken{SecretRef: "ci"},
	}
	east.create(db)
	east.awaitPresent(deployment("db"))

	t.Log("A Tunnel of the same name neither takes the Secret over, nor deletes it.")
	namesake := s.newTunnel("ci")
	east.create(namesake)
	assert.Contains(t, east.awaitVerdict(namesake, "NameTaken"), "Secret ci")
	east.remove(namesake)
	assert.Equal(t, first, awaitDelivered(cloudflaresim.Visitor{}))

	t.Log("A shorter duration brings the rotation on. The former secret ends with the overlap.")
	editToken(func(token *warrenv1alpha1.ServiceToken) { token.Duration = &metav1.Duration{Duration: 4 * time.Second} })
	eventually(t, func(c *assert.CollectT) { assert.False(c, s.Cloudflare.Account.AcceptsServiceToken(first)) })
	editToken(func(token *warrenv1alpha1.ServiceToken) { token.Duration = nil })
	s.hub.await(policy, func(c *assert.CollectT) {
		assert.Greater(c, time.Until(policy.Status.ServiceTokens[0].ExpiresAt.Time), time.Hour)
	})
	second := awaitDelivered(first)
	assert.Equal(t, first.ClientID, second.ClientID)

	t.Log("The hub loses its record, as in a restore. The next secret overlaps with the one in use.")
	require.NoError(t, s.Cluster.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(s.hub.namespace), client.HasLabels{"warren.dev/service-token-of"}))
	awaitDelivered(second)
	assert.True(t, s.Cloudflare.Account.AcceptsServiceToken(second))
	assert.Len(t, s.Cloudflare.Account.ServiceTokens(), 1)

	t.Log("The token and its Secrets go with the policy.")
	s.hub.remove(policy)
	east.awaitGone(secret("ci"))
	assert.Empty(t, s.Cloudflare.Account.ServiceTokens())
}
