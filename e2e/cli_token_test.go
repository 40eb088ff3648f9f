package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/warren-operator/warren/e2e/internal/rig"
	warrenv1alpha1 "github.com/warren-operator/warren/pkg/apis/warren/v1alpha1"
)

func TestTheHubRenewsTheTokenFromClusterAddUntilThatIsRevoked(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a", "b")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	u.add(sp)
	first := sp.storedAccount()
	assert.Equal(t, 90*24*time.Hour, lifetimeOf(t, first))
	assert.Regexp(t, `east +token +ok +the token expires at`, u.succeed("check").Stdout)

	renewed := sp.renewNow(90 * 24 * time.Hour)

	assert.Equal(t, 90*24*time.Hour, lifetimeOf(t, renewed))
	assert.EqualValues(t, http.StatusOK, answerTo(t, first, "/api"), "a backup of the hub would have this token")
	sp.expectServed()
	eventually(t, func(c *assert.CollectT) {
		metrics, east := s.metrics(c), model.LabelSet{"cluster": "east"}
		assert.Len(c, metrics.Select("warren_cluster_token_renewal_failing", east), 1)
		assert.Zero(c, metrics.Select("warren_cluster_token_renewal_failing", east).Total())
		assert.InDelta(c, time.Now().Add(90*24*time.Hour).Unix(), metrics.Select("warren_cluster_token_expiration_timestamp_seconds", east).Total(), 3600)
	})
	config, err := clientcmd.RESTConfigFromKubeConfig(renewed.Kubeconfig())
	require.NoError(t, err)
	_, err = coreclient.NewForConfigOrDie(config).ServiceAccounts("warren-system").CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	assert.True(t, apierrors.IsForbidden(err), "asking for another account's token: %v", err)

	assert.NotContains(t, u.succeed("status").Stdout, "MemberCluster")
	sp.askForRenewal("soon")
	eventually(t, func(c *assert.CollectT) {
		assert.Regexp(c, `east +MemberCluster \S+ +RenewalFailed +the token cannot be renewed`, u.succeed("status").Stdout)
	})

	u.succeed("cluster", "remove", sp.name, "--context", sp.server.Name)
	awaitRevoked(t, renewed)
}

func TestClusterAddWarnsWhereTokensAreCapped(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	u, sp := s.terminal(), s.newSpoke("east", eastServer)
	add := sp.addWithCappedTokens()

	assert.Contains(t, u.succeed(add...).Stderr, "limits tokens to 24h. The hub renews its own, but if it cannot reach the cluster for 16h")
	assert.Equal(t, 24*time.Hour, lifetimeOf(t, sp.storedAccount()))
	assert.Len(t, sp.tokenSecrets(), 1)
	sp.renewNow(24 * time.Hour)

	assert.Contains(t, u.succeed(append(add, "--token-lifetime=unlimited")...).Stderr, "run this command again before then")
	assert.Len(t, sp.tokenSecrets(), 1)
	sp.expectServed()
	registration := secret(sp.name)
	s.hub.get(registration)
	assert.NotContains(t, registration.Annotations, warrenv1alpha1.RenewTokenAnnotation)
}

// askForRenewal sets the lifetime that the hub is to renew its token for.
func (sp *spoke) askForRenewal(lifetime string) {
	sp.t.Helper()
	registration := secret(sp.name)
	sp.story.hub.edit(registration, func() {
		metav1.SetMetaDataAnnotation(&registration.ObjectMeta, warrenv1alpha1.RenewTokenAnnotation, lifetime)
	})
}

// renewNow puts the hub's token back in time, so that it is due, and returns its renewal.
func (sp *spoke) renewNow(lifetime time.Duration) (renewed rig.Account) {
	sp.t.Helper()
	stored := sp.storedAccount()
	due, err := sp.server.Aged(stored, lifetime/2, lifetime)
	require.NoError(sp.t, err)
	registration := secret(sp.name)
	sp.story.hub.edit(registration, func() {
		registration.Data[warrenv1alpha1.KubeconfigKey] = bytes.ReplaceAll(registration.Data[warrenv1alpha1.KubeconfigKey], []byte(stored.Token), []byte(due.Token))
	})
	sp.story.hub.await(registration, func(c *assert.CollectT) {
		assert.NotContains(c, string(registration.Data[warrenv1alpha1.KubeconfigKey]), due.Token)
	})
	renewed = sp.storedAccount()
	sp.story.keepSecret(due.Token, renewed.Token)
	return renewed
}

func lifetimeOf(t *testing.T, account rig.Account) time.Duration {
	t.Helper()
	var claims jwt.RegisteredClaims
	_, _, err := jwt.NewParser().ParseUnverified(account.Token, &claims)
	require.NoError(t, err)
	return claims.ExpiresAt.Sub(claims.IssuedAt.Time)
}

func TestClusterAddTakesALastingTokenWhereRequestedOnesExpire(t *testing.T) {
	t.Parallel()
	s := newStory(t, "a")
	sp := s.newSpoke("east", controlledServer(t))

	added := s.terminal().succeed(append(sp.addWithCappedTokens(), "--token-lifetime=unlimited")...)

	assert.NotContains(t, added.Stderr, "expires")
	secrets := sp.tokenSecrets()
	require.Len(t, secrets, 1)
	assert.Equal(t, string(secrets[0].Data[corev1.ServiceAccountTokenKey]), sp.storedAccount().Token)
	sp.expectServed()
}

// addWithCappedTokens returns the arguments of a user whose way to the spoke
// limits tokens to a day, as some managed clusters do.
func (sp *spoke) addWithCappedTokens() []string {
	sp.t.Helper()
	direct := sp.server.Admin()
	target, err := url.Parse(direct.Server)
	require.NoError(sp.t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: direct.CA}})
	require.NoError(sp.t, err)
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/token") {
			assert.NoError(sp.t, capLifetime(r, 24*time.Hour))
		}
		forward.ServeHTTP(w, r)
	}))
	sp.t.Cleanup(gateway.Close)

	user := direct.At(gateway.URL)
	user.CA, err = cert.EncodeCertificates(gateway.Certificate())
	require.NoError(sp.t, err)
	return []string{
		"cluster", "add", sp.name, "--spoke-kubeconfig", writeTemp(sp.t, user.Kubeconfig()),
		"--server", direct.Server, "--certificate-authority", writeTemp(sp.t, direct.CA),
		"--namespaces", sp.namespace, "--service-account-namespace", sp.namespace,
	}
}

func capLifetime(r *http.Request, most time.Duration) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	request := &authenticationv1.TokenRequest{}
	if _, _, err := clientgoscheme.Codecs.UniversalDeserializer().Decode(body, nil, request); err != nil {
		return err
	}
	request.Spec.ExpirationSeconds = new(int64(most.Seconds()))
	body, err = json.Marshal(request)
	r.Header.Set("Content-Type", "application/json")
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return err
}
